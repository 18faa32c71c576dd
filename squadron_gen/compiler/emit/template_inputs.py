"""State once, for the whole pipeline, the params that each of its templates gets."""

from collections.abc import Iterator, Mapping

from squadron_gen.compiler.frontend.step_settings import SUBJECTS
from squadron_gen.compiler.model import (
    Ask,
    MapOf,
    Pipeline,
    Ref,
    Value,
    subtasks_of,
    walk,
)

# The options in which a step hands values to a review or summary template.
_OPTIONS = ("inputs", "review_inputs")


def shared_inputs(pipeline: Pipeline) -> dict[str, Value]:
    return {
        name: value
        for options in _options(pipeline)
        for key in _OPTIONS
        if isinstance(inputs := options.get(key), MapOf)
        for name, value in inputs.entries.items()
        if _is_shared(name, value)
    }


def without_shared_inputs(options: Mapping[str, Value]) -> dict[str, Value]:
    kept = dict(options)
    for key in _OPTIONS:
        if isinstance(inputs := kept.get(key), MapOf):
            own = {n: v for n, v in inputs.entries.items() if not _is_shared(n, v)}
            if own:
                kept[key] = MapOf(own)
            else:
                del kept[key]
    return kept


def _options(pipeline: Pipeline) -> Iterator[Mapping[str, Value]]:
    for step in walk(pipeline.steps):
        if isinstance(step.action, Ask):
            yield step.action.options
        yield from (subtask.options for subtask in subtasks_of(step.action))


def _is_shared(name: str, value: Value) -> bool:
    """A step has a field of its own for the others, or a loop's item in their place."""
    is_param = isinstance(value, Ref) and value.source == "arg"
    return is_param and name not in (*SUBJECTS, "template")
