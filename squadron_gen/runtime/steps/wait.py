"""Let time pass for a `wait` or an agent, in this process or with the run suspended."""

import itertools
import logging
import math
import time
from collections.abc import Callable
from dataclasses import replace
from typing import NoReturn

from squadron_gen.common.durations import describe_duration, parse_duration
from squadron_gen.common.errors import UserError
from squadron_gen.common.values import ABSENT, number_at
from squadron_gen.runtime.journal import choices
from squadron_gen.runtime.session.announcements import (
    Ended,
)
from squadron_gen.runtime.session.forge_records import ForgeWait, record_wait
from squadron_gen.runtime.session.mode import Leaf, Values, call_task
from squadron_gen.runtime.session.outcome import moment
from squadron_gen.runtime.session.scope import Scope
from squadron_gen.runtime.task.context import TaskContext
from squadron_gen.runtime.task.forge.base import proposal_in
from squadron_gen.runtime.task.forge.checks import TOO_EARLY, WaitForChecks
from squadron_gen.runtime.task.output import Reporter, log
from squadron_gen.runtime.task.shell import Poll, Wait
from squadron_gen.runtime.task.step import action_of
from squadron_gen.runtime.values.control_flow import StepFailed, Waiting
from squadron_gen.runtime.values.result import COMPLETED, WAITING, Result

_LOOK_SECONDS, _RECHECK_SECONDS = 0.5, 30
# Between two looks at the forge: in one process, and at least for a suspended run.
_CHECKS_SECONDS, _SUSPENDED_CHECKS_SECONDS = 15.0, 120.0
# A quick check may pass before a slow one has said that it exists.
_SETTLING_SECONDS = 15.0


def wait_out(scope: Scope, task: Leaf, values: Values, context: TaskContext) -> None:
    """Returns when only the step's result is left to give. Raises Waiting to suspend."""
    address = context.address
    try:
        # Here, so that a secret which cannot be read fails the step.
        _ = context.secret_values
        action = action_of(task.fn, context, values, reveal=True)
        if isinstance(action, WaitForChecks):
            _wait_for_checks(scope, task, values, context, action)
            return
        assert isinstance(action, Wait | Poll)
        seconds = action.seconds
    except UserError as error:
        is_masked = "secret_values" in vars(context)
        raise StepFailed.because(
            context.mask(str(error)) if is_masked else str(error)
        ) from None
    context.began = choices.wait_began(scope.session.journal, address)
    if isinstance(action, Wait):
        if (left := context.began + seconds - time.time()) > 0:
            _say(scope, f"{address}: waiting for {_rounded(left)}")
            _sleep(scope, address, context.began + seconds, seconds)
        return
    deadline, is_first = context.began + action.timeout, True
    while not context.last_poll:
        # The last try starts at the deadline, so has to be given time beyond it.
        limit = max(deadline, time.time() + min(seconds, action.timeout, 300))
        result, left = _try(task, values, context, limit), deadline - time.time()
        # With no stdout it could not even start, which no later try would change.
        if result.status == COMPLETED or result.stdout is ABSENT:
            context.last_poll = result
        elif left <= 0:
            lead = f"Still waiting after {describe_duration(action.timeout)} (timeout)"
            context.last_poll = replace(result, error=f"{lead}. {result.error}")
        else:
            if is_first:
                pace = (
                    f"every {describe_duration(seconds)}, for {_rounded(left)} at most"
                )
                _say(scope, f"{address}: not yet; trying again {pace}")
            is_first = False
            _sleep(scope, address, time.time() + min(seconds, left), seconds)


def wait_until(
    scope: Scope,
    address: str,
    until: float,
    reason: str,
    is_over: Callable[[], bool] = lambda: False,
) -> None:
    """Keep an agent's step from going on before this time. Raises Waiting to suspend.

    The wait is not journaled, so a later pass has to find out again whether it is needed.
    While it waits in this process, `is_over` is asked every 30 seconds.
    """
    session, left = scope.session, until - time.time()
    if left <= 0 or not session.mode.clock.keeps_time:
        return
    if session.is_cancelled:
        raise StepFailed.because(f"{reason}, and a cancelled run does not wait")
    _say(scope, f"{address}: waiting until {moment(until)}, since {reason}")
    if session.mode.clock.suspends_for(left) or session.mode.clock.pauses_for(left):
        _suspend(scope, address, until)
    with session.changes.waiting(scope.step_env):
        _sleep_off_the_clock(scope, address, until, is_over)


def _sleep_off_the_clock(
    scope: Scope, address: str, until: float, is_over: Callable[[], bool]
) -> None:
    """As at a gate, the timeouts of the containers around the step then start afresh."""
    around = scope.cancellation.outwards() if scope.cancellation else ()
    containers = [each for each in around if not each.timed_out]
    asked = time.time()
    try:
        while (now := time.time()) < until:
            if now >= asked + _RECHECK_SECONDS:
                asked = now
                if is_over():
                    return
            # Each time, since another branch starts the clocks when its own wait ends.
            for container in containers:
                container.stop_clock()
            _sleep_here(scope, address, min(until, now + _LOOK_SECONDS))
    finally:
        for container in containers:
            container.restart_clock()


def _wait_for_checks(
    scope: Scope,
    task: Leaf,
    values: Values,
    context: TaskContext,
    action: WaitForChecks,
) -> None:
    if not (proposal := proposal_in(action.pull_request)):
        return
    address, journal = context.address, scope.session.journal
    every = None if action.every is None else parse_duration(action.every)
    wait = ForgeWait(
        address, "checks", action.location(context), proposal.number, proposal.commit
    )
    context.began = choices.wait_began(journal, address)
    deadline = context.began + action.timeout
    settled = min(context.began + min(every or math.inf, _SETTLING_SECONDS), deadline)
    for look in itertools.count():
        result, now = _try(task, values, context, math.inf), time.time()
        if result.status == COMPLETED and now < settled:
            _sleep_here(scope, address, settled)
            result, now = _try(task, values, context, math.inf), time.time()
        if TOO_EARLY not in result.notes:
            context.last_poll = result
            return
        if now >= deadline:
            lead = f"Still waiting after {describe_duration(action.timeout)} (timeout)"
            context.last_poll = replace(
                result, error=f"{lead}. {result.error}", notes={}
            )
            return
        if not look:
            record_wait(journal, wait)
            left = _rounded(deadline - now)
            _say(scope, f"{address}: {result.error}; waiting for {left} at most")
        interval = _CHECKS_SECONDS
        if _suspends(scope, math.inf):
            # Each look costs a pass, so they thin out. A watcher wakes the run sooner.
            interval = max(_SUSPENDED_CHECKS_SECONDS, (now - context.began) / 2)
        due = max(now + (every or interval), number_at(result.notes, TOO_EARLY))
        _sleep(scope, address, min(due, deadline), math.inf)


def _try(task: Leaf, values: Values, step: TaskContext, limit: float) -> Result:
    """Apart from the step's own context, so that it leaves no transcript or task run."""
    step_env = replace(step.step_env, deadline=min(step.step_env.deadline, limit))
    link = replace(step.link, reporter=Reporter())
    context = TaskContext(step.address, step_env, link, notes=step.notes)
    context.secret_values = step.secret_values
    try:
        return call_task(task, context, values)
    except StepFailed as failure:
        return failure.result


def _suspends(scope: Scope, interval: float) -> bool:
    session = scope.session
    # A container's timeout starts afresh in each pass, and a cancelled run has no next.
    may_suspend = scope.step_env.deadline == math.inf and not session.is_cancelled
    return may_suspend and session.mode.clock.suspends_for(interval)


def _sleep(scope: Scope, address: str, until: float, interval: float) -> None:
    if _suspends(scope, interval):
        _suspend(scope, address, until)
    _sleep_here(scope, address, until)


def _suspend(scope: Scope, address: str, until: float) -> NoReturn:
    scope.session.wakeups[address] = until
    scope.session.announce(Ended(address, "wait", Result(WAITING)))
    raise Waiting


def _sleep_here(scope: Scope, address: str, until: float) -> None:
    while (left := until - time.time()) > 0:
        scope.session.mode.clock.wait(min(left, _LOOK_SECONDS))
        scope.admit(address)


def _rounded(seconds: float) -> str:
    return describe_duration(round(seconds) or seconds)


def _say(scope: Scope, message: str) -> None:
    log(logging.INFO, message)
    scope.session.mode.reporter.note(logging.INFO, message)
