"""Plan a resume from the command line, where a person can be shown what was edited."""

import logging
from functools import partial
from typing import TYPE_CHECKING

from squadron_gen.common.editions import FIRST_EDITION
from squadron_gen.runtime.approvals.trust import rests_on_signature
from squadron_gen.runtime.approvals.versions import (
    Version,
    outdated_gates,
    version_that_asked,
)
from squadron_gen.runtime.journal.journal import Journal
from squadron_gen.runtime.journal.launch import Launch
from squadron_gen.runtime.journal.records import GateRecord, VersionRecord
from squadron_gen.runtime.session.edit_review import (
    EditReview,
    gates_to_ask_again,
    module_diff,
    steps_edited,
)
from squadron_gen.runtime.session.replay import Invocation, Planner
from squadron_gen.runtime.task.output import Reporter
from squadron_gen.runtime.values import addresses

if TYPE_CHECKING:
    from squadron_gen.analysis.diff.edits import Edits


def local_planner(
    run: str,
    call: Invocation,
    reporter: Reporter,
    *,
    accept_changes: bool = False,
    flagged: bool = False,
) -> Planner:
    assert call.version
    review = partial(_review_edits, call.version)
    warn = partial(reporter.note, logging.WARNING)
    return Planner(run, call, review, warn, accept_changes, flagged)


def _review_edits(version: Version, journal: Journal) -> EditReview:
    """A gate asks again after an edit behind it, and shows that edit."""
    version.forget_files()
    edits, again, warnings = _StepEdits(version), dict[str, str](), list[str]()

    def difference(gate: GateRecord, later: list[GateRecord]) -> str:
        # The edits from before the run's latest question were settled then.
        versions = (version_that_asked(journal, each) for each in [*later[::-1], gate])
        asked = next(filter(None, versions), None)
        return edits.behind(gate, asked) if asked else ""

    is_first_edition = Launch.read(journal).edition == FIRST_EDITION
    if not is_first_edition:
        again = gates_to_ask_again(journal, difference)
    for gate, asked in outdated_gates(journal, version):
        address = gate["address"]
        # The runtime's own gates, such as that of a tool call, check their own work.
        is_only_told = is_first_edition or addresses.is_sub_address(address)
        is_signed = rests_on_signature(journal, gate)
        if (is_signed or is_only_told) and (text := edits.behind(gate, asked)):
            if is_signed:
                again[address] = text
            else:
                warnings.append(
                    f'what follows "{address}" was edited after it asked:\n\n{text}'
                )
    for address, text in again.items():
        shown = f":\n\n{text}" if is_first_edition else ""
        warnings.append(
            f'"{address}" asks again, since the steps behind it were edited{shown}'
        )
    return EditReview({a: steps_edited(text) for a, text in again.items()}, warnings)


class _StepEdits:
    """In words, how the steps behind a gate differ from those of a stored version."""

    def __init__(self, version: Version) -> None:
        self._version = version
        self._compared: dict[str, Edits] = {}

    def behind(self, gate: GateRecord, asked: VersionRecord) -> str:
        version = self._version
        if version.is_same_as(asked):
            return ""
        if not ("sources" in asked and version.sources):
            return module_diff(asked.get("module", ""), version)
        # Imported here, since a run with no edit has no use for them.
        from squadron_gen.analysis.diff.edits import Edits
        from squadron_gen.analysis.diff.summary import summarise

        if (name := asked["address"]) not in self._compared:
            now = {**version.sources, **version.files}
            self._compared[name] = Edits(asked["sources"], now)
        return summarise(self._compared[name].behind(gate["address"]))
