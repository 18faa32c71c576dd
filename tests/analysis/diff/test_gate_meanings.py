"""`diff` and `viz` know that a no stops what follows, and which edits undo a default."""

import pytest

from tests.support.diffs import risks_of, text
from tests.support.policies import both, own

GATE, DEPLOY = "{id: ok, gate: Go}", "{id: deploy, run: ./deploy}"
GUARDED = own(DEPLOY, "when: $ok.approved")
LAX = "{id: ok, gate: {prompt: Go, onReject: continue}}"
STRICT = LAX.replace("continue", "fail")
UNDO = "{id: undo, run: ./undo, when: '!$ok.approved'}"
SECOND = "{id: sure, gate: Sure, when: $ok.approved}"
RETRY = "{id: try, run: ./try, restart: {step: try, when: $try.json.again}}"


def each(*steps):
    return f"{{id: all, loop: {{over: [1], steps: [{', '.join(steps)}]}}}}"


@pytest.mark.parametrize(
    "old, new",
    [
        ([GATE, GUARDED], [GATE, DEPLOY]),
        ([GATE, DEPLOY], [GATE, GUARDED]),
        ([LAX, GUARDED], [GATE, DEPLOY]),
        ([STRICT, DEPLOY], [GATE, DEPLOY]),
        ([GATE, DEPLOY], [LAX.replace("continue", "stop"), DEPLOY]),
        ([GATE, own(DEPLOY, "when: '${ok.approved}'")], ["{id: a, gate: A}", GATE, DEPLOY]),
        ([both(GATE), GUARDED], [both(GATE), DEPLOY]),
        ([each(GATE, GUARDED)], [each(GATE, DEPLOY)]),
        ([GATE, SECOND, own(DEPLOY, "when: $sure.approved")], [GATE, SECOND, DEPLOY]),
        ([STRICT, DEPLOY], ["onError: continue", STRICT, DEPLOY]),
        ([own(DEPLOY, "shell: sh")], [own(DEPLOY, "shell: bash")]),
        ([own(DEPLOY, "rerun: always")], [DEPLOY]),
        ([DEPLOY], [own(DEPLOY, "ships: true")]),
        ([DEPLOY], [own(DEPLOY, "check: true")]),
        (["{id: up, run: git push, ships: true}"], ["{id: up, run: git push}"]),
    ],
)  # fmt: skip
def test_an_edit_that_loses_nothing_is_no_risk(here, old, new):
    assert risks_of(here, old, new) == []


@pytest.mark.parametrize(
    "old, new, risk",
    [
        ([GATE, GUARDED], [LAX, GUARDED], "rejecting `ok` no longer stops the run"),
        ([LAX, GUARDED], [LAX, DEPLOY], "`deploy` no longer needs `$ok.approved`"),
        ([own(GATE, "when: $env.ASK"), GUARDED], [own(GATE, "when: $env.ASK"), DEPLOY], "no longer needs"),
        ([GATE, UNDO], [GATE, "{id: undo, run: ./undo}"], "`undo` no longer needs"),
        ([GATE, DEPLOY], [GATE, own(DEPLOY, "when: $ok.approved || $env.X")], "`deploy` can now run after a no at `ok`"),
        ([STRICT, UNDO], [GATE, UNDO], "`undo` can now run after a no at `ok`"),
        ([GATE, DEPLOY], [each(GATE), DEPLOY], "`deploy` can now run after a no at `ok`"),
        ([each(STRICT), DEPLOY], [each(GATE), DEPLOY], "`deploy` can now run after a no"),
        ([RETRY], [RETRY.replace("}}", ", onExhaust: continue}}")], "with no open problem"),
        ([RETRY], [RETRY.replace("again", "never")], "`try` now restarts on"),
        ([RETRY], ["{id: try, run: ./try}"], "`try` no longer restarts"),
        ([f"{{loop: {{max: 1, steps: [{DEPLOY}]}}}}"], [f"{{loop: {{max: 1, on_exhaust: skip, steps: [{DEPLOY}]}}}}"], "to `skip`"),
        ([DEPLOY], [own(DEPLOY, "rerun: always")], "Repeated unasked: `deploy`"),
        ([DEPLOY], ["rerun: always", DEPLOY], "Repeated unasked: any step"),
        ([own(DEPLOY, "ships: true")], [DEPLOY], "`deploy` loses `ships`"),
        ([own(DEPLOY, "check: true")], [DEPLOY], "`deploy` loses `check`"),
        (["shell: bash", DEPLOY], ["shell: sh", DEPLOY], "`deploy` now runs in `sh`"),
    ],
)  # fmt: skip
def test_an_edit_that_undoes_a_default_is_a_risk(here, old, new, risk):
    (found,) = risks_of(here, old, new)
    assert risk in found


@pytest.mark.parametrize(
    "steps, edges",
    [
        ([GATE, DEPLOY], {"s1 approved s2", "s1 rejected __end", "s2 __end"}),
        ([LAX, DEPLOY], {"s1 s2", "s2 __end"}),
        ([STRICT, DEPLOY], {"s1 approved s2", "s2 __end"}),
        ([GATE, GUARDED], {"s1 if $ok.approved s2", "s1 rejected __end", "s2 __end"}),
        ([GATE, DEPLOY, UNDO], {"s1 approved s2", "s2 if !$ok.approved s3", "s1 rejected, if !$ok.approved s3", "s1 rejected __end", "s3 __end"}),
        ([each(GATE, DEPLOY)], {"s1 s2", "s2 approved s3", "s3 next item of #91;1#93; s1", "s2 rejected, next item of #91;1#93; s1", "s3 __end"}),
        (["finally: [{id: tidy, run: ls}]", GATE, DEPLOY], {"s1 approved s2", "s1 rejected s3", "s2 s3", "s3 s4", "s4 __end"}),
    ],
)  # fmt: skip
def test_a_picture_shows_where_a_no_leads(here, steps, edges):
    here.write(text(steps))
    lines = here.sq("viz", "main.yaml").stdout.splitlines()
    drawn = {
        line.strip().replace('-.->|"', "").replace('"|', "").replace("--> ", "")
        for line in lines
        if "->" in line and "__start" not in line
    }
    assert drawn == edges
