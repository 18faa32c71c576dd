"""What differs between two versions of a file."""

import difflib
from collections.abc import Iterator
from enum import IntEnum
from typing import NamedTuple

from squadron_gen.analysis.diff.facts import Facts, Fields, StepFacts


class FieldEdit(NamedTuple):
    """A field, and its text before and after. None is a field that is not set."""

    field: str
    old: str | None
    new: str | None


class Change(NamedTuple):
    """`step` is empty for the file's own settings."""

    verb: str
    step: str
    edits: list[FieldEdit]


class RiskLevel(IntEnum):
    """The order in which risks are reported."""

    GUARD = 0
    GATE = 1
    POWER = 2
    COMMAND = 3
    SPEND = 4


class Risk(NamedTuple):
    """`text` is Markdown."""

    level: RiskLevel
    title: str
    text: str


def edits_between(old: Fields, new: Fields) -> list[FieldEdit]:
    return [
        FieldEdit(name, old.get(name), new.get(name))
        for name in {**new, **old}
        if old.get(name) != new.get(name)
    ]


def pair_steps(old: Facts | None, new: Facts | None) -> dict[str, str]:
    """For each step that was there before, the key that it had then."""
    before, after = (facts.steps if facts else {} for facts in (old, new))
    # A step that is named by its position keeps its fields when others come or go.
    pairs = {k: k for k in after if k in before and before[k].fields == after[k].fields}
    spare: dict[str, list[str]] = {}
    for key, standing in before.items():
        if key not in pairs and (key not in after or _is_numbered(standing)):
            spare.setdefault(repr(standing.fields), []).append(key)
    for key, standing in after.items():
        is_free = key not in pairs and (key not in before or _is_numbered(standing))
        if is_free and (twins := spare.get(repr(standing.fields))):
            pairs[key] = twins.pop(0)
    taken = set(pairs.values())
    return {k: k for k in after if k in before and k not in taken} | pairs


def _is_numbered(standing: StepFacts) -> bool:
    return standing.step.id.removeprefix(standing.step.kind).lstrip("-").isdecimal()


def changes_between(old: Facts | None, new: Facts | None) -> Iterator[Change]:
    before, after = (facts.steps if facts else {} for facts in (old, new))
    if new and (edits := edits_between(old.fields if old else {}, new.fields)):
        yield Change("Changed" if old else "Added", "", edits)
    pairs = pair_steps(old, new)
    moved = _moved(before, after, pairs)
    for key, standing in after.items():
        if key not in pairs:
            fields = standing.fields | _inside(standing)
            yield Change("Added", key, edits_between({}, fields))
            continue
        was = before[pairs[key]]
        edits = edits_between(
            {"id": was.step.id} | was.fields | _inside(was),
            {"id": standing.step.id} | standing.fields | _inside(standing),
        )
        if key in moved:
            place = _follows(before, pairs[key]), _follows(after, key)
            edits.append(FieldEdit("position", *place))
        if edits:
            yield Change("Changed", key, edits)
    kept = set(pairs.values())
    for key, standing in before.items():
        if key not in kept:
            yield Change("Removed", key, [FieldEdit("type", standing.step.kind, None)])


def _inside(standing: StepFacts) -> Fields:
    return {"inside": standing.inside} if standing.inside else {}


def _moved(
    before: dict[str, StepFacts], after: dict[str, StepFacts], pairs: dict[str, str]
) -> set[str]:
    """The fewest steps whose moves explain the new order of each list."""
    lists: dict[str, list[str]] = {}
    for key, standing in after.items():
        if key in pairs and before[pairs[key]].inside == standing.inside:
            lists.setdefault(standing.inside, []).append(key)
    moved = set()
    for keys in lists.values():
        earlier = sorted(keys, key=lambda key: before[pairs[key]].step.number)
        matcher = difflib.SequenceMatcher(None, earlier, keys, autojunk=False)
        for verb, _, _, start, end in matcher.get_opcodes():
            moved |= set(keys[start:end]) if verb != "equal" else set()
    return moved


def _follows(steps: dict[str, StepFacts], key: str) -> str:
    siblings = [k for k, each in steps.items() if each.inside == steps[key].inside]
    at = siblings.index(key)
    return f"after {siblings[at - 1]}" if at else "first"
