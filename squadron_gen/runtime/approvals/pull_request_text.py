"""Word what a gate says on its pull request."""

from collections.abc import Callable
from datetime import UTC, datetime

from squadron_gen.common.values import Json
from squadron_gen.forge.inert_text import inert, with_usable_code
from squadron_gen.runtime.approvals import change_text
from squadron_gen.runtime.approvals.forms import fenced
from squadron_gen.runtime.journal.records import Decision
from squadron_gen.runtime.values.gate import Gate, GatedPullRequest

# For each section, so that all of them fit in one comment.
_MOST_CHARACTERS = 8_000


def question_text(
    gate: Gate, pull: GatedPullRequest, run_url: str, mask: Callable[[Json], Json]
) -> str:
    """An agent may have written any of the gate's texts, so each is a block of code."""

    def block(value: Json) -> str:
        return with_usable_code(inert(fenced(mask(value), most=_MOST_CHARACTERS)))

    sections: dict[str, Json] = {
        "Why it asks again": gate.differs or None,
        "Preview": gate.preview,
        "Items": gate.items,
        "Checks and reviews": "\n".join(change_text.check_lines(gate)) or None,
        "Not in this commit": change_text.left_out_line(gate) or None,
    }
    paragraphs = [
        f"**Question `{gate.short_id}`**, about {pull.commit}",
        block(gate.prompt),
        *(f"{title}:\n\n{block(v)}" for title, v in sections.items() if v is not None),
        _how_to_answer(gate, pull),
        f"From [this run]({run_url})." if run_url else "",
    ]
    return "\n\n".join(filter(None, paragraphs))


def _how_to_answer(gate: Gate, pull: GatedPullRequest) -> str:
    count = "one approval" if pull.approvals == 1 else f"{pull.approvals} approvals"
    names = ", ".join(f"@{name}" for name in gate.allowed_names)
    people = f"among {names}" if names else "people with write access"
    text = (
        "Answer with a review that approves or requests changes, or with a comment:"
        f" `/squadron approve {gate.short_id}` or `/squadron reject {gate.short_id} why`."
        f" It takes {count} from {people}."
    )
    if gate.deadline:
        deadline = datetime.fromtimestamp(gate.deadline, UTC)
        text += f" No answer by {deadline:%Y-%m-%d %H:%M} UTC is a rejection."
    return text


def moved_text(gate: Gate, pull: GatedPullRequest) -> str:
    then = "takes up the branch's new commits, and " if pull.tree else ""
    base = inert(pull.base)
    return (
        f"The question `{gate.short_id}` is about merging {pull.commit} into `{base}`."
        " The pull request is no longer that, so no approval counts. To go on, put it"
        f" back and approve again, or comment `/squadron reject {gate.short_id} why`."
        f" The run then {then}goes on as after any no."
    )


def outcome_text(decision: Decision) -> str:
    if decision.get("reason") == "timeout":
        return "**Not answered in time.** This question is closed."
    how = "Approved" if decision["approved"] else "Rejected"
    who = f"by {decision['by']}" if "forge" in decision else "outside the pull request"
    return f"**{how} {who}.** This question is closed."
