"""Keep a no a no: once a gate is rejected, no edit may lead the run around it."""

import threading
from collections.abc import Collection, Mapping
from typing import NamedTuple
from uuid import UUID

from squadron_gen.common.editions import FIRST_EDITION
from squadron_gen.common.errors import UserError
from squadron_gen.common.values import Json
from squadron_gen.runtime.approvals.versions import (
    Version,
    stored_version,
    version_that_asked,
)
from squadron_gen.runtime.journal import choices
from squadron_gen.runtime.journal.choices import finally_addresses
from squadron_gen.runtime.journal.journal import Journal, PendingRecords
from squadron_gen.runtime.journal.launch import Launch
from squadron_gen.runtime.journal.records import (
    Decision,
    GateRecord,
    OutcomeRecord,
    Records,
    VersionRecord,
)
from squadron_gen.runtime.journal.stores import Store
from squadron_gen.runtime.values import addresses
from squadron_gen.runtime.values.result import FAILED, WAITING


class Rejection(NamedTuple):
    gate: GateRecord
    decision: Decision

    @property
    def address(self) -> str:
        return self.gate["address"]

    def to_json(self) -> dict[str, Json]:
        """Under the envelope's names."""
        said = {
            "by": self.decision["by"],
            "reason": self.decision.get("reason"),
            "comment": self.decision.get("comment"),
        }
        return {
            "step": self.gate["id"],
            "address": self.address,
            "shortId": self.gate["token"][-8:],
            "prompt": self.gate["prompt"],
            **{key: value for key, value in said.items() if value},
        }


class RejectionStands(UserError):
    def __init__(self, rejection: Rejection, edit: str) -> None:
        run = UUID(rejection.gate["token"][:32])
        super().__init__(
            f'"{rejection.address}" was rejected, and the rejection stands: {edit}.\n'
            "Undo the edit, start a new run, or fork this one, which asks again:"
            f" squadron runs fork {run} --from STEP"
        )


def standing_rejections(journal: Journal) -> list[Rejection]:
    """Those with no later yes at the same gate. Asking again does not lift one."""
    answered = [
        Rejection(gate, decision)
        for gate, decision in journal.pairs(Records.GATE, Records.DECISION)
        if not addresses.is_sub_address(gate["address"])
    ]
    last = {addresses.without_counts(each.address): each for each in answered}
    return [each for each in last.values() if not each.decision["approved"]]


def read_rejections(store: Store) -> list[Rejection]:
    """As `standing_rejections`, reading no more of the journal than that needs."""
    journal = Journal(store).refresh("decision")
    if all(decision["approved"] for decision in journal.every(Records.DECISION)):
        return []
    return standing_rejections(journal.refresh("gate"))


def went_on_after(journal: Journal, launch: Launch, gate_address: str) -> bool:
    """Whether a release before 0.2.0 ran steps after this no, which a replay has to meet."""
    decision = journal.get(Records.DECISION, gate_address)
    if launch.edition > FIRST_EDITION or not decision:
        return False
    cleanup = tuple(f"{address}/" for address in finally_addresses(journal))
    has_later_work = any(
        record["at"] > decision["at"] and not record["address"].startswith(cleanup)
        for record in (*journal.every(Records.STEP), *journal.every(Records.GATE))
    )
    return choices.went_on_after_no(journal, gate_address, has_later_work)


class Rejections:
    """The rejections that bind one pass, as it goes."""

    def __init__(self, journal: Journal, pending: PendingRecords) -> None:
        self._journal, self._pending = journal, pending
        standing = standing_rejections(journal)
        self.binding = {addresses.without_counts(r.address): r for r in standing}
        # Work before these is being redone, and may turn out otherwise.
        self.ahead = {
            key: each
            for each in standing
            if (key := journal.key("gate", each.address)) in pending.provisional
        }
        self._unedited: set[str] = set()
        self._lock = threading.Lock()

    def note(self, gate: GateRecord, decision: Decision) -> None:
        path = addresses.without_counts(gate["address"])
        with self._lock:
            known = self.binding.get(path)
            if not decision["approved"]:
                self.binding[path] = Rejection(gate, decision)
            elif known and known.gate["at"] <= gate["at"]:
                del self.binding[path]

    def check_new_work(self, version: Version) -> None:
        """Raise if a step that starts now could be one that a rejected gate guarded."""
        with self._lock:
            binding = list(self.binding.values())
        for each in binding:
            if (name := each.gate["token"]) not in self._unedited:
                asked = version_that_asked(
                    self._journal, each.gate
                ) or self._first_seen(each, version)
                if asked and not version.guards_as(asked, each.address):
                    edit = "the steps or conditions that it decides on have changed since it asked"
                    raise RejectionStands(each, edit)
                self._unedited.add(name)

    def _first_seen(
        self, rejection: Rejection, version: Version
    ) -> VersionRecord | None:
        """An earlier release stored no version, so the first one since stands in."""
        journal, token = self._journal, rejection.gate["token"]
        name = choices.version_after_no(journal, token, lambda: version.store(journal))
        return stored_version(journal, name)

    def check_passed(self, address: str) -> None:
        """Raise if the step that has just ended is or holds a gate that it left out."""
        for key, each in self.ahead.items():
            is_inside = f"{each.address}/".startswith((f"{address}/", f"{address}@"))
            if is_inside and key in self._pending.remaining:
                raise RejectionStands(each, "the run would now go around that gate")


def check_still_asked(
    replayed: Journal, lost: Collection[str], reopened: Collection[str]
) -> None:
    """Raise if a replay has not come to a rejected gate.

    `lost` are the addresses that it never met, and `reopened` those it had to ask again.
    """
    for each in standing_rejections(replayed):
        is_unasked = each.address in reopened and not replayed.get(
            Records.GATE, each.address
        )
        if each.address in lost or is_unasked:
            raise RejectionStands(
                each, "the run no longer comes to that gate as it did"
            )


def check_same_effect(
    replayed: Journal, ending: OutcomeRecord, kinds: Mapping[str, str], status: str
) -> None:
    """Raise if a rejection stops less in a replay than it did in the pass that ended so.

    `kinds` are those of the replay's steps, by address. This needs no version of the
    pipeline, which an earlier release did not store.
    """
    standing = {each.address: each for each in standing_rejections(replayed)}
    met = None
    for address, step_id, kind, result in ending["rows"]:
        if address in standing and result["status"] != WAITING:
            met = standing[address]
            ended_run = kind == "gate" and ending["error"] == result.get("error", "")
            if (
                ended_run
                and replayed.get(Records.DECISION, address)
                and status != FAILED
            ):
                raise RejectionStands(met, "it would no longer fail the run")
        elif met and kind == "skip" and kinds.get(address, kind) != kind:
            raise RejectionStands(met, f'"{step_id}" would no longer be skipped')
