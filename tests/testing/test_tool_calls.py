"""Tools in test files, dry runs and prompt-only runs."""

import pytest

from squadron_gen.testing import run_mocked

PIPELINE = """
    name: main
    tools:
      note:
        description: Add a line
        args: {text: {type: string, required: true}}
        run: echo ${text} | tee -a log
        env: {KEPT: out of sight}
      publish: {description: Publish, run: echo published | tee -a log, confirm: true}
    mcp:
      clock: {command: no-such-server}
    steps:
      - id: fix
        retry: 2
        budget: {usd: 1}
        spawn:
          agent: anthropic
          model: sonnet
          task: Mend it
          system: Be brief
          maxTurns: 5
          tools: [note, publish, clock.now, ask]
"""
NOTE, PUBLISH = {"tool": "note", "args": {"text": "a"}}, {"tool": "publish"}


@pytest.fixture
def mocked(here):
    here.write(PIPELINE)

    def run(*calls, reply=None, **more):
        mock = {"calls": calls, **(reply or {})}
        return run_mocked("main.yaml", mocks={"spawn": {"fix": mock}}, **more)

    return run


def test_calls_are_checked_and_wait_and_nothing_runs(here, mocked):
    run = mocked(
        NOTE | {"error": "disk full"},
        {"tool": "note"},
        PUBLISH,
        PUBLISH | {"result": "ok"},
        {"tool": "ask", "args": {"question": "Which?"}},
        {"tool": "clock.now", "result": "noon"},
        gates={"fix": [False, True, {"approved": True, "input": {"answer": "B"}}]},
    )
    calls = [
        NOTE | {"command": "echo a | tee -a log", "failed": True, "gate": "none"},
        {"tool": "note", "command": None, "resultContains": '"text" is required'},
        PUBLISH | {"gate": "rejected", "command": None, "failed": True},
        PUBLISH | {"gate": "approved", "commandContains": "published", "result": "ok"},
        {"tool": "ask", "result": "B"},
        {"tool": "clock.now", "result": "noon", "failed": False},
    ]
    run.expect(status="completed", steps={"fix": {"runs": 1, "calls": calls}})
    assert not (here / "log").exists()


@pytest.mark.parametrize(
    ("calls", "message"),
    [
        ([], r'actual:   \["note"\]'),
        ([{"tool": "note", "args": {"text": "b"}}], "call 1: args"),
        ([NOTE | {"gate": "approved"}], "call 1: gate"),
        ([NOTE | {"command": None}], "call 1: command"),
        ([NOTE | {"failed": True}], "call 1: failed"),
        ([NOTE | {"resultContains": "x"}], "call 1: result"),
    ],
)
def test_an_assertion_on_calls_can_fail(mocked, calls, message):
    with pytest.raises(AssertionError, match=message):
        mocked(NOTE).expect(steps={"fix": {"calls": calls}})


def test_in_integration_mode_a_call_with_no_result_runs(here, mocked):
    run = mocked(NOTE, NOTE | {"result": "x"}, PUBLISH, mode="integration")
    calls = [NOTE | {"result": "a"}, NOTE, PUBLISH | {"result": "published"}]
    run.expect(steps={"fix": {"calls": calls}})
    assert (here / "log").read_text() == "a\npublished\n"


def test_a_call_can_be_left_waiting(mocked):
    calls = [PUBLISH | {"gate": "waiting", "result": None}]
    fix = {"status": "waiting_approval", "prompt": "Mend it", "calls": calls}
    run = mocked(PUBLISH, NOTE, gates={"fix": "wait"})
    run.expect(status="halted", steps={"fix": fix})


def test_gates_give_a_failing_step_no_more_attempts(mocked):
    run = mocked(PUBLISH, reply={"error": "no luck"})
    run.expect(status="failed", steps={"fix": {"runs": 2}})


@pytest.mark.parametrize("tool", ["shell", "clock.later", "clock"])
def test_a_mock_can_call_only_what_is_granted(mocked, tool):
    assert "the step is not granted" in mocked({"tool": tool}).error


def test_a_dry_run_shows_the_new_keys(here):
    here.write(PIPELINE)
    done = here.sq("run", "main.yaml", "--dry-run")
    shown = done.json["output"]
    assert shown["budgets"] == {"fix": "$1"}
    assert (shown["spawn"]["system"], shown["spawn"]["maxTurns"]) == ("Be brief", 5)
    note, publish, clock, ask = shown["spawn"]["tools"]
    assert (note["env"], publish["confirm"]) == (["KEPT"], True)
    assert (clock["tool"], ask) == ("now", {"name": "ask"})


def test_prompt_only_refuses_a_tool_that_waits(here):
    here.write(PIPELINE)
    refused = here.sq("run", "main.yaml", "--prompt-only", code=1)
    assert 'the tool "publish" of "fix" waits for a person' in refused.stderr


@pytest.mark.parametrize(
    "step",
    [
        "dispatch: {prompt: x, system: y}",
        "dispatch: {prompt: x, maxTurns: 2}",
        "dispatch: {prompt: x, tools: [note]}",
        "dispatch: {prompt: x, permissions: sandboxed}",
        "dispatch: {prompt: x}, budget: {usd: 1}",
    ],
)
def test_prompt_only_does_not_leave_a_limit_to_its_caller(here, step):
    here.write(
        PIPELINE.partition("steps:")[0]
        + f"model: sonnet\n    steps: [{{id: fix, {step}}}]"
    )
    (action,) = here.sq("run", "main.yaml", "--prompt-only").json["actions"]
    assert action["command"].startswith("squadron _perform")
