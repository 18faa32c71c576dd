"""Write the Prefect task that a command or an agent step becomes."""

import re
from dataclasses import replace

from squadron_gen.compiler.emit.expressions import (
    Expressions,
    format_string,
    key_of,
    keywords,
    source_of,
)
from squadron_gen.compiler.emit.literals import docstring, literal, sentences
from squadron_gen.compiler.emit.names import Namespace, ascii_snake, joined, snake
from squadron_gen.compiler.emit.rendering import render
from squadron_gen.compiler.emit.template_inputs import without_shared_inputs
from squadron_gen.compiler.model import (
    Ask,
    Chore,
    Chores,
    Const,
    Hole,
    MapOf,
    Ref,
    Repeat,
    Shell,
    Step,
    Text,
    is_leaf,
)
from squadron_gen.syntax.shell import Slot, weave

# Prefect spreads each wait by up to this fraction.
JITTER = 0.5
# The two tasks of a merge, neither of which the step's name alone describes.
_HALVES = ("check_tasks", "merge_branch")
# What a task's body may import, and so what its parameters must not hide.
_BODY_NAMES = ("step", "text", "text_", "integer", "integer_", "choice", "choice_")
# The types of what a run keeps, and of what only Squadron's gates read from a result.
_TYPES = {
    "history": "History",
    "last_review": "Review | None",
    "project": "str",
    "review": "Review | None",
    "judgment": "Review | Verdict | None",
}


class TaskExpressions(Expressions):
    """Expressions inside a task, where each reference becomes a parameter."""

    def __init__(self, flow: Expressions) -> None:
        super().__init__(flow.unit, flow.pipeline)
        self._flow = flow
        self._names = Namespace(_BODY_NAMES)
        self._bound: dict[tuple[object, ...], str] = {}
        self.parameters: list[str] = []
        self.arguments: dict[str, str] = {}

    def reference(self, ref: Ref, *, exact: bool = False) -> str:
        if ref.source == "env":
            return f"step.env({literal(ref.name)})"
        if key_of(ref) not in self._bound:
            self._bound[key_of(ref)] = name = self._names.claim(
                self.name_for(ref), "value"
            )
            whole = ref.source == "arg" and ref.name and not ref.path
            param = self.pipeline.params[ref.name] if whole else None
            kind = _TYPES.get(ref.name if ref.source == "run" else ref.field, "Json")
            annotation = self.unit.annotation(param) if param else self._using(kind)
            self.parameters.append(f"{name}: {annotation}")
            self.arguments[name] = self._flow.reference(ref)
        return self._bound[key_of(ref)]

    def _using(self, annotation: str) -> str:
        return re.sub(r"(?!None)\b[A-Z]\w+", lambda m: self.unit.use(m[0]), annotation)


def task_call(
    step: Step, flow: Expressions, options: dict[str, str], chore: Chore | None = None
) -> str:
    """The statement that runs the step's task, or that of one of its chores."""
    if step.ask_before_rerun:
        options = options | {"rerun": literal("ask")}
    arguments = _write_task(step, flow, chore)
    return render("step", options=keywords(options), arguments=arguments)


def _write_task(step: Step, flow: Expressions, chore: Chore | None) -> list[str]:
    """Add the step's task to the module. Returns the arguments of `run.step`."""
    unit, write = flow.unit, TaskExpressions(flow)
    is_main = not chore or (
        isinstance(step.action, Chores) and chore is step.action.chores[0]
    )
    title = chore.name(step.id) if chore and not is_main else step.id
    if chore:
        body = _chore(step, chore, write)
    elif isinstance(step.action, Shell):
        body = _shell(step, step.action, write)
    else:
        assert isinstance(step.action, Ask)
        body = _ask(step, step.action, write)
    label = flow.label(step.id)
    if chore and chore.method in _HALVES:
        label = joined(label, chore.method)
    elif chore and not is_main:
        label = joined(label, chore.kind)
    name = unit.names.claim(snake(flow.function.prefix + label), "step")
    task = render(
        "task",
        name=name,
        options=keywords(
            {"name": literal(title), **(_retries(step, flow) if is_leaf(step) else {})}
        ),
        parameters=[f"step: {unit.use('Step')}", *write.parameters],
        result=unit.use("Result"),
        docstring=(
            docstring(sentences(step.description))
            if is_main and step.description.strip()
            else ""
        ),
        body=body,
    )
    unit.tasks.append(task)
    return [name, *keywords(write.arguments)]


def _retries(step: Step, flow: Expressions) -> dict[str, str]:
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
        options["retry_condition_fn"] = f"{flow.unit.use('retry_on')}({texts})"
    return options


def _common(step: Step, write: Expressions, input_as: str) -> dict[str, str]:
    given = {
        input_as: step.input,
        "cwd": step.cwd,
        "env": MapOf(step.env) if step.env else None,
    }
    options = write.options({k: v for k, v in given.items() if v is not None}, step.id)
    return options | ({"timeout": literal(step.timeout)} if step.timeout else {})


def _shell(step: Step, shell: Shell, write: TaskExpressions) -> str:
    names, variables = Namespace(), dict[tuple[object, ...], str]()
    values: dict[str, str] = {}
    pieces: list[str | Slot] = []
    for part in shell.parts:
        if isinstance(part, Hole):
            key = (*key_of(part.ref), part.arithmetic)
            if key not in variables:
                name = f"sq_{ascii_snake(write.name_for(part.ref))}"
                other = part.ref._replace(as_printed=not part.ref.as_printed)
                if twin := variables.get((*key_of(other), part.arithmetic)):
                    name = twin + ("__printed" if part.ref.as_printed else "__parsed")
                variables[key] = names.claim(name)
                code = write.reference(part.ref)
                checked = (
                    f"{write.unit.use('integer')}({code})" if part.arithmetic else code
                )
                values[variables[key]] = checked
            pieces.append(Slot(variables[key], part.raw))
        else:
            pieces.append(part)
    command = weave(pieces, bash=shell.is_bash).text
    written = format_string(p if isinstance(p, str) else (p.variable,) for p in pieces)
    write.unit.commands[command] = written
    options = {"shell": literal("bash")} if shell.is_bash else {}
    return render(
        "shell",
        command=write.unit.text(command, f"{write.function.prefix}{step.id}_command"),
        options=keywords(options | _common(step, write, "stdin") | values),
    )


def _chore(step: Step, chore: Chore, write: TaskExpressions) -> str:
    label = write.label(step.id)
    arguments = [write.value(each, f"{label}_{chore.kind}") for each in chore.arguments]
    options = write.options(without_shared_inputs(chore.options), label)
    # A container's own folder and variables reach the tasks inside it anyway.
    if not isinstance(step.action, Repeat):
        options |= _common(replace(step, input=None), write, "input")
    return render(
        "action", method=chore.method, arguments=arguments + keywords(options)
    )


def _ask(step: Step, ask: Ask, write: TaskExpressions) -> str:
    label = write.label(step.id)
    prompt = write.value(ask.prompt, f"{label}_prompt")
    options = write.options(without_shared_inputs(ask.options), label)
    parts = ask.prompt.parts if isinstance(ask.prompt, Text) else ()
    quoted = [source_of(part) for part in parts if isinstance(part, Ref)]
    if isinstance(step.input, Ref) and source_of(step.input) in quoted:
        step = replace(step, input=None)  # The prompt has it already.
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
    return render(
        "action",
        method="ask" if ask.kind == "spawn" else "dispatch",
        arguments=(
            [] if ask.kind == "dispatch" and ask.prompt == Const("") else [prompt]
        )
        + keywords(options | _common(step, write, "input")),
    )
