"""`finally`, `wait`, `python` and filters, in `diff`, `viz`, tests and dry runs."""

import pytest

from tests.support.diffs import risks

PIPELINE = """\
name: main
steps:
  - {id: ask, gate: {prompt: Go?, onReject: fail}}
  - {id: pause, wait: 3d}
  - {id: ci, wait: {until: test -f ready, every: 10m}, timeout: 2h}
  - {id: count, python: {call: "tools:count", args: {text: "${ci.stdout | tail(5)}"}}}
  - {id: push, run: touch pushed}
finally:
  - {id: tidy, run: "echo ${run.status}"}
"""
PUSH = "  - {id: push, run: touch pushed}\n"


@pytest.fixture
def repo(here):
    here.write(PIPELINE)
    here.write("def count(text): return len(text)\ndef wipe(text): pass", "tools.py")
    here.write('pipelines = "."', ".squadron.toml")
    here.commit()
    return here


@pytest.mark.parametrize(
    ("old", "new", "risk"),
    [
        (f"{PUSH}finally:\n", f"finally:\n{PUSH}", "Gate bypassed: `push`"),
        ("test -f ready", "true", "Command changed: `ci`"),
        ("tools:count", "tools:wipe", "Command changed: `count` calls"),
        ("tail(5)", "tail(50)", "Command changed: `count`"),
        ("run.status", "run.id", "Command changed: `tidy`"),
    ],
)
def test_risks(repo, old, new, risk):
    repo.edit(old, new)
    assert any(found.startswith(risk) for found in risks(repo))


def test_another_spelling_of_a_duration_is_no_change_and_another_length_no_risk(repo):
    for old, new in ("3d", "72h"), ("10m", "600"), ("t: 2h", "t: 7200"):
        repo.edit(old, new)
    assert repo.sq("diff").stdout == ""
    repo.edit("72h", "1h")
    assert "`3d`" in repo.sq("diff", "--fail-on-risk").stdout


def test_viz(repo):
    chart = repo.sq("viz", "main.yaml").stdout
    for text in ("wait 3d", "poll every 10m", "tools", "on failure or cancellation"):
        assert text in chart


def test_a_dry_run_neither_waits_nor_calls(repo):
    steps = repo.sq("run", "main.yaml", "--dry-run").json["steps"]
    assert steps["pause"]["output"]["wait"] == "3d"
    assert steps["count"]["output"]["command"].startswith("tools:count(")
    assert steps["tidy"]["output"]["command"] == "echo completed"


def test_a_test_does_not_wait_and_calls_python_only_in_integration(repo):
    repo.write(
        """
        pipeline: main.yaml
        tests:
          - name: sandbox
            assert: {steps: {count: {output: {mocked: true}}, pause: completed}}
          - name: a poll is tried once
            mode: integration
            assert: {status: failed, steps: {ci: failed, tidy: {output: failed}}}
          - name: real function
            mode: integration
            mocks: {run: {ci: {stdout: four}}}
            assert: {steps: {count: {output: 4}}}
        """,
        "main.test.yaml",
    )
    assert "3 passed" in repo.sq("test", "main.test.yaml").stderr


@pytest.mark.parametrize("key", ["wait", "finally"])
def test_prompt_only_refuses_what_needs_a_process(here, key):
    more = "[{id: w, wait: 1}]" if key == "wait" else "[]\nfinally: [{id: a, run: ls}]"
    here.write(f"name: main\nsteps: {more}")
    assert f'"{key}"' in here.sq("run", "main.yaml", "--prompt-only", code=1).stderr
