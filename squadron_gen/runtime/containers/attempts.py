"""What all containers share: attempts, a timeout, and a record of how each ended."""

import time
from collections.abc import Callable
from dataclasses import replace
from typing import Literal, TypedDict

from squadron_gen.agents.protocol import Permissions
from squadron_gen.runtime import addresses
from squadron_gen.runtime.containers.fences import Fence
from squadron_gen.runtime.gates.checkpoints import ask_before_passing_over
from squadron_gen.runtime.notes import UNCOMMITTED
from squadron_gen.runtime.place import Environment, Place
from squadron_gen.runtime.result import FAILED, WAITING, Result
from squadron_gen.runtime.retries import Retry
from squadron_gen.runtime.scope import Scope
from squadron_gen.runtime.signals import StepFailed, Stopped, Waiting

OnError = Literal["fail", "skip", "continue"]


class Options(TypedDict, total=False):
    """The options that every container takes."""

    env: Environment
    cwd: str
    permissions: Permissions
    timeout: float
    retry: Retry
    on_error: OnError


class Attempt:
    """One go at a container's body, and the maker of its scopes."""

    def __init__(
        self, outer: Scope, step_id: str, address: str, options: Options
    ) -> None:
        self.outer = outer
        self.id = step_id
        self.address = address
        self.options = options
        record = outer.session.backlog.meet("container", address)
        self.fence = Fence(address, outer.fence, record, options.get("timeout"))
        self._scopes: list[Scope] = []

    def scope(self, label: str | None = None) -> Scope:
        path = f"{self.address}/" + (
            "" if label is None else f"{addresses.segment(label)}/"
        )
        scope = Scope(self.outer.session, path, self._place(), self.fence, self.outer)
        self._scopes.append(scope)
        return scope

    def gather_actions(self) -> None:
        """Add what its scopes did to the history, in written order and not by timing."""
        thread, scopes, self._scopes = self.outer.thread, self._scopes, []
        for scope in scopes:
            thread.actions += [] if scope.thread is thread else scope.thread.actions

    def _place(self) -> Place:
        place, options = self.outer.place, self.options
        env = options.get("env", {}).items()
        given = [
            {n: v if isinstance(v, str) else v.fingerprint_data() for n, v in env},
            options.get("cwd"),
        ]
        return replace(
            place,
            given=(*place.given, given) if any(given) else place.given,
            cwd=options.get("cwd", place.cwd),
            layers=(
                (*place.layers, options["env"]) if "env" in options else place.layers
            ),
            permissions=options.get("permissions", place.permissions),
            deadline=min(place.deadline, self.fence.deadline),
        )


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
            attempt = Attempt(
                scope, step_id, addresses.of_attempt(address, failures + 1), options
            )
            if not attempt.fence.record:
                session.events.works_on(address)
                if failures:
                    session.events.retries(address, failures + 1)
            try:
                return _attempt(attempt, kind, body)
            except StepFailed as failure:
                failures += 1
                if failure.result.stops_run or not retry.allows(
                    failures, failure.result
                ):
                    raise
            following = addresses.of_attempt(address, failures + 1)
            if not scope.replaying:
                session.wait(
                    min(retry.delay(failures), scope.place.deadline - time.time())
                )
            scope.admit(following)

    ask_before_passing_over(scope, step_id)
    scope.step(step_id, kind, work, options.get("on_error"))


def _attempt(attempt: Attempt, kind: str, body: Callable[[Attempt], Result]) -> Result:
    session, fence, address = attempt.outer.session, attempt.fence, attempt.address
    began, redo = time.time(), [address]
    if not fence.record:
        session.reporter.started(address, kind)
    try:
        result = body(attempt)
    except StepFailed as failure:
        result = Result(
            FAILED,
            error=failure.result.error,
            stderr=failure.result.stderr,
            stops_run=failure.result.stops_run,
            is_rejection=failure.result.is_rejection,
            notes={k: v for k, v in failure.result.notes.items() if k == UNCOMMITTED},
        )
        redo += failure.redo
    except Stopped as stop:
        if stop.by is not fence:
            raise
        result = Result(FAILED)
    except Waiting:
        if not fence.timed_out:
            session.reporter.finished(address, kind, Result(WAITING))
            raise
        result = Result(FAILED)
    attempt.gather_actions()
    if timed_out := fence.timed_out:
        error = f'"{attempt.id}" timed out after {attempt.options.get("timeout", 0):g} s (timeout)'
        result = Result(FAILED, error=error)
    if fence.record and fence.record["status"] != result.status:
        why = f"ended as {fence.record['status']}, and now would not"
        fence.record = (
            None if session.changed("container", address, why) else fence.record
        )
    record = fence.record or session.journal.put(
        "container",
        address,
        id=attempt.id,
        type=kind,
        status=result.status,
        duration=round((time.time() - began) * 1000),
        timed_out=timed_out,
        refused=sorted(fence.refused),
        waited=sorted(fence.waited),
    )
    result = replace(result, duration=record["duration"])
    if not fence.record:
        session.reporter.finished(address, kind, result)
    if result.status == FAILED:
        raise StepFailed(result, redo)
    return result
