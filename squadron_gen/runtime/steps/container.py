"""What all containers share: attempts, a timeout, a record, and running as a block."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import replace
from typing import Literal, TypeAlias, TypedDict

from squadron_gen.agents.protocol import Permissions
from squadron_gen.common.values import ABSENT, Json, as_text
from squadron_gen.runtime.journal.records import Records
from squadron_gen.runtime.session.announcements import (
    Ended,
    Retried,
    Started,
    WorkBegan,
)
from squadron_gen.runtime.session.reading import reading_in
from squadron_gen.runtime.session.scope import Cancellation, Scope
from squadron_gen.runtime.steps.gate import ask_before_passing_over
from squadron_gen.runtime.task.retries import Retry
from squadron_gen.runtime.values import addresses
from squadron_gen.runtime.values.budget import Budget
from squadron_gen.runtime.values.control_flow import StepFailed, Stopped, Waiting
from squadron_gen.runtime.values.environment import (
    UNCOMMITTED,
    Environment,
    StepEnvironment,
)
from squadron_gen.runtime.values.result import (
    COMPLETED,
    DELIBERATE,
    FAILED,
    SKIPPED,
    WAITING,
    Result,
)

OnError = Literal["fail", "skip", "continue"]
# The notes of a failure that the containers around it take over.
_LASTING_NOTES = (UNCOMMITTED, DELIBERATE)


class Options(TypedDict, total=False):
    """The options that every container takes."""

    env: Environment
    cwd: str
    permissions: Permissions
    writes: Sequence[str]
    timeout: float
    budget: Budget
    retry: Retry
    on_error: OnError


class Attempt:
    """One go at a container's body, and the maker of its scopes."""

    def __init__(
        self,
        outer: Scope,
        step_id: str,
        step_address: str,
        options: Options,
        number: int,
    ) -> None:
        self.outer = outer
        self.id = step_id
        self.address = address = addresses.of_attempt(step_address, number)
        self._step_address = step_address
        self.options = options
        record = outer.session.pending.take(Records.CONTAINER, address)
        self.cancellation = Cancellation(
            address, outer.cancellation, record, options.get("timeout")
        )
        self.result = Result()
        self._scopes: list[Scope] = []
        self._unjoined: list[Scope] = []
        # The branches and items whose work has been left out of the run's files.
        self.unmerged: set[Scope] = set()
        # For a loop: how its items came out, which it tells even if it fails.
        self.passed: Json = ABSENT
        self.flagged: Json = ABSENT

    def scope(self, label: str | None = None, item: Json = ABSENT) -> Scope:
        """`item` is what the scope is for, if there are others with the same steps."""
        path = f"{self.address}/" + (
            "" if label is None else f"{addresses.segment(label)}/"
        )
        scope = Scope(
            self.outer.session, path, self._step_env(), self.cancellation, self.outer
        )
        if item is not ABSENT:
            # Outputs that are kept out of the journal are kept out of names too.
            is_private = self.outer.session.journal.result_storage
            scope.label += (
                f" [{label if is_private and label else _item_name(item, label)}]"
            )
        self._scopes.append(scope)
        self._unjoined.append(scope)
        return scope

    def gather_actions(self) -> None:
        """Add what its scopes did to the history, in written order and not by timing."""
        sequence, scopes, self._scopes = self.outer.sequence, self._scopes, []
        for scope in scopes:
            sequence.actions += (
                [] if scope.sequence is sequence else scope.sequence.actions
            )

    def gather_problems(self, kind: str) -> None:
        """Pass on what its scopes leave open. A no in an item stops that item alone."""
        outer, scopes, self._unjoined = self.outer, self._unjoined, []
        for scope in scopes:
            if scope.problems is not outer.problems:
                outer.problems.join(
                    scope.problems, is_merged=scope not in self.unmerged
                )
            outer.early_end = outer.early_end or scope.early_end
            if scope not in self.unmerged:
                outer.checks.join(scope.checks)
            if kind not in ("loop", "fan_out"):
                outer.stops.take_from(
                    scope.stops, self.id, is_own_file=kind != "pipeline"
                )

    def item_ends(self, scope: Scope) -> None:
        """The next item is not asked about what a person has accepted in this one."""
        if scope not in self.unmerged:
            self.outer.problems.close_as(scope.problems)
            self.outer.checks.follow(scope.checks)

    def _step_env(self) -> StepEnvironment:
        step_env, options = self.outer.step_env, self.options
        env = options.get("env", {}).items()
        given = [
            {n: v if isinstance(v, str) else v.fingerprint_data() for n, v in env},
            options.get("cwd"),
        ]
        return replace(
            step_env.capped(self._step_address, options.get("budget")),
            given=(*step_env.given, given) if any(given) else step_env.given,
            cwd=options.get("cwd", step_env.cwd),
            layers=(
                (*step_env.layers, options["env"])
                if "env" in options
                else step_env.layers
            ),
            permissions=options.get("permissions", step_env.permissions),
            writes=step_env.writes_with(options.get("writes"), options.get("cwd")),
            deadline=min(step_env.deadline, self.cancellation.deadline),
        )


def _item_name(item: Json, position: str | None) -> str:
    if isinstance(item, dict):
        item = next((item[key] for key in ("name", "id", "index") if key in item), None)
    text = as_text(item) if isinstance(item, str | int | float) else ""
    return text if 0 < len(text) <= 60 and text.isprintable() else position or ""


def contain(
    scope: Scope,
    step_id: str,
    kind: str,
    options: Options,
    body: Callable[[Attempt], Result],
) -> None:
    """Run a container as one step of `scope`."""
    retry, session = options.get("retry", Retry()), scope.session

    def work(address: str) -> Result:
        failures = 0
        while True:
            try:
                with attempting(
                    scope, step_id, kind, address, options, failures + 1
                ) as attempt:
                    attempt.result = body(attempt)
                return attempt.result
            except StepFailed as failure:
                failures += 1
                is_a_no = failure.result.is_rejection and not scope.went_past(address)
                if (
                    is_a_no
                    or failure.result.stops_run
                    or scope.early_end
                    or not retry.allows(failures, failure.result)
                ):
                    raise
            following = addresses.of_attempt(address, failures + 1)
            if not scope.replaying:
                session.mode.clock.wait(
                    min(retry.delay(failures), scope.step_env.deadline - time.time())
                )
            scope.admit(following)

    ask_before_passing_over(scope, step_id)
    scope.step(step_id, kind, work, options.get("on_error"))
    leave_if_stopped(scope)


@contextmanager
def attempting(
    scope: Scope,
    step_id: str,
    kind: str,
    step_address: str,
    options: Options,
    number: int = 1,
) -> Iterator[Attempt]:
    """The body sets the attempt's result. Raises StepFailed if that is a failure."""
    attempt = Attempt(scope, step_id, step_address, options, number)
    address = attempt.address
    session, cancellation = scope.session, attempt.cancellation
    began, redo = time.time(), [address]
    if not cancellation.record:
        session.announce(WorkBegan(step_address))
        if number > 1:
            session.announce(Retried(step_address, number))
        session.announce(Started(address, kind))
    scope.problems.step_runs_again(step_address)
    try:
        yield attempt
        result = attempt.result
    except StepFailed as failure:
        result = Result(
            FAILED,
            error=failure.result.error,
            stderr=failure.result.stderr,
            stops_run=failure.result.stops_run,
            is_rejection=failure.result.is_rejection,
            notes={
                k: v for k, v in failure.result.notes.items() if k in _LASTING_NOTES
            },
        )
        redo += failure.redo
    except Stopped as stop:
        if stop.by is not cancellation:
            raise
        result = Result(FAILED)
    except Waiting:
        if not cancellation.timed_out:
            session.announce(Ended(address, kind, Result(WAITING)))
            raise
        result = Result(FAILED)
    finally:
        attempt.gather_problems(kind)
    attempt.gather_actions()
    if timed_out := cancellation.timed_out:
        error = f'"{attempt.id}" timed out after {attempt.options.get("timeout", 0):g} s (timeout)'
        result = Result(FAILED, error=error, is_rejection=result.is_rejection)
    if cancellation.record and cancellation.record["status"] != result.status:
        why = f"ended as {cancellation.record['status']}, and now would not"
        cancellation.record = (
            None if session.changed("container", address, why) else cancellation.record
        )
    record = cancellation.record or session.journal.put(
        Records.CONTAINER,
        address,
        id=attempt.id,
        type=kind,
        status=result.status,
        duration=round((time.time() - began) * 1000),
        timed_out=timed_out,
        refused=sorted(cancellation.refused),
        waited=sorted(cancellation.waited),
    )
    result = replace(
        result,
        duration=record["duration"],
        passed=attempt.passed,
        flagged=attempt.flagged,
    )
    if not cancellation.record:
        session.announce(Ended(address, kind, result))
    # A sub-pipeline that was left waiting in it will never go on.
    for path in [p for p in list(session.unended) if p.startswith(f"{address}/")]:
        session.unended.pop(path)()
    if result.status == FAILED:
        raise StepFailed(result, redo)
    attempt.result = result


# Makes the scope of a container's body, and sets the attempt's result when that ends.
Opener: TypeAlias = Callable[[Attempt], AbstractContextManager[Scope]]


class LeaveBlock(Exception):
    """The rest of a list of steps is not to run. Its container ends as usual."""


def leave_if_stopped(scope: Scope) -> None:
    """A `stop` ends its own list, and then each of those around it in turn."""
    if scope.early_end:
        raise LeaveBlock


@contextmanager
def in_place(
    scope: Scope, step_id: str, kind: str, options: Options, opener: Opener
) -> Iterator[Scope | None]:
    """Gives None if the run starts after this step, or a value is missing.

    The body must then leave.
    """
    if "retry" in options:
        raise TypeError("a block runs once; to retry a container, give it a function")
    ask_before_passing_over(scope, step_id)
    missing = scope.missing_error()
    with scope.running(step_id, kind, options.get("on_error")) as execution:
        if missing or scope.passes_over(step_id):
            with reading_in(None), suppress(LeaveBlock):
                yield None
            if not scope.passes_over(step_id):
                scope.fail_step(execution.address, kind, missing)
            execution.result = scope.pass_over(execution.address)
            return
        with (
            attempting(scope, step_id, kind, execution.address, options) as attempt,
            opener(attempt) as inner,
            reading_in(inner),
            suppress(LeaveBlock),
        ):
            yield inner
        execution.result = attempt.result
    leave_if_stopped(scope)


def as_function(
    scope: Scope,
    step_id: str,
    kind: str,
    options: Options,
    opener: Opener,
    body: Callable[[Scope], object],
) -> None:
    def work(attempt: Attempt) -> Result:
        with opener(attempt) as inner, suppress(LeaveBlock):
            body(inner)
        return attempt.result

    contain(scope, step_id, kind, options, work)


@contextmanager
def continuing_the_list(attempt: Attempt) -> Iterator[Scope]:
    """A scope that shares the conversation and the restarts of the list around it."""
    scope = attempt.scope()
    scope.sequence = attempt.outer.sequence
    try:
        yield scope
    finally:
        attempt.outer.adopt(attempt.id, scope.results)


@contextmanager
def choosing_an_arm(attempt: Attempt) -> Iterator[Scope]:
    """If the body picks none, the step is skipped."""
    with continuing_the_list(attempt) as scope:
        yield scope
    attempt.result = (
        Result(COMPLETED, scope.last.output) if scope.last else Result(SKIPPED)
    )


@contextmanager
def group(attempt: Attempt) -> Iterator[Scope]:
    """Its output holds those of all its actions, and its verdict is their last."""
    scope = attempt.scope()
    scope.sequence = attempt.outer.sequence
    yield scope
    results = list(scope.own.values())
    maps = (result.output for result in results if isinstance(result.output, dict))
    merged = {key: value for each in maps for key, value in each.items()}
    output = first if isinstance(first := results[0].output, str) else merged
    notes = next((result.notes for result in reversed(results) if result.verdict), {})
    attempt.result = Result(COMPLETED, output, model=results[0].model, notes=notes)
