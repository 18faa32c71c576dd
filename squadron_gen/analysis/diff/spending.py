"""Find the edits after which a run may spend more before a person is asked."""

import math
from collections.abc import Iterator, Mapping

from squadron_gen.analysis.diff.changes import Risk
from squadron_gen.analysis.diff.facts import Facts, Fields
from squadron_gen.analysis.markup import code
from squadron_gen.analysis.unparsing import unparse
from squadron_gen.common.default_budget import DEFAULT_BUDGET
from squadron_gen.compiler.model import bodies, may_call_model


def spending_risks(old: Facts, new: Facts, pairs: Mapping[str, str]) -> Iterator[Risk]:
    """`pairs` has, for each step that was there before, the key that it had then."""
    earlier, present = _run_budgets(old, new)
    for change in _raised(earlier, present, ""):
        yield Risk("Budget raised", change)
    for key, before in pairs.items():
        was, now, whose = old.steps[before], new.steps[key], f" of {code(key)}"
        if not may_call_model(now.step):
            continue
        for change in _raised(was.step.budget, now.step.budget, whose):
            yield Risk("Budget raised", change)
        for change in _raised(_turns(was.fields), _turns(now.fields), whose):
            yield Risk("Turn limit raised", change)
        still_around = set(map(pairs.get, now.around))
        for outer in () if bodies(now.step) else was.around:
            if old.steps[outer].step.budget and outer not in still_around:
                text = f"{code(key)} is no longer under the budget of {code(outer)}"
                yield Risk("Budget raised", text)


def budget_setting_risks(old: Fields, new: Fields) -> Iterator[Risk]:
    """`old` and `new` are the project's settings."""
    for change in _raised(_default_budget(old), _default_budget(new), ""):
        yield Risk("Budget raised", change)


def _default_budget(settings: Mapping[str, str]) -> dict[str, float]:
    """A limit of 0 is none."""
    return {
        name: int(settings.get(name, usual)) or math.inf
        for name, usual in DEFAULT_BUDGET.items()
    }


def _run_budgets(old: Facts, new: Facts) -> list[Mapping[str, float]]:
    """Where only one version has a budget, it is compared with the default."""
    budgets = [old.pipeline.budget, new.pipeline.budget]
    if all(budgets) or not any(map(may_call_model, new.pipeline.steps)):
        return budgets
    defaults = _default_budget((new if budgets[0] else old).project_inputs.settings)
    usual = {
        "usd": defaults["budget.usd"],
        "tokens": defaults["budget.unpriced_tokens"],
    }
    stated = budgets[0] or budgets[1]
    return [each or {unit: usual[unit] for unit in stated} for each in budgets]


def _turns(fields: Mapping[str, str]) -> dict[str, float]:
    return {"maxTurns": float(fields["maxTurns"])} if "maxTurns" in fields else {}


def _raised(
    old: Mapping[str, float], new: Mapping[str, float], whose: str
) -> Iterator[str]:
    for unit, limit in old.items():
        if (now := new.get(unit, math.inf)) > limit:
            to = "no limit" if now == math.inf else unparse(now)
            yield f"{code(unit)}{whose} goes from {unparse(limit)} to {to}"
