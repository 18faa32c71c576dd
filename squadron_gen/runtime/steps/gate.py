"""Reach a gate, a checkpoint or a budget's question, and wait for its decision."""

import logging
import secrets
import time
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import cast

from squadron_gen.common.default_budget import DEFAULT_BUDGET
from squadron_gen.common.editions import FIRST_EDITION
from squadron_gen.common.errors import UserError
from squadron_gen.common.hashing import fingerprint
from squadron_gen.common.masking import without_references
from squadron_gen.common.settings import load_settings
from squadron_gen.common.values import ABSENT, Json, as_text
from squadron_gen.lifecycle.reviews.checkpoints import (
    accepted_findings,
    checkpoint_prompt,
)
from squadron_gen.lifecycle.reviews.verdicts import should_pause
from squadron_gen.runtime.approvals.problems import Problem, key_of, listed
from squadron_gen.runtime.approvals.rejections import went_on_after
from squadron_gen.runtime.journal import choices
from squadron_gen.runtime.journal.records import (
    Decision,
    GateRecord,
    Records,
    TimedDecision,
)
from squadron_gen.runtime.session.announcements import (
    CheckpointReached,
    GateAsked,
    GateDecided,
    WorkBegan,
)
from squadron_gen.runtime.session.scope import Scope
from squadron_gen.runtime.steps.approvers import for_approvers
from squadron_gen.runtime.steps.coverage import (
    for_last_approvers,
    is_outdated,
    with_change,
    with_changed_files,
)
from squadron_gen.runtime.steps.holding import holding_its_branch
from squadron_gen.runtime.steps.pull_request_gate import (
    NOTHING_TO_ASK,
    failure,
    gated_pull_request,
    verified_decision,
)
from squadron_gen.runtime.values import addresses
from squadron_gen.runtime.values.budget import Budget, BudgetGrant, Cap, with_cap
from squadron_gen.runtime.values.control_flow import StepFailed, Waiting
from squadron_gen.runtime.values.environment import StepEnvironment
from squadron_gen.runtime.values.gate import Field, Gate
from squadron_gen.runtime.values.result import (
    COMPLETED,
    FAILED,
    SKIPPED,
    WAITING,
    Result,
)


class GateAnswer(Decision):
    # In seconds, since the question was put.
    waited: float


@holding_its_branch
def await_decision(
    scope: Scope,
    question: Gate,
    timeout: float | None = None,
    *,
    binds: bool = False,
    shows_problems: bool = False,
    shows_files: bool = False,
    is_checkpoint: bool = False,
) -> GateAnswer:
    """The gate's decision. Raises Waiting while it has none.

    With `binds`, a yes at one of the runtime's own gates covers only the present work
    and version of the pipeline, as it does at a written gate. With `shows_problems`
    the question lists the open problems, and a yes closes those that it listed. It
    then shows the run's change too, and asks again if that differs when the yes comes.
    With `shows_files` it only shows that change, which a later gate shows again.
    """
    session, address = scope.session, question.address
    question = replace(
        question,
        prompt=without_references(question.prompt),
        preview=without_references(question.preview),
        items=without_references(question.items),
    )
    # The runtime's own gates, such as the budget's, are no part of the pipeline's text.
    is_written = not addresses.is_sub_address(address)
    binds |= is_written
    record = _standing_record(scope, question, binds=binds)
    is_new = record is None
    if is_new:
        scope.begin_new_work(address)
    if shows_problems:
        scope.checks.update(address, is_new=is_new)
    if record is None:
        if is_written:
            session.announce(WorkBegan(address))
        more = _coverage(scope, binds=binds)
        more |= {"is_checkpoint": True} if is_checkpoint else {}
        asked = with_changed_files(scope, question) if shows_files else question
        record = _ask(scope, asked, timeout, more, shows_work=shows_problems)
    gate = Gate.from_record(record)
    # Who may answer is taken from the code, since a record could have been replaced.
    terms = replace(
        _listing(question, record.get("problems", {})),
        token=gate.token,
        deadline=gate.deadline,
        changes=gate.changes,
        checks=gate.checks,
        differs=gate.differs,
        left_out=gate.left_out,
        # Branches that share a budget may each have found another place to ask.
        issue=gate.issue or question.issue,
    )
    if not scope.was_left_waiting(address) and (decision := _decision(scope, terms)):
        # A commit cannot be edited, so a yes to one stands whatever the checkout holds.
        is_about_checkout = shows_problems and not question.pull_request
        if is_about_checkout and decision["approved"] and is_outdated(scope, record):
            return await_decision(
                scope,
                question,
                timeout,
                shows_problems=True,
                is_checkpoint=is_checkpoint,
            )
        session.announce(GateDecided(address, gate, decision))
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
        session.announce(GateAsked(address, "gate", result, gate))
        scope.show(address, "Waiting", ABSENT, is_new=True)
    raise Waiting([gate], result)


def _decision(scope: Scope, gate: Gate) -> TimedDecision | None:
    if gate.on_forge:
        return verified_decision(scope, gate)
    return scope.session.decision(gate)


def _digest(question: Gate) -> str:
    return fingerprint([question.shown(), question.allow_self_approval])


def _standing_record(scope: Scope, question: Gate, *, binds: bool) -> GateRecord | None:
    """That of an earlier asking, unless the question or the work before it has changed."""
    session, address = scope.session, question.address
    if not (record := session.pending.take(Records.GATE, address)):
        return None
    is_written = not addresses.is_sub_address(address)
    if is_written and record["fingerprint"] != _digest(question):
        why = "has changed since its question was put"
        return None if session.changed("gate", address, why) else record
    if binds and not scope.prior_work.is_covered_by(record):
        return None if session.outdated(address) else record
    return record


def _coverage(scope: Scope, *, binds: bool) -> dict[str, Json]:
    session = scope.session
    covered = session.checkout.for_record()
    if binds:
        covered["covers"] = scope.prior_work.digest
    if binds and session.version:
        # A step of this pass may have written a pipeline that is read at run time.
        session.version.forget_files()
        covered["version"] = session.version.store(session.journal)
    return covered


def _ask(
    scope: Scope,
    question: Gate,
    timeout: float | None,
    covered: Mapping[str, Json],
    *,
    shows_work: bool,
) -> GateRecord:
    session, address = scope.session, question.address
    problems = {
        each.key: as_text(each.to_json()["message"])
        for each in scope.problems.bearing
        # Asked again, a gate need not remind anyone of its last answer.
        if shows_work and each.key != key_of("rejection", address)
    }
    token = session.run_id.replace("-", "") + secrets.token_hex(12)
    gate = replace(_listing(question, problems), token=token)
    if shows_work:
        gate = replace(gate, checks=scope.checks.verdicts())
        gate, of_change = with_change(scope, gate)
        covered = {**covered, **of_change}
    gate = replace(gate, deadline=time.time() + timeout if timeout else None)
    return session.journal.put(
        Records.GATE,
        address,
        **gate.to_json(),
        **covered,
        fingerprint=_digest(question),
        problems=problems,
    )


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


def pass_gate_on_pull_request(
    scope: Scope,
    question: Gate,
    output: Json,
    approvals: int,
    timeout: float | None,
    on_reject: str,
) -> Result:
    """`output` is that of the step which has the pull request."""
    address = question.address
    if scope.session.mode.dry_values.made_up == "all":
        return pass_gate(scope, question, timeout, on_reject)
    try:
        pull = gated_pull_request(output, approvals)
    except UserError as error:
        raise failure(scope, address, str(error)) from None
    if pull:
        return pass_gate(
            scope, replace(question, pull_request=pull), timeout, on_reject
        )
    # Nobody has said yes, so what needs one is held back as it is after a no.
    message = f'"{address}" has no pull request to ask on'
    if on_reject == "fail":
        raise failure(scope, address, message)
    if on_reject == "stop":
        problem = Problem("rejection", question.id, address, message)
        scope.stops.add(question.id, problem, was_asked=False)
    said: Json = {"approved": False, "reason": "no pull request"}
    result = Result(SKIPPED, said, notes={NOTHING_TO_ASK: True})
    return scope.announce(address, "gate", result)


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


def with_default_budget(step_env: StepEnvironment) -> StepEnvironment:
    """Cap what the pipeline's own budget leaves open, if it has one."""
    own = next((cap.budget for cap in step_env.caps if not cap.address), None)
    if own and own.tokens:
        return step_env
    settings = load_settings(Path(step_env.start))
    usd, tokens = (
        int(settings[name].value) if name in settings else usual
        for name, usual in DEFAULT_BUDGET.items()
    )
    default = Budget(None if own else usd or None, unpriced_tokens=tokens or None)
    if default == Budget():
        return step_env
    return replace(step_env, caps=with_cap(step_env.caps, Cap("", default)))


def budget_refusal(scope: Scope, step_id: str, cap: Cap) -> str | None:
    """While the budget is spent, every branch under it waits at the same gate."""
    ledger, journal = scope.session.link.ledger, scope.session.journal
    subject = f'The budget of "{cap.address}"' if cap.address else "The budget"
    while True:
        number = ledger.last_grant(cap).number + 1
        if not ledger.is_spent(cap):
            return None
        spent, unpriced = ledger.spent(cap), ledger.unpriced_tokens(cap)
        more = cap.budget if unpriced else replace(cap.budget, unpriced_tokens=None)
        prompt = (
            f"{subject} is spent: ${spent.cost_usd:.4f} and"
            f" {spent.input_tokens + spent.output_tokens:,} tokens so far."
            f" Approve to allow another {more}."
        )
        address = addresses.sub_address(cap.address, f"budget-{number}")
        question = for_approvers(
            scope, Gate(address=address, id=step_id, prompt=prompt)
        )
        if not await_decision(scope, question)["approved"]:
            return f"{subject} is spent, and more was refused"
        # Counted from here, or an overshoot could use it up before it began.
        by_then, counted = choices.spent_at_approval(journal, address, spent, unpriced)
        ledger.grant(cap, BudgetGrant(number, by_then, counted))


_INSTRUCTIONS = Field(
    "instructions",
    label="Instructions",
    description="For the dispatches that follow. If empty, they get the open findings.",
    required=False,
)


def checkpoint(
    scope: Scope,
    step_id: str,
    trigger: str,
    reason: str = "",
    *,
    ask: str = "",
    role: str = "checkpoint",
) -> None:
    """`ask` is the whole question, for a checkpoint that is not about a verdict."""
    sequence, session = scope.sequence, scope.session
    is_about_shipping = addresses.is_about_shipping(f"{step_id} {role}")

    def work(address: str) -> Result:
        history, output = sequence.history, dict[str, Json](checkpoint=trigger)
        session.announce(CheckpointReached(address, trigger))
        # A merge's checkpoint is opened by the check before it, and not by a verdict.
        unticked = scope.last.notes.get("unticked") if scope.last else None
        is_merge = trigger == "unticked"
        if not (unticked if is_merge else should_pause(trigger, history.last_verdict)):
            return scope.announce(address, "checkpoint", Result(COMPLETED, output))
        own = (result.review for result in reversed(scope.own.values()))
        review = next(filter(None, own), None)
        prompt = checkpoint_prompt(step_id, history.last_verdict, review, reason)
        question = Gate(
            address=address, id=step_id, prompt=prompt, input_fields=[_INSTRUCTIONS]
        )
        if is_merge or ask:
            question = replace(question, prompt=ask or str(unticked), input_fields=())
        else:
            scope.problems.read_last_verdict(history.last_verdict)
        if is_about_shipping:
            question = for_last_approvers(scope, question)
        else:
            question = for_approvers(scope, question)
        decision = await_decision(
            scope, question, shows_problems=True, is_checkpoint=not is_about_shipping
        )
        if not decision["approved"]:
            error = f'Stopped{by_whom(decision)} at the checkpoint of "{step_id}"{why(decision)}'
            result = Result(FAILED, error=error, stops_run=True)
            # The answer is redone, so that a resume asks again.
            raise StepFailed(scope.announce(address, "checkpoint", result), [address])
        typed = as_text((decision.get("input") or {}).get("instructions"))
        if instructions := typed or accepted_findings(review):
            sequence.notes = replace(sequence.notes, instructions=instructions)
        if sequence.notes.iteration > 1 and scope.is_new(address):
            message = f"{address}: going on in round {sequence.notes.iteration}"
            session.mode.reporter.note(logging.INFO, message)
        answer: dict[str, Json] = {
            "approved": True,
            "instructions": typed,
            "approvedBy": decision["by"],
            "comment": decision.get("comment"),
        }
        output |= {key: value for key, value in answer.items() if value}
        return scope.announce(address, "checkpoint", Result(COMPLETED, output))

    scope.step(f"{step_id} {role}", "checkpoint", work, "fail")


def ask_to_go_on(scope: Scope, step_id: str, role: str, question: str) -> None:
    """A checkpoint whose answer does not become the output of its list."""
    last = scope.last
    checkpoint(scope, step_id, "always", ask=question, role=role)
    del scope.own[f"{step_id} {role}"]
    scope.last = last


def ask_before_passing_over(scope: Scope, step_id: str) -> None:
    """A run that starts after a step which could have paused still asks a person."""
    is_first = not scope.path and step_id not in scope.own
    if is_first and f"{step_id}!checkpoint" in scope.session.launch.passed_over:
        reason = f'This run starts after "{step_id}", so nothing has checked its work.'
        checkpoint(scope, step_id, "always", reason)
