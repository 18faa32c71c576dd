"""Reduce the branches of a fan-out to one result."""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass, replace

from squadron_gen.common.errors import UserError, suggest
from squadron_gen.common.values import Json
from squadron_gen.lifecycle.records import History, HistoryEntry, Review
from squadron_gen.lifecycle.reviews.gates import merged
from squadron_gen.lifecycle.reviews.verdicts import Verdict

REDUCERS = ("collect", "first_pass", "majority", "median_score", "best_score")


@dataclass(frozen=True)
class BranchResult:
    step_name: str
    actions: tuple[HistoryEntry, ...]
    status: str = "completed"

    @property
    def verdict(self) -> Verdict | None:
        return History(self.actions).last_verdict

    @property
    def review(self) -> Review | None:
        return History(self.actions).last_review


@dataclass(frozen=True)
class Reduced:
    """`output` lists every branch. `chosen` is the one that `first_pass` or `best_score` took."""

    output: dict[str, Json]
    verdict: Verdict | None = None
    review: Review | None = None
    chosen: int | None = None
    warnings: tuple[str, ...] = ()


def reduce_branches(reducer: str, branches: Sequence[BranchResult]) -> Reduced:
    if reducer not in REDUCERS:
        raise UserError(
            f'no reducer is called "{reducer}"; {suggest(reducer, REDUCERS)}'
        )
    if not branches:
        raise UserError("a fan_out needs at least one model")
    output = {"branches": [_described(branch) for branch in branches]}
    reviews = [branch.review for branch in branches if branch.review]
    if reducer == "collect":
        return Reduced(output)
    if reducer == "first_pass":
        passed = (n for n, each in enumerate(branches) if each.verdict == Verdict.PASS)
        chosen = next(passed, len(branches) - 1)
        return Reduced(
            output, branches[chosen].verdict, branches[chosen].review, chosen
        )
    if reducer == "best_score":
        return _best(output, branches)
    if reducer == "majority":
        # The mildest verdict that more than half reach, so a tie goes to the worse.
        votes = [branch.verdict or Verdict.UNKNOWN for branch in branches]
        verdict = sorted(votes, key=lambda vote: vote.rank)[len(votes) // 2]
        return Reduced(output, verdict, merged(reviews, verdict))
    scores = [r.score for r in reviews if r.score is not None and 0 <= r.score <= 100]
    floors = reviews[0].thresholds if reviews else None
    if not floors or len(scores) < len(branches):
        warning = "UNKNOWN: median_score needs a judge's score from every branch"
        unknown = merged(reviews, Verdict.UNKNOWN)
        return Reduced(output, Verdict.UNKNOWN, unknown, warnings=(warning,))
    score = statistics.median(scores)
    verdict = floors.verdict(score)
    review = merged([replace(r, score=score, criteria={}) for r in reviews], verdict)
    return Reduced({**output, "score": score}, verdict, review)


def _best(output: Json, branches: Sequence[BranchResult]) -> Reduced:
    """Of equal scores, the one written first."""
    scored = [
        (review.score, -position, review)
        for position, branch in enumerate(branches)
        for review in [
            action.review
            for action in branch.actions
            if action.review and action.review.thresholds
        ][-1:]
        if branch.status == "completed" and review.verdict != Verdict.UNKNOWN
        if review.score is not None
    ]
    if not scored:
        raise UserError("best_score needs a judge's score, and no attempt has one")
    _, position, review = max(scored, key=lambda each: each[:2])
    return Reduced({**output, "chosen": -position}, review.verdict, review, -position)


def _described(branch: BranchResult) -> Json:
    results = [
        {
            "action_type": action.kind,
            "success": action.succeeded,
            "outputs": {"response": action.text},
            "verdict": action.verdict.value if action.verdict else None,
        }
        for action in branch.actions
    ]
    return {
        "step_name": branch.step_name,
        "status": branch.status,
        "action_results": results,
    }
