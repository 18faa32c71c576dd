"""Find the step of the model that an address in a run stands for."""

import re
from collections.abc import Iterator
from typing import NamedTuple
from urllib.parse import unquote

from squadron_gen.compiler.model import (
    Call,
    Loop,
    Parallel,
    Pipeline,
    StepNode,
    Steps,
    Subtasks,
    bodies,
    child_of,
    rounds_of,
    subtasks_of,
    walk,
)

_COUNTS = re.compile(r"[#@]\d+")


class StepPath(NamedTuple):
    """A step and the containers around it, outermost first."""

    steps: Steps = ()
    # The way to the step, as test files write it.
    path: str = ""
    # Which turn of the innermost loop this is.
    turn: str | None = None
    # For one of a Squadron step's own actions: which, or empty for its main one.
    action: str | None = None
    # Whether the address goes on into a file that is known only at run time.
    is_cut_short: bool = False


def path_of(address: str) -> str:
    """The address without its rounds and attempts."""
    return _COUNTS.sub("", address)


def action_of(step: StepNode, name: str) -> str | None:
    """Which action of the step has this name, if one has."""
    if name == step.id:
        return ""
    owner, _, action = name.rpartition(" ")
    kinds: list[str] = [subtask.kind for subtask in subtasks_of(step.action)]
    # Any step may be asked about, over an open problem.
    kinds.append("shipping")
    flags_items = isinstance(step.action, Loop) and step.action.goes_past_failures
    kinds += ["report"] if step.kind == "each" or flags_items else []
    may_pause = isinstance(step.action, Subtasks) or rounds_of(step) or step.restart
    is_known = action in kinds or (action == "checkpoint" and may_pause)
    return action if owner == step.id and is_known else None


def find_step_path(pipeline: Pipeline, address: str) -> StepPath | None:
    parts, taken = path_of(address).split("/"), []
    steps, route = pipeline.steps, StepPath()
    while parts:
        name = unquote(part := parts.pop(0))
        found = [step for step in steps if step.id == name] or [
            step for step in steps if action_of(step, name)
        ]
        if not found:
            return None
        step = found[0]
        action = action_of(step, name) or None
        taken.append(part.removesuffix(f" {action}") if action else part)
        # A step of several actions or rounds holds rows that are named after itself.
        repeats_name = step.rounds or isinstance(step.action, Subtasks)
        while parts and (inner := action_of(step, unquote(parts[0]))) is not None:
            if not (inner or repeats_name):
                break
            action, _ = inner, parts.pop(0)
        route = StepPath((*route.steps, step), "/".join(taken), route.turn, action)
        if not parts:
            return route
        steps = tuple(each for body in bodies(step) for each in body)
        match step.action:
            case Call(target=Pipeline(steps=steps)):
                pass
            case Call():
                return route._replace(path="/".join(taken + parts), is_cut_short=True)
            case Parallel(branches=branches):
                taken.append(parts.pop(0))
                steps = branches.get(unquote(taken[-1]), ())
            case Loop() if not parts[0].isdecimal():
                return None
            case Loop():
                taken.append(parts.pop(0))
                route = route._replace(turn=taken[-1])
    return None


def short_path(steps: Steps) -> str | None:
    """For a step of a sub-pipeline: its path with no containers but the calls."""
    *around, step = steps
    calls = [each for each in around if child_of(each)]
    if not calls or not (child := child_of(calls[-1])):
        return None
    # A step of the same id at the top of that file has this as its whole path.
    if any(each.id == step.id and each is not step for each in child.steps):
        return None
    return "/".join(each.id for each in (*calls, step))


def at_short_path(pipeline: Pipeline, path: str) -> list[StepNode]:
    """The steps that a `short_path` stands for."""
    name, _, rest = path.partition("/")
    named = [step for step in walk(pipeline.steps) if step.id == name]
    if not rest:
        return named
    children = filter(None, map(child_of, named))
    return [step for child in children for step in at_short_path(child, rest)]


def every_step(pipeline: Pipeline) -> Iterator[tuple[Pipeline, StepNode]]:
    """The steps of a pipeline and of those that it calls, each once."""
    waiting = [pipeline]
    for current in waiting:
        for step in walk(current.steps):
            yield current, step
            if (child := child_of(step)) and child not in waiting:
                waiting.append(child)
