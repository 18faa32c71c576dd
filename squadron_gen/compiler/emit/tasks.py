"""Write the Prefect task that a command or an agent step becomes."""

from squadron_gen.compiler.emit.expressions import (
    Expressions,
    format_string,
    key_of,
    keywords,
    name_for,
)
from squadron_gen.compiler.emit.literals import docstring, literal, sentences
from squadron_gen.compiler.emit.names import Namespace, ascii_snake, snake
from squadron_gen.compiler.emit.rendering import render
from squadron_gen.compiler.model import Ask, Hole, MapOf, Ref, Shell, Step
from squadron_gen.syntax.shell import Slot, weave

# Prefect spreads each wait by up to this fraction.
JITTER = 0.5
# What a task's body may import, and so what its parameters must not hide.
_BODY_NAMES = ("step", "text", "text_", "integer", "integer_")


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
            self._bound[key_of(ref)] = name = self._names.claim(name_for(ref), "value")
            whole = ref.source == "arg" and ref.name and not ref.path
            param = self.pipeline.params[ref.name] if whole else None
            annotation = self.unit.annotation(param) if param else self.unit.use("Json")
            self.parameters.append(f"{name}: {annotation}")
            self.arguments[name] = self._flow.reference(ref)
        return self._bound[key_of(ref)]


def write_task(step: Step, flow: Expressions) -> list[str]:
    """Add the step's task to the module. Returns the arguments of `run.step`."""
    unit, write = flow.unit, TaskExpressions(flow)
    if isinstance(step.action, Shell):
        body = _shell(step, step.action, write)
    else:
        assert isinstance(step.action, Ask)
        body = _ask(step, step.action, write)
    name = unit.names.claim(snake(flow.function.prefix + step.id), "step")
    task = render(
        "task",
        name=name,
        options=keywords({"name": literal(step.id), **_retries(step, flow)}),
        parameters=[f"step: {unit.use('Step')}", *write.parameters],
        result=unit.use("Result"),
        docstring=(
            docstring(sentences(step.description)) if step.description.strip() else ""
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
                variables[key] = names.claim(f"sq_{ascii_snake(name_for(part.ref))}")
                code = write.reference(part.ref)
                checked = (
                    f"{write.unit.use('integer')}({code})" if part.arithmetic else code
                )
                values[variables[key]] = checked
            pieces.append(Slot(variables[key], part.raw))
        else:
            pieces.append(part)
    command = weave(pieces).text
    written = format_string(p if isinstance(p, str) else (p.variable,) for p in pieces)
    write.unit.commands[command] = written
    return render(
        "shell",
        command=write.unit.text(command, f"{write.function.prefix}{step.id}_command"),
        options=keywords(_common(step, write, "stdin") | values),
    )


def _ask(step: Step, ask: Ask, write: TaskExpressions) -> str:
    prompt = write.value(ask.prompt, f"{step.id}_prompt")
    options = write.options(ask.options, step.id)
    if ask.attachments:
        files = (
            ", ".join(keywords(write.options(each, step.id)))
            for each in ask.attachments
        )
        attachment = write.unit.use("Attachment")
        options["attachments"] = f"[{', '.join(f'{attachment}({f})' for f in files)}]"
    if ask.schema is not None:
        name = f"{write.function.prefix}{step.id}_schema"
        options["schema"] = write.unit.constant(name, literal(ask.schema), is_data=True)
    return render(
        "ask",
        method="ask" if ask.kind == "spawn" else "dispatch",
        prompt=prompt,
        options=keywords(options | _common(step, write, "input")),
    )
