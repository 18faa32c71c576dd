"""Find the steps that a run can reach with no prerequisite completed before them.

The search follows only the runs in which no prerequisite has completed, and keeps for
each step the ways in which it may have ended in them. A condition that none of those
runs can meet closes the path. Any step may fail. Where a run can go back, the results of
the steps that it repeats are taken as unknown, so one pass covers every round, and a
prerequisite that is met in an earlier round does not count in a later one.

The runs that a no has stopped are followed apart from the others, since they go on
only through the steps that heed it.
"""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

from squadron_gen.analysis.gates import (
    can_fail,
    gates_of_goals,
    last_readers,
    on_reject,
)
from squadron_gen.analysis.policy.matching import push_of
from squadron_gen.analysis.policy.states import (
    ANY,
    NEVER,
    ConditionReader,
    PathState,
    StepEnding,
    by_stops,
    either,
)
from squadron_gen.common.values import Json
from squadron_gen.compiler import model
from squadron_gen.compiler.model import Const, StepNode, Steps
from squadron_gen.compiler.sites import Site
from squadron_gen.compiler.stops import heeded_gates, stopping_gates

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
        FileWalk(self, found, pipeline, None, {}, []).run(PathState({}))
        return list(found.values())


class _Exits(NamedTuple):
    """The runs in which a step completes, and those in which it is skipped."""

    completed: Sequence[PathState | None]
    skipped: Sequence[PathState | None] = ()


class FileWalk:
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
        self.last_readers = last_readers(pipeline)
        # Every way in which each step has ended, for when a failure cuts a list short.
        self.seen: dict[int, StepEnding] = {}
        # By number, the prerequisites passed so far, and the calls of files with some.
        self.prerequisites: dict[int, StepNode] = {}
        self.is_ending = False

    def run(self, start: PathState) -> list[PathState]:
        """The runs in which it completes."""
        main = self.pipeline.main_steps
        usual = self.pipeline.options.get("on_error", Const("fail"))
        on_error = str(usual.value) if isinstance(usual, Const) else "continue"
        ends = self.steps(main, start, self.caller, on_error)
        if not (cleanup := self.pipeline.finally_steps):
            return ends
        site = Site(self.pipeline.steps[-1], self.pipeline, self.caller)
        failed = self.cut_short(start, main)
        self.conditions.given["run.status"] = ["completed"]
        if model.may_stop(main):
            self.steps(cleanup, failed, site, "fail")
        # A no in `finally` stops nothing in the caller.
        ends = [end for end in ends if self.steps(cleanup, end, site, "fail")]
        self.conditions.given["run.status"] = ["failed", "cancelled"]
        self.is_ending = True
        self.steps(cleanup, failed, site, "fail")
        return ends

    def steps(
        self,
        steps: Steps,
        start: PathState | None,
        parent: Site | None,
        on_error: str | None,
    ) -> list[PathState]:
        """`on_error` is None in a round, which goes on past a failure."""
        states = [start] if start else []
        for step in steps:
            site = Site(step, self.pipeline, parent)
            # A no from outside this list has been heeded by a container.
            earlier = range(steps[0].number, step.number)
            ends = []
            for state in self.join_unread(states, earlier):
                if step.number in self.repeated:
                    state = self.forget(state, self.repeated[step.number])
                ends += self.step(site, state, earlier, on_error)
            states = by_stops(self.restart(step, end, steps[0]) for end in ends)
        return states

    def join_unread(self, states: list[PathState], earlier: range) -> list[PathState]:
        """A no that no later step reads stops them all, so one stands for any other."""
        live, stopped = list[PathState](), list[PathState]()
        for state in states:
            own = (gate for gate in state.stops if gate in earlier)
            is_final = any(self.last_readers.get(g, -1) < earlier.stop for g in own)
            (stopped if is_final else live).append(state)
        joined = either(state._replace(stops=stopped[0].stops) for state in stopped)
        return [*live, joined] if joined else live

    def unheeded(
        self, stops: Iterable[int], among: Collection[int], heeded: set[int]
    ) -> bool:
        heeded = {gate for gate in heeded if gate in self.last_readers}
        return any(gate in among and gate not in heeded for gate in stops)

    def restart(
        self, step: StepNode, state: PathState, first: StepNode
    ) -> PathState | None:
        """The runs that go on from a step. After a no, its restart may not be tried."""
        if not (step.restart and step.restart.on_exhaust == "fail"):
            return state
        if self.bar_restart(state.stops | state.possible_stops, step, first):
            return state
        return self.conditions.assume(state, step.restart.when, False)

    def bar_restart(
        self, stops: Iterable[int], step: StepNode, first: StepNode
    ) -> bool:
        so_far = range(first.number, _numbers([step])[-1] + 1)
        return self.unheeded(stops, so_far, heeded_gates(step))

    def step(
        self, site: Site, state: PathState, earlier: range, on_error: str | None
    ) -> list[PathState]:
        step, assume = site.step, self.conditions.assume
        inner = [each.number for each in model.walk((step,))][1:]
        state = _maybe_not_run(state, inner)
        when = Const(True) if step.when is None else step.when
        heeded = heeded_gates(step)
        if self.unheeded(state.stops, earlier, heeded):
            when = Const(False)
        ends = [(assume(state, when, False), StepEnding.SKIPPED)]
        is_passed_over = not site.parent and step.id in self.search.passed_over
        if is_passed_over or self.unheeded(state.possible_stops, earlier, heeded):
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
        return [
            _maybe_not_run(end, inner).changed({step.number: how})
            for end, how in ends
            if end
        ]

    def endings(
        self, site: Site, state: PathState, on_error: str | None
    ) -> list[tuple[PathState | None, StepEnding]]:
        step, inside = site.step, [s for b in model.bodies(site.step) for s in b]
        if step.retry:
            state = self.forget(state, _numbers(inside))
        if on_reject(step):
            # Its answer takes the place of any from an earlier round.
            state = state._replace(possible_stops=state.possible_stops - {step.number})
        exits = self.action(site, state)
        ends = [(end, StepEnding.COMPLETED) for end in exits.completed]
        ends += [(end, StepEnding.SKIPPED) for end in exits.skipped]
        gates = [gate.number for gate in stopping_gates(step)]
        if on_reject(step) == "continue" or (on_reject(step) and gates):
            ends.append((state.with_stops(gates), StepEnding.REJECTED))
        usual = "fail" if isinstance(step.action, model.End) else on_error
        if (policy := step.on_error or usual) != "fail" and can_fail(step):
            how = StepEnding.DROPPED if policy == "skip" else StepEnding.FAILED
            ends.append((self.cut_short(state, inside).with_stops(possible=gates), how))
        return ends

    def action(self, site: Site, state: PathState) -> _Exits:
        match action := site.step.action:
            case model.End():
                return _Exits([])
            case model.Group():
                return self.group(site, action, state)
            case model.Branch():
                return self.branch(site, action, state)
            case model.Parallel():
                return _Exits(self.parallel(site, action, state))
            case model.Repeat():
                return self.rounds(site, action, state)
            case model.Loop(best=model.Best()):
                return self.best(site, action, state)
            case model.Loop(steps=steps):
                # It may have no turns, and what one turn did counts for no other.
                state = self.forget(state, [_LOOP_ITEM, *_numbers(steps)])
                self.push(site, state, self.steps(steps, state, site, "fail"))
            case model.Call(target=model.Pipeline() as child):
                return _Exits(self.call(site, child, action, state))
            case model.Call():
                return _Exits([state, state.with_stops([site.step.number])])
        return _Exits([state], [state] if site.step.rounds else [])

    def push(self, site: Site, start: PathState, ends: list[PathState]) -> None:
        """An item that keeps its branch is pushed as it ends, unless a no has stopped it."""
        push = push_of(site)
        finished = [end for end in ends if end.stops == start.stops]
        if push and finished and self.search.is_target(push):
            self.found.setdefault(site.step, Violation(push, self.path(finished[0])))

    def group(self, site: Site, action: model.Group, state: PathState) -> _Exits:
        ends = self.steps(action.steps, state, site, "fail")
        self.push(site, state, ends)
        # It is skipped if its git branch exists.
        may_be_skipped = "ifExists" in model.isolate_of(site.step)
        ends += self.unmerged(site, state, action.steps)
        return _Exits(ends, [state] * may_be_skipped)

    def best(self, site: Site, action: model.Loop, state: PathState) -> _Exits:
        """It completes only with an attempt that has come to its end with no rejection."""
        start = self.forget(state, [_LOOP_ITEM, *_numbers(action.steps)])
        ends = self.steps(action.steps, start, site, "fail")
        self.push(site, start, ends)
        winners = (end for end in ends if end.stops == start.stops)
        kept = [self.forget(end, [_LOOP_ITEM]) for end in winners]
        return _Exits([*kept, *self.unmerged(site, start, action.steps)])

    def unmerged(self, site: Site, start: PathState, steps: Steps) -> list[PathState]:
        """What is done to work that stays on its branch counts for no later step."""
        stays = "merge" in model.isolate_of(site.step)
        return [self.cut_short(start, steps)] * stays

    def branch(self, site: Site, action: model.Branch, state: PathState) -> _Exits:
        ends, assume = [], self.conditions.assume
        unmatched: PathState | None = state
        for test, body in action.arms:
            ends += self.steps(body, assume(unmatched, test, True), site, "fail")
            unmatched = assume(unmatched, test, False)
        return _Exits(by_stops(ends), [unmatched])

    def parallel(
        self, site: Site, action: model.Parallel, state: PathState
    ) -> list[PathState]:
        """No branch sees another, but all have ended when the step completes."""
        is_strict = action.options.get("fail_fast", Const(True)) == Const(True)
        branches = []
        for body in action.branches.values():
            ends = self.steps(body, state, site, "fail")
            self.push(site, state, ends)
            if not is_strict and any(map(can_fail, body)):
                gates = (gate.number for step in body for gate in stopping_gates(step))
                ends.append(self.cut_short(state, body).with_stops(possible=gates))
            branches.append((_numbers(body), ends))
        if not (whole := _side_by_side(state, branches)):
            return []
        unstopped = [
            (numbers, [end for end in ends if end.stops == state.stops])
            for numbers, ends in branches
        ]
        stopped = (
            whole.changed({n: end.ending(n) for n in numbers}).with_stops(end.stops)
            for numbers, ends in branches
            for end in ends
            if end.stops != state.stops
        )
        return by_stops([_side_by_side(state, unstopped), *stopped])

    def rounds(self, site: Site, action: model.Repeat, state: PathState) -> _Exits:
        limits, numbers = action.rounds, _numbers(action.steps)
        start = self.forget(state, numbers) if limits.until else state
        ends = self.steps(action.steps, start, site, None)
        met = [self.meets(end, limits.until, action) for end in ends]
        if limits.accept_if:
            met += (self.meets(end, limits.accept_if, action) for end in ends)
        met += [state] if limits.skip_if_met else []
        met += ends if limits.on_exhaust not in ("fail", "skip") else []
        # A no that the goals do not read ends the loop.
        read = gates_of_goals(site.step)
        for end in ends:
            stops = end.stops | end.possible_stops
            met += [end] if self.unheeded(stops, numbers, read) else []
        return _Exits(by_stops(met), [] if limits.on_exhaust == "fail" else ends)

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
    ) -> list[PathState]:
        given = {}
        for name, param in child.params.items():
            value = action.args.get(name, Const(param.default))
            values = self.conditions.values(state, value)
            # Any other value may be converted on its way in, or give way to a default.
            is_exact = values and all(isinstance(each, bool) for each in values)
            if values and is_exact and param.type in (None, "boolean"):
                given[f"arg.{name}"] = values
        before = [*self.path(state), f'"{site.step.id}" calls {child.path.name}']
        called = self.of_child(child, site, given, before)
        ends, own = called.run(PathState({}, origin=state.origin)), [site.step.number]
        if called.prerequisites:
            self.prerequisites[site.step.number] = site.step
        return by_stops(
            state._replace(origin=end.origin).with_stops(
                own * bool(end.stops), own * bool(end.possible_stops)
            )
            for end in ends
        )

    def of_child(
        self,
        child: model.Pipeline,
        site: Site,
        given: Mapping[str, list[Json]],
        before: list[str],
    ) -> "FileWalk":
        return FileWalk(self.search, self.found, child, site, given, before)

    def note(self, number: int, ending: StepEnding) -> None:
        self.seen[number] = self.seen.get(number, NEVER) | ending

    def forget(self, state: PathState, numbers: Iterable[int]) -> PathState:
        """In a later round, a no from an earlier one may still stand."""
        self.seen |= (unknown := dict.fromkeys(numbers, ANY))
        heeded = (self.conditions.steps[n] for n in unknown if n in self.last_readers)
        gates = (gate.number for gate in heeded if stopping_gates(gate))
        return state.changed(unknown).with_stops(possible=gates)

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


def _side_by_side(
    start: PathState, branches: Iterable[tuple[list[int], list[PathState]]]
) -> PathState | None:
    """The runs in which each branch, given by its steps' numbers, has one of its ends."""
    endings, possible = dict[int, StepEnding](), set[int]()
    for numbers, ends in branches:
        if not (end := either(ends)):
            return None
        endings |= {number: end.ending(number) for number in numbers}
        possible |= (end.stops | end.possible_stops).intersection(numbers)
        others = start.possible_stops.difference(numbers)
        start = start._replace(possible_stops=others, origin=start.origin or end.origin)
    return start.changed(endings).with_stops(possible=possible)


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
