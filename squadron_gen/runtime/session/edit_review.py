"""Settle which gates ask again, since the steps or the variables behind them have changed."""

import difflib
from collections.abc import Callable, Mapping
from typing import NamedTuple

from squadron_gen.runtime.approvals import variables
from squadron_gen.runtime.approvals.module_facts import ModuleFacts
from squadron_gen.runtime.approvals.versions import Version
from squadron_gen.runtime.journal import choices
from squadron_gen.runtime.journal.drivers import was_cut_off
from squadron_gen.runtime.journal.finally_records import REQUESTED
from squadron_gen.runtime.journal.journal import Journal
from squadron_gen.runtime.journal.launch import Launch
from squadron_gen.runtime.journal.records import GateRecord, Records
from squadron_gen.runtime.session.outcome import last_ending
from squadron_gen.runtime.values import addresses
from squadron_gen.runtime.values.result import shorten

_MOST_CHARACTERS = 20_000


class EditReview(NamedTuple):
    """What the edits since a run's gates asked mean for their answers."""

    # By address, each gate that asks again, and what it then says has changed.
    ask_again: Mapping[str, str]
    warnings: list[str]
    # Those whose new values are among the reasons.
    variables: tuple[str, ...] = ()


def gates_to_ask_again(
    journal: Journal, difference: Callable[[GateRecord, list[GateRecord]], str]
) -> dict[str, str]:
    """By address, each waiting or approved gate's `difference`, if a person has to see it.

    `difference` is given a gate and those that asked after it. A yes that the run has
    acted on stands if a later gate shows the same difference, or has had a no.
    """
    if journal.get(Records.CANCEL, REQUESTED):
        return {}
    found, later = dict[str, str](), list[GateRecord]()
    is_before_a_no = False
    for gate in reversed(_written_gates(journal)):
        decision = journal.get(Records.DECISION, gate["address"])
        is_used = choices.is_used(journal, gate["address"])
        if decision and not decision["approved"]:
            is_before_a_no = True
        elif not (is_used and is_before_a_no):
            text = difference(gate, later if is_used else [])
            if text and not (is_used and text in found.values()):
                found[gate["address"]] = text
        later.insert(0, gate)
    return found


def _written_gates(journal: Journal) -> list[GateRecord]:
    gates = journal.current(Records.GATE).values()
    return [gate for gate in gates if not addresses.is_sub_address(gate["address"])]


def with_variables(review: EditReview, journal: Journal) -> EditReview:
    """With the gates whose variables have other values in this process."""
    salt, first_read = Launch.read(journal).mask_tag, choices.variables_read(journal)
    changed, is_at_gates = set[str](), _stopped_only_at_gates(journal)

    def difference(gate: GateRecord, later: list[GateRecord]) -> str:
        # What is left to do is then behind another gate, which has its own variables.
        if choices.is_used(journal, gate["address"]) and (later or is_at_gates):
            return ""
        changed.update(names := variables.differing(gate.get("variables", {}), salt))
        return "\n".join(variables.in_words(n, first_read) for n in names)

    found = gates_to_ask_again(journal, difference)
    ask_again = {
        address: "\n".join(
            filter(None, (review.ask_again.get(address), found.get(address)))
        )
        for address in {**review.ask_again, **found}
    }
    warnings = [f'"{address}" asks again. {text}' for address, text in found.items()]
    names = tuple(sorted(changed & first_read.keys())) if found else ()
    return EditReview(ask_again, [*review.warnings, *warnings], names)


def _stopped_only_at_gates(journal: Journal) -> bool:
    ending = last_ending(journal)
    if not ending or ending["status"] != "halted" or was_cut_off(journal):
        return False
    is_held = ending.get("wakes_at") or ending.get("stopped_after")
    return not is_held and not any(map(addresses.is_sub_address, ending["waiting"]))


def module_diff(then: str, now: Version) -> str:
    """For a run that has a module and no pipeline file."""
    old, new = (facts.code.splitlines() for facts in (ModuleFacts(then), now.facts))
    return "\n".join(difflib.unified_diff(old, new, "asked", "now", lineterm=""))


def steps_edited(text: str) -> str:
    said = f"The steps behind it were edited:\n\n{text}"
    return shorten(said, _MOST_CHARACTERS) if text else "The pipeline has changed."
