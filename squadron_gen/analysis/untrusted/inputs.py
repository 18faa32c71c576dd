"""List the references that a step works with, and what each one is for."""

from collections.abc import Iterator, Mapping
from enum import Enum, auto
from typing import NamedTuple, assert_never

from squadron_gen.analysis.unparsing import camel
from squadron_gen.common.action_kinds import ActionKind
from squadron_gen.compiler import model
from squadron_gen.compiler.model import Ref, Value
from squadron_gen.compiler.sites import Site


class Use(Enum):
    TEXT = auto()
    # It decides what runs, where or with what.
    SETTING = auto()
    SHELL_CODE = auto()


class Input(NamedTuple):
    ref: Ref
    # What the step calls it, such as "task" or "cwd".
    key: str
    use: Use


# The options that only ever pass a value on as text. Any other is taken for a setting.
_TEXT_OPTIONS = frozenset(
    {"prompt", "system", "fragment", "feedback", "inputs", "review_inputs", "prior"}
    | {"message", "instructions", "content", "title", "body", "judge", "when"}
    | {"number", "pull_request", "every", "preview", "items", "commit"}
)
# What the arguments of these methods are. Those of any other name a file or a branch.
_TEXT_ARGUMENTS = {
    "commit": "message",
    "comment": "body",
    "issue": "number",
    "issues": "label",
    **dict.fromkeys(["merge_pull_request", "wait_for_checks"], "pull request"),
    **dict.fromkeys(["most_severe", "findings_addressed", "resolve"], "review"),
    **dict.fromkeys(["summary", "compact", "restore", "devlog"], "history"),
}
_SETTING_ARGUMENTS = {
    ActionKind.REVIEW: "template",
    ActionKind.PULL_REQUEST: "branch",
    ActionKind.SOURCE: "source",
    ActionKind.DRAW: "models",
}


def references(value: Value | None) -> Iterator[Ref]:
    match value:
        case None | model.Const():
            pass
        case Ref():
            yield value
        case model.Text(parts):
            yield from (part for part in parts if isinstance(part, Ref))
        case model.ListOf(items):
            yield from (ref for item in items for ref in references(item))
        case model.MapOf(entries):
            yield from (ref for item in entries.values() for ref in references(item))
        case _:
            assert_never(value)


def inputs_of(site: Site) -> list[Input]:
    """Conditions are left out: all that one gives is true or false."""
    step = site.step
    found = [
        *_of_action(step.action),
        *_each(step.input, "input", Use.TEXT),
        *_each(step.cwd, "cwd", Use.SETTING),
        *_each(model.MapOf(step.env), "env", Use.SETTING),
    ]
    listed = {each.ref.span for each in found}
    others = (r.ref for r in step.readings if r.role == "value")
    found += (Input(ref, "value", Use.TEXT) for ref in others if ref.span not in listed)
    # The compiler has a step read its own result, as a phase's review does.
    return [
        each
        for each in found
        if (each.ref.target, each.ref.span) != (step.number, step.span)
    ]


def settings_of(pipeline: model.Pipeline) -> list[Input]:
    """Those at the top of a file."""
    settings = {**pipeline.options, "env": model.MapOf(pipeline.env)}
    return [
        i for key, value in settings.items() for i in _each(value, key, Use.SETTING)
    ]


def _each(value: Value | None, key: str, use: Use) -> Iterator[Input]:
    # One with a `choice` is refused unless it is one of that field's words.
    if not (isinstance(value, model.Text) and value.choice):
        yield from (Input(ref, key, use) for ref in references(value))


def _of_options(options: Mapping[str, Value]) -> Iterator[Input]:
    for name, value in options.items():
        use = Use.TEXT if name in _TEXT_OPTIONS else Use.SETTING
        yield from _each(value, camel(name), use)


def _of_command(command: model.ShellCommand, key: str) -> Iterator[Input]:
    for part in command.parts:
        if isinstance(part, model.CommandValue) and not part.arithmetic:
            yield Input(part.ref, key, Use.SHELL_CODE if part.raw else Use.TEXT)


def _of_subtask(subtask: model.Subtask) -> Iterator[Input]:
    text = _TEXT_ARGUMENTS.get(subtask.method)
    key = text or _SETTING_ARGUMENTS.get(subtask.kind, "slice")
    for value in subtask.arguments:
        yield from _each(value, key, Use.TEXT if text else Use.SETTING)
    yield from _of_options(subtask.options)


def _of_agent(ask: model.Ask) -> Iterator[Input]:
    key = "task" if ask.kind is ActionKind.SPAWN else "prompt"
    yield from _each(ask.prompt, key, Use.TEXT)
    yield from _of_options(ask.options)
    for attachment in ask.attachments:
        for name, value in attachment.items():
            use = Use.TEXT if name == "content" else Use.SETTING
            yield from _each(value, f"attachment's {camel(name)}", use)
    for tool in filter(None, (grant.tool for grant in ask.tools)):
        for name, value in tool.options.items():
            yield from _each(value, f"tool's {name}", Use.SETTING)
        if isinstance(tool, model.CommandToolNode):
            yield from _of_command(tool.command, "tool")


def _of_action(action: model.Action) -> Iterator[Input]:
    for subtask in model.subtasks_of(action):
        yield from _of_subtask(subtask)
    match action:
        case model.ShellCommand():
            yield from _of_command(action, "command")
        case model.PythonNode(args=args):
            yield from _each(model.MapOf(args), "args", Use.TEXT)
        case model.Ask():
            yield from _of_agent(action)
        case model.GateNode(prompt=prompt, options=options):
            yield from _each(prompt, "prompt", Use.TEXT)
            yield from _of_options(options)
        case model.WaitNode(duration=value) | model.Transform(value=value):
            yield from _each(value, "value", Use.TEXT)
        case model.End(message=message):
            yield from _each(message, "message", Use.TEXT)
        case model.Loop(over=over, options=options):
            yield from _each(over, "items", Use.TEXT)
            yield from _of_options(options)
        case model.Parallel(options=options) | model.Group(options=options):
            yield from _of_options(options)
        case model.Call(target=target, args=args):
            yield from _each(model.MapOf(args), "args", Use.TEXT)
            if not isinstance(target, model.Pipeline):
                yield from _each(target, "file", Use.SETTING)
        case model.Subtasks() | model.Repeat():
            pass
        case model.Branch() | model.Finally() | model.InvalidStep():
            pass
        case _:
            assert_never(action)
