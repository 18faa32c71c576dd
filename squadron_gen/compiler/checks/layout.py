"""Where each step stands, and who reads whom."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from squadron_gen.compiler.model import (
    Branch,
    Condition,
    Pipeline,
    Reading,
    RoundTest,
    StepNode,
    Steps,
    bodies,
    rounds_of,
    terms,
)


class Level(NamedTuple):
    """A container around a step, and which of its lists holds the step."""

    container: StepNode
    body: int


class Layout:
    def __init__(self, pipeline: Pipeline, own: Sequence[Reading]) -> None:
        self.pipeline, self.own = pipeline, own
        self.steps: dict[int, StepNode] = {}
        self.levels: dict[StepNode, tuple[Level, ...]] = {}
        # The number of the last step inside each step, or its own.
        self.last: dict[StepNode, int] = {}
        self._visit(pipeline.steps, ())

    def _visit(self, steps: Steps, levels: tuple[Level, ...]) -> None:
        for step in steps:
            self.steps[step.number], self.levels[step] = step, levels
            for position, body in enumerate(bodies(step)):
                self._visit(body, (*levels, Level(step, position)))
            self.last[step] = len(self.steps) - 1

    def terms(self) -> Iterator[Condition]:
        """Every condition in the file, and every operand of one."""
        for step in self.steps.values():
            tests = [step.when, step.restart.when if step.restart else None]
            if isinstance(step.action, Branch):
                tests += (test for test, _ in step.action.arms)
            goals = (own.until, own.accept_if) if (own := rounds_of(step)) else ()
            tests += (each.condition for each in goals if isinstance(each, RoundTest))
            yield from (term for test in tests if test for term in terms(test))

    def step_readings(self) -> Iterator[tuple[StepNode, Reading, StepNode]]:
        """Each step that reads a step, the reading, and the step read."""
        for reader in self.steps.values():
            for reading in reader.readings:
                if reading.ref.source == "step":
                    yield reader, reading, self.steps[reading.ref.target]
