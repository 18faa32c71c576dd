"""How to answer a gate, and how an answer becomes its one decision."""

import shlex
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from squadron_gen.common.errors import UserError, suggest
from squadron_gen.common.values import Json
from squadron_gen.runtime.approvals.trust import Trust
from squadron_gen.runtime.journal.journal import Journal
from squadron_gen.runtime.journal.records import Decision, Records
from squadron_gen.runtime.values.gate import Field, Gate


@dataclass(frozen=True)
class Answer:
    approved: bool
    by: str | None = None
    input: Mapping[str, Json] = field(default_factory=dict)
    via: str = "command line"
    at: float = field(default_factory=time.time)
    # The SSH key to sign it with.
    key: Path | None = None
    comment: str = ""


class Refused(UserError):
    """An answer that cannot be taken. The gate goes on waiting."""


def check_approver(gate: Gate, name: str | None, initiator: str | None) -> None:
    if gate.allowed_names and not _is_allowed(gate, name):
        who = f'"{name}" may not approve' if name else "a name is needed to approve"
        raise Refused(
            f'{who} "{gate.id}"; it takes one of: {", ".join(gate.allowed_names)}'
        )
    if not gate.allow_self_approval and name and _is_same_name(name, initiator):
        raise Refused(f'"{name}" started this run, so may not approve "{gate.id}"')


def _is_allowed(gate: Gate, name: str | None) -> bool:
    has_team = any("/" in each for each in gate.allowed_names)
    if not (gate.on_forge or (gate.has_borrowed_rules and has_team)):
        return name in gate.allowed_names
    # Only a test or a local run comes here, and neither asks who is in a team.
    allowed = {each.casefold() for each in gate.allowed_names}
    logins = {each.strip().casefold() for each in (name or "").split(",")}
    return logins <= allowed or has_team


def _is_same_name(name: str, other: str | None) -> bool:
    return name.strip().casefold() == (other or "").strip().casefold()


def needs_name(gate: Gate, initiator: str | None) -> bool:
    """Whether only a name could show that the approver did not start the run."""
    return bool(initiator) and not gate.allow_self_approval


def unchecked_rule(gate: Gate, initiator: str | None, trust: Trust) -> str | None:
    """The warning for a gate that forbids self-approval in a run that names no starter."""
    if gate.allow_self_approval or initiator or trust.signers or trust.unattended:
        return None
    if gate.on_forge:
        return None
    return (
        f'"{gate.id}" forbids self-approval, which cannot be checked: the starter of this'
        " run is unknown. Start runs with `squadron run`"
    )


def _checked_input(gate: Gate, given: Mapping[str, Json]) -> dict[str, Json]:
    names, values = [each.name for each in gate.input_fields], {}
    reasons = [
        f'"{gate.id}" has no field "{name}"; {suggest(name, names)}'
        for name, value in given.items()
        if name not in names and value is not None
    ]
    for each in gate.input_fields:
        try:
            values[each.name] = each.read(given.get(each.name))
        except ValueError as error:
            reasons.append(str(error))
    if reasons:
        raise Refused("; ".join(reasons))
    return {name: value for name, value in values.items() if value is not None}


def is_superseded(journal: Journal, gate: Gate) -> bool:
    """Whether this question was withdrawn. Its address is then that of the next one."""
    if standing := journal.get(Records.GATE, gate.address):
        return standing["token"] != gate.token
    return bool(journal.generation(gate.address))


def decide(journal: Journal, gate: Gate, answer: Answer, initiator: str | None) -> bool:
    """Record the decision. False if the gate had one already."""
    if is_superseded(journal, gate):
        raise Refused(
            f'the gate "{gate.id}" has changed, and this answer is for the old question'
        )
    if gate.on_forge and answer.approved:
        place = "its pull request" if gate.pull_request else f"#{gate.on_forge.number}"
        raise Refused(
            f'"{gate.id}" takes a yes only on {place}, where the forge proves who'
            f" gave it. Approve with {_approval_on_forge(gate, gate.on_forge.url)}"
        )
    if gate.has_expired(answer.at):
        return expire(journal, gate)
    decision: Decision = {"approved": answer.approved, "by": answer.by}
    if comment := answer.comment.strip():
        decision["comment"] = comment
    if answer.approved:
        check_approver(gate, answer.by, initiator)
        if needs_name(gate, initiator) and not (answer.by or "").strip():
            raise Refused(
                f'a name is needed to approve "{gate.id}", which "{initiator}" may not'
                " do, having started this run; someone else gives theirs with --as NAME"
            )
        values = _checked_input(gate, answer.input)
        if gate.input_fields:
            decision["input"] = values
    trust = Trust.read(journal)
    if answer.key and trust.signers:
        decision["signature"] = trust.sign(answer.key, gate, decision)
    if objection := trust.objection(journal, gate, decision):
        raise Refused(objection)
    shown = {"tree": gate.changes.tree} if gate.changes and gate.changes.tree else {}
    return journal.claim(
        Records.DECISION,
        gate.address,
        **decision,
        **shown,
        via=answer.via,
        at=answer.at,
    )


def discard_unproven(journal: Journal, gate: Gate, trust: Trust) -> str | None:
    """Anyone who can reach Prefect can write a record. Returns why one was removed."""
    decision = journal.get(Records.DECISION, gate.address)
    if objection := decision and trust.objection(journal, gate, decision):
        journal.forget("decision", gate.address)
    return objection or None


def expire(journal: Journal, gate: Gate) -> bool:
    rejection = {"approved": False, "by": None, "reason": "timeout", "via": "deadline"}
    return journal.claim(Records.DECISION, gate.address, **rejection, at=gate.deadline)


def answer_command(gate: Gate) -> str:
    """To be followed by yes or no."""
    return f"squadron resume --token {gate.token} --approve"


def approval_command(gate: Gate, *, signed: bool, named: bool) -> str:
    """With an option for each thing that a yes has to come with."""
    if gate.on_forge:
        return _approval_on_forge(gate, gate.on_forge.url)
    words = ["yes"]
    if gate.allowed_names or signed or named:
        words += ["--as", next(iter(gate.allowed_names), "NAME")]
    if signed:
        words += ["--key", "FILE"]
    for each in gate.input_fields:
        if each.required and each.default is None:
            words += ["--input", f"{each.name}={_example(each)}"]
    return f"{answer_command(gate)} {shlex.join(words)}"


def _approval_on_forge(gate: Gate, url: str) -> str:
    comment = f'the comment "/squadron approve {gate.short_id}"'
    if gate.pull_request:
        return f"a review of {url} or {comment}"
    return f"{comment} on {url}"


def _example(wanted: Field) -> str:
    return wanted.options[0] if wanted.options else wanted.type.upper()
