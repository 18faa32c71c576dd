"""Find the step of the model that an address in a run stands for."""

import re
from collections.abc import Iterator
from typing import NamedTuple
from urllib.parse import unquote

from squadron_gen.compiler.model import (
    Branch,
    Call,
    Parallel,
    Pipeline,
    Step,
    Steps,
    bodies,
    child_of,
    walk,
)

_COUNTS = re.compile(r"[#@]\d+")


class Route(NamedTuple):
    """A step and the containers around it, outermost first."""

    steps: Steps
    # Which turn of the innermost loop this is.
    turn: str | None = None
    # Whether the address goes on into a file that is known only at run time.
    is_cut_short: bool = False


def path_of(address: str) -> str:
    """The address without its rounds and attempts, as test files name a step."""
    return _COUNTS.sub("", address)


def route_to(pipeline: Pipeline, address: str) -> Route | None:
    parts = [unquote(part) for part in path_of(address).split("/")]
    steps, route = pipeline.steps, Route(())
    while parts:
        name = parts.pop(0)
        if not (step := next((each for each in steps if each.id == name), None)):
            return None
        route = route._replace(steps=(*route.steps, step))
        if not parts:
            return route
        steps = tuple(inner for body in bodies(step) for inner in body)
        match step.action:
            case Call(target=Pipeline(steps=steps)):
                pass
            case Call():
                return route._replace(is_cut_short=True)
            case Parallel(branches=branches):
                steps = branches.get(parts.pop(0), ())
            case Branch():
                pass
            case _:
                route = route._replace(turn=parts.pop(0))
    return None


def every_step(pipeline: Pipeline) -> Iterator[tuple[Pipeline, Step]]:
    """The steps of a pipeline and of those that it calls, each once."""
    waiting = [pipeline]
    for current in waiting:
        for step in walk(current.steps):
            yield current, step
            if (child := child_of(step)) and child not in waiting:
                waiting.append(child)
