"""Lifecycle events, the actions of events.yaml, and what is made of a real run."""

import json
import re
import sys

import pytest

from squadron_gen import events
from squadron_gen.testing import run_mocked
from tests.support.offline import RealTimeSession

MANIFEST = "project-documents/user/events.yaml"
PLUGIN = """
    import time
    from pathlib import Path

    from squadron.events import EventType, register_event_action
    from squadron.events.contexts import CommitContext, PostActionContext
    from squadron.pipeline.models import ActionResult

    class Check:
        name = "NAME.check"
        events = frozenset({EventType.COMMIT, EventType.POST_ACTION})

        def validate(self, config):
            return ["no such thing to do"] if config.get("do") == "what" else []

        async def execute(self, context):
            print("this is no part of the envelope")
            if isinstance(context, CommitContext):
                seen = ",".join(context.staged_paths)
            else:
                seen = f"{context.step_name} {context.action_type} {context.result.success}"
                context.result.outputs.clear()
            with open(Path(context.cwd, "seen"), "a") as file:
                print(seen, file=file)
            do = context.params.get("do")
            if do == "raise":
                raise KeyError("oops")
            time.sleep(5 if do == "hang" else 0)
            ok = not do or Path(context.cwd, "mended").exists()
            return ActionResult(ok, self.name, {}, "not yet", awaits_human=do == "hold")

    register_event_action(Check())
"""


def brief(found):
    return [f"{e['type']} {e.get('address', '')}".strip() for e in found]


@pytest.fixture
def heard():
    found = []
    with events.listening(lambda event: found.append(event.to_json())):
        yield found


def test_every_type_of_event_in_order(here, heard):
    here.write("""
        name: all
        steps:
          - {id: ask, spawn: hi, retry: 2}
          - {id: never, run: x, when: "false"}
          - {id: auto, gate: true}
          - {id: refused, gate: {prompt: "Go?", onReject: continue}}
          - id: box
            retry: 2
            parallel:
              failFast: false
              branches: {a: [{id: late, gate: "Later?"}]}
    """)
    mocks = {"spawn": {"ask": [{"error": "busy"}, {}]}}
    run_mocked("main.yaml", mocks=mocks, gates={"refused": False, "late": "wait"})
    here.write(
        "name: bad\nsteps: [{id: b, retry: 2, loop: {over: 1, steps: [{id: c, run: x}]}}]"
    )
    run_mocked("main.yaml", mocks={"run": {"c": {"error": "no"}}})
    assert brief(heard) == """\
pipeline:start
step:start ask, spawn:start ask, spawn:complete ask, step:retry ask
spawn:start ask, spawn:complete ask, step:complete ask
step:skip never
step:start auto, gate:approved auto, step:complete auto
step:start refused, gate:rejected refused, step:complete refused
step:start box, step:start box/a/late, gate:waiting box/a/late
pipeline:complete
pipeline:start
step:start b, step:start b/0/c, step:error b/0/c, step:complete b/0/c
step:retry b, step:start b@2/0/c, step:error b@2/0/c, step:complete b@2/0/c
step:error b, step:complete b
pipeline:error, pipeline:complete""".replace(", ", "\n").splitlines()
    assert {event["type"] for event in heard} == set(events.TYPES)
    assert len({event["spanId"] for event in heard}) == len(heard)


def test_a_listener_that_leaves_takes_no_other_with_it(here):
    def once(event):
        events.unsubscribe(once)

    here.write("name: a\nsteps: [{id: b, run: x}]")
    found = []
    events.subscribe(once)
    with events.listening(found.append, "pipeline:start"):
        with events.listening(found.append, "step:start"):
            run_mocked("main.yaml")
        run_mocked("main.yaml")
    run_mocked("main.yaml")
    types = [event.type for event in found]
    assert types == ["pipeline:start", "step:start", "pipeline:start"]


def test_a_decision_is_told_once_though_its_pass_is_cut_off(
    offline, heard, monkeypatch
):
    monkeypatch.setattr(RealTimeSession, "name", "run")
    run = offline("name: a\nsteps: [{id: ok, gate: Go}, {id: b, run: 'true'}]")
    with monkeypatch.context() as dying, pytest.raises(SystemExit):
        dying.setattr(RealTimeSession, "execute", lambda *_: sys.exit())
        run.answer()
    assert run.resume().status == "completed"
    told = [event["type"] for event in heard if event.get("stepId") == "ok"]
    assert told == ["step:start", "gate:waiting", "gate:approved", "step:complete"]


def test_a_listener_that_raises_fails_nothing(here, caplog):
    here.write("name: one\nsteps: [{id: a, run: x}]")
    with events.listening(lambda event: 1 / 0, "step:start"):
        assert run_mocked("main.yaml").status == "completed"
    assert caplog.text.count("ZeroDivisionError") == 1
    with pytest.raises(ValueError, match='did you mean "step:start"'):
        events.subscribe(print, "step:started")


def test_a_real_run_tells_each_thing_once_and_becomes_a_test(project):
    project.write("""
        name: real
        secrets: [KEY]
        steps:
          - {id: flaky, run: "test -e once || { touch once; exit 1; }; echo 1e3; echo ' no' >&2", retry: {max: 2, delayMs: 1}}
          - {id: where, transform: $env.PLACE}
          - id: all
            loop:
              over: [a, b]
              steps:
                - {id: ok, gate: "Take ${item}?"}
                - {id: take, run: 'echo "[\\"${item}\\"]"', when: $ok.approved}
          - {id: last, run: "echo $KEY >&2; exit 4"}
          - {id: after, run: "true"}
    """)
    project.env |= {"KEY": "hunter2", "PLACE": "007"}
    logged = ("--events", "events.jsonl")
    done = project.sq("run", "main.yaml", *logged, code=2)
    done = project.sq("resume", "-t", done.token, "--approve=yes", *logged, code=2)
    done = project.sq("resume", "-t", done.token, "--approve=no", *logged, code=1)
    found = list(map(json.loads, project.lines("events.jsonl")))
    assert brief(found) == """\
pipeline:start
step:start flaky, step:retry flaky, step:complete flaky
step:start where, step:complete where
step:start all, step:start all/0/ok, gate:waiting all/0/ok, pipeline:complete
gate:approved all/0/ok, step:complete all/0/ok
step:start all/0/take, step:complete all/0/take
step:start all/1/ok, gate:waiting all/1/ok, pipeline:complete
gate:rejected all/1/ok, step:complete all/1/ok, step:skip all/1/take, step:complete all
step:start last, step:error last, step:complete last
pipeline:error, pipeline:complete""".replace(", ", "\n").splitlines()
    run = done.json["runId"]
    assert {(e["traceId"], e["parentSpanId"]) for e in found} == {
        (run, found[0]["parentSpanId"])
    }

    project.env = {k: v for k, v in project.env.items() if k not in ("KEY", "PLACE")}
    report = project.sq("test", "--from-run", run, "tests/night.test.yaml").stderr
    assert report.endswith("\n1 passed\n") and "warning" not in report
    text = (project / "tests/night.test.yaml").read_text()
    assert "exitCode: 4" in text and "PLACE: '007'" in text
    assert "stdout: '1e3'" in text
    assert "hunter2" not in text + json.dumps(found)

    chart = project.sq("viz", "--run", run).stdout
    assert re.findall(r"class (.+)", chart) == [
        "s1,s2,s3 completed",
        "s6 failed",
        "s4,s5 skipped",
        "s7 unreached",
    ]


def test_run_test_executes_commands_and_mocks_the_rest(here):
    here.write("""
        name: trial
        steps:
          - {id: ask, spawn: hi}
          - {id: ok, gate: {prompt: "Go?", onReject: fail}}
          - {id: say, run: "echo ${ask.json.mocked}"}
    """)
    assert here.sq("run", "main.yaml", "--test").json["output"] is True


@pytest.fixture
def bind(here, monkeypatch):
    """Plugins stay imported, so each test's has a name of its own."""
    name = re.sub(r"\W", "_", here.folder.name)
    here.write(PLUGIN.replace("NAME", name), f"{name}.py")
    monkeypatch.setattr(RealTimeSession, "checks_actions", True)

    def write(event, *doing):
        actions = [{"action": f"{name}.check", "params": {"do": do}} for do in doing]
        here.write(
            json.dumps({"plugins": [name], "bindings": {event: actions}}), MANIFEST
        )
        return f"{name}.check"

    return write


TWO = """
    name: two
    steps:
      - {id: a, run: "echo a >> log; echo '{\\"n\\": 1}'"}
      - {id: b, run: "echo ${a.json.n}"}
"""


def test_post_actions_see_each_step_and_change_none(here, bind, offline, capfd):
    bind("post-action", None)
    run = offline(TWO).resume()
    assert (run.output, run.lines("seen")) == (1, ["a run True", "b run True"])
    assert capfd.readouterr().out == ""
    assert not (here / "__pycache__").exists()
    run_mocked("main.yaml", mode="integration")
    assert len(run.lines("seen")) == 2


@pytest.mark.parametrize(
    "do, error",
    [
        ("fail", "not yet"),
        ("raise", "KeyError: 'oops'"),
        ("hang", "it timed out after 1 s"),
    ],
)
def test_the_first_failure_fails_the_step(here, bind, offline, do, error):
    here.write("events.timeout_seconds = 1", ".squadron.toml")
    name = bind("post-action", do, None)
    run = offline(TWO)
    assert run.json["error"].startswith(f"{name}: {error}")
    assert (run.statuses, run.lines("seen")) == ({"a": "failed"}, ["a run True"])


def test_a_check_can_wait_for_a_person(here, bind, offline):
    bind("post-action", "hold")
    run = offline(TWO).resume()
    assert (run.status, run.lines()) == ("halted", ["a"])
    assert (run.answer().status, run.lines()) == ("halted", ["a", "a"])
    assert run.answer(False).json["error"].endswith("not yet")
    (here / "mended").touch()
    assert (run.resume().status, run.lines()) == ("completed", ["a", "a", "a"])


def test_a_no_and_a_resume_do_not_stand_for_an_approvers_yes(here, bind, offline):
    bind("post-action", "hold")
    ruled = "{id: ok, gate: {prompt: Go?, approvers: [lead]}}"
    run = offline(f"name: main\nsteps: [{{id: a, run: echo a >> log}}, {ruled}]")
    (here / "mended").touch()
    for _ in range(2):
        assert run.answer(False, by="passer-by").status == "failed"
        assert "not yet" in run.resume().prompts[0] and run.lines() == ["a"]
    assert (run.answer(by="lead").prompts, run.lines()) == (["Go?"], ["a", "a"])


def test_commit_runs_every_action_on_what_is_staged(here, bind):
    name = bind("commit", "fail", None)
    here.commit()
    review = "project-documents/user/reviews/1 é.md"
    here.write("---\r\ndocType: review\r\nverdict: fine\r\n---\r\n", review)
    here.git("add", "-A")
    here.write("---\ndocType: review\nverdict: PASS\n---\n", review)
    report = here.sq("events", "fire", "commit", code=1).stderr
    assert f"{review}: a review needs a verdict" in report
    assert f"✗ {name}: not yet\n" in report and f"✓ {name}\n" in report
    assert (here / "seen").read_text() == f"{review}\n" * 2
    here.write(
        "disable: [squadron.review-verdict-gate, squadron.usage-stamp]", MANIFEST
    )
    here.sq("events", "fire", "commit")
    assert here.sq("events", "list").stdout == (
        "commit:\n  squadron.frontmatter-gate (built in)\n"
        "post-action:\n  squadron.blocked-tasks (built in)\n"
    )


@pytest.mark.parametrize(
    "manifest, message",
    [
        ("plugin: []", 'did you mean "plugins"?'),
        ("plugins: [absent]", "ModuleNotFoundError"),
        ("bindings: {push: []}", 'unknown key "push"'),
        ("bindings: {commit: [{action: a.b}]}", 'no action is called "a.b"'),
        ("bindings: {commit: [{action: squadron.blocked-tasks}]}", "does not run on"),
        ("disable: [squadron.frontmater-gate]", "did you mean"),
        (None, "no such thing to do"),
    ],
)
def test_a_bad_manifest_stops_commits_and_runs(here, bind, manifest, message):
    here.write(manifest, MANIFEST) if manifest else bind("commit", "what")
    report = here.sq("events", "fire", "commit", "x", code=2).stderr
    assert message in report and "events.yaml:1:" in report
    here.write(TWO)
    assert message in here.sq("run", "main.yaml", code=1).stderr
    assert not (here / "log").exists()


def test_step_done_fires_post_actions_and_a_blocked_task_holds_it(here):
    user = "project-documents/user"
    here.write("1. [ ] **(101) Words**", f"{user}/architecture/100-slices.words.md")
    here.write("# Words", f"{user}/slices/101-slice.words.md")
    here.write("- [ ] One\n", tasks := f"{user}/tasks/101-tasks.words.md")
    here.write("name: b\nsteps: [{implement: {phase: 6, slice: '101'}}]")
    here.commit()
    here.git("config", "user.name", "test")
    here.git("config", "user.email", "test@example.com")
    run = here.sq("run", "main.yaml", "--prompt-only").json["run_id"]
    here.write("- [ ] One\n  BLOCKED: no key\n", tasks)
    assert "BLOCKED: no key" in here.sq("run", "--step-done", run, code=1).stderr
    here.write("- [x] One\n", tasks)
    here.sq("run", "--step-done", run)
    assert (
        here.sq("run", "--prompt-only", "--next", "-r", run).json["status"]
        == "completed"
    )
