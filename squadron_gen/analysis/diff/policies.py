"""Find the edits after which a policy lets more through."""

import math
import re
from collections.abc import Iterator, Sequence

from squadron_gen.analysis.diff.changes import Risk
from squadron_gen.analysis.diff.facts import Facts, Fields, flatten
from squadron_gen.analysis.diff.renames import renamed_steps
from squadron_gen.analysis.markup import code
from squadron_gen.analysis.policy.matching import may_match
from squadron_gen.analysis.policy.rules import Rule, Selector
from squadron_gen.analysis.write_patterns import Bound, lifting_patterns
from squadron_gen.common.network import beyond
from squadron_gen.compiler.sites import sites_of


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
            "writes": None if rule.writes is None else str(Bound(rule.writes)),
            "network": None if rule.network is None else rule.network or "none",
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
    if rule.writes is not None and not any(
        each.writes is not None and _allows_no_more(each.writes, rule.writes)
        for each in others
    ):
        yield "writes"
    if rule.network is not None and not any(
        each.network is not None and not beyond(each.network, rule.network)
        for each in others
    ):
        yield "network"


def _allows_no_more(some: tuple[str, ...], allowed: tuple[str, ...]) -> bool:
    named = Bound(tuple(lifting_patterns([Bound(allowed)])))
    lifted = Bound(tuple(lifting_patterns([Bound(some)])))
    return Bound(some).is_within(Bound(allowed)) and lifted.is_within(named)


def _is_within(some: Sequence[str], allowed: Sequence[str]) -> bool:
    """An empty list stands for everything."""
    return not allowed or (bool(some) and set(some) <= set(allowed))


def _includes(wide: Selector, narrow: Selector) -> bool:
    return all(map(_is_within, _choices(narrow), _choices(wide)))


def _choices(selector: Selector) -> list[Sequence[str]]:
    return [*selector[:4], _alternatives(selector.run) if selector.run else ()]


def _alternatives(pattern: str) -> list[str]:
    found, depth = [""], 0
    for token in re.findall(r"\\.|\[(?:\\.|[^]])+\]|.", pattern, re.DOTALL):
        depth += (token == "(") - (token == ")")
        if token == "|" and not depth:
            found.append("")
        else:
            found[-1] += token
    return found


def coverage_risks(rules: Sequence[Rule], old: Facts, new: Facts) -> Iterator[Risk]:
    """The steps that leave a rule by losing a tag or changing their id."""
    if not (by_label := [rule for rule in rules if rule.steps.tags or rule.steps.id]):
        return
    ids = renamed_steps(old, new)
    present = {s.step.id: s for s in sites_of(new.pipeline) if not s.caller}
    for was in (site for site in sites_of(old.pipeline) if not site.caller):
        now = present.get(ids.get(was.step.id, was.step.id))
        for rule in by_label:
            if now and may_match(rule.steps, was) and not may_match(rule.steps, now):
                text = f"{code(now.step.id)} is no longer under {code(rule.name)}"
                yield Risk("Policy weakened", text)
