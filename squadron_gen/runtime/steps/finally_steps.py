"""Run a pipeline's `finally`, once its own steps have ended."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial

from squadron_gen.runtime.journal import choices
from squadron_gen.runtime.journal.choices import finally_addresses
from squadron_gen.runtime.journal.finally_records import (
    FINALLY,
    records_of,
)
from squadron_gen.runtime.session.scope import Scope
from squadron_gen.runtime.steps.concurrency import Body
from squadron_gen.runtime.steps.container import attempting
from squadron_gen.runtime.values.control_flow import (
    Interrupted,
    StepFailed,
    Stopped,
    Waiting,
)
from squadron_gen.runtime.values.result import COMPLETED, FAILED, Result

CANCELLED = "cancelled"
Unwinding = StepFailed | Waiting | Interrupted


def register(pipeline: Scope, body: Body) -> None:
    pipeline.on_exit, pipeline.session.has_finally = body, True
    pipeline.work_before = replace(pipeline.prior_work)
    choices.mark_finally_due(pipeline.session.journal, pipeline.path + FINALLY)


@contextmanager
def ending_with_finally(pipeline: Scope) -> Iterator[None]:
    """Around the steps of a sub-pipeline."""
    try:
        yield
    except Waiting:
        if pipeline.on_exit:
            pipeline.session.unended[pipeline.path] = partial(_run, pipeline, CANCELLED)
        raise
    except Stopped:
        _run(pipeline, CANCELLED)
        raise
    except StepFailed as failure:
        raise _after_failure(pipeline, failure) from None
    _run(pipeline, COMPLETED)


def end_run(root: Scope, error: Unwinding | None) -> Unwinding | None:
    """What the pass comes to, given what the run's own steps came to."""
    session = root.session
    if isinstance(error, Interrupted):
        return error
    if session.is_cancelled:
        return _end_cancelled(root, error)
    if isinstance(error, Waiting):
        return error
    try:
        if error:
            return _after_failure(root, error)
        _run(root, COMPLETED)
    except (StepFailed, Waiting, Interrupted) as ending:
        return ending
    return None


def _end_cancelled(root: Scope, error: Unwinding | None) -> Interrupted:
    session = root.session
    gates = list(error.gates) if isinstance(error, Waiting) else []
    session.unended[root.path] = partial(_run, root, CANCELLED)
    for run_list in list(session.unended.values()):
        try:
            run_list()
        except Waiting as waiting:
            gates += waiting.gates
        except Interrupted:
            break
    inside = tuple(f"{address}/" for address in finally_addresses(session.journal))
    for address in (gate.address for gate in gates if gate.address.startswith(inside)):
        session.warn(
            f'"{FINALLY}" ends at "{address}": a cancelled run waits for nobody'
        )
    return Interrupted()


def _after_failure(pipeline: Scope, failure: StepFailed) -> StepFailed:
    redo = _run(pipeline, FAILED, str(failure))
    return StepFailed(failure.result, [*failure.redo, *redo])


def _run(pipeline: Scope, status: str, error: str | None = None) -> list[str]:
    """Its failure is raised only if there is none to hide. Else it is returned, to redo."""
    if not pipeline.on_exit:
        return []
    session, address = pipeline.session, pipeline.path + FINALLY
    # Outside the containers around it: their failures and timeouts do not stop it.
    ended = _ended(pipeline, status, error)
    step_env = replace(pipeline.step_env, deadline=math.inf, ended=ended)
    outer = Scope(session, pipeline.path, step_env, None, pipeline)
    try:
        with (outer.running(FINALLY, FINALLY, "fail") as execution,):
            with attempting(outer, FINALLY, FINALLY, address, {}) as attempt:
                scope = attempt.scope()
                try:
                    pipeline.on_exit(scope)
                finally:
                    pipeline.results |= scope.results
                attempt.result = Result(COMPLETED)
            execution.result = attempt.result
    except StepFailed as failure:
        if status == COMPLETED:
            raise
        if pipeline.is_new(address):
            session.warn(f'"{address}" failed too: {failure}')
        return list(failure.redo)
    return []


def _ended(pipeline: Scope, status: str, error: str | None) -> tuple[str, str | None]:
    """The end that the list is for. What it did for an earlier one is voided."""
    session, address = pipeline.session, pipeline.path + FINALLY
    journal = session.journal
    work = pipeline.prior_work.since(pipeline.work_before).digest
    now = choices.PipelineEnd(status, error, work)
    earlier = choices.pipeline_end(journal, address)
    # A list that had begun when the run was cancelled goes on as it was.
    if earlier and earlier != now and not session.is_cancelled:
        session.pending.void(records_of(journal, address))
    kept = choices.record_pipeline_end(journal, address, now)
    return kept.status or status, kept.error or None
