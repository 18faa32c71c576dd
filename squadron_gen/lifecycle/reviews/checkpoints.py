"""What a person is shown at a checkpoint, and what their answer tells later steps."""

from squadron_gen.lifecycle.markdown import sections
from squadron_gen.lifecycle.records import Review
from squadron_gen.lifecycle.reviews.review_files import finding_section
from squadron_gen.lifecycle.reviews.verdicts import Verdict

_SHOWN = 10


def checkpoint_prompt(
    step: str, verdict: Verdict | None, review: Review | None, reason: str = ""
) -> str:
    lines = [reason] if reason else []
    lines += [f'"{step}" ended with {verdict or "no verdict"}.']
    if review:
        findings = sorted(review.findings, key=lambda finding: not finding.blocks)
        lines += [] if review.score is None else [f"Score: {review.score:g}"]
        lines += [finding.headline for finding in findings[:_SHOWN]]
        lines += [f"and {len(findings) - _SHOWN} more"] if findings[_SHOWN:] else []
        lines += [f"The review is in {review.file}"] if review.file else []
    return "\n".join(lines)


def accepted_findings(review: Review | None) -> str | None:
    """The instructions that come of continuing without typing any."""
    findings = [f for f in review.findings if f.severity != "pass"] if review else []
    if not findings:
        return None
    lead = "A review left these findings open. Deal with those that bear on your task."
    return sections(lead, *map(finding_section, findings))
