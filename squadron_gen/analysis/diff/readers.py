"""Follow values from the steps and arguments that give them to those that use them."""

from collections.abc import Iterable, Iterator

from squadron_gen.compiler import model
from squadron_gen.compiler.model import Pipeline, Ref, StepNode


def references(value: object) -> Iterator[Ref]:
    """Those in a value or a condition."""
    match value:
        case Ref():
            yield value
        case model.MapOf(entries):
            yield from references(tuple(entries.values()))
        case tuple() if not isinstance(value, model.Const):
            for each in value:
                yield from references(each)


def _with_sources(refs: Iterable[Ref], pipeline: Pipeline) -> list[Ref]:
    """With what they read in turn, through transforms and the outputs of containers."""
    steps = {step.number: step for step in model.walk(pipeline.steps)}
    found, seen = list(refs), set[int]()
    for ref in found:
        if ref.source != "step" or ref.target in seen:
            continue
        seen.add(ref.target)
        step = steps[ref.target]
        if isinstance(step.action, model.Transform):
            found += references(step.action.value)
        if ref.field == "output":
            lasts = (body[-1] for body in model.bodies(step) if body)
            found += (ref._replace(target=last.number) for last in lasts)
    return found


def _tests(step: StepNode) -> Iterator[Ref]:
    return (ref for ref, role in step.readings if role != "value")


def deciding_steps(pipeline: Pipeline) -> set[int]:
    """The numbers of the steps whose answers some condition rests on."""
    tests = (ref for step in model.walk(pipeline.steps) for ref in _tests(step))
    answers = (ref for ref in tests if ref.field not in ("status", "skipped", "error"))
    return {ref.target for ref in _with_sources(answers, pipeline)} - {-1}


def runs_code(step: StepNode) -> bool:
    """Whether it runs a command or a function itself, or may in a file yet unknown."""
    is_unknown = isinstance(step.action, model.Call) and not model.child_of(step)
    is_python = isinstance(step.action, model.PythonCall)
    return bool(model.commands_of(step)) or is_python or is_unknown


def _holds_code(steps: model.Steps) -> bool:
    return any(
        runs_code(step)
        or ((child := model.child_of(step)) and _holds_code(child.steps))
        for step in model.walk(steps)
    )


def arguments_of_commands(pipeline: Pipeline) -> set[str]:
    """The arguments that a command takes, or that decide whether one runs."""
    found: set[str] = set()
    shared = [*references((*pipeline.env.values(), pipeline.options.get("cwd")))]
    direct = [
        ref
        for step in model.walk(pipeline.steps)
        if _holds_code((step,))
        for ref in (*_used_by_commands(step), *shared)
    ]
    for ref in _with_sources(direct, pipeline):
        if ref.source == "arg":
            found |= {ref.name} if ref.name else pipeline.params.keys()
    return found


def _used_by_commands(step: StepNode) -> Iterator[Ref]:
    yield from _tests(step)
    yield from references((*step.env.values(), step.cwd))
    if (child := model.child_of(step)) and isinstance(step.action, model.Call):
        for name in arguments_of_commands(child):
            yield from references(step.action.args.get(name))
    elif tools := [grant.tool for grant in model.grants_of(step) if grant.tool]:
        yield from (ref for tool in tools for ref, _ in tool.readings)
    else:
        yield from (ref for ref, _ in step.readings)
