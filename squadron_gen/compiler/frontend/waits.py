"""Lower a `wait` step: for a length of time, a command to succeed, or CI to finish."""

from dataclasses import replace

from squadron_gen.common.durations import describe_duration
from squadron_gen.compiler.frontend.commands import lower_command
from squadron_gen.compiler.frontend.context import Context
from squadron_gen.compiler.frontend.durations import read_seconds
from squadron_gen.compiler.frontend.forge_steps import read_pull_request
from squadron_gen.compiler.model import (
    Const,
    ShellCommand,
    Subtask,
    Subtasks,
    Value,
    WaitNode,
)
from squadron_gen.syntax.document import Item

_EVERY = Const("1m")


def lower_wait(context: Context) -> WaitNode | ShellCommand | Subtasks:
    config, item = context.config, context.entry.item
    if config["checks"]:
        return _checks(context)
    if config.is_map:
        _check_awaited(context)
        every = _duration(context, config["every"]) if config["every"] else _EVERY
        return replace(lower_command(context), every=every)
    for key in ("timeout", "env", "cwd", "input"):
        if item[key]:
            message = f'"{key}" has no effect on a wait that runs no command'
            context.report.warn(item[key].key_span, message, "remove it")
    return WaitNode(_duration(context, config))


def _check_awaited(context: Context) -> None:
    config = context.config
    keys = ((*config.location, key) for key in ("until", "checks"))
    if not config["until"] and not any(key in config.document.refused for key in keys):
        hint = 'add "until" with a command to poll, or "checks" with a pull request'
        context.report.error(config.key_span, '"wait" needs "until" or "checks"', hint)


def _checks(context: Context) -> Subtasks:
    config = context.config
    for other in filter(None, [config["until"], context.entry.item["input"]]):
        message = "a wait for checks runs no command"
        context.report.error(
            other.key_span, message, "remove this, or make it two steps"
        )
    pull = read_pull_request(context, config["checks"])
    every = {"every": _duration(context, config["every"])} if config["every"] else {}
    return Subtasks((Subtask("wait_for_checks", (pull,), every),))


def _duration(context: Context, item: Item) -> Value:
    """Spelled in one way, so that 60 and 1m are the same step."""
    if item.is_text and not isinstance(value := context.read.value(item), Const):
        return value
    seconds = read_seconds(item, context.report)
    return Const(describe_duration(max(seconds or 0, 0.01)))
