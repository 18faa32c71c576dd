"""Show a waiting gate as a form in Prefect's UI, and take the answers given there."""

import json
import re
import textwrap

from squadron_gen.common.invisible import visible
from squadron_gen.common.values import Json, as_text
from squadron_gen.runtime.approvals import change_text
from squadron_gen.runtime.approvals.gate import Answer, Refused, decide
from squadron_gen.runtime.journal.journal import (
    VALUE_BYTES,
    Journal,
    fits,
    size_as_sent,
)
from squadron_gen.runtime.journal.records import Records
from squadron_gen.runtime.values.gate import Field, Gate
from squadron_gen.runtime.values.result import shorten

_RESPONSE = re.compile(r"(?:paused|suspended)-gate-([0-9a-f]{8})-\d+-response")
_OWN_KEYS = ("decision", "approver", "gate")
_SHOWN_CHARACTERS = 50_000
_LISTED_FILES = 100
_BRIEF_CHARACTERS, _PHONE_COLUMNS = 200, 32


def _key(field: Field) -> str:
    return f"input {field.name}" if field.name in _OWN_KEYS else field.name


def _comment_key(gate: Gate) -> str:
    is_taken = any(field.name == "comment" for field in gate.input_fields)
    return "gate comment" if is_taken else "comment"


def form_schema(
    gate: Gate, *, signed: bool = False, named: bool = False
) -> dict[str, Json]:
    """No input field is required, so that a rejection can always be sent."""
    names = {"enum": list(gate.allowed_names)} if gate.allowed_names else {}
    needed = {"description": "Needed to approve."} if named else {}
    takes_no_yes = signed or gate.on_forge
    properties: dict[str, dict[str, Json]] = {
        # No default: a run that is forced on must not find itself approved.
        "decision": {
            "title": "Decision",
            "description": _in_brief(gate),
            "type": "string",
            "enum": ["reject"] if takes_no_yes else ["approve", "reject"],
        },
        "approver": {
            "title": "Your name (not verified)",
            "type": "string",
            **names,
            **needed,
        },
    }
    for field in gate.input_fields:
        kind = "string" if field.type == "select" else field.type
        is_needed = field.required and field.default is None
        notes = [
            field.description,
            "Needed to approve." if is_needed else None,
            f"Must match `{field.validation}`." if field.validation else None,
        ]
        parts = {
            "title": visible(field.label or field.name),
            "type": kind,
            "description": visible(" ".join(filter(None, notes))) or None,
            "enum": list(field.options or ()) if field.type == "select" else None,
            "default": field.default,
        }
        # The whole form is one value. An answer is checked in full all the same.
        room = VALUE_BYTES // (len(gate.input_fields) + 1) // len(parts)
        properties[_key(field)] = {
            key: value
            for key, value in parts.items()
            if value is not None and size_as_sent(json.dumps(value)) <= room
        }
    properties[_comment_key(gate)] = {
        "title": "Comment",
        "type": "string",
        "description": "Say why, with a yes or a no.",
    }
    # A form left open from an earlier gate sends that gate's id, and is turned away.
    own = gate.short_id
    properties["gate"] = {
        "title": "Gate",
        "type": "string",
        "enum": [own],
        "default": own,
    }
    for position, schema in enumerate(properties.values()):
        schema["position"] = position
    return {
        "title": "Approval",
        "type": "object",
        "properties": properties,
        "required": ["decision", "gate"],
    }


def form_description(gate: Gate, refusal: str | None, *, signed: bool = False) -> str:
    sections: list[tuple[str, Json]] = [
        (f"Gate `{gate.short_id}`", f"{gate.id}: {gate.prompt}")
    ]
    if refusal:
        sections.insert(0, ("The last answer was not taken", refusal))
    sections.append(("Why it asks again", gate.differs or None))
    sections += [("Preview", gate.preview), ("Items", gate.items)]
    if change := gate.changes:
        files = "\n".join(change_text.file_lines(change, _LISTED_FILES))
        sections.append(("Files", change.obstacle or files or None))
    sections.append(
        ("Checks and reviews", "\n".join(change_text.check_lines(gate)) or None)
    )
    sections.append(("Who may approve", ", ".join(gate.allowed_names) or None))
    if pull := gate.pull_request:
        sections.append(("Approve it on its pull request", pull.url))
    if issue := gate.issue:
        comment = f"/squadron approve {gate.short_id}"
        sections.append(("Approve it with a comment", f"{issue.url}\n{comment}"))
    if signed:
        command = f"squadron resume --token {gate.token} --approve yes"
        sections.append(
            ("An approval has to be signed", f"{command} --as NAME --key FILE")
        )
    most = _SHOWN_CHARACTERS
    # Prefect keeps it as one value, which cannot go in parts.
    while True:
        parts = (
            f"**{title}**\n\n{fenced(body, most=most)}"
            for title, body in sections
            if body is not None
        )
        text = "\n\n".join(filter(None, [_change_line(gate), *parts]))
        if fits(json.dumps(text)):
            return text
        most //= 2


def _in_brief(gate: Gate) -> str:
    """For above the first input, since a phone leaves the form's description no room."""
    question = shorten(" ".join(gate.prompt.split()), _BRIEF_CHARACTERS)
    lines = textwrap.fill(visible(question), _PHONE_COLUMNS)
    return "\n\n".join(filter(None, [_change_line(gate), fenced(lines)]))


def _change_line(gate: Gate) -> str:
    """Markdown with none of anybody's text, short enough for the top of a form."""
    if pull := gate.pull_request:
        return f"**A yes is taken only on pull request {pull.number}.**"
    if issue := gate.issue:
        return f"**A yes is taken only on the forge, at #{issue.number}.**"
    if not (change := gate.changes):
        return ""
    if change.obstacle:
        return "No change to files is shown or covered."
    link = f" [See the patch]({change.url})" if change.url else ""
    again = " It asks again." if gate.differs else ""
    return f"**{change_text.headline(change)}.**{again}{link}"


def fenced(value: Json, language: str = "", most: int = _SHOWN_CHARACTERS) -> str:
    """A code block that its content cannot end, so that text stays text."""
    text = (
        value
        if isinstance(value, str)
        else json.dumps(value, indent=2, ensure_ascii=False)
    )
    text = shorten(visible(text), most)
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}{language}\n{text}\n{fence}"


def take_form_answers(journal: Journal, initiator: str | None) -> dict[str, str]:
    """Decide the gates that were answered in the UI. Returns the refusals by address."""
    gates = {
        gate.short_id: gate
        for gate in map(Gate.from_record, journal.current(Records.GATE).values())
    }
    refusals = {}
    for key, stored in sorted(
        journal.foreign.items(), key=lambda pair: pair[1].created
    ):
        found = _RESPONSE.fullmatch(key)
        if (
            not found
            or not (gate := gates.get(found[1]))
            or journal.get(Records.DECISION, gate.address)
        ):
            continue
        sent = json.loads(stored.value)
        if sent.get("decision") not in ("approve", "reject"):
            continue
        given = {field.name: sent.get(_key(field)) for field in gate.input_fields}
        approved, name = sent["decision"] == "approve", sent.get("approver") or None
        comment = as_text(sent.get(_comment_key(gate)))
        answer = Answer(approved, name, given, "Prefect", stored.created, None, comment)
        try:
            decide(journal, gate, answer, initiator)
        except Refused as error:
            refusals[gate.address] = str(error)
    return {
        a: reason
        for a, reason in refusals.items()
        if not journal.get(Records.DECISION, a)
    }
