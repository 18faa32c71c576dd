"""What may be so at one point of a pipeline, and what a condition adds to that."""

from collections.abc import Iterable, Mapping
from enum import Flag, auto
from functools import reduce
from typing import NamedTuple

from squadron_gen.analysis.unparsing import unparse_condition
from squadron_gen.common.comparisons import literal
from squadron_gen.common.values import ABSENT, Json
from squadron_gen.compiler import model
from squadron_gen.compiler.folding import known_outcome, outcome_with
from squadron_gen.compiler.model import Condition, Const, Operation, ReadAsLiteral, Ref
from squadron_gen.compiler.sites import Site
from squadron_gen.compiler.stops import steps_read


class StepEnding(Flag):
    """How a step has ended. Several stand for any one of them."""

    REJECTED = auto()
    FAILED = auto()
    # It failed under `onError: skip`.
    DROPPED = auto()
    SKIPPED = auto()
    COMPLETED = auto()
    WAITING = auto()
    NOT_RUN = auto()


NEVER, ANY = StepEnding(0), ~StepEnding(0)
_STATUS: Mapping[StepEnding, Json] = {
    StepEnding.REJECTED: "skipped",
    StepEnding.FAILED: "failed",
    StepEnding.DROPPED: "skipped",
    StepEnding.SKIPPED: "skipped",
    StepEnding.COMPLETED: "completed",
    StepEnding.WAITING: "waiting_approval",
    StepEnding.NOT_RUN: ABSENT,
}


class Fact(NamedTuple):
    """A test that has come out one way, and holds until something it reads changes."""

    test: str
    outcome: bool
    # The numbers of the steps that it reads. A loop's item is -1.
    reads: frozenset[int]


class PathState(NamedTuple):
    """Stands for every run that gets to a point. None stands for no run."""

    # By step number. A step that is left out has not run.
    endings: Mapping[int, StepEnding]
    facts: frozenset[Fact] = frozenset()
    # The gates at which a no stands in all of these runs, and those where one may. A
    # call stands for the gates of its sub-pipeline.
    stops: frozenset[int] = frozenset()
    possible_stops: frozenset[int] = frozenset()
    # For `reach.py`: a step that some of these runs have passed, with no barrier since.
    origin: Site | None = None

    def ending(self, number: int) -> StepEnding:
        return self.endings.get(number, StepEnding.NOT_RUN)

    def changed(self, endings: Mapping[int, StepEnding]) -> "PathState":
        kept = (fact for fact in self.facts if fact.reads.isdisjoint(endings))
        return self._replace(endings={**self.endings, **endings}, facts=frozenset(kept))

    def with_stops(
        self, sure: Iterable[int] = (), possible: Iterable[int] = ()
    ) -> "PathState":
        return self._replace(
            stops=self.stops.union(sure),
            possible_stops=self.possible_stops.union(possible),
        )


def either(states: Iterable[PathState | None]) -> PathState | None:
    def joined(one: PathState, other: PathState) -> PathState:
        differing = dict(one.endings.items() ^ other.endings.items())
        merged = {n: one.ending(n) | other.ending(n) for n in differing}
        return PathState(
            {**one.endings, **merged},
            one.facts & other.facts,
            one.stops & other.stops,
            one.possible_stops | other.possible_stops | (one.stops ^ other.stops),
            one.origin or other.origin,
        )

    present = [state for state in states if state]
    return reduce(joined, present) if present else None


def by_stops(states: Iterable[PathState | None]) -> list[PathState]:
    """As `either`, keeping apart the runs that different gates have stopped.

    So are those that have an origin and those that have none.
    """
    groups: dict[tuple[frozenset[int], bool], list[PathState]] = {}
    for state in filter(None, states):
        groups.setdefault((state.stops, bool(state.origin)), []).append(state)
    return [joined for group in groups.values() if (joined := either(group))]


class ConditionReader:
    """Reads the conditions of one call of one file.

    `given` has, for some arguments and run values, all that each may be.
    """

    def __init__(self, pipeline: model.Pipeline, given: Mapping[str, list[Json]]):
        self.given = dict(given)
        self.steps = {step.number: step for step in model.walk(pipeline.steps)}
        named: dict[str, list[int]] = {}
        for step in self.steps.values():
            named.setdefault(step.id, []).append(step.number)
        self._only = {name: found[0] for name, found in named.items() if not found[1:]}

    def assume(
        self, state: PathState | None, test: Condition, outcome: bool
    ) -> PathState | None:
        """Those of these runs in which the test may come out so."""
        if not state:
            return None
        match test:
            case Operation("!", (operand,)):
                return self.assume(state, operand, not outcome)
            case Operation("!=", operands):
                return self.assume(state, Operation("==", operands), not outcome)
            case Operation("&&" | "||" as sign, operands):
                if (sign == "||") == outcome:
                    return either(self.assume(state, o, outcome) for o in operands)
                narrowed: PathState | None = state
                for operand in operands:
                    narrowed = self.assume(narrowed, operand, outcome)
                return narrowed
        return self._assume_comparison(state, test, outcome)

    def may_be(
        self, test: Condition, outcome: bool, step: int, ending: StepEnding
    ) -> bool:
        """Whether the test may come out so, given only how one step has ended."""
        read = (ref.target for ref in steps_read([test]))
        state = PathState(dict.fromkeys(read, ANY) | {step: ending})
        return self.assume(state, test, outcome) is not None

    def _assume_comparison(
        self, state: PathState, test: Condition, outcome: bool
    ) -> PathState | None:
        if (known := known_outcome(test)) is not None:
            return state if known == outcome else None
        terms = [t for t in model.terms(test) if not isinstance(t, Operation | Const)]
        refs = [ref for term in terms if (ref := self._steady(term))]
        if len(refs) < len(terms):
            return state
        reads = frozenset(ref.target for ref in refs if ref.source in ("step", "loop"))
        fact = Fact(unparse_condition(test), outcome, reads)
        if fact._replace(outcome=not outcome) in state.facts:
            return None

        def allows(values: list[Json] | None) -> bool:
            if values and isinstance(terms[0], ReadAsLiteral):
                values = list(map(literal, values))
            outcomes = (outcome_with(test, terms[0], value) for value in values or ())
            return values is None or any(each in (None, outcome) for each in outcomes)

        ref, endings = refs[0], state.endings
        if ref.source == "step":
            left = NEVER
            for ending in state.ending(ref.target):
                left |= ending if allows(self._field(ref, ending, test)) else NEVER
            if not left:
                return None
            endings = {**endings, ref.target: left}
        elif not allows(self.values(state, ref)):
            return None
        return state._replace(endings=endings, facts=state.facts | {fact})

    def _steady(self, term: object) -> Ref | None:
        """The reference that a term is, if it means the same all over the file."""
        match term:
            case ReadAsLiteral(model.Text((Ref() as ref,))):
                return self._steady(ref)
            case Ref("step", name, target=target):
                return term if self._only.get(name) == target else None
            case Ref("arg" | "loop") | Ref("run", "status"):
                return term
        return None

    def values(self, state: PathState, value: model.Value) -> list[Json] | None:
        """All that a value may be, if that is known."""
        if isinstance(value, Const):
            return [value.value]
        if not isinstance(value, Ref) or not self._steady(value) or value.filters:
            return None
        if value.source != "step":
            return (
                None if value.path else self.given.get(f"{value.source}.{value.name}")
            )
        found = [self._field(value, e, None) for e in state.ending(value.target)]
        return None if None in found else [v for each in found for v in each or ()]

    def _field(self, ref: Ref, ending: StepEnding, test: object) -> list[Json] | None:
        action = self.steps[ref.target].action
        is_gate, has_run = (
            isinstance(action, model.GateNode),
            ending != StepEnding.NOT_RUN,
        )
        is_done = ending == StepEnding.COMPLETED
        match ref.field, ref.path:
            case _ if ref.filters:
                return None
            case "status", ():
                return [_STATUS[ending]]
            case "skipped", ():
                return [_STATUS[ending] == "skipped" if has_run else ABSENT]
            case "approved", () if is_gate or not is_done:
                return [is_done if has_run else ABSENT]
            case "output", ("approved",) if is_gate:
                return [True] if is_done else [False, ABSENT]
            case "output", ("input", *_) if is_gate and not is_done:
                return [ABSENT]
            case "exit_code", () if _is_against_zero(test) and isinstance(
                action, model.ShellCommand
            ):
                # 1 stands for every other code.
                return [0] if is_done else [1, ABSENT]
        return None


def _is_against_zero(test: object) -> bool:
    return (
        isinstance(test, Operation)
        and test.operator == "=="
        and Const(0) in test.operands
    )
