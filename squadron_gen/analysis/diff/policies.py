"""Find the edits after which a policy lets more through."""

import math
import re
from collections.abc import Iterator, Sequence

from squadron_gen.analysis.diff.changes import Risk
from squadron_gen.analysis.diff.facts import Fields, flatten
from squadron_gen.analysis.markup import code
from squadron_gen.analysis.policy.rules import Rule, Selector


def policy_fields(rules: Sequence[Rule]) -> Fields:
    fields: Fields = {}
    for rule in rules:
        who = None if rule.approvers is None else rule.approvers or True
        own = {
            "steps": str(rule.steps) or "all",
            "approval": who,
            "after": rule.after and str(rule.after),
            "model": rule.models,
            "budget": rule.budget,
        }
        fields |= {f"{rule.name}: {key}": text for key, text in flatten(own).items()}
    return fields


def policy_risks(old: Sequence[Rule], new: Sequence[Rule]) -> Iterator[Risk]:
    """A requirement is kept if some rule, whatever its name, asks as much of as many."""
    for rule in old:
        covering = [each for each in new if _includes(each.steps, rule.steps)]
        if lost := list(_lost(rule, covering)):
            what = " or ".join(map(code, lost))
            text = f"{code(rule.name)} no longer requires all that it did of {what}"
            yield Risk("Policy weakened", text)


def _lost(rule: Rule, others: Sequence[Rule]) -> Iterator[str]:
    if rule.approvers is not None and not any(
        each.approvers is not None and _is_within(each.approvers, rule.approvers)
        for each in others
    ):
        yield "approval"
    if rule.after and not any(
        e.after and _includes(rule.after, e.after) for e in others
    ):
        yield "after"
    if not any(_is_within(each.models, rule.models) for each in others) and rule.models:
        yield "model"
    for unit, most in rule.budget.items():
        if not any(each.budget.get(unit, math.inf) <= most for each in others):
            yield f"budget.{unit}"


def _is_within(some: Sequence[str], allowed: Sequence[str]) -> bool:
    """An empty list stands for everything."""
    return not allowed or (bool(some) and set(some) <= set(allowed))


def _includes(wide: Selector, narrow: Selector) -> bool:
    pairs = zip(_choices(narrow), _choices(wide), strict=True)
    return all(_is_within(*pair) for pair in pairs)


def _choices(selector: Selector) -> list[Sequence[str]]:
    """Of an expression, its alternatives, if no group or escape makes them unclear."""
    is_plain = not re.search(r"[(\[]|\\\|", selector.run)
    runs = selector.run.split("|") if is_plain else [selector.run]
    return [*selector[:4], runs if selector.run else ()]
