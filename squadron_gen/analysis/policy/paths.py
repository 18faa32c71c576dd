"""Find the steps that a run can reach with no prerequisite completed before them.

The search follows only the runs in which no prerequisite has completed, and keeps for
each step the ways in which it may have ended in them. A condition that none of those
runs can meet closes the path. Any step may fail. Where a run can go back, the results of
the steps that it repeats are taken as unknown, so one pass covers every round, and a
prerequisite that is met in an earlier round does not count in a later one.
"""

from collections.abc import Callable, Collection, Iterable, Mapping
from typing import NamedTuple

from squadron_gen.analysis.policy.states import (
    ANY,
    NEVER,
    ConditionReader,
    PathState,
    StepEnding,
    either,
)
from squadron_gen.analysis.sites import Site
from squadron_gen.common.values import Json
from squadron_gen.compiler import model
from squadron_gen.compiler.model import Const, StepNode, Steps

_LOOP_ITEM = -1
_VERBS = {
    StepEnding.REJECTED: "is rejected",
    StepEnding.FAILED: "fails",
    StepEnding.DROPPED: "fails",
    StepEnding.SKIPPED: "is skipped",
    StepEnding.COMPLETED: "has its result from an earlier round",
    StepEnding.WAITING: "waits",
    StepEnding.NOT_RUN: "is not reached",
}


class Violation(NamedTuple):
    site: Site
    # What happens on the way there.
    path: list[str]


class PathSearch(NamedTuple):
    is_target: Callable[[Site], bool]
    is_prerequisite: Callable[[Site], bool]
    # The ids of the top-level steps that the run starts after.
    passed_over: Collection[str] = ()

    def violations(self, pipeline: model.Pipeline) -> list[Violation]:
        found: dict[StepNode, Violation] = {}
        _File(self, found, pipeline, None, {}, []).run()
        return list(found.values())


class _Exits(NamedTuple):
    """The runs in which a step completes, and those in which it is skipped."""

    completed: PathState | None
    skipped: PathState | None = None


class _File:
    """One call of one file. `before` is the path that led to it."""

    def __init__(
        self,
        search: PathSearch,
        found: dict[StepNode, Violation],
        pipeline: model.Pipeline,
        caller: Site | None,
        given: Mapping[str, list[Json]],
        before: list[str],
    ) -> None:
        self.search, self.found, self.before = search, found, before
        self.pipeline, self.caller = pipeline, caller
        self.conditions = ConditionReader(pipeline, given)
        self.repeated = _restart_ranges(pipeline)
        # Every way in which each step has ended, for when a failure cuts a list short.
        self.seen: dict[int, StepEnding] = {}
        # By number, the prerequisites passed so far, and the calls of files with some.
        self.prerequisites: dict[int, StepNode] = {}
        self.is_ending = False

    def run(self) -> bool:
        """Whether it can complete."""
        start, usual = PathState({}), self.pipeline.options.get(
            "on_error", Const("fail")
        )
        on_error = str(usual.value) if isinstance(usual, Const) else "continue"
        end = self.steps(self.pipeline.main_steps, start, self.caller, on_error)
        if not self.pipeline.finally_steps:
            return end is not None
        site = Site(self.pipeline.steps[-1], self.pipeline, self.caller)
        failed = self.cut_short(start, self.pipeline.main_steps)
        self.conditions.given["run.status"] = ["completed"]
        end = self.steps(self.pipeline.finally_steps, end, site, "fail")
        self.conditions.given["run.status"] = ["failed", "cancelled"]
        self.is_ending = True
        self.steps(self.pipeline.finally_steps, failed, site, "fail")
        return end is not None

    def steps(
        self,
        steps: Steps,
        state: PathState | None,
        parent: Site | None,
        on_error: str | None,
    ) -> PathState | None:
        """`on_error` is None in a round, which goes on past all but a rejection."""
        for step in steps:
            if state and step.number in self.repeated:
                state = self.forget(state, self.repeated[step.number])
            if not state:
                break
            state = self.step(Site(step, self.pipeline, parent), state, on_error)
            if step.restart and step.restart.on_exhaust == "fail":
                state = self.conditions.assume(state, step.restart.when, False)
        return state

    def step(
        self, site: Site, state: PathState, on_error: str | None
    ) -> PathState | None:
        step, assume = site.step, self.conditions.assume
        inner = [each.number for each in model.walk((step,))][1:]
        state = _maybe_not_run(state, inner)
        when = Const(True) if step.when is None else step.when
        ends = [(assume(state, when, False), StepEnding.SKIPPED)]
        if not site.parent and step.id in self.search.passed_over:
            ends.append((state, StepEnding.SKIPPED))
        is_prerequisite = self.search.is_prerequisite(site)
        if entered := assume(state, when, True):
            if step not in self.found and self.search.is_target(site):
                self.found[step] = Violation(site, self.path(entered))
            ends += self.endings(site, entered, on_error)
        if is_prerequisite:
            self.prerequisites[step.number] = step
            ends = [(end, how) for end, how in ends if how != StepEnding.COMPLETED]
        for end, how in [*ends, (entered, StepEnding.FAILED | StepEnding.WAITING)]:
            self.note(step.number, how if end else NEVER)
        return either(
            end and _maybe_not_run(end, inner).changed({step.number: how})
            for end, how in ends
        )

    def endings(
        self, site: Site, state: PathState, on_error: str | None
    ) -> list[tuple[PathState | None, StepEnding]]:
        step, inside = site.step, [s for b in model.bodies(site.step) for s in b]
        if step.retry:
            state = self.forget(state, _numbers(inside))
        exits = self.action(site, state)
        ends = [
            (exits.completed, StepEnding.COMPLETED),
            (exits.skipped, StepEnding.SKIPPED),
        ]
        if isinstance(step.action, model.GateNode):
            if step.action.options.get("on_reject") == Const("fail"):
                on_error = on_error or "fail"
            else:
                ends.append((state, StepEnding.REJECTED))
        if (policy := step.on_error or on_error) != "fail":
            how = StepEnding.DROPPED if policy == "skip" else StepEnding.FAILED
            ends.append((self.cut_short(state, inside), how))
        return ends

    def action(self, site: Site, state: PathState) -> _Exits:
        match action := site.step.action:
            case model.Branch():
                return self.branch(site, action, state)
            case model.Parallel():
                return _Exits(self.parallel(site, action, state))
            case model.Repeat():
                return self.rounds(site, action, state)
            case model.Loop(steps=steps):
                # It may have no turns, and what one turn did counts for no other.
                state = self.forget(state, [_LOOP_ITEM, *_numbers(steps)])
                self.steps(steps, state, site, "fail")
            case model.Call(target=model.Pipeline() as child):
                return _Exits(state if self.call(site, child, action, state) else None)
        return _Exits(state, state if site.step.rounds else None)

    def branch(self, site: Site, action: model.Branch, state: PathState) -> _Exits:
        ends, assume = [], self.conditions.assume
        unmatched: PathState | None = state
        for test, body in action.arms:
            ends.append(self.steps(body, assume(unmatched, test, True), site, "fail"))
            unmatched = assume(unmatched, test, False)
        return _Exits(either(ends), unmatched)

    def parallel(
        self, site: Site, action: model.Parallel, state: PathState
    ) -> PathState | None:
        """No branch sees another, but all have ended when the step completes."""
        is_strict = action.options.get("fail_fast", Const(True)) == Const(True)
        endings, can_complete = dict[int, StepEnding](), True
        for body in action.branches.values():
            end = self.steps(body, state, site, "fail")
            if end := end if is_strict else either([end, self.cut_short(state, body)]):
                endings |= {number: end.ending(number) for number in _numbers(body)}
            can_complete = can_complete and end is not None
        return state.changed(endings) if can_complete else None

    def rounds(self, site: Site, action: model.Repeat, state: PathState) -> _Exits:
        limits, numbers = action.rounds, _numbers(action.steps)
        start = self.forget(state, numbers) if limits.until else state
        end = self.steps(action.steps, start, site, None)
        met = [self.meets(end, limits.until, action)]
        if limits.accept_if:
            met.append(self.meets(end, limits.accept_if, action))
        met += [state] if limits.skip_if_met else []
        met += [end] if limits.on_exhaust not in ("fail", "skip") else []
        return _Exits(either(met), None if limits.on_exhaust == "fail" else end)

    def meets(
        self, state: PathState | None, goal: object, loop: model.Repeat
    ) -> PathState | None:
        if isinstance(goal, model.RoundTest):
            return self.conditions.assume(state, goal.condition, True)
        if not (state and isinstance(goal, str)):
            return state
        # A verdict comes only from a step that has completed.
        needed = {
            s: StepEnding.COMPLETED for s in loop.steps if s.id == loop.rounds.decider
        }
        if goal == "action.success":
            needed = dict.fromkeys(loop.steps, ~StepEnding.FAILED)
        left = {s.number: state.ending(s.number) & how for s, how in needed.items()}
        return state.changed(left) if all(left.values()) else None

    def call(
        self, site: Site, child: model.Pipeline, action: model.Call, state: PathState
    ) -> bool:
        given = {}
        for name, param in child.params.items():
            value = action.args.get(name, Const(param.default))
            values = self.conditions.values(state, value)
            # Any other value may be converted on its way in, or give way to a default.
            is_exact = values and all(isinstance(each, bool) for each in values)
            if values and is_exact and param.type in (None, "boolean"):
                given[f"arg.{name}"] = values
        before = [*self.path(state), f'"{site.step.id}" calls {child.path.name}']
        called = _File(self.search, self.found, child, site, given, before)
        can_complete = called.run()
        if called.prerequisites:
            self.prerequisites[site.step.number] = site.step
        return can_complete

    def note(self, number: int, ending: StepEnding) -> None:
        self.seen[number] = self.seen.get(number, NEVER) | ending

    def forget(self, state: PathState, numbers: Iterable[int]) -> PathState:
        self.seen |= (unknown := dict.fromkeys(numbers, ANY))
        return state.changed(unknown)

    def cut_short(self, state: PathState, steps: Iterable[StepNode]) -> PathState:
        """The runs that began these steps, and stopped anywhere among them."""
        return state.changed(
            {
                n: state.ending(n) | self.seen.get(n, NEVER) | StepEnding.NOT_RUN
                for n in _numbers(steps)
            }
        )

    def path(self, state: PathState) -> list[str]:
        events = list(self.before)
        for number, step in sorted(self.prerequisites.items()):
            ending = next(iter(state.ending(number)))
            is_inside = model.child_of(step) and ending == StepEnding.COMPLETED
            verb = "completes without it" if is_inside else _VERBS[ending]
            events.append(f'"{step.id}" {verb}')
        return events + ["finally follows a failure"] * self.is_ending


def _numbers(steps: Iterable[StepNode]) -> list[int]:
    return [step.number for step in model.walk(tuple(steps))]


def _maybe_not_run(state: PathState, numbers: list[int]) -> PathState:
    """A container hides its steps' results, or drops them, as it starts and ends."""
    endings = {number: state.ending(number) | StepEnding.NOT_RUN for number in numbers}
    return state.changed(endings) if endings else state


def _restart_ranges(pipeline: model.Pipeline) -> dict[int, range]:
    """For each step that a restart goes back to, the steps that may have run by then."""
    last: dict[int, int] = {}
    for step in model.walk(pipeline.steps):
        if step.restart:
            target = step.restart.target
            last[target] = max(last.get(target, 0), _numbers([step])[-1])
    ranges = {}
    for first, end in last.items():
        # A range that begins inside this one may lead back into it.
        for other in sorted(last):
            end = max(end, last[other]) if other <= end else end
        ranges[first] = range(first, end + 1)
    return ranges
