"""Reach a gate: put its question once, then wait for its decision."""

import secrets
import time
from collections.abc import Mapping
from dataclasses import replace
from typing import cast

from squadron_gen.common.editions import FIRST_EDITION
from squadron_gen.common.masking import without_references
from squadron_gen.common.values import ABSENT, as_text
from squadron_gen.runtime import addresses
from squadron_gen.runtime.control_flow import StepFailed, Waiting
from squadron_gen.runtime.fingerprints import fingerprint
from squadron_gen.runtime.gates.answers import Gate
from squadron_gen.runtime.gates.problems import Problem, key_of, listed
from squadron_gen.runtime.gates.rejections import went_on_after
from squadron_gen.runtime.journal.records import Decision, Records
from squadron_gen.runtime.result import COMPLETED, FAILED, SKIPPED, WAITING, Result
from squadron_gen.runtime.scope import Scope


class GateAnswer(Decision):
    # In seconds, since the question was put.
    waited: float


def await_decision(
    scope: Scope,
    question: Gate,
    timeout: float | None = None,
    *,
    binds: bool = False,
    shows_problems: bool = False,
) -> GateAnswer:
    """The gate's decision. Raises Waiting while it has none.

    With `binds`, a yes at one of the runtime's own gates covers only the present work
    and version of the pipeline, as it does at a written gate. With `shows_problems`
    the question lists the open problems, and a yes closes those that it listed.
    """
    session, address = scope.session, question.address
    question = replace(
        question,
        prompt=without_references(question.prompt),
        preview=without_references(question.preview),
        items=without_references(question.items),
    )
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
        shown = {
            each.key: as_text(each.to_json()["message"])
            for each in scope.problems.bearing
            # Asked again, a gate need not remind anyone of its last answer.
            if shows_problems and each.key != key_of("rejection", address)
        }
        token = session.run_id.replace("-", "") + secrets.token_hex(12)
        deadline = time.time() + timeout if timeout else None
        asked = replace(
            _listing(question, shown), token=token, deadline=deadline
        ).to_json()
        record = session.journal.put(
            Records.GATE,
            address,
            **asked,
            **covered,
            fingerprint=digest,
            problems=shown,
        )
    gate = Gate.from_record(record)
    # Who may answer is taken from the code, since a record could have been replaced.
    terms = replace(
        _listing(question, record.get("problems", {})),
        token=gate.token,
        deadline=gate.deadline,
    )
    if not scope.was_left_waiting(address) and (decision := session.approver(terms)):
        session.events.gate_is_decided(gate, decision)
        outcome = "Approved" if decision["approved"] else "Rejected"
        scope.show(address, outcome, ABSENT, is_new=scope.is_new(address))
        if is_written:
            session.rejections.note(record, decision)
        if shows_problems and decision["approved"]:
            # A gate of an earlier release listed none, and its yes let the run go on.
            every = (each.key for each in scope.problems.bearing)
            scope.problems.close(record.get("problems", every))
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


def _listing(question: Gate, problems: Mapping[str, str]) -> Gate:
    if not problems:
        return question
    text = listed(list(problems.values()))
    return replace(question, prompt=f"{question.prompt.rstrip()}\n\n{text}")


def pass_gate(
    scope: Scope, question: Gate, timeout: float | None, on_reject: str
) -> Result:
    try:
        decision = await_decision(scope, question, timeout, shows_problems=True)
    except Waiting:
        # This counts only if a container gives up on the gate, and the run goes on.
        if on_reject == "stop" and scope.session.launch.edition > FIRST_EDITION:
            message = f'"{question.address}" was never answered'
            problem = Problem("rejection", question.id, question.address, message)
            scope.stops.add(question.id, problem)
        raise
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
    is_late = decision.get("reason") == "timeout"
    how = "was not answered in time" if is_late else "was rejected"
    how += by_whom(decision) + why(decision)
    if approved:
        key = key_of("rejection", question.address)
        scope.problems.close([key])
        scope.stops.lift(key)
    elif on_reject != "continue":
        _note_rejection(scope, question, how, stops=on_reject == "stop")
    if not approved and on_reject == "fail":
        result = replace(
            result,
            status=FAILED,
            is_rejection=True,
            error=f'Gate "{question.id}" {how}',
        )
    scope.announce(question.address, "gate", result)
    if result.status == FAILED:
        raise StepFailed(result)
    return result


def _note_rejection(scope: Scope, gate: Gate, how: str, *, stops: bool) -> None:
    went_on = went_on_after(scope.session.journal, scope.session.launch, gate.address)
    message = f'"{gate.address}" {how}'
    problem = Problem(
        "rejection", gate.id, gate.address, message, holds_all_steps=went_on
    )
    scope.problems.add(problem)
    if stops and not went_on:
        scope.stops.add(gate.id, problem)


def by_whom(decision: Decision) -> str:
    return f" by {decision['by']}" if decision["by"] else ""


def why(decision: Decision) -> str:
    """The end of a sentence about a decision."""
    return f": {decision['comment']}" if "comment" in decision else ""
