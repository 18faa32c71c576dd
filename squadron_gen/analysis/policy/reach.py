"""Find the steps that a run can come to after certain others, with no barrier between.

This is the walk of `paths.py`, in which each run also carries the last origin that it has
passed. That walk goes through a repeated stretch once. So where a run takes an origin back
to the start of one, the walk is made again, with that origin there from the outset.
"""

from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import NamedTuple

from squadron_gen.analysis.gates import gates_of_goals
from squadron_gen.analysis.policy.paths import FileWalk, PathSearch
from squadron_gen.analysis.policy.states import PathState, StepEnding
from squadron_gen.common.values import Json
from squadron_gen.compiler import model
from squadron_gen.compiler.model import Const, StepNode, Steps, is_isolated
from squadron_gen.compiler.sites import Site, sites_of


class Question(NamedTuple):
    origins: Collection[Site]
    # A run forgets its origin when one of these completes.
    barriers: Collection[Site] = ()
    # Whether an origin leaves something in the files. Steps beside it then meet that too,
    # and it leaves a worktree only by a merge.
    is_in_files: bool = False
    # Whether an origin counts only if it completes, and not from when it begins.
    needs_completion: bool = False
    # Whether the start of the run is an origin too. The first step stands for it.
    from_start: bool = False


class Reached(NamedTuple):
    """For each step, an origin from which a run can come to it."""

    starts: dict[Site, Site]
    # For a container: to the end of a round, or of an item or branch that has finished.
    ends: dict[Site, Site]


class Paths:
    """The paths of one pipeline. Questions and answers are in terms of its `sites`."""

    def __init__(self, root: model.Pipeline, passed_over: Collection[str] = ()) -> None:
        self.root, self.passed_over = root, passed_over
        self.sites = list(sites_of(root))
        self._by_number = {(s.caller, s.step.number): s for s in self.sites}
        self._inside: dict[Site, list[Site]] = {site: [] for site in self.sites}
        for site in self.sites:
            for container in site.parent.outwards() if site.parent else ():
                self._inside[container].append(site)

    def site(self, caller: Site | None, number: int) -> Site:
        """The step with this number, in the file that `caller` calls."""
        return self._by_number[caller, number]

    def inside(self, container: Site) -> list[Site]:
        """At any depth, and in the pipelines that it calls."""
        return self._inside[container]

    def reach(self, question: Question) -> Reached:
        search = _Search(self, question, Reached({}, {}), {})
        first = self.sites[0] if question.from_start else None
        known = -1
        while known < (known := len(search.taken_back)):
            _Walk(search, self.root, None, None, {}).run(PathState({}, origin=first))
        for origin in question.origins if question.is_in_files else ():
            for site in self.beside(origin):
                search.reached.starts.setdefault(site, origin)
        return search.reached

    def beside(self, origin: Site) -> Iterator[Site]:
        """The steps that may run at the same time, in the same checkout."""
        for inner in origin.outwards():
            if not (container := inner.parent):
                return
            if is_isolated(container.step):
                return
            if _has_concurrent_items(container.step):
                yield from self.inside(container)
            elif isinstance(container.step.action, model.Parallel):
                others = (
                    b for b in model.bodies(container.step) if inner.step not in b
                )
                for step in (step for body in others for step in body):
                    yield (site := self.site(inner.caller, step.number))
                    yield from self.inside(site)


def _has_concurrent_items(step: StepNode) -> bool:
    if not isinstance(loop := step.action, model.Loop):
        return False
    return bool(loop.fan_in) or loop.options.get("max_concurrent", Const(1)) != Const(1)


class _Search(NamedTuple):
    paths: Paths
    question: Question
    reached: Reached
    # The origin that a run has when it goes back to a step, or into a container again.
    taken_back: dict[tuple[Site, bool], Site]


def _with_origin(state: PathState, origin: Site | None) -> PathState:
    return state if state.origin else state._replace(origin=origin)


def _first_origin(states: Iterable[PathState]) -> Site | None:
    return next((state.origin for state in states if state.origin), None)


class _Walk(FileWalk):
    """One call of one file. `call` is the step that calls it, among the search's sites."""

    def __init__(
        self,
        search: _Search,
        pipeline: model.Pipeline,
        call: Site | None,
        outer: "_Walk | None",
        given: Mapping[str, list[Json]],
    ) -> None:
        nothing = PathSearch(lambda _: False, lambda _: False, search.paths.passed_over)
        super().__init__(nothing, {}, pipeline, call, given, [])
        self.own, self.question, self.outer = search, search.question, outer
        # By number, an origin in or at each step. However that step ends, it may be left.
        self.left: dict[int, Site] = {}

    def known(self, step: StepNode) -> Site:
        return self.own.paths.site(self.caller, step.number)

    def left_by(self, steps: Iterable[StepNode]) -> Site | None:
        return next(filter(None, (self.left.get(step.number) for step in steps)), None)

    def take_back(self, step: StepNode, origin: Site | None, *, into: bool) -> None:
        if origin:
            self.own.taken_back.setdefault((self.known(step), into), origin)

    def of_child(
        self,
        child: model.Pipeline,
        site: Site,
        given: Mapping[str, list[Json]],
        before: list[str],
    ) -> FileWalk:
        return _Walk(self.own, child, self.known(site.step), self, given)

    def run(self, start: PathState) -> list[PathState]:
        ends = super().run(start)
        at_end = self.left_by(self.pipeline.finally_steps)
        origin = self.left_by(self.pipeline.main_steps) or at_end
        if origin and self.outer and self.caller:
            self.outer.left[self.caller.step.number] = origin
        return [_with_origin(end, at_end) for end in ends]

    def step(
        self, site: Site, state: PathState, earlier: range, on_error: str | None
    ) -> list[PathState]:
        origin = self.own.taken_back.get((self.known(site.step), False))
        return super().step(site, _with_origin(state, origin), earlier, on_error)

    def restart(
        self, step: StepNode, state: PathState, first: StepNode
    ) -> PathState | None:
        if step.restart and not self.bar_restart(state.stops, step, first):
            going_back = self.conditions.assume(state, step.restart.when, True)
            target = self.conditions.steps[step.restart.target]
            self.take_back(
                target, going_back.origin if going_back else None, into=False
            )
        return super().restart(step, state, first)

    def endings(
        self, site: Site, state: PathState, on_error: str | None
    ) -> list[tuple[PathState | None, StepEnding]]:
        step, known, question = site.step, self.known(site.step), self.question
        if state.origin:
            self.own.reached.starts.setdefault(known, state.origin)
        own = known if known in question.origins else None
        at_once = None if question.needs_completion else own
        again = self.own.taken_back.get((known, True))
        ends = super().endings(site, _with_origin(state, at_once or again), on_error)
        inner = self.left.get(step.number)
        if step.retry or step.rounds or isinstance(step.action, model.Loop):
            self.take_back(step, inner, into=True)
        if own:
            self.left[step.number] = own

        def after(end: PathState, how: StepEnding) -> PathState:
            if how != StepEnding.COMPLETED:
                has_failed = how in StepEnding.FAILED | StepEnding.DROPPED
                return _with_origin(end, at_once or (inner if has_failed else None))
            if known in question.barriers:
                return end._replace(origin=None)
            # A loop goes on past an item that was rejected, and may past one that failed.
            is_loop = isinstance(step.action, model.Loop)
            return _with_origin(end, own or (inner if is_loop else None))

        return [(end and after(end, how), how) for end, how in ends]

    def steps(
        self,
        steps: Steps,
        start: PathState | None,
        parent: Site | None,
        on_error: str | None,
    ) -> list[PathState]:
        ends = super().steps(steps, start, parent, on_error)
        if not (start and parent) or parent is self.caller:
            return ends
        container = parent.step
        finished = [end for end in ends if end.stops == start.stops]
        if isinstance(container.action, model.Repeat):
            numbers = [step.number for step in model.walk(steps)]
            read = gates_of_goals(container)
            going_on = (e for e in ends if not self.unheeded(e.stops, numbers, read))
            if container.action.rounds.until:
                self.take_back(container, _first_origin(going_on), into=True)
            # Its `resolve` may follow a round that was rejected.
            finished = ends if container.action.resolve else finished
        if origin := _first_origin(finished):
            self.own.reached.ends.setdefault(self.known(container), origin)
        stays_inside = not origin or "merge" in model.isolate_of(container)
        if self.question.is_in_files and is_isolated(container) and stays_inside:
            for step in steps:
                self.left.pop(step.number, None)
            return [end._replace(origin=start.origin) for end in ends]
        if left := self.left_by(steps):
            self.left[container.number] = left
        return ends

    def cut_short(self, state: PathState, steps: Iterable[StepNode]) -> PathState:
        begun = list(steps)
        return _with_origin(super().cut_short(state, begun), self.left_by(begun))
