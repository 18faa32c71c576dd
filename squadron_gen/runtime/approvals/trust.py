"""Prove who approved a gate and who started the run. Prefect records neither."""

import hashlib
import json
from dataclasses import asdict, dataclass
from pathlib import Path

from squadron_gen.common.values import Json
from squadron_gen.runtime.approvals import signatures
from squadron_gen.runtime.journal.help import Help
from squadron_gen.runtime.journal.journal import Journal
from squadron_gen.runtime.journal.records import (
    Decision,
    GateRecord,
    Records,
    StarterRecord,
)
from squadron_gen.runtime.values.gate import Gate


@dataclass(frozen=True)
class Trust:
    """The driver builds its own from the module. The journal's copy is for the rest."""

    run: str = ""
    # The text of an OpenSSH allowed-signers file.
    signers: str = ""
    # Whether a schedule or a trigger started the run, so that no person did.
    unattended: bool = False

    @classmethod
    def read(cls, journal: Journal) -> "Trust":
        last = max(
            journal.every(Records.TRUST), key=lambda r: r["address"], default=None
        )
        return cls(last["run"], last["signers"], last["unattended"]) if last else cls()

    def publish(self, journal: Journal) -> None:
        known = Trust.read(journal)
        if known != self and (self.signers or known.signers):
            journal.append(Records.TRUST, **asdict(self))

    def guards(self, gate: Gate) -> bool:
        has_own_rules = gate.allowed_names or not gate.allow_self_approval
        restricted = has_own_rules or gate.has_borrowed_rules
        # There, the forge proves who answered.
        return bool(self.signers and restricted and not gate.on_forge)

    def sign(self, key: Path, gate: Gate, decision: Decision) -> str:
        return signatures.sign(key, self.statement(gate, decision))

    def key_of(self, gate: Gate, decision: Decision) -> str | None:
        """The fingerprint of the key that proves the decision's name, if one does."""
        return self._verify(decision, self.statement(gate, decision))

    def objection(self, journal: Journal, gate: Gate, decision: Decision) -> str | None:
        """Why the decision does not count. Anyone may reject, as anyone may cancel."""
        if not (self.guards(gate) and decision.get("approved")):
            return None
        return self.objection_to(
            journal, gate, decision, self.statement(gate, decision)
        )

    def objection_to(
        self, journal: Journal, gate: Gate, decision: Decision, statement: str
    ) -> str | None:
        """Why it does not prove that someone whom the gate allows has signed this."""
        name = decision.get("by")
        if not decision.get("signature"):
            return f'"{gate.id}" needs a signed approval; add --as NAME --key FILE'
        if gate.allowed_names and name not in gate.allowed_names:
            return f'"{name}" may not approve "{gate.id}"'
        if not (key := self._verify(decision, statement)):
            return (
                f'the signature is not from a key of "{name}" in the signers file,'
                " or was made for another answer"
            )
        if gate.allow_self_approval or self.unattended:
            return None
        start = journal.get(Records.STARTER, 1) or journal.fetch(Records.STARTER, 1)
        first = start and self._verify(
            start, _start_statement(self.run, start.get("by"))
        )
        if not (start and first):
            return (
                f'"{gate.id}" forbids self-approval, and nothing proves who started'
                " this run; start one with `squadron run --as NAME --key FILE`"
            )
        if first == key or start["by"] == name:
            return f'"{name}" started this run, so may not approve "{gate.id}"'
        return None

    def _verify(self, signed: Decision | StarterRecord, statement: str) -> str | None:
        name, signature = signed.get("by"), signed.get("signature")
        if self.signers and isinstance(name, str) and isinstance(signature, str):
            return signatures.verify(self.signers, name, statement, signature)
        return None

    def statement(self, gate: Gate, decision: Decision) -> str:
        """The very text that an approver signs. Its keys are stored data."""
        shown = hashlib.sha256(_canonical(gate.shown()).encode()).hexdigest()
        said = {key: decision.get(key) for key in ("approved", "by", "input")}
        if "comment" in decision:
            said["comment"] = decision["comment"]
        about = {"run": self.run, "gate": [gate.address, gate.token], "shown": shown}
        if gate.changes and gate.changes.tree:
            about |= {"tree": gate.changes.tree, "change": gate.changes.digest}
        return _canonical(about | said)

    def help_statement(self, step: str, given: Help) -> str:
        """What `resume --continue` or `--done` signs. Its keys are stored data."""
        return _canonical({"run": self.run, "step": step, "help": given.digest})


def rests_on_signature(journal: Journal, gate: GateRecord) -> bool:
    """Whether the gate has a signed approval, or waits for one."""
    if decision := journal.get(Records.DECISION, gate["address"]):
        return bool(decision.get("signature"))
    return Trust.read(journal).guards(Gate.from_record(gate))


def check_starter(signers: str, name: str, key: Path) -> bool:
    """Whether `sign_start` would prove anything, before there is a run to sign for."""
    statement = _start_statement("", name)
    signature = signatures.sign(key, statement)
    return signatures.verify(signers, name, statement, signature) is not None


def sign_start(journal: Journal, run: str, name: str, key: Path) -> None:
    signature = signatures.sign(key, _start_statement(run, name))
    journal.put(Records.STARTER, 1, by=name, signature=signature)


def _start_statement(run: str, name: Json) -> str:
    return _canonical({"run": run, "startedBy": name})


def _canonical(value: object) -> str:
    # Through text first, so that keys sort alike before and after the journal.
    same = json.loads(json.dumps(value))
    return json.dumps(same, sort_keys=True, separators=(",", ":"))
