"""Settle what a local resume will do, and check that the answers given still hold."""

import difflib
import logging
from collections.abc import Iterator
from dataclasses import dataclass, field

from squadron_gen.runtime.approvals.gate import Refused
from squadron_gen.runtime.approvals.module_facts import ModuleFacts
from squadron_gen.runtime.approvals.trust import rests_on_signature
from squadron_gen.runtime.approvals.versions import Version, outdated_gates
from squadron_gen.runtime.journal.journal import Journal
from squadron_gen.runtime.journal.launch import Launch
from squadron_gen.runtime.journal.records import GateRecord
from squadron_gen.runtime.session.replay import (
    Invocation,
    Plan,
    Replay,
    check_checkout,
    plan_and_replay,
    plan_resume,
)
from squadron_gen.runtime.task.output import Reporter
from squadron_gen.runtime.values.gate import Gate


@dataclass
class Planner:
    """One command may plan several times. It says each thing once."""

    run: str
    call: Invocation
    version: Version
    reporter: Reporter
    accept_changes: bool = False
    # Only until its plan has been carried out.
    flagged: bool = False
    _said: set[str] = field(default_factory=set)

    def plan(self, journal: Journal) -> Plan:
        """Nothing is written. Raises UserError if the run must not go on."""
        plan, replay = self._replay(journal)
        if plan.frontier:
            self._check_checkout(journal, replay)
        return plan

    def waiting(self, journal: Journal) -> list[Gate]:
        """The gates that can be answered, at least with a no."""
        accept = self.accept_changes
        return plan_resume(journal, self.call, accept_changes=accept).waiting

    def asks_again(self, journal: Journal, gate: Gate) -> bool:
        """Whether a signature given now would be for steps that the signer has not seen."""
        return any(
            record["token"] == gate.token and rests_on_signature(journal, record)
            for record, _ in self._edits_behind_gates(journal)
        )

    def check_approval(self, journal: Journal) -> None:
        """Raises Refused if a yes given now could not be acted on."""
        try:
            self._check_checkout(journal, self._replay(journal)[1])
        except Refused as refusal:
            raise Refused(f"{refusal}\nThe answer was not used.") from None

    def _replay(self, journal: Journal) -> tuple[Plan, Replay]:
        edited = list(self._edits_behind_gates(journal))
        signed = [g["address"] for g, _ in edited if rests_on_signature(journal, g)]
        plan, replay = plan_and_replay(
            journal,
            self.call,
            accept_changes=self.accept_changes,
            ask_again=signed,
            flagged=self.flagged,
        )
        first: dict[str, str] = {}
        for gate, text in edited:
            first.setdefault(text, gate["address"])
        for text, address in first.items():
            self._warn(f'what follows "{address}" was edited after it asked:\n\n{text}')
        for address in signed:
            self._warn(
                f'"{address}" asks again: a signed approval covers only the steps'
                " that were behind the gate when it asked"
            )
        return plan, replay

    def _edits_behind_gates(self, journal: Journal) -> Iterator[tuple[GateRecord, str]]:
        # Imported here, since a new run has no use for them.
        from squadron_gen.analysis.diff.edits import Edits
        from squadron_gen.analysis.diff.summary import summarise

        version, compared = self.version, {}
        version.forget_files()
        for gate, asked in outdated_gates(journal, version):
            if "sources" in asked and version.sources:
                if (name := asked["address"]) not in compared:
                    now = {**version.sources, **version.files}
                    compared[name] = Edits(asked["sources"], now)
                text = summarise(compared[name].behind(gate["address"]))
            else:
                text = _module_diff(asked.get("module", ""), version)
            if text:
                yield gate, text

    def _check_checkout(self, journal: Journal, replay: Replay) -> None:
        start = Launch.read(journal).cwd
        check_checkout(
            journal,
            self.run,
            start,
            replay,
            self.version,
            self._warn,
            accept_changes=self.accept_changes,
        )

    def _warn(self, message: str) -> None:
        if message not in self._said:
            self._said.add(message)
            self.reporter.note(logging.WARNING, message)


def _module_diff(then: str, now: Version) -> str:
    """For a run that Python started, which has a module and no pipeline file."""
    old, new = (facts.code.splitlines() for facts in (ModuleFacts(then), now.facts))
    return "\n".join(difflib.unified_diff(old, new, "asked", "now", lineterm=""))
