"""Find the edits after which a command has no sandbox, or a sandbox reaches more hosts."""

from collections.abc import Iterator, Sequence

from squadron_gen.analysis.diff.changes import Risk
from squadron_gen.analysis.diff.facts import StepFacts, is_agent
from squadron_gen.analysis.markup import code
from squadron_gen.common.network import beyond
from squadron_gen.compiler.model import (
    CommandToolNode,
    PythonNode,
    ShellCommand,
    ToolNode,
    is_sandboxed_command,
)


def sandbox_risks(name: str, was: StepFacts | None, now: StepFacts) -> Iterator[Risk]:
    if was and is_sandboxed_command(was.step) and _is_unconfined_command(now):
        yield _dropped(name)
    had_any_host = was and (
        _is_unconfined_command(was)
        or (is_agent(was.step) and was.permissions == "full")
    )
    if not had_any_host:
        yield from _widened(name, was.step.network if was else (), now.step.network)


def tool_sandbox_risks(
    name: str, was: ToolNode | None, now: ToolNode
) -> Iterator[Risk]:
    if not isinstance(now, CommandToolNode):
        return
    name = f"the tool {name}"
    if not isinstance(was, CommandToolNode):
        yield from _widened(name, (), now.network)
    elif was.is_sandboxed and not now.is_sandboxed:
        yield _dropped(name)
    elif was.is_sandboxed:
        yield from _widened(name, was.network, now.network)


def _is_unconfined_command(facts: StepFacts) -> bool:
    is_command = isinstance(facts.step.action, ShellCommand | PythonNode)
    return is_command and not is_sandboxed_command(facts.step)


def _dropped(name: str) -> Risk:
    return Risk("Permissions raised", f"{name} now runs outside the sandbox")


def _widened(name: str, was: Sequence[str], now: Sequence[str]) -> Iterator[Risk]:
    if more := beyond(now, was):
        hosts = ", ".join(map(code, more))
        yield Risk("Network widened", f"{name} may now reach {hosts}")
