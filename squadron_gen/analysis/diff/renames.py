"""Tell which files and steps of an earlier version live on under other names."""

import dataclasses
import re
from collections.abc import Callable, Mapping, Sequence
from difflib import SequenceMatcher
from pathlib import Path
from typing import Any, TypeVar

from squadron_gen.analysis.diff.facts import Facts, StepFacts, facts_of
from squadron_gen.compiler.model import Pipeline, Ref, StepNode
from squadron_gen.syntax.diagnostics import Span

_Key = TypeVar("_Key")
_WORD = re.compile(r"[\w-]+|\S")
_LEAST_LIKENESS = 0.6
# Likeness is measured for every pair, so beyond this only equal ones are paired.
_MOST_PAIRS = 2500


def renamed_files(
    gone: Mapping[str, Pipeline], added: Mapping[str, Pipeline]
) -> dict[str, str]:
    """For each added file, the one that it was: of the same `name`, or much the same text."""

    def likeness(old: str, new: str) -> float:
        texts = (each.text.splitlines() for each in (gone[old], added[new]))
        return _likeness(*texts) + (gone[old].name == added[new].name)

    return {new: old for old, new in _best_pairs([*gone], [*added], likeness).items()}


def renamed_steps(old: Facts, new: Facts) -> dict[str, str]:
    """For each id that is gone, the new id of the step that had it."""
    ids = [{each.step.id for each in facts.steps.values()} for facts in (old, new)]
    changed = ids[0] ^ ids[1]

    def described(facts: Facts) -> dict[str, tuple[str, ...]]:
        steps = (each for each in facts.steps.values() if each.step.id in changed)
        return {each.step.id: _words(each, changed) for each in steps}

    gone, added = described(old), described(new)
    found, twins = {}, dict[tuple[str, ...], list[str]]()
    for name, words in reversed(added.items()):
        twins.setdefault(words, []).append(name)
    for name, words in list(gone.items()):
        if twins.get(words):
            found[name] = twins[words].pop()
            del gone[name], added[found[name]]

    def likeness(old: str, new: str) -> float:
        kind = gone[old][0]
        if kind != added[new][0]:
            return 0
        # The only gate that goes is the only one that comes, however it is worded.
        is_only = sum(w[0] == "gate" for w in (*gone.values(), *added.values())) == 2
        return 1 if kind == "gate" and is_only else _likeness(gone[old], added[new])

    return found | _best_pairs([*gone], [*added], likeness)


def _words(current: StepFacts, changed: set[str]) -> tuple[str, ...]:
    """Its kind, and then its settings without the ids that differ."""
    text = " ".join(text for name, text in current.fields.items() if name != "type")
    text = re.sub(r"(\$\{?)([\w-]+)", lambda m: m[1] if m[2] in changed else m[0], text)
    return current.step.kind, *_WORD.findall(text)


def _likeness(one: Sequence[str], other: Sequence[str]) -> float:
    return SequenceMatcher(None, one, other).ratio()


def _best_pairs(
    gone: list[_Key], added: list[_Key], likeness: Callable[[_Key, _Key], float]
) -> dict[_Key, _Key]:
    if len(gone) * len(added) > _MOST_PAIRS:
        return {}
    scored = [(likeness(old, new), old, new) for old in gone for new in added]
    pairs: dict[_Key, _Key] = {}
    for score, old, new in sorted(scored, key=lambda each: -each[0]):
        if score >= _LEAST_LIKENESS and old not in pairs and new not in pairs.values():
            pairs[old] = new
    return pairs


def with_present_ids(old: Facts, new: Facts) -> Facts:
    """The earlier version as if its steps had been renamed already."""
    if not (ids := renamed_steps(old, new)):
        return old
    former = {each.step.number: each.step.id for each in old.steps.values()}

    def renamed(value: Any) -> Any:
        match value:
            case Span() | Path() | Pipeline() | str():
                return value
            case Ref("step", name, target=target) if former[target] in ids:
                name = name.replace(former[target], ids[former[target]], 1)
                return value._replace(name=name)
            case Mapping():
                return {key: renamed(each) for key, each in value.items()}
            case tuple():
                return getattr(value, "_make", tuple)(map(renamed, value))
        if not hasattr(value, "__dataclass_fields__"):
            return value
        fields = renamed(vars(value))
        if isinstance(value, StepNode):
            fields["id"] = ids.get(value.id, value.id)
        return dataclasses.replace(value, **fields)

    parts = {name: renamed(getattr(old.pipeline, name)) for name in ("steps", "tools")}
    facts = facts_of(dataclasses.replace(old.pipeline, **parts), old.project_inputs)
    steps = facts.steps.items()
    return facts._replace(
        steps={key: s._replace(former_id=former[s.step.number]) for key, s in steps}
    )
