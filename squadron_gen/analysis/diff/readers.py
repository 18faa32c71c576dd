"""Follow values from the steps and arguments that give them to those that use them."""

from collections.abc import Iterable, Iterator

from squadron_gen.common.action_kinds import Trait
from squadron_gen.compiler import model
from squadron_gen.compiler.model import Pipeline, Ref, StepNode
from squadron_gen.compiler.shipping import may_ship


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


def with_sources(
    refs: Iterable[Ref], pipeline: Pipeline, *, through_code: bool = False
) -> list[Ref]:
    """With what they read in turn, through transforms and the outputs of containers."""
    steps = {step.number: step for step in model.walk(pipeline.steps)}
    found, seen = list(refs), set[int]()
    for ref in found:
        if ref.source != "step" or ref.target in seen:
            continue
        seen.add(ref.target)
        step = steps[ref.target]
        is_code = isinstance(step.action, model.ShellCommand | model.PythonNode)
        if isinstance(step.action, model.Transform) or (through_code and is_code):
            found += (each for each, role in step.readings if role == "value")
        if ref.field in ("output", "passed", "flagged"):
            found += (_output(body[-1]) for body in model.bodies(step) if body)
    return found


def _output(step: StepNode) -> Ref:
    return Ref("step", step.id, (), step.span, "output", step.number)


def _tests(step: StepNode) -> Iterator[Ref]:
    return (ref for ref, role in step.readings if role != "value")


def deciding_steps(pipeline: Pipeline, output_decides: bool = False) -> set[int]:
    """The numbers of the steps whose answers some condition rests on."""
    tests = (ref for step in model.walk(pipeline.steps) for ref in _tests(step))
    answers = [ref for ref in tests if ref.field not in ("status", "skipped", "error")]
    answers += map(_output, pipeline.main_steps[-1:] if output_decides else ())
    sources = with_sources(answers, pipeline, through_code=True)
    return {ref.target for ref in sources} - {-1}


def runs_code(step: StepNode) -> bool:
    """Whether it runs a command or a function itself, or may in a file yet unknown."""
    is_unknown = isinstance(step.action, model.Call) and not model.child_of(step)
    is_python = isinstance(step.action, model.PythonNode)
    return bool(model.commands_of(step)) or is_python or is_unknown


def holds_code(steps: model.Steps) -> bool:
    return any(
        runs_code(step) or ((child := model.child_of(step)) and holds_code(child.steps))
        for step in model.walk(steps)
    )


def values_of_commands(pipeline: Pipeline) -> list[Ref]:
    """All that a command takes, or that decides whether one runs."""
    shared = [*references((*pipeline.env.values(), pipeline.options.get("cwd")))]
    steps = (step for step in model.walk(pipeline.steps) if holds_code((step,)))
    direct = (ref for step in steps for ref in (*_used_by_commands(step), *shared))
    return with_sources(direct, pipeline)


def values_of_guards(pipeline: Pipeline) -> list[Ref]:
    """All that decides whether the run ends early, goes back, is reviewed or ships."""
    found: list[Ref] = []
    for step in model.walk(pipeline.steps):
        if step.restart or any(map(_guards_or_ships, model.walk((step,)))):
            found += _tests(step)
    return with_sources(found, pipeline)


def _guards_or_ships(step: StepNode) -> bool:
    kinds = (subtask.kind for subtask in model.subtasks_of(step.action))
    judges = any(kind.has(Trait.JUDGES) for kind in kinds)
    return judges or isinstance(step.action, model.End) or may_ship(step)


def arguments_among(refs: Iterable[Ref], pipeline: Pipeline) -> set[str]:
    names = {ref.name for ref in refs if ref.source == "arg"}
    return set(pipeline.params) if "" in names else names


def arguments_of_commands(pipeline: Pipeline) -> set[str]:
    return arguments_among(values_of_commands(pipeline), pipeline)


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
