"""Find the edits after which an agent has more tools, or uses them with fewer people asked."""

from collections.abc import Iterator

from squadron_gen.analysis.diff.changes import Risk, edits_between
from squadron_gen.analysis.diff.facts import Facts, StepFacts, tool_fields
from squadron_gen.analysis.diff.guards import widened_approvers
from squadron_gen.analysis.diff.sandboxes import tool_sandbox_risks
from squadron_gen.analysis.markup import brief, code, now_has
from squadron_gen.compiler.model import CommandToolNode, ToolNode, grants_of

# What changes neither what a call does nor who is asked.
_HARMLESS = ("description", "timeout", "confirm")
_OF_THE_SANDBOX = ("permissions", "network")


def declaration_risks(old: Facts | None, new: Facts) -> Iterator[Risk]:
    for name, now in new.pipeline.tools.items():
        was = old.pipeline.tools.get(name) if old else None
        if was and type(was) is type(now):
            yield from _of_confirm(code(name), was, now)
            yield from _of_edits(code(name), was, now)
        else:
            yield _of_new(code(name), now)
        yield from tool_sandbox_risks(code(name), was, now)


def _of_new(name: str, tool: ToolNode) -> Risk:
    fields = tool_fields(tool)
    asked = "" if tool.confirm is None else ", and a person confirms each call"
    if isinstance(tool, CommandToolNode):
        return Risk("New tool", f"{name} runs {brief(fields['run'])}{asked}")
    if "url" in fields:
        return Risk("New server", f"{name} is at {brief(fields['url'])}{asked}")
    command = f"{fields['command']} {fields.get('args', '')}".strip()
    return Risk("New server", f"{name} starts {brief(command)}{asked}")


def _of_confirm(name: str, was: ToolNode, now: ToolNode) -> Iterator[Risk]:
    if was.confirm is not None and now.confirm is None:
        yield Risk("Gate removed", f"calls of {name} no longer wait for a person")
    else:
        calls = f"calls of {name}"
        yield from widened_approvers(calls, was.confirm or {}, now.confirm or {})


def _of_edits(name: str, was: ToolNode, now: ToolNode) -> Iterator[Risk]:
    for field, _, new in edits_between(tool_fields(was), tool_fields(now)):
        path = field.split(".")
        if path[0] in _HARMLESS or (path[0], path[-1]) == ("args", "description"):
            continue
        if field in _OF_THE_SANDBOX:
            continue
        if not isinstance(now, CommandToolNode):
            yield Risk("Server changed", f"{name} {now_has(field, new)}")
        elif field == "run":
            yield Risk("Command changed", f"the tool {name} runs {brief(new or '')}")
        elif path[0] != "args":
            yield Risk("Environment changed", f"the tool {name} {now_has(field, new)}")
        elif path[1] in now.args.keys() & getattr(was, "args", ()):
            yield Risk("Command changed", f"the tool {name} {now_has(field, new)}")


def grant_risks(name: str, was: StepFacts | None, now: StepFacts) -> Iterator[Risk]:
    """`ask` only reaches a person, so it is none."""
    had = {grant.name for grant in grants_of(was.step)} if was else set()
    fresh = [
        code(grant.name)
        for grant in grants_of(now.step)
        if grant.tool and not had & {grant.name, grant.tool.name}
    ]
    if fresh:
        yield Risk("Tool granted", f"{name} may now use {', '.join(fresh)}")
