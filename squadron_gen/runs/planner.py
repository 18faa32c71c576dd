"""Plan a resume from the command line, where a person can be shown what was edited."""

import difflib
import logging
from collections.abc import Iterator
from functools import partial

from squadron_gen.runtime.approvals.module_facts import ModuleFacts
from squadron_gen.runtime.approvals.trust import rests_on_signature
from squadron_gen.runtime.approvals.versions import Version, outdated_gates
from squadron_gen.runtime.journal.journal import Journal
from squadron_gen.runtime.journal.records import GateRecord
from squadron_gen.runtime.session.replay import (
    EditReview,
    Invocation,
    Planner,
)
from squadron_gen.runtime.task.output import Reporter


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
    """Each edit behind a gate is shown. Only a signed approval has to be given again."""
    edited = list(_edits_behind_gates(version, journal))
    signed = [gate for gate, _ in edited if rests_on_signature(journal, gate)]
    first: dict[str, str] = {}
    for gate, text in edited:
        first.setdefault(text, gate["address"])
    warnings = [
        f'what follows "{address}" was edited after it asked:\n\n{text}'
        for text, address in first.items()
    ]
    warnings += [
        f'"{gate["address"]}" asks again: a signed approval covers only the steps'
        " that were behind the gate when it asked"
        for gate in signed
    ]
    return EditReview(signed, warnings)


def _edits_behind_gates(
    version: Version, journal: Journal
) -> Iterator[tuple[GateRecord, str]]:
    # Imported here, since a new run has no use for them.
    from squadron_gen.analysis.diff.edits import Edits
    from squadron_gen.analysis.diff.summary import summarise

    compared = {}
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


def _module_diff(then: str, now: Version) -> str:
    """For a run that Python started, which has a module and no pipeline file."""
    old, new = (facts.code.splitlines() for facts in (ModuleFacts(then), now.facts))
    return "\n".join(difflib.unified_diff(old, new, "asked", "now", lineterm=""))
