"""Word what a gate says on its pull request, or on an issue."""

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
_LISTED_FILES = 50


def question_text(gate: Gate, run_url: str, mask: Callable[[Json], Json]) -> str:
    """An agent may have written any of the gate's texts, so each is a block of code."""

    def block(value: Json) -> str:
        return with_usable_code(inert(fenced(mask(value), most=_MOST_CHARACTERS)))

    pull, change = gate.pull_request, gate.changes
    files = change_text.file_lines(change, _LISTED_FILES) if change else []
    sections: dict[str, Json] = {
        "Why it asks again": gate.differs or None,
        "Preview": gate.preview,
        "Items": gate.items,
        "Files": "\n".join([change_text.headline(change), *files]) if change else None,
        "Checks and reviews": "\n".join(change_text.check_lines(gate)) or None,
        "Not in this commit": change_text.left_out_line(gate) or None,
    }
    paragraphs = [
        f"**Question `{gate.short_id}`**" + (f", about {pull.commit}" if pull else ""),
        block(gate.prompt),
        *(f"{title}:\n\n{block(v)}" for title, v in sections.items() if v is not None),
        f"[See the patch]({change.url})" if change and change.url else "",
        _how_to_answer(gate),
        f"From [this run]({run_url})." if run_url else "",
    ]
    return "\n\n".join(filter(None, paragraphs))


def _how_to_answer(gate: Gate) -> str:
    approvals = gate.pull_request.approvals if gate.pull_request else 1
    count = "one approval" if approvals == 1 else f"{approvals} approvals"
    names = ", ".join(f"@{name}" for name in gate.allowed_names)
    people = f"among {names}" if names else "people with write access"
    review = "a review that approves or requests changes, or with "
    text = (
        f"Answer with {review if gate.pull_request else ''}a comment:"
        f" `/squadron approve {gate.short_id}` or `/squadron reject {gate.short_id} why`."
        f" It takes {count} from {people}."
    )
    if gate.issue:
        text += " A review is no answer to this question."
    for field in gate.input_fields:
        text += f" Any words after a yes become the {field.name}."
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


def outcome_text(gate: Gate, decision: Decision) -> str:
    if decision.get("reason") == "timeout":
        return "**Not answered in time.** This question is closed."
    how = "Approved" if decision["approved"] else "Rejected"
    place = "the pull request" if gate.pull_request else "the forge"
    who = f"by {decision['by']}" if "forge" in decision else f"outside {place}"
    return f"**{how} {who}.** This question is closed."
