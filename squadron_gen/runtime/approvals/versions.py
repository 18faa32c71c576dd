"""What a yes covers: the work before a gate, and the version of the pipeline that asked."""

import inspect
import linecache
from collections.abc import Callable, Mapping
from functools import cached_property

from squadron_gen.common.editions import EDITION, edition_of
from squadron_gen.common.files import is_pipeline_name
from squadron_gen.common.hashing import fingerprint
from squadron_gen.common.values import Json
from squadron_gen.runtime.approvals.module_facts import ModuleFacts
from squadron_gen.runtime.journal.journal import Journal
from squadron_gen.runtime.journal.records import (
    GateRecord,
    Records,
    VersionRecord,
)
from squadron_gen.runtime.values import addresses


class Version:
    """`sources` are the texts that the module was compiled from, where those are known.

    The first of them is the pipeline's own. `read_files` gives those of the files that
    are read only at run time, and `deployed` is what else a deployment settles.
    `is_committed` says that `deployed` names the commit which the module comes from.
    """

    def __init__(
        self,
        module: str,
        *,
        sources: Mapping[str, str] | None = None,
        deployed: Json = None,
        is_committed: bool = False,
        read_files: Callable[[], Mapping[str, str]] = dict,
    ) -> None:
        self.module, self.sources, self._deployed = module, sources, deployed
        self.facts, self._read_files = ModuleFacts(module), read_files
        self._is_committed = is_committed

    @cached_property
    def files(self) -> Mapping[str, str]:
        """Read as late as can be, since a step may write one."""
        return self._read_files()

    def forget_files(self) -> None:
        for name in ("files", "_hashes"):
            vars(self).pop(name, None)

    @cached_property
    def _code(self) -> str:
        # By the sources if it can be: a later release may compile them otherwise.
        return fingerprint([self.sources or self.facts.code, self._deployed])

    @cached_property
    def _hashes(self) -> dict[str, str]:
        return {name: fingerprint(text) for name, text in self.files.items()}

    def store(self, journal: Journal) -> str:
        """Returns the name for a gate's record to hold."""
        name = fingerprint([self._code, self._hashes])
        text: dict[str, Json] = (
            {"sources": {**self.sources, **self.files}}
            if self.sources
            else {"module": self.module}
        )
        about = {"code": self._code, "files": self._hashes, **text}
        address = addresses.sub_address("", name)
        journal.put(Records.VERSION, address, guards=self.facts.guards.digest, **about)
        return name

    def is_same_as(self, stored: VersionRecord) -> bool:
        return self._has_code_of(stored) and not self._edited_files(stored)

    def guards_as(self, stored: VersionRecord, gate_address: str) -> bool:
        """Whether it differs at most in tasks that have no say in what a gate lets run."""
        edited = any(map(is_pipeline_name, self._edited_files(stored)))
        if edited and ("/" in gate_address or self.facts.guards.passes_answers_on):
            return False
        return self._has_code_of(stored) or stored["guards"] == self.facts.guards.digest

    def _has_code_of(self, stored: VersionRecord) -> bool:
        then = stored.get("module", "")
        if self._is_committed and edition_of(then) < EDITION:
            # The module has been generated again, so only the commit can be compared.
            facts = ModuleFacts(then)
            return stored["code"] == fingerprint([facts.code, self._deployed])
        return stored["code"] == self._code

    def _edited_files(self, stored: VersionRecord) -> list[str]:
        return [n for n, then in stored["files"].items() if self._hashes.get(n) != then]


def version_that_asked(journal: Journal, gate: GateRecord) -> VersionRecord | None:
    """None for a gate that an earlier release asked."""
    return stored_version(journal, gate.get("version"))


def stored_version(journal: Journal, name: str | None) -> VersionRecord | None:
    return (
        journal.get(Records.VERSION, addresses.sub_address("", name)) if name else None
    )


def outdated_gates(
    journal: Journal, version: Version
) -> list[tuple[GateRecord, VersionRecord]]:
    """Each waiting or approved gate that another version asked, and that version."""
    found = []
    for gate in journal.current(Records.GATE).values():
        decision = journal.get(Records.DECISION, gate["address"]) or {"approved": True}
        asked = version_that_asked(journal, gate)
        # The yes to a tool call is used up once the call has started.
        is_used = journal.get(Records.START, addresses.of_start(gate["address"]))
        is_live = decision["approved"] and not is_used
        if asked and is_live and not version.is_same_as(asked):
            found.append((gate, asked))
    return found


def module_text(function: Callable[..., object]) -> str:
    return "".join(linecache.getlines(inspect.getfile(function)))
