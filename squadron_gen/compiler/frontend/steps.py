"""Lower the keys that any step may have, around its front end's action."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import takewhile

from squadron_gen.common.values import tidy_number
from squadron_gen.compiler.frontend.commands import check_shell
from squadron_gen.compiler.frontend.context import Context, Form
from squadron_gen.compiler.frontend.durations import read_seconds
from squadron_gen.compiler.frontend.git_steps import with_own_condition
from squadron_gen.compiler.frontend.network import entries_of, stated_network
from squadron_gen.compiler.frontend.outline import FINALLY, OUTPUTS, OutlineEntry
from squadron_gen.compiler.frontend.reader import Reader
from squadron_gen.compiler.frontend.repetition import own_rounds
from squadron_gen.compiler.frontend.resolver import FileScope
from squadron_gen.compiler.frontend.sandboxing import check_step_sandbox
from squadron_gen.compiler.frontend.step_settings import ancestors
from squadron_gen.compiler.frontend.writes import (
    check_step_writes,
    patterns_of,
    stated_writes,
)
from squadron_gen.compiler.model import (
    Action,
    Const,
    Finally,
    InvalidStep,
    Pipeline,
    Restart,
    RetryPolicy,
    ShellCommand,
    StepNode,
    Steps,
    Transform,
    may_call_model,
)
from squadron_gen.syntax.document import Item

# Prefect takes no longer list of delays, and repeats the last.
_MAX_DELAYS = 50
_TASKLESS = (
    "gate",
    "transform",
    "parallel",
    "loop",
    "branch",
    "pipeline",
    "each",
    "fan_out",
    "group",
    "fail",
    "stop",
)
# Keys that some step types accept but can do nothing with.
_IDLE = {
    "retry": ("gate", "transform", "wait", "fail", "stop"),
    "rerun": (*_TASKLESS, "wait"),
    "permissions": (
        "gate",
        "transform",
        "review",
        "summary",
        "compact",
        "devlog",
        "commit",
        "squash",
    ),
    "input": (
        "design",
        "tasks",
        "implement",
        "review",
        "summary",
        "compact",
        "devlog",
        "python",
        "group",
        "fail",
        "stop",
    ),
}


def lower_steps(
    entries: list[OutlineEntry],
    names: FileScope,
    load_child: Callable[[str, Item], Pipeline | None],
) -> Steps:
    steps = []
    for entry in entries:
        bodies = [lower_steps(body, names, load_child) for body in entry.bodies]
        steps.append(_step(Context(entry, Reader(names, entry), bodies, load_child)))
    return tuple(steps)


def _action(context: Context) -> Action:
    form = context.entry.form
    if form is FINALLY:
        return Finally(context.bodies[0])
    if form is OUTPUTS:
        return Transform(context.read.value(context.config.document.root["outputs"]))
    if isinstance(form, Form):
        return form.lower(context)
    return InvalidStep(tuple(context.bodies))


def _step(context: Context) -> StepNode:
    entry, read = context.entry, context.read
    item = entry.item
    config = entry.config if entry.kind != "transform" else item.nothing
    _check_idle_keys(context)
    check_shell(item, _inside(entry), context.report)
    when = read.condition(item["when"]) if item["when"] else None
    when = with_own_condition(context, when)
    action = _action(context)
    timeouts = [
        read_seconds(each["timeout"], context.report) for each in (item, config)
    ]
    rounds = own_rounds(context, action)
    cwd = config["cwd"] or item["cwd"]
    step = StepNode(
        id=entry.id,
        number=entry.number,
        kind=entry.kind,
        span=entry.span,
        action=action,
        description=item["description"].text,
        when=when,
        retry=None if entry.kind == "wait" else _retry(item["retry"]),
        restart=_restart(context),
        timeout=min(filter(None, timeouts), default=None),
        on_error=item["onError"].text or None,
        rerun=None if entry.kind == "wait" else read_rerun(item["rerun"]),
        permissions=item["permissions"].text or None,
        budget=lower_budget(item["budget"]),
        env=read.environment(item["env"], config["env"]),
        cwd=read.text(cwd) if cwd else None,
        input=read.value(item["input"]) if item["input"] else None,
        readings=tuple(read.readings),
        rounds=rounds,
        choices=tuple(read.choices),
        tags=item["tags"].texts(),
        ships=item["ships"].scalar(False),
        check=_is_check(context, action),
        untrusted=item["untrusted"].scalar(False),
        trusts=item["trusts"].texts() or tuple(filter(None, [item["trusts"].text])),
        writes=patterns_of(stated_writes(context)),
        network=entries_of(stated_network(context)),
    )
    check_step_writes(context, step)
    check_step_sandbox(context, step)
    if step.budget and not may_call_model(step):
        message = 'nothing in this step calls a model, so its "budget" has no effect'
        context.report.warn(item["budget"].key_span, message, "remove it")
        return replace(step, budget={})
    return step


def _is_check(context: Context, action: Action) -> bool:
    item = context.entry.item
    if not item["check"].scalar(False):
        return False
    if context.entry.kind not in ("run", "python"):
        message = f"a {context.entry.kind} step cannot be a check"
        hint = 'put "check" on each "run" or "python" step that has to pass'
    elif item["ships"].scalar(False) or _is_shipping_command(action):
        message = "a check runs again by itself, so it must not ship"
        hint = "push or publish in a step of its own"
    else:
        return True
    context.report.error(item["check"].key_span, message, hint)
    return False


def _is_shipping_command(action: Action) -> bool:
    if not isinstance(action, ShellCommand):
        return False
    # Imported here, since `validate` parses no other command.
    from squadron_gen.syntax.commands import ships

    return ships("".join(p if isinstance(p, str) else "value" for p in action.parts))


def read_rerun(item: Item) -> str | None:
    return "always" if item.text == "auto" else item.text or None


def lower_budget(item: Item) -> dict[str, float]:
    return {unit: limit.scalar(0.0) for unit, limit in item.entries().items() if limit}


def _check_idle_keys(context: Context) -> None:
    entry = context.entry
    # Unlike Squid's steps of the same names, these two run as tasks.
    is_task = entry.is_squadron and entry.kind in ("gate", "branch")
    for key, kinds in _IDLE.items():
        is_idle = entry.kind in kinds and (key == "permissions" or not is_task)
        if is_idle and entry.item[key]:
            message = f'"{key}" has no effect on a {entry.kind} step'
            hint = "put it on a command or an agent step"
            # The author counts on data that is dropped.
            if key == "input":
                context.report.error(entry.item[key].key_span, message, hint, since=2)
            else:
                context.report.warn(entry.item[key].key_span, message, hint)


def _inside(entry: OutlineEntry) -> Iterator[OutlineEntry]:
    yield entry
    for body in entry.bodies:
        for inner in body:
            yield from _inside(inner)


def _retry(item: Item) -> RetryPolicy | None:
    attempts = (
        (item["maxAttempts"] or item["max"]).scalar(3)
        if item.is_map
        else item.scalar(1)
    )
    if attempts == 1:
        return None
    backoff = item["backoff"].text or "exponential-jitter"
    first, longest = item["delayMs"].scalar(1000), item["maxDelayMs"].scalar(30000)
    delays: list[float] = []
    for failure in range(min(attempts - 1, _MAX_DELAYS)):
        delay = min(first if backoff == "fixed" else first * 2**failure, longest) / 1000
        if delay not in delays:
            delays.append(tidy_number(delay))
    jitter = backoff == "exponential-jitter"
    return RetryPolicy(attempts, tuple(delays), jitter, item["retryOn"].texts())


def _restart(context: Context) -> Restart | None:
    entry, item = context.entry, context.entry.item["restart"]
    name = item["step"] if item.is_map else item
    if not name:
        return None
    when = context.read.condition(item["when"], restart=True) if item["when"] else None
    levels = [entry, *takewhile(lambda e: e.runs_in_place, ancestors(entry))]
    found = context.read.names.outline.find(name.text, entry)
    if found and any(
        found[0].siblings is level.siblings and found[0].number <= level.number
        for level in levels
    ):
        on_exhaust = item["onExhaust"].text or ("report" if when else None)
        limit = item["maxRestarts"].scalar(3)
        return Restart(found[0].number, when or Const(True), limit, on_exhaust)
    choices = [
        e.id for level in levels for e in level.siblings if e.number <= level.number
    ]
    if not found:
        message, hint = f'no step is called "{name.text}"', context.report.suggest(
            name.text, choices
        )
    elif found[0].number > entry.number:
        message = f'"{name.text}" comes later, and a restart only goes back'
        hint = f"choose from: {', '.join(choices)}"
    else:
        message = f'a restart cannot reach "{name.text}" from here'
        left = "a loop or parallel"
        if any(e.kind == "group" and not e.runs_in_place for e in ancestors(entry)):
            left = 'a group with "isolate"'
        hint = f"it cannot enter a container, or leave {left}; move the restart"
    context.report.error(name.span, message, hint)
    return None
