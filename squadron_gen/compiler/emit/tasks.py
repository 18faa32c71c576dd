"""Write the Prefect tasks of a module. Steps that do the same share one."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import PurePath
from typing import NamedTuple

from squadron_gen.common.action_kinds import ActionKind, Trait
from squadron_gen.common.phases import Phase
from squadron_gen.compiler.emit import views
from squadron_gen.compiler.emit.commands import write_script
from squadron_gen.compiler.emit.expressions import (
    Expressions,
    ParameterExpressions,
    key_of,
    keywords,
    source_of,
)
from squadron_gen.compiler.emit.literals import docstring, literal, sentences
from squadron_gen.compiler.emit.names import snake
from squadron_gen.compiler.emit.reply_fields import ReplyFields, reply_fields
from squadron_gen.compiler.emit.template_inputs import without_shared_inputs
from squadron_gen.compiler.emit.tools import Tools
from squadron_gen.compiler.emit.unit import Unit, is_optional, is_unnamed
from squadron_gen.compiler.model import (
    Ask,
    Const,
    MapOf,
    Need,
    Pipeline,
    PythonNode,
    Ref,
    Repeat,
    ShellCommand,
    SingleTask,
    StepNode,
    Steps,
    Subtask,
    Subtasks,
    Text,
    Value,
    WaitNode,
    bodies,
    is_leaf,
    is_sandboxed_command,
    subtasks_of,
)

# Prefect spreads each wait by up to this fraction.
JITTER = 0.5
# The actions that neither their method nor their step's id describes.
_TITLES = {
    "check_tasks": "check tasks",
    "merge_branch": "merge branch",
    "items": "list items",
    "draw": "draw models",
}


class TaskUse(NamedTuple):
    """One step's call of a task."""

    task: views.TaskView
    # The id under which it runs.
    id: str
    # The task's parameters, in order.
    parameters: Collection[str]
    # The whole results that some of them are given, and the values of the others.
    results: Mapping[str, Ref]
    values: Mapping[str, Ref]
    # Those of them that tell an argument which was left out from a null one.
    exact: Collection[str]

    def may_fail(self, write: Expressions) -> bool:
        """Whether a value that the flow works out for it may be missing."""
        return any(
            write.is_required(ref)
            or (ref.need is Need.FIELD and bool(ref.path or ref.filters))
            for ref in self.values.values()
        )

    @property
    def is_named_by_task(self) -> bool:
        return self.task.title == literal(self.id)


class Tasks:
    """`uses` has each step's tasks, in the order in which it runs them."""

    def __init__(self, unit: Unit) -> None:
        self.uses: dict[StepNode, list[TaskUse]] = {}
        self.tools = Tools(unit)
        sharing: dict[
            str, list[tuple[views.TaskView, Expressions, StepNode, Subtask | None]]
        ] = {}
        for pipeline in unit.pipelines:
            fields = reply_fields(pipeline.steps)
            for step in _in_running_order(pipeline.steps):
                for subtask in _subtasks(step):
                    write = _TaskExpressions(unit, pipeline, self.tools)
                    task = _task(step, subtask, write, fields.get(step.number))
                    users = sharing.setdefault(repr(task), [])
                    users.append((task, write, step, subtask))
                    use = TaskUse(
                        users[0][0],
                        _id(step, subtask),
                        task.parameters,
                        write.results,
                        write.passed_values,
                        write.exact,
                    )
                    self.uses.setdefault(step, []).append(use)
        for users in sharing.values():
            _name(*users[0], is_shared=len(users) > 1)
        self.all = [users[0][0] for users in sharing.values()]


def _in_running_order(steps: Steps) -> Iterator[StepNode]:
    """A loop's own tasks, such as its commit, come after those of its steps."""
    for step in steps:
        inner = [each for body in bodies(step) for each in _in_running_order(body)]
        yield from [*inner, step] if isinstance(step.action, Repeat) else [step, *inner]


def _subtasks(step: StepNode) -> Sequence[Subtask | None]:
    """One for each task of the step, or None for a step that is a single task."""
    if isinstance(step.action, SingleTask):
        return [None]
    return [
        (
            each._replace(arguments=(Const(step.id),))
            if each.method == "commit_round"
            else each
        )
        for each in subtasks_of(step.action)
    ]


def _is_main(step: StepNode, subtask: Subtask | None) -> bool:
    return not subtask or (
        isinstance(step.action, Subtasks) and subtask is step.action.subtasks[0]
    )


def _id(step: StepNode, subtask: Subtask | None) -> str:
    return subtask.name(step.id) if subtask and not _is_main(step, subtask) else step.id


def _name(
    task: views.TaskView,
    write: Expressions,
    step: StepNode,
    subtask: Subtask | None,
    *,
    is_shared: bool,
) -> None:
    title, prefix = _id(step, subtask), write.function.prefix
    if subtask and subtask.method in _TITLES:
        title = _TITLES[subtask.method]
    elif is_unnamed(step) or (is_shared and subtask):
        title = _purpose(step, subtask)
    task.title = literal(title)
    task.name = write.unit.names.claim(f"{snake(prefix + title)}_task")
    if _is_main(step, subtask) and step.description.strip() and not is_shared:
        task.docstring = docstring(sentences(step.description))


def _purpose(step: StepNode, subtask: Subtask | None) -> str:
    """What the task does, for one that no step's id can name."""
    match subtask:
        case None:
            revises = isinstance(step.action, Ask) and "revise" in step.action.options
            return "revise" if revises else step.kind
        case Subtask("phase"):
            return step.kind
        case Subtask("commit_phase"):
            return f"commit {step.kind}"
        case Subtask("review" | "squash" as verb, (Const(str(what)), *_)):
            return f"{verb} {PurePath(what).name}"
    return subtask.method.replace("_", " ")


class _TaskExpressions(ParameterExpressions):
    """A task takes each result whole, and its own code reads the parts."""

    def __init__(self, unit: Unit, pipeline: Pipeline, tools: Tools) -> None:
        super().__init__(unit, pipeline, tools.function_names.values())
        self.tools = tools
        self.exact: set[str] = set()
        self.results: dict[str, Ref] = {}
        self._result_names: dict[tuple[str, int], str] = {}
        self._in_order: dict[str, None] = {}

    def reference(self, ref: Ref, *, exact: bool = False) -> str:
        if ref.source != "step":
            code = super().reference(ref, exact=exact)
            self._in_order |= dict.fromkeys(self.passed_values)
            return code
        result = self._result(ref)
        is_plain = not (ref.path or ref.filters or self.is_required(ref))
        if is_plain and key_of(ref) not in self._bound:
            return self.read_from(result, ref)
        # A variable, so that it is checked once however often it is used.
        return super().reference(ref, exact=exact)

    def _result(self, ref: Ref) -> str:
        """The parameter for the result that a reference reads."""
        key = ref.name, ref.target
        if key not in self._result_names:
            label = snake(self.label(ref.name))
            is_an_argument = label in self.function.params.values()
            wanted = f"{label}_result" if is_an_argument else label
            name = self._names.claim(wanted, "result")
            self._result_names[key], self.results[name] = name, ref
            self._in_order[name] = None
        return self._result_names[key]

    @property
    def passed_values(self) -> dict[str, Ref]:
        return {name: ref for name, ref in self.values.items() if ref.source != "step"}

    @property
    def fields(self) -> dict[str, str]:
        """The code for each variable that is read from a result."""
        codes = {}
        for name, ref in self.values.items():
            if ref.source == "step":
                code = self.read_from(self._result(ref), ref)
                codes[name] = self.required(self.filtered(code, ref), ref)
        return codes

    @property
    def parameters(self) -> dict[str, str]:
        return {name: self._annotation_of(name) for name in self._in_order}

    def _annotation_of(self, name: str) -> str:
        if name in self.results:
            return self.unit.use("Result")
        if name in self.exact:
            return self.unit.use("Json")
        return self.annotation(self.values[name])


class _Action(NamedTuple):
    """The call of a method of `Step`."""

    method: str
    arguments: list[str]
    options: dict[str, str]


def _task(
    step: StepNode,
    subtask: Subtask | None,
    write: _TaskExpressions,
    fields: ReplyFields | None,
) -> views.TaskView:
    if subtask and subtask.kind.has(Trait.FORGE):
        action = _on_forge(step, subtask, write)
    elif subtask:
        action = _subtask(step, subtask, write)
    elif isinstance(step.action, ShellCommand):
        action = _shell(step, step.action, write)
    elif isinstance(step.action, WaitNode):
        action = _Action("wait", [write.value(step.action.duration, step.id)], {})
    elif isinstance(step.action, PythonNode):
        action = _python(step, step.action, write)
    else:
        assert isinstance(step.action, Ask)
        action = _ask(step, step.action, write, fields)
    retry = _retries(step, write) if is_leaf(step) else {}
    return views.TaskView(*action, write.parameters, write.fields, retry)


def _retries(step: StepNode, write: Expressions) -> dict[str, str]:
    """Prefect's own options for the step's `retry`."""
    if not (retry := step.retry):
        return {}
    delays = retry.delays if retry.delays[1:] else retry.delays[0]
    options = {
        "retries": literal(retry.attempts - 1),
        "retry_delay_seconds": literal(delays),
    }
    if retry.jitter:
        options["retry_jitter_factor"] = literal(JITTER)
    if retry.on:
        texts = ", ".join(map(literal, retry.on))
        options["retry_condition_fn"] = f"{write.unit.use('retry_on')}({texts})"
    return options


def _common(step: StepNode, write: Expressions, input_as: str) -> dict[str, str]:
    given = {
        input_as: step.input,
        "cwd": step.cwd,
        "env": MapOf(step.env) if step.env else None,
    }
    options = write.options({k: v for k, v in given.items() if v is not None}, step.id)
    return options | ({"timeout": literal(step.timeout)} if step.timeout else {})


def _sandbox(step: StepNode) -> dict[str, str]:
    if not is_sandboxed_command(step):
        return {}
    options = {"permissions": literal("sandboxed")}
    if step.network:
        options["network"] = literal(list(step.network))
    if step.writes is not None:
        options["writes"] = literal(list(step.writes))
    return options


def _shell(step: StepNode, shell: ShellCommand, write: Expressions) -> _Action:
    code, options, values = write_script(shell, step.id, write)
    if shell.every:
        options["every"] = write.value(shell.every, step.id)
    step = replace(step, input=_piped(step.input))
    options |= _sandbox(step) | _common(step, write, "stdin") | values
    return _Action("poll" if shell.every else "shell", [code], options)


def _piped(stdin: Value | None) -> Value | None:
    """A step's whole stdout reaches a command as it was printed, not trimmed."""
    ref = stdin.parts[0] if isinstance(stdin, Text) and not stdin.parts[1:] else stdin
    if not isinstance(ref, Ref) or ref.path or ref.filters:
        return stdin
    if ref.as_printed:
        return ref._replace(field="piped", as_printed=False)
    return ref._replace(field="piped_stdout") if ref.field == "stdout" else stdin


def _python(step: StepNode, call: PythonNode, write: _TaskExpressions) -> _Action:
    args = {"args": write.mapping(call.args, step.id)} if call.args else {}
    # An argument that was left out stays so, and the function's own default holds.
    write.exact = {
        name
        for name, ref in write.values.items()
        if ref.source == "arg"
        and ref.name
        and not (ref.path or ref.filters)
        and is_optional(write.pipeline.params[ref.name])
    }
    options = args | _sandbox(step) | _common(replace(step, input=None), write, "input")
    return _Action("python", [literal(call.call)], options)


def _subtask(step: StepNode, subtask: Subtask, write: Expressions) -> _Action:
    label = write.label(step.id)
    arguments = [
        write.value(each, f"{label}_{subtask.kind}") for each in subtask.arguments
    ]
    match subtask:
        case Subtask("phase" | "commit_phase", (Const(int(number)), *_)):
            arguments[0] = f"{write.unit.use('Phase')}.{Phase(number).name}"
    options = write.options(without_shared_inputs(subtask.options), label)
    # A container's own folder and variables reach the tasks inside it anyway.
    if not isinstance(step.action, Repeat):
        options |= _common(replace(step, input=None), write, "input")
    return _Action(subtask.method, arguments, options)


def _on_forge(step: StepNode, subtask: Subtask, write: Expressions) -> _Action:
    def code(key: str, value: Value) -> str:
        name = f"{write.label(step.id)}_{key}"
        is_posted = key in ("title", "body")
        return write.posted(value, name) if is_posted else write.value(value, name)

    first = "body" if subtask.kind is ActionKind.COMMENT else "target"
    arguments = [code(first, each) for each in subtask.arguments]
    options = {key: code(key, value) for key, value in subtask.options.items()}
    options |= _common(replace(step, input=None), write, "input")
    return _Action(subtask.method, arguments, options)


def _ask(
    step: StepNode, ask: Ask, write: _TaskExpressions, fields: ReplyFields | None
) -> _Action:
    label = write.label(step.id)
    prompt = write.value(ask.prompt, f"{label}_prompt")
    options = write.options(without_shared_inputs(ask.options), label)
    parts = ask.prompt.parts if isinstance(ask.prompt, Text) else ()
    quoted = [source_of(part) for part in parts if isinstance(part, Ref)]
    if isinstance(step.input, Ref) and source_of(step.input) in quoted:
        step = replace(step, input=None)  # The prompt has it already.
    if ask.tools:
        granted = (write.tools.granted(grant, write) for grant in ask.tools)
        options["tools"] = f"[{', '.join(granted)}]"
    if ask.attachments:
        files = (
            ", ".join(keywords(write.options(each, step.id)))
            for each in ask.attachments
        )
        attachment = write.unit.use("Attachment")
        options["attachments"] = f"[{', '.join(f'{attachment}({f})' for f in files)}]"
    if ask.schema is not None:
        name = f"{write.function.prefix}{label}_schema"
        options["schema"] = write.unit.constant(name, literal(ask.schema), is_data=True)
    for option, paths in fields._asdict().items() if fields else ():
        options |= {option: literal(paths)} if paths else {}
    # A tool is declared apart from the steps, so cannot tell which come later.
    for name, ref in write.values.items():
        if ref.source == "step" and ref.target >= step.number:
            write.values[name] = ref._replace(need=min(ref.need, Need.FIELD))
    return _Action(
        ask.kind.methods[0],
        [] if ask.kind is ActionKind.DISPATCH and ask.prompt == Const("") else [prompt],
        options | _common(step, write, "input"),
    )
