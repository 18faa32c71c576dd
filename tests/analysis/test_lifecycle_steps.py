"""Squadron's steps in tests, in diffs and in pictures."""

import subprocess
from pathlib import Path

import pytest

import squadron_gen
from squadron_gen.lifecycle.git import credentials
from squadron_gen.testing import run_mocked

BUILT_IN = Path(squadron_gen.__file__).with_name("pipelines")
PHASES = """\
name: phases
params: {plan: required, floor: "85"}
steps:
  - each:
      source: cf.unfinished_slices("{plan}")
      as: slice
      steps:
        - design: {name: draft, phase: 4, review: slice, checkpoint: on-concerns}
        - loop:
            name: polish
            max: 2
            until: review.pass
            on_exhaust: checkpoint
            steps:
              - dispatch: {name: revise}
              - review:
                  name: judge
                  template: judge.slice-vs-arch
                  judge: {pass_floor: "{floor}"}
  - summary: {name: recap}
  - id: tell
    run: notify ${recap.json}
"""


@pytest.mark.filterwarnings("ignore:.*is required")
@pytest.mark.parametrize("file", sorted(BUILT_IN.glob("*.yaml")), ids=lambda p: p.stem)
def test_a_sandbox_starts_no_program_and_writes_nothing(here, monkeypatch, file):
    monkeypatch.setattr(subprocess, "Popen", None)
    # What an earlier test read from git would hide that this one asks too.
    monkeypatch.setattr(credentials, "_READINGS", {})
    assert run_mocked(file).status == "completed"
    assert not list(here.folder.iterdir())


def phases(here, **test):
    here.write(PHASES)
    return run_mocked("main.yaml", args={"plan": "100"}, **test)


def test_mocks_for_sources_reviews_and_summaries(here):
    finding = {"summary": "Zero is not handled", "location": "a.py:1"}
    mocks = {
        "each": {"each-0": {"output": [{"index": "101"}, {"index": "102"}]}},
        "review": {
            "draft_1": {"findings": [finding]},
            "judge": [{"score": 84}, {"score": 85}],
        },
        "summary": {"recap": {"output": "All done"}},
    }
    gates = {"draft": {"approved": True, "input": {"instructions": "Be brief"}}}
    run = phases(here, mocks=mocks, gates=gates)
    run.expect(
        status="completed",
        steps={
            "draft": {"runs": 2, "verdict": "CONCERNS"},
            "draft_0": {"verdict": "PASS"},
            "draft_1 checkpoint": {"promptContains": "Zero is not handled"},
            "draft commit": {"runs": 2},
            "judge": [{"runs": 3}, {"round": 1, "verdict": "CONCERNS"}],
            "revise": {"round": 3, "promptContains": "Be brief"},
            "tell": {"command": "notify All done"},
        },
    )


def test_a_checkpoint_can_stop_the_run(here):
    mocks = {"review": {"draft": {"verdict": "FAIL"}}}
    run = phases(here, mocks=mocks, gates={"draft": False})
    run.expect(status="failed", steps={"draft commit": {"runs": 0}})
    run = phases(
        here, mocks={"review": {"judge": {"score": 1}}}, gates={"polish": "wait"}
    )
    run.expect(status="halted", steps={"polish": {"runs": 1}, "judge": {"runs": 2}})


def test_a_findings_gate_follows_its_review_unless_it_is_mocked():
    file, args = BUILT_IN / "findings-addressed-cycle.yaml", {"slice": "1"}
    run_mocked(file, args=args).expect(steps={"revise": {"runs": 1}})
    mocks = {"review": {"settled": [{"verdict": "FAIL"}, {"verdict": "PASS"}]}}
    run_mocked(file, args=args, mocks=mocks).expect(steps={"revise": {"runs": 2}})


@pytest.mark.parametrize(
    "old, new, risk",
    [
        (", checkpoint: on-concerns", "", "Gate removed"),
        ("on-concerns", "on-fail", "Check relaxed"),
        ("review: slice, ", "", "Review removed"),
        ("review.pass", "review.concerns_or_better", "Check relaxed"),
        ("on_exhaust: checkpoint", "on_exhaust: skip", "Gate removed"),
        ('floor: "85"', 'floor: "60"', "Floor lowered"),
        ('{pass_floor: "{floor}"}', "{}", "Floor lowered"),
        ("judge.slice-vs-arch", "judge.tasks-vs-slice", "Review replaced"),
        ("phase: 4,", "phase: 4, permissions: full,", "Permissions raised"),
        ("max: 2", "max: 2\n            accept_if: action.success", "Check relaxed"),
        ("max: 2", "max: 2\n            skip_if_met: true", "Check relaxed"),
        ("name: revise", "name: revise, allowed_tools: [bash]", "Permissions raised"),
        ("on-concerns", "always", None),
        ("on_exhaust: checkpoint", "on_exhaust: fail", None),
        ('floor: "85"', 'floor: "95"', None),
        ("steps:\n", "steps:\n  - devlog: auto\n", None),
    ],
)
def test_diff(here, old, new, risk):
    here.write(PHASES)
    here.commit()
    here.edit(old, new)
    report = here.sq("diff", "main.yaml").stdout
    start = f"## Risky changes\n\n- **{risk}**" if risk else "## `main.yaml`"
    assert report.startswith(start)


def test_a_loop_whose_failure_is_let_through_is_a_lost_guard(here):
    here.write(PHASES.replace("on_exhaust: checkpoint", "on_exhaust: fail"))
    here.commit()
    here.edit("steps:", "onError: continue\nsteps:")
    assert (
        "a failure of `polish` no longer stops" in here.sq("diff", "main.yaml").stdout
    )


def test_a_gate_in_a_loop_is_a_guard_too(here):
    gate = "{id: ok, gate: {prompt: p, onReject: fail}}"
    here.write(f"name: a\nsteps: [{{loop: {{max: 1, steps: [{gate}]}}}}]")
    here.commit()
    here.edit("onReject: fail", "onReject: continue")
    assert "rejecting `ok` no longer stops" in here.sq("diff", "main.yaml").stdout


def test_viz(here):
    here.write(PHASES)
    lines = here.sq("viz", "main.yaml").stdout.replace("  ", "").splitlines()
    assert {
        's2[["draft (review: slice, commit)"]]',
        's2_ask{"checkpoint on-concerns"}',
        's5 -.->|"until review.pass (at most 2 rounds)"| s3',
        's5 -.->|"out of rounds"| s3_ask',
        's5 -.->|"next slice"| s1',
    } <= set(lines)


def test_a_batch_is_mocked_drawn_and_compared(here):
    here.write((BUILT_IN / "implement-plan.yaml").read_text())
    items = [{"index": "1"}, {"index": "2", "dependencies": ["1"]}, {"index": "3"}]
    mocks = {
        "each": {"slices": {"output": items}},
        "commit": {"merge_0": {"error": "A conflict"}},
    }
    run = run_mocked("main.yaml", args={"plan": "100"}, mocks=mocks)
    report = [
        {"item": "1", "outcome": "flagged", "reason": "A conflict"},
        {"item": "2", "outcome": "not_run", "reason": "it depends on 1, which failed"},
        {"item": "3", "outcome": "passed"},
    ]
    run.expect(steps={"slices report": {"output": {"items": report}}})
    here.commit()
    here.edit("{default: review.pass", "{default: action.success")
    here.edit("as: slice", "as: slice\n      isolate: worktree")
    assert "**Check relaxed**" in here.sq("diff", "main.yaml").stdout
    picture = here.sq("viz", "main.yaml").stdout
    assert '["each, in worktrees"]' in picture and 'unticked (merge)"]' in picture
    assert run_mocked("main.yaml", args={"plan": "100"}).status == "completed"


def test_a_fallback_is_drawn_and_a_whole_reply_is_mocked(here):
    here.write("""
        name: main
        steps:
          - {id: ask, spawn: {task: Go, fallback: [sonnet, gpt54]}}
          - {id: whole, transform: "Said: ${ask.stdout}"}
    """)
    assert "ask (fallback: sonnet, gpt54)" in here.sq("viz", "main.yaml").stdout
    for mock, reply in ({"stdout": "It is 7."}, "It is 7."), ({}, "7"):
        run = run_mocked("main.yaml", mocks={"spawn": {"ask": {"output": 7, **mock}}})
        run.expect(output=f"Said: {reply}")
