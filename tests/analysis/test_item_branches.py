"""What policies, `diff` and `viz` make of a branch for each item."""

import pytest

from tests.support.diffs import risks_of
from tests.support.policies import ASK, FIX, GATE, TEST, violations

APPROVED = "{name: r, steps: {run: git push}, require: {approval: true}}"
TESTED = "{name: r, steps: {run: git push}, require: {after: {run: pytest}}}"


def batch(*steps, isolate="merge: false"):
    loop = f"over: 2, isolate: {{{isolate}}}, steps: [{', '.join(steps)}]"
    return f"{{id: all, loop: {{{loop}}}}}"


@pytest.mark.parametrize(
    ("rule", "step", "lack"),
    [
        (APPROVED, batch(FIX), '"all push" can run with no approval'),
        (APPROVED, batch(FIX, ASK), '"all push" can run with no approval'),
        (APPROVED, batch(FIX, GATE), None),
        (APPROVED, batch(FIX, isolate="merge: true"), None),
        (APPROVED, batch(GATE, isolate="setup: git push"), '"all" can run with no'),
        (TESTED, batch(FIX), '"all push" can run before a step'),
        (TESTED, batch(FIX, "{id: t, run: pytest}"), '"all push" can run on files'),
        (TESTED, batch(FIX, TEST), None),
    ],
)
def test_a_rule_about_pushes_holds_for_kept_branches(here, rule, step, lack):
    found = violations(here, rule, step)
    assert [each.startswith(lack) for each in found] == [True] * bool(lack)


def test_diff_and_viz_show_where_the_work_goes(here):
    kept = batch(FIX, isolate="merge: false, setup: make")
    risks = "\n".join(risks_of(here, [batch(FIX, isolate="")], [kept]))
    assert "which a deployed run pushes" in risks and "in each worktree" in risks
    assert "in worktrees, not merged" in here.sq("viz", "main.yaml").stdout
