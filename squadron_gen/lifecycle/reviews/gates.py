"""A gate's result, and the `most-severe` policy."""

from dataclasses import dataclass, field, replace

from squadron_gen.common.values import Json
from squadron_gen.lifecycle.records import Review, numbered
from squadron_gen.lifecycle.reviews.verdicts import Verdict, most_severe


@dataclass(frozen=True)
class VerdictGate:
    """A decision. `review` holds all that is still open, for the next round to fix."""

    verdict: Verdict
    review: Review | None = None
    metadata: dict[str, Json] = field(default_factory=dict)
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
        decided, merged(reviews, decided), metadata, warnings=tuple(warnings)
    )


def merged(reviews: list[Review], verdict: Verdict) -> Review | None:
    """The last review, with that verdict and the findings of them all."""
    if not reviews:
        return None
    distinct = {replace(f, id=""): None for review in reviews for f in review.findings}
    return replace(
        reviews[-1], verdict=verdict, findings=numbered(distinct), warnings=()
    )
