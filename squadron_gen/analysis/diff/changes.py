"""What differs between two versions of a file."""

import difflib
from collections.abc import Iterator
from typing import Literal, NamedTuple, get_args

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


# Each kind of risk, by its title. They are reported in the order of these groups.
_Policy = Literal["Policy weakened", "Source trusted", "Outsiders let in"]
_Guard = Literal[
    "Guard removed", "Guard changed", "Gate removed", "Gate bypassed", "Not compared"
]
_Gate = Literal["Gate narrowed", "Approvers widened", "Check removed", "Check relaxed"]
_Review = Literal["Review removed", "Review replaced", "Judge removed", "Floor lowered"]
_Shown = Literal["Preview removed", "Work moved past a gate"]
_Judge = Literal["Model changed", "Prompt changed"]
_Secret = Literal[
    "New secret",
    "Secret used",
    "Secret exposed",
    "Git account changed",
    "Forge changed",
    "New forge step",
    "Key file exposed",
]
_Power = Literal["New raw value", "New agent", "Permissions raised", "Writes widened"]
_Tool = Literal[
    "New tool", "New server", "Server changed", "Tool granted", "Network widened"
]
_Command = Literal[
    "New command",
    "Command changed",
    "Environment changed",
    "Branches changed",
    "Repeated unasked",
]
_Code = Literal["New sub-pipeline", "New plugin", "New action", "New prompt builder"]
_Value = Literal["Argument changed"]
_Spend = Literal[
    "Budget raised", "Turn limit raised", "Runs more often", "Alerts changed"
]
_LEVELS = (
    _Policy,
    _Guard,
    Literal[_Gate, _Review],
    Literal[_Shown, _Judge],
    Literal[_Secret, _Power, _Tool],
    Literal[_Command, _Code, _Value],
    _Spend,
)
RiskTitle = Literal[
    _Policy,
    _Guard,
    _Gate,
    _Review,
    _Shown,
    _Judge,
    _Secret,
    _Power,
    _Tool,
    _Command,
    _Code,
    _Value,
    _Spend,
]


class Risk(NamedTuple):
    """`text` is Markdown."""

    title: RiskTitle
    text: str

    @property
    def level(self) -> int:
        return next(n for n, each in enumerate(_LEVELS) if self.title in get_args(each))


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
    for key, current in before.items():
        if key not in pairs and (key not in after or _is_numbered(current)):
            spare.setdefault(repr(current.fields), []).append(key)
    for key, current in after.items():
        is_free = key not in pairs and (key not in before or _is_numbered(current))
        if is_free and (twins := spare.get(repr(current.fields))):
            pairs[key] = twins.pop(0)
    taken = set(pairs.values())
    return {k: k for k in after if k in before and k not in taken} | pairs


def _is_numbered(current: StepFacts) -> bool:
    return current.step.id.removeprefix(current.step.kind).lstrip("-").isdecimal()


def changes_between(old: Facts | None, new: Facts | None) -> Iterator[Change]:
    before, after = (facts.steps if facts else {} for facts in (old, new))
    if new and (edits := edits_between(old.fields if old else {}, new.fields)):
        yield Change("Changed" if old else "Added", "", edits)
    pairs = pair_steps(old, new)
    moved = _moved(before, after, pairs)
    for key, current in after.items():
        if key not in pairs:
            fields = current.fields | _inside(current)
            yield Change("Added", key, edits_between({}, fields))
            continue
        was = before[pairs[key]]
        edits = edits_between(
            {"id": was.former_id or was.step.id} | was.fields | _inside(was),
            {"id": current.step.id} | current.fields | _inside(current),
        )
        if key in moved:
            place = _follows(before, pairs[key]), _follows(after, key)
            edits.append(FieldEdit("position", *place))
        if edits:
            yield Change("Changed", key, edits)
    kept = set(pairs.values())
    for key, current in before.items():
        if key not in kept:
            yield Change("Removed", key, [FieldEdit("type", current.step.kind, None)])


def _inside(current: StepFacts) -> Fields:
    return {"inside": current.inside} if current.inside else {}


def _moved(
    before: dict[str, StepFacts], after: dict[str, StepFacts], pairs: dict[str, str]
) -> set[str]:
    """The fewest steps whose moves explain the new order of each list."""
    lists: dict[str, list[str]] = {}
    for key, current in after.items():
        if key in pairs and before[pairs[key]].inside == current.inside:
            lists.setdefault(current.inside, []).append(key)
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
