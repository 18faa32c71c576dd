"""The steps whose branches run side by side: `parallel` and `fan_out`."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Literal

from squadron_gen.common.action_kinds import ActionKind
from squadron_gen.common.editions import FIRST_EDITION
from squadron_gen.common.errors import UserError
from squadron_gen.common.values import ABSENT, Json, as_text, plain
from squadron_gen.lifecycle.records import HistoryEntry
from squadron_gen.lifecycle.reviews.reducers import BranchResult, reduce_branches
from squadron_gen.lifecycle.reviews.verdicts import Verdict, most_severe
from squadron_gen.runtime.approvals.problems import Problem
from squadron_gen.runtime.steps.attempts import keep_only
from squadron_gen.runtime.steps.concurrency import Body, run_branches, settle
from squadron_gen.runtime.steps.container import Attempt, Options
from squadron_gen.runtime.steps.worktrees import Isolate, Isolation
from squadron_gen.runtime.task.project.base import judged
from squadron_gen.runtime.values.control_flow import StepFailed
from squadron_gen.runtime.values.result import COMPLETED, FAILED, Result

_FAILING = (None, Verdict.FAIL, Verdict.UNKNOWN)


class ParallelOptions(Options, total=False):
    max_concurrent: int | None
    fail_fast: bool
    merge: Literal["object", "array", "first"]
    isolate: Isolate


def run_parallel(
    bodies: Mapping[str, Body], options: ParallelOptions, attempt: Attempt
) -> Result:
    limit, isolate = options.get("max_concurrent"), options.get("isolate")
    merge, fail_fast = options.get("merge", "object"), options.get("fail_fast", True)
    scopes = {name: attempt.scope(name) for name in bodies}
    for scope in scopes.values():
        scope.sequence.restarts = attempt.outer.sequence.restarts
    isolation = Isolation(attempt, isolate, list(bodies), list(bodies))
    branches = isolation.apart([(scopes[name], body) for name, body in bodies.items()])
    endings = run_branches(
        attempt, branches, limit or len(branches), fail_fast=fail_fast
    )
    inner = {
        name: result
        for scope in scopes.values()
        for name, result in scope.results.items()
    }
    attempt.outer.adopt(attempt.id, inner)
    settle(attempt, endings, fail_fast=fail_fast)
    outputs = {}
    for (name, scope), ending in zip(scopes.items(), endings, strict=True):
        if not (failure := isolation.finish(scope, name, ending, fail_fast=fail_fast)):
            outputs[name] = scope.last.output if scope.last else ABSENT
        elif fail_fast:
            raise failure
        else:
            message = f'the branch "{name}" of "{attempt.id}" failed: {failure}'
            scope.problems.add(Problem("branch", attempt.id, scope.path[:-1], message))
    for ending in endings:
        if isinstance(ending, StepFailed) and ending.result.is_rejection:
            raise ending
    if merge == "first":
        return Result(COMPLETED, next(iter(outputs.values()), ABSENT))
    return Result(
        COMPLETED, plain(outputs if merge == "object" else list(outputs.values()))
    )


def run_fan_out(
    attempt: Attempt,
    models: Json,
    branch: Callable[[str, int], Body],
    reducer: str,
    isolate: Isolate = None,
) -> Result:
    outer, session = attempt.outer, attempt.outer.session
    if not (models := models if isinstance(models, list) else None):
        models = session.mode.dry_values.items
    if not models:
        raise StepFailed.because(f'"{attempt.id}" has no models to fan out to')
    branches = []
    for index, model in enumerate(map(as_text, models)):
        scope = attempt.scope(str(index), model)
        scope.sequence.notes = replace(scope.sequence.notes, branch=f"{index}-{model}")
        branches.append((scope, branch(model, index)))
    scopes = [scope for scope, _ in branches]
    labels = [scope.sequence.notes.branch for scope in scopes]
    # The first edition merged the best of attempts that had all failed, and every first_pass.
    is_strict = bool(isolate) and session.launch.edition > FIRST_EDITION
    chooses = reducer == "best_score" or (is_strict and reducer == "first_pass")
    names = list(map(as_text, models))
    isolation = Isolation(attempt, isolate, names, labels, compete=chooses)
    endings = run_branches(
        attempt, isolation.apart(branches), len(scopes), fail_fast=False
    )
    has_lost = [bool(e or s.is_cut_short) for s, e in zip(scopes, endings, strict=True)]
    # Where only the best attempt counts, one that fails has merely lost.
    competes = reducer == "best_score" and not all(has_lost)
    settle(attempt, endings, fail_fast=not competes)
    if chooses and any(scope.early_end for scope in scopes):
        keep_only(attempt, isolation, scopes, None)
        return Result(COMPLETED)
    done = [
        BranchResult(
            next(iter(scope.own), attempt.id),
            tuple(scope.sequence.actions),
            FAILED if lost or (chooses and scope.checks.failed) else COMPLETED,
        )
        for scope, lost in zip(scopes, has_lost, strict=True)
    ]
    try:
        reduced = reduce_branches(
            "collect" if competes and session.mode.dry_values.verdict else reducer, done
        )
    except UserError as error:
        # A resume asks the judges again.
        inside = f"{attempt.address}/"
        redo = [
            a
            for a, row in list(session.rows.items())
            if a.startswith(inside) and row.kind == ActionKind.REVIEW
        ]
        raise StepFailed(
            Result(FAILED, error=f'"{attempt.id}": {error}'), redo
        ) from None
    if chooses and (best := reduced.chosen) is not None:
        has_failed = done[best].status == FAILED or reduced.verdict in _FAILING
        winner = None if is_strict and has_failed else best
        keep_only(attempt, isolation, scopes, winner)
        if winner is None:
            reduced = replace(reduced, output={**reduced.output, "chosen": None})
        # A verdict of FAIL or UNKNOWN is an open problem already.
        if winner is None and reduced.verdict not in (Verdict.FAIL, Verdict.UNKNOWN):
            message = f'no attempt of "{attempt.id}" passed, so none was merged'
            outer.problems.add(Problem("branch", attempt.id, attempt.address, message))
    else:
        isolation.gather(scopes, labels, endings)
    for warning in reduced.warnings if outer.is_new(attempt.address) else ():
        session.warn(f"{attempt.address}: {warning}")
    if not reduced.verdict:
        # A later checkpoint must not hear only the last branch.
        if judging := [a for each in done for a in each.actions if a.verdict]:
            attempt.gather_actions()
            worst = most_severe([action.verdict for action in judging])
            review = next(a.review for a in judging if a.verdict is worst)
            outer.sequence.actions.append(
                HistoryEntry(attempt.id, "fan_out", verdict=worst, review=review)
            )
        return Result(COMPLETED, reduced.output)
    verdict = session.mode.dry_values.verdict or reduced.verdict
    attempt.gather_actions()
    action = HistoryEntry(attempt.id, "fan_out", verdict=verdict, review=reduced.review)
    outer.sequence.actions.append(action)
    _replace_verdicts(attempt, verdict)
    return judged(verdict, reduced.review, **reduced.output)


def _replace_verdicts(attempt: Attempt, verdict: Verdict) -> None:
    """The reducer has read those of the branches, and its own stands for them."""
    attempt.gather_problems("fan_out")
    problems = attempt.outer.problems
    inside = (each for each in problems.all if each.is_within(attempt.address))
    subject = next((each.subject for each in inside if each.subject), "")
    problems.read_verdicts(attempt.address)
    problems.note_verdict(attempt.id, attempt.address, verdict, subject)
