"""What the policy, `diff`, `viz`, a dry run and a test make of these forms."""

import pytest

from squadron_gen.compiler.loading import inspect_pipeline
from squadron_gen.lsp import vocabulary
from squadron_gen.syntax.diagnostics import Report
from tests.support.diffs import risks_of
from tests.support.policies import GATE, PUSH, TEST, own, violations

AFTER = "{name: r, steps: {run: git push*}, require: {after: {run: pytest*}}}"
APPROVAL = "{name: r, steps: {run: git push*}, require: {approval: true}}"
LENIENT = own(TEST, "onError: continue")
IF_FAILED = 'when: $test.status == "failed"'
FAIL, STOP = (f"{{id: end, {IF_FAILED}, {kind}: Red}}" for kind in ("fail", "stop"))
KEPT = "isolate: {merge: false}"


def loop(keys, steps=TEST):
    return f"{{id: all, loop: {{over: 2, {keys}, steps: [{steps}]}}}}"


@pytest.mark.parametrize(
    ("rule", "steps", "top", "is_safe"),
    [
        (AFTER, [LENIENT, PUSH], "", False),
        (AFTER, [LENIENT, FAIL, PUSH], "onError: continue", True),
        (AFTER, [LENIENT, f"{{steps: [{STOP}]}}", PUSH], "", True),
        (AFTER, [LENIENT, f"{{onError: continue, steps: [{FAIL}]}}", PUSH], "", False),
        (AFTER, [LENIENT, loop("onItemError: continue", FAIL), PUSH], "", False),
        (AFTER, [loop("best: first"), PUSH], "", True),
        (AFTER, [loop(f"best: first, {KEPT}"), PUSH], "", False),
        (AFTER, [f"{{{KEPT}, steps: [{TEST}]}}", PUSH], "", False),
        (APPROVAL, [f"{{steps: [{GATE}]}}", PUSH], "", True),
        (APPROVAL, [f"{{{KEPT}, steps: [{TEST}]}}"], "", False),
        (
            APPROVAL,
            [LENIENT, STOP, GATE.replace("Go", "{prompt: Go, onReject: fail}")],
            f"""finally: [{own(PUSH, 'when: $run.status == "completed"')}]""",
            False,
        ),
    ],
)
def test_policy(here, rule, steps, top, is_safe):
    found = violations(here, rule, *steps, top=top)
    assert all("can run" in each for each in found)
    assert (not found) == is_safe


@pytest.mark.parametrize(
    ("old", "new", "risk"),
    [
        (
            [LENIENT, FAIL, PUSH],
            [LENIENT, PUSH],
            "`end`, which could end the run, is gone",
        ),
        ([LENIENT, FAIL, PUSH], [LENIENT, PUSH, FAIL], "`push` now comes before `end`"),
        ([LENIENT, FAIL], [LENIENT, STOP], "now completes the run that it failed"),
        ([LENIENT, FAIL], [LENIENT, FAIL.replace("failed", "skipped")], "only if"),
        (
            [LENIENT, FAIL],
            [LENIENT, f"{{onError: skip, steps: [{FAIL}]}}"],
            "`end` no longer ends the run",
        ),
        (
            [loop("as: n"), PUSH],
            [loop("as: n, onItemError: continue"), PUSH],
            "a failure of `test` no longer stops the run",
        ),
        ([loop("as: n, best: $n")], [loop("as: n")], "keeps the work of every attempt"),
        ([GATE, PUSH], [f"{{steps: [{GATE}, {PUSH}]}}"], None),
    ],
)
def test_diff(here, old, new, risk):
    found = risks_of(here, old, new)
    assert any(risk in each for each in found) if risk else not found


WHOLE = """
name: main
steps:
  - {id: list, run: ./list}
  - {id: idle, when: "!$list.json.names", stop: Nothing to do}
  - id: all
    loop:
      over: $list.json.names
      onItemError: continue
      steps:
        - {id: odd, when: $item == "b", fail: No good}
        - id: tries
          loop: {over: 2, best: $judge.json.score, steps: [{id: judge, run: ./judge}]}
outputs: {kept: '${all.passed | map("output")}'}
"""


def test_viz(here):
    here.write(WHOLE)
    chart = here.sq("viz", "main.yaml").stdout
    assert 's2((("idle (stop: Nothing to do)")))' in chart
    assert {
        "s1 --> s3",
        's2 -.->|"stopped"| s7',
        's4 -.->|"the item fails"| s3',
    } <= {line.strip() for line in chart.splitlines()}
    assert "goes on past failed items" in chart and "keeps the highest" in chart


def test_a_dry_run_shows_what_follows_a_stop(here):
    here.write(WHOLE)
    steps = here.sq("run", "main.yaml", "--dry-run").json["steps"]
    assert steps["idle"]["output"] == {"stop": "Nothing to do", "dryRun": True}
    assert steps["outputs"]["status"] == "completed"


def test_mocks(here):
    here.write(WHOLE)
    tests = """
pipeline: main.yaml
tests:
  - name: stops
    mocks: {run: {list: {output: {names: []}}}}
    assert: {output: {kept: null}, steps: {idle: completed, all: {runs: 0}}}
  - name: keeps the best
    mocks:
      run:
        list: {output: {names: [a, b]}}
        judge: [{output: {score: 1}}, {output: {score: 2}}]
    assert:
      output: {kept: [{score: 2}]}
      steps: {odd_1: {errorContains: No good}, all report: {outputContains: flagged}}
  - name: needs no score
    mocks: {run: {list: {output: {names: [a]}}}}
    assert: {steps: {tries: completed}}
"""
    here.write(tests, "main.test.yaml")
    assert "3 passed" in here.sq("test").stderr


@pytest.mark.parametrize(
    ("step", "expected"), [("all", {"passed", "flagged"}), ("call", {"kept"})]
)
def test_an_editor_offers_item_lists_and_a_called_files_outputs(here, step, expected):
    here.write(WHOLE, "child.yaml")
    here.write(f"name: a\nsteps: [{loop('as: n')}, {{id: call, pipeline: child.yaml}}]")
    _, (file, _) = inspect_pipeline(here.folder / "main.yaml", Report())
    assert expected <= vocabulary.fields(file.names.outline.names[step], ()).keys()


def test_viz_leads_a_no_through_the_outputs_and_past_the_callers_steps(here):
    child = "name: child\nsteps: [{id: ask, gate: Go}, {id: a, run: a}]\n"
    here.write(child + "outputs: {agreed: $ask.approved}", "child.yaml")
    here.write("name: a\nsteps: [{id: call, pipeline: child.yaml}, {id: b, run: b}]")
    lines = map(str.strip, here.sq("viz", "main.yaml").stdout.splitlines())
    assert [line for line in lines if "rejected" in line] == [
        's2 -.->|"rejected"| s4',
        's4 -.->|"rejected"| __end',
    ]


def test_validate_counts_only_the_steps(here):
    here.write(WHOLE + "finally: [{id: tidy, run: tidy}]")
    printed = here.sq("validate", "main.yaml").stdout
    assert "Steps: 3\n" in printed and "outputs" not in printed


def test_a_mock_names_a_loops_step_in_a_sub_pipeline(here):
    flags = loop("onItemError: continue", "{id: keys, run: keys}")
    outputs = """outputs: {bad: '${all.flagged | map("item")}'}"""
    here.write(f"name: child\nsteps: [{flags}]\n{outputs}", "child.yaml")
    here.write("""
name: main
steps: [{id: a, pipeline: child.yaml}, {id: b, pipeline: child.yaml}]
outputs: {a: $a.json.bad, b: $b.json.bad}
""")
    tests = """
pipeline: main.yaml
tests:
  - name: one item
    mocks: {run: {b/keys_%d: {exitCode: 1}}}
    assert: {output: {a: [], b: [1]}, steps: {a/keys_1: completed, a/keys: {runs: 2}}}
  - name: every item
    mocks: {run: {a/keys: {exitCode: 1}}}
    assert: {output: {a: [0, 1], b: []}}
"""
    here.write(tests % 1, "main.test.yaml")
    assert "2 passed" in here.sq("test").stderr
    here.write(tests % 5, "main.test.yaml")
    assert "b/keys_5" in here.sq("test", code=1).stderr
