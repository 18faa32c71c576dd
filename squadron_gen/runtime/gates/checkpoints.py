"""A checkpoint: a gate that a verdict opens, and whose answer steers later dispatches."""

import logging
from dataclasses import replace

from squadron_gen.common.values import Json, as_text
from squadron_gen.lifecycle.reviews.checkpoints import (
    accepted_findings,
    checkpoint_prompt,
)
from squadron_gen.lifecycle.reviews.verdicts import should_pause
from squadron_gen.runtime.control_flow import StepFailed
from squadron_gen.runtime.gates.answers import Field, Gate
from squadron_gen.runtime.gates.decisions import await_decision, by_whom, why
from squadron_gen.runtime.result import COMPLETED, FAILED, Result
from squadron_gen.runtime.scope import Scope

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

    def work(address: str) -> Result:
        history, output = sequence.history, dict[str, Json](checkpoint=trigger)
        session.host.meets_checkpoint(address, trigger)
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
        decision = await_decision(scope, question, shows_problems=True)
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
            session.reporter.note(logging.INFO, message)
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
