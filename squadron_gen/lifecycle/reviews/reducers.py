"""Reduce several reviews to one result: a gate's two legs, or a fan-out's branches."""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from squadron_gen.common.choices import WORDS
from squadron_gen.common.errors import UserError, require_known
from squadron_gen.common.ranking import rank
from squadron_gen.common.values import Json, JsonMap
from squadron_gen.lifecycle.records import (
    History,
    HistoryEntry,
    JsonField,
    Review,
    numbered,
)
from squadron_gen.lifecycle.reviews.verdicts import Verdict, most_severe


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
class Reduction:
    """`output` lists every branch. `chosen` is the one that `first_pass` or `best_score` took."""

    output: dict[str, JsonField]
    verdict: Verdict | None = None
    review: Review | None = None
    chosen: int | None = None
    warnings: tuple[str, ...] = ()


@dataclass(frozen=True)
class VerdictGate:
    """A decision. `review` holds all that is still open, for the next round to fix."""

    verdict: Verdict
    review: Review | None = None
    metadata: dict[str, JsonField] = field(default_factory=dict)
    evidence_file: str | None = None
    warnings: tuple[str, ...] = ()


def most_severe_gate(
    judge: Review | Verdict | None, review: Review | Verdict | None
) -> VerdictGate:
    """The worse of two legs. A leg is a review, another gate's verdict, or nothing."""
    metadata: dict[str, Json] = {"policy": "most-severe"}
    verdicts, warnings, reviews = [], [], []
    for name, leg in (("judge", judge), ("review", review)):
        full = leg if isinstance(leg, Review) else None
        verdict = leg.verdict if isinstance(leg, Review) else leg
        verdicts.append(verdict)
        reviews += [full] if full else []
        metadata[f"{name}_verdict"] = verdict.value if verdict else None
        metadata[f"{name}_score"] = full.score if full else None
        metadata[f"{name}_criteria"] = (full.criteria or None) if full else None
        if verdict is None:
            warnings.append(f"the {name} leg has no verdict, so it counts as UNKNOWN")
    decided = most_severe(verdicts)
    return VerdictGate(
        decided, merge_reviews(reviews, decided), metadata, warnings=tuple(warnings)
    )


def merge_reviews(reviews: list[Review], verdict: Verdict) -> Review | None:
    """The last review, with that verdict and the findings of them all."""
    if not reviews:
        return None
    distinct = {replace(f, id=""): None for review in reviews for f in review.findings}
    return replace(
        reviews[-1], verdict=verdict, findings=numbered(distinct), warnings=()
    )


def reduce_branches(reducer: str, branches: Sequence[BranchResult]) -> Reduction:
    require_known("reducer", reducer, WORDS["fan_in"])
    if not branches:
        raise UserError("a fan_out needs at least one model")
    output: JsonMap = {"branches": [_described(branch) for branch in branches]}
    reviews = [branch.review for branch in branches if branch.review]
    if reducer == "collect":
        return Reduction(output)
    if reducer == "first_pass":
        passed = (
            position
            for position, each in enumerate(branches)
            if each.verdict == Verdict.PASS and each.status == "completed"
        )
        chosen = next(passed, len(branches) - 1)
        return Reduction(
            output, branches[chosen].verdict, branches[chosen].review, chosen
        )
    if reducer == "best_score":
        return _best(output, branches)
    if reducer == "majority":
        # The mildest verdict that more than half reach, so a tie goes to the worse.
        votes = [branch.verdict or Verdict.UNKNOWN for branch in branches]
        verdict = sorted(votes, key=lambda vote: vote.rank)[len(votes) // 2]
        return Reduction(output, verdict, merge_reviews(reviews, verdict))
    scores = [r.score for r in reviews if r.score is not None and 0 <= r.score <= 100]
    floors = reviews[0].thresholds if reviews else None
    if not floors or len(scores) < len(branches):
        warning = "UNKNOWN: median_score needs a judge's score from every branch"
        unknown = merge_reviews(reviews, Verdict.UNKNOWN)
        return Reduction(output, Verdict.UNKNOWN, unknown, warnings=(warning,))
    score = statistics.median(scores)
    verdict = floors.verdict(score)
    review = merge_reviews(
        [replace(r, score=score, criteria={}) for r in reviews], verdict
    )
    return Reduction({**output, "score": score}, verdict, review)


def _best(output: JsonMap, branches: Sequence[BranchResult]) -> Reduction:
    scores: dict[int, float] = {}
    reviews: dict[int, Review] = {}
    for position, branch in enumerate(branches):
        judged = [a.review for a in branch.actions if a.review and a.review.thresholds]
        if branch.status == "completed" and judged:
            review = judged[-1]
            if review.score is not None and review.verdict != Verdict.UNKNOWN:
                scores[position], reviews[position] = review.score, review
    if not scores:
        message = "best_score needs a judge's score, and no attempt has one"
        if any(branch.status != "completed" for branch in branches):
            message += " and has passed its checks"
        raise UserError(message)
    position = rank(scores, "highest")[0]
    review = reviews[position]
    return Reduction({**output, "chosen": position}, review.verdict, review, position)


def _described(branch: BranchResult) -> Json:
    results: list[Json] = [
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
