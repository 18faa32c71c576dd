"""Find the edits after which a run may spend more before a person is asked."""

import math
from collections.abc import Iterator, Mapping

from squadron_gen.analysis.diff.changes import Risk
from squadron_gen.analysis.diff.facts import Facts
from squadron_gen.analysis.markup import code
from squadron_gen.analysis.unparsing import unparse
from squadron_gen.compiler.model import bodies, may_call_model


def spending_risks(old: Facts, new: Facts, pairs: Mapping[str, str]) -> Iterator[Risk]:
    """`pairs` has, for each step that was there before, the key that it had then."""
    for change in _raised(old.pipeline.budget, new.pipeline.budget, ""):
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


def _turns(fields: Mapping[str, str]) -> dict[str, float]:
    return {"maxTurns": float(fields["maxTurns"])} if "maxTurns" in fields else {}


def _raised(
    old: Mapping[str, float], new: Mapping[str, float], whose: str
) -> Iterator[str]:
    for unit, limit in old.items():
        if (now := new.get(unit, math.inf)) > limit:
            to = "no limit" if now == math.inf else unparse(now)
            yield f"{code(unit)}{whose} goes from {unparse(limit)} to {to}"
