"""Run a container's branches side by side, and settle what they add up to."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from squadron_gen.runtime.journal.records import Records
from squadron_gen.runtime.session.scope import Scope
from squadron_gen.runtime.steps.container import Attempt
from squadron_gen.runtime.values.control_flow import (
    Interrupted,
    StepFailed,
    Stopped,
    Waiting,
)

Body = Callable[[Scope], None]
Ending = StepFailed | Waiting | Stopped | Interrupted | None


def run_branches(
    attempt: Attempt,
    branches: Sequence[tuple[Scope, Body]],
    limit: int,
    *,
    fail_fast: bool,
) -> list[Ending]:
    """Each branch runs until it ends, or waits at a gate with nothing else at work."""
    # A gate in one branch covers nothing that the others do.
    before = replace(attempt.outer.prior_work)
    for scope, _ in branches:
        scope.prior_work = replace(before)
        scope.problems = attempt.outer.problems.fork()
    endings = _run_all(attempt, branches, limit, fail_fast=fail_fast)
    for scope, _ in branches:
        attempt.outer.prior_work.join(scope.prior_work.since(before))
    if branches:
        ends = (scope.prior_work.task_runs for scope, _ in branches)
        attempt.outer.prior_work.task_runs = frozenset().union(*ends)
    return endings


def _run_all(
    attempt: Attempt,
    branches: Sequence[tuple[Scope, Body]],
    limit: int,
    *,
    fail_fast: bool,
) -> list[Ending]:
    session = attempt.outer.session

    queued, inside = {scope for scope, _ in branches[limit:]}, f"{attempt.address}/"

    def run(scope: Scope, body: Body) -> Ending:
        # A branch that is suspended in a `wait` keeps its place, as one that sleeps does.
        is_unstarted = scope in queued and not session.pending.has_within(scope.path)
        suspended = (a for a in list(session.wakeups) if a.startswith(inside))
        if is_unstarted and any(suspended):
            return Waiting()
        try:
            scope.admit(scope.path)
            body(scope)
        except (StepFailed, Waiting, Stopped, Interrupted) as ending:
            attempt.cancellation.failing |= fail_fast and isinstance(ending, StepFailed)
            return ending
        except BaseException:
            session.link.stop.set()
            raise
        return None

    if not session.mode.concurrent or not branches:
        return _one_by_one(branches, run, limit)
    endings: dict[Scope, Ending] = {}

    def work(scope: Scope, body: Body) -> None:
        endings[scope] = run(scope, body)

    works = [partial(work, scope, body) for scope, body in branches]
    session.scheduler.run(attempt.cancellation, works, limit)
    return [endings[scope] for scope, _ in branches]


def _one_by_one(
    branches: Sequence[tuple[Scope, Body]],
    run: Callable[[Scope, Body], Ending],
    limit: int,
) -> list[Ending]:
    """A replay leaves out the branches that had no place yet, so were never cut off."""
    endings: list[Ending] = []
    places = limit
    for scope, body in branches:
        session = scope.session
        if places <= 0 and not session.pending.has_within(scope.path):
            endings.append(Waiting())
            continue
        endings.append(ending := run(scope, body))
        if isinstance(ending, Waiting) and not ending.gates:
            # One that has had to ask may have given its place up.
            gates = session.journal.every(Records.GATE)
            places -= not any(g["address"].startswith(scope.path) for g in gates)
    return endings


def settle(attempt: Attempt, endings: Sequence[Ending], *, fail_fast: bool) -> None:
    """Raise what the branches' endings mean for the container, in written order."""
    failures = [each for each in endings if isinstance(each, StepFailed)]
    stops = [each for each in endings if isinstance(each, Stopped)]
    waits = [each for each in endings if isinstance(each, Waiting)]
    if any(isinstance(each, Interrupted) for each in endings):
        raise Interrupted
    # Only the cancellation that refused a step lists it, so it has to see the end.
    if outer := next(
        (stop for stop in stops if stop.by is not attempt.cancellation), None
    ):
        raise outer
    failures.sort(
        key=lambda failure: (
            not failure.result.stops_run,
            not failure.result.is_rejection,
        )
    )
    if failures and (
        fail_fast or attempt.cancellation.timed_out or failures[0].result.stops_run
    ):
        redo = [address for failure in failures for address in failure.redo]
        raise StepFailed(failures[0].result, redo)
    if stops:
        raise stops[0]
    if waits:
        raise Waiting(
            list({g.address: g for wait in waits for g in wait.gates}.values())
        )
