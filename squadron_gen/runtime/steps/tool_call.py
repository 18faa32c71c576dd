"""Settle a tool call that waits for a person. An approved one is made once, by the flow.

Each gate allows one start, which is journaled before the call. So a call that was cut
off is known by a start with no result, and takes a new gate.
"""

import itertools
from collections.abc import Callable
from typing import cast

from squadron_gen.common.hashing import fingerprint
from squadron_gen.common.values import JsonMap, as_text
from squadron_gen.runtime.journal import choices
from squadron_gen.runtime.journal.records import (
    AnsweredCall,
    Decision,
    PendingCall,
    Records,
    SpendRecord,
)
from squadron_gen.runtime.session.scope import Scope
from squadron_gen.runtime.steps.gate import await_decision
from squadron_gen.runtime.task.tools.declarations import AskTool, Confirm, Tool
from squadron_gen.runtime.values import addresses
from squadron_gen.runtime.values.gate import Field, Gate
from squadron_gen.runtime.values.result import COMPLETED, Result


class WaitingCall:
    """`stop` is the record of the step's stop, whose number its gates bear."""

    def __init__(self, scope: Scope, step_id: str, stop: SpendRecord) -> None:
        self._scope, self._journal = scope, scope.session.journal
        self._step_id, self._stop = step_id, stop
        self.call: PendingCall = stop["call"]
        self._step, _, number = stop["address"].partition("!")
        self._address = addresses.sub_address(self._step, f"call-{number}")

    def settle(self, tool: Tool, make: Callable[[], Result]) -> AnsweredCall:
        """The call, with what the agent is told of it. Raises Waiting until then."""
        if not (result := choices.early_result(self._journal, self._address)):
            result = (
                self._ask()
                if isinstance(tool, AskTool)
                else self._confirm(tool.confirm, make)
            )
            left = self._scope.session.checkout.for_record()
            result = choices.record_early_result(
                self._journal, self._address, result, **left
            )
        told = cast(JsonMap, result.output)
        return cast(AnsweredCall, {**self.call, **told})

    def withdraw(self) -> bool:
        """Void its gate, if it has one that has led to nothing yet."""
        address, _ = self._open_gate()
        is_open = bool(self._journal.get(Records.GATE, address))
        self._journal.void([address] if is_open else [])
        return is_open

    def _open_gate(self) -> tuple[str, bool]:
        """The first whose call has not started, and whether an earlier one's has."""
        for number in itertools.count(1):
            address = self._address + (f"-{number}" if number > 1 else "")
            if not self._journal.get(Records.START, addresses.of_start(address)):
                break
        return address, number > 1

    def _ask(self) -> Result:
        question = Gate(
            address=self._address,
            id=self._step_id,
            prompt=f"The agent asks: {self.call['arguments']['question']}",
            input_fields=[Field("answer")],
        )
        decision = await_decision(self._scope, question)
        if not decision["approved"]:
            return _told(f"The question {_refused(decision)}. Go on without an answer.")
        answer = as_text((decision.get("input") or {}).get("answer", ""))
        return Result(COMPLETED, {"text": answer, "is_error": False})

    def _confirm(self, confirm: bool | Confirm, make: Callable[[], Result]) -> Result:
        rules = confirm if isinstance(confirm, Confirm) else Confirm()
        digest = fingerprint([self._step, self.call["tool"], self.call["arguments"]])
        while True:
            address, was_cut_off = self._open_gate()
            question = Gate(
                address=address,
                id=self._step_id,
                prompt=self._prompt(digest, was_cut_off=was_cut_off),
                preview=self.call["arguments"],
                required_approvers=rules.required_approvers,
                allow_self_approval=rules.allow_self_approval,
            )
            # A tool such as `make test` runs whatever has been written into the files.
            decision = await_decision(
                self._scope, question, rules.timeout, binds=True, shows_files=True
            )
            if was_cut_off and not decision["approved"]:
                return _told(
                    "The call was cut off, and may have done part or all of its work."
                    f" Making it again {_refused(decision)}."
                )
            if not decision["approved"]:
                return _told(f"The call {_refused(decision)}, and has not been made.")
            if self._journal.claim(
                Records.START, addresses.of_start(address), call=digest
            ):
                return make()

    def _prompt(self, digest: str, *, was_cut_off: bool) -> str:
        tool = self.call["tool"]
        if was_cut_off:
            return (
                f'The call of "{tool}" was cut off and may have done part or all of its'
                " work. Approve to make it again; reject to go on without it."
            )
        prompt = f'The agent wants to call "{tool}" with these arguments.'
        # Voided ones too, since redoing a step does not undo its calls.
        starts = self._journal.every(Records.START)
        if any(s.get("call") == digest and s["at"] < self._stop["at"] for s in starts):
            prompt += " This step has begun the same call before, and would repeat it."
        return prompt


def _refused(decision: Decision) -> str:
    if decision.get("reason") == "timeout":
        return "was not approved in time"
    said = f' ("{decision["comment"]}")' if "comment" in decision else ""
    return f"was rejected by {decision['by'] or 'a person'}{said}"


def _told(text: str) -> Result:
    return Result(COMPLETED, {"text": text, "is_error": True})
