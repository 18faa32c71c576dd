"""Reach a gate: put its question once, then wait for its decision."""

import secrets
import time
from dataclasses import replace
from typing import cast

from squadron_gen.common.values import ABSENT
from squadron_gen.runtime import addresses
from squadron_gen.runtime.control_flow import StepFailed, Waiting
from squadron_gen.runtime.fingerprints import fingerprint
from squadron_gen.runtime.gates.answers import Gate
from squadron_gen.runtime.journal.records import Decision, Records
from squadron_gen.runtime.result import COMPLETED, FAILED, SKIPPED, WAITING, Result
from squadron_gen.runtime.scope import Scope


class GateAnswer(Decision):
    # In seconds, since the question was put.
    waited: float


def await_decision(
    scope: Scope, question: Gate, timeout: float | None = None, *, binds: bool = False
) -> GateAnswer:
    """The gate's decision. Raises Waiting while it has none.

    With `binds`, a yes at one of the runtime's own gates covers only the present work
    and version of the pipeline, as it does at a written gate.
    """
    session, address = scope.session, question.address
    digest = fingerprint([question.shown(), question.allow_self_approval])
    record = session.backlog.meet(Records.GATE, address)
    # The runtime's own gates, such as the budget's, are no part of the pipeline's text.
    is_written = not addresses.is_aside(address)
    binds |= is_written
    if record and is_written and record["fingerprint"] != digest:
        why = "has changed since its question was put"
        record = None if session.changed("gate", address, why) else record
    elif record and binds and not scope.prior_work.is_covered_by(record):
        record = None if session.outdated(address) else record
    is_new = record is None
    if record is None:
        scope.begin_new_work(address)
        covered = session.checkout.for_record()
        if is_written:
            session.events.works_on(address)
        if binds:
            covered["covers"] = scope.prior_work.digest
        if binds and session.version:
            covered["version"] = session.version.store(session.journal)
        token = session.run_id.replace("-", "") + secrets.token_hex(12)
        deadline = time.time() + timeout if timeout else None
        asked = replace(question, token=token, deadline=deadline).to_json()
        record = session.journal.put(
            Records.GATE, address, **asked, **covered, fingerprint=digest
        )
    gate = Gate.from_record(record)
    # Who may answer is taken from the code, since a record could have been replaced.
    terms = replace(question, token=gate.token, deadline=gate.deadline)
    if not scope.was_left_waiting(address) and (decision := session.approver(terms)):
        session.events.gate_is_decided(gate, decision)
        outcome = "Approved" if decision["approved"] else "Rejected"
        scope.show(address, outcome, ABSENT, is_new=scope.is_new(address))
        if is_written:
            session.rejections.note(record, decision)
        if is_written and decision.get("input"):
            scope.prior_work.add(address, decision["input"])
        if is_written and "comment" in decision:
            scope.prior_work.add(address, decision["comment"])
        return cast(
            GateAnswer, {**decision, "waited": max(0, decision["at"] - record["at"])}
        )
    result = Result(WAITING, {**gate.shown(), "shortId": gate.short_id})
    if is_new:
        session.reporter.finished(address, "gate", result)
        session.events.gate_waits(gate)
        scope.show(address, "Waiting", ABSENT, is_new=True)
    raise Waiting([gate], result)


def pass_gate(
    scope: Scope, question: Gate, timeout: float | None, on_reject: str
) -> Result:
    decision = await_decision(scope, question, timeout)
    approved = decision["approved"]
    output = {
        "approved": approved,
        "input": decision.get("input"),
        "approvedBy": decision["by"] if approved else None,
        "comment": decision.get("comment"),
        "reason": decision.get("reason"),
        "validationErrors": decision.get("validationErrors"),
    }
    result = Result(
        COMPLETED if approved else SKIPPED,
        {key: value for key, value in output.items() if value is not None},
        duration=round(decision["waited"] * 1000),
        is_approval=approved,
    )
    if not approved and on_reject == "fail":
        is_late = decision.get("reason") == "timeout"
        how = "was not answered in time" if is_late else "was rejected"
        result = replace(
            result,
            status=FAILED,
            is_rejection=True,
            error=f'Gate "{question.id}" {how}{by_whom(decision)}{why(decision)}',
        )
    scope.announce(question.address, "gate", result)
    if result.status == FAILED:
        raise StepFailed(result)
    return result


def by_whom(decision: Decision) -> str:
    return f" by {decision['by']}" if decision["by"] else ""


def why(decision: Decision) -> str:
    """The end of a sentence about a decision."""
    return f": {decision['comment']}" if "comment" in decision else ""
