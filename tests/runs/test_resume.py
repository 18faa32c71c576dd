"""Gates, `resume` and `runs`, in real processes on a real Prefect server."""

import json
import shlex
import signal

import pytest

from squadron_gen.common.identity import user_identity
from tests.support.project import answer, eventually
from tests.support.terminal import Terminal

SIMPLE = """
    name: %s
    args: {word: none}
    steps:
      - {id: before, run: "echo before >> log; echo ${args.word}"}
      - id: gate
        gate:
          prompt: Go?
          input: [{name: version, validation: '^\\d+$', default: "1"}]
      - id: after
        when: $gate.approved
        run: echo after >> log; echo ${before.stdout}-${gate.json.input.version}
"""


def test_three_gates_deep_in_a_fan_out_are_answered_out_of_order(project):
    project.write("""
        name: outer
        steps:
          - id: both
            parallel:
              branches:
                deep: [{id: call, pipeline: child.yaml}]
                side: [{id: side, run: echo side >> log}]
          - {id: end, run: echo end >> log}
    """)
    project.write(
        """
        name: child
        steps:
          - id: each
            loop:
              over: [a, b, c]
              maxConcurrent: 3
              steps:
                - {id: plan, run: "echo plan-${item} >> log"}
                - {id: gate, gate: "${item}"}
                - {id: ship, when: $gate.approved, run: "echo ship-${item} >> log; echo ${item}"}
        """,
        "child.yaml",
    )
    first = project.sq("run", "main.yaml", code=2)
    tokens, run_id = first.tokens, first.json["runId"]
    assert list(tokens) == ["a", "b", "c"]
    assert sorted(project.lines()) == ["plan-a", "plan-b", "plan-c", "side"]
    assert (
        "several gates"
        in project.sq("resume", run_id, "--approve", "yes", code=1).stderr
    )

    assert answer(project, tokens["c"], code=2).tokens == {k: tokens[k] for k in "ab"}
    short = first.json["waiting"][0]["shortId"]
    assert list(answer(project, short, "no", "--as", "lead", code=2).tokens) == ["b"]
    last = answer(project, tokens["b"], code=3).json
    assert project.lines()[4:] == ["ship-c", "ship-b", "end"]
    assert (last["runId"], last["steps"]["call"]["output"]) == (
        run_id,
        [None, "b", "c"],
    )

    shown = project.sq("run", "--status", run_id, "--json").json
    assert shown["steps"] == last["steps"]
    decisions = [(d["address"], d["approved"], d["by"]) for d in shown["decisions"]]
    each = "both/deep/call/each"
    assert decisions == [
        (f"{each}/2/gate", True, user_identity()),
        (f"{each}/0/gate", False, "lead"),
        (f"{each}/1/gate", True, user_identity()),
    ]
    assert "rejected by lead" in project.sq("runs", "show", run_id[:8]).stdout


def test_the_printed_command_resumes_from_anywhere_with_an_empty_home(
    project, name, tmp_path_factory
):
    project.write(SIMPLE % name)
    first = project.sq("run", "main.yaml", "-p", "word=kept", code=2)
    assert project.sq("resume", "main.yaml", "latest", code=2).token == first.token
    assert (
        "must be text that matches"
        in answer(project, first.token, "yes", "--input", "version=x", code=1).stderr
    )
    assert project.lines() == ["before"]

    command = next(
        line for line in first.stderr.splitlines() if "--approve yes" in line
    )
    empty = tmp_path_factory.mktemp("home")
    env = {"HOME": str(empty), "PREFECT_HOME": str(empty / "prefect")}
    done = project.sq(*shlex.split(command)[1:], cwd=empty, env=env, fresh=True)
    assert (done.json["output"], project.lines()) == ("kept-1", ["before", "after"])
    assert "already approved" in answer(project, first.token, "no", code=1).stderr


def test_of_two_resumes_on_one_token_one_wins(project, name):
    project.write(SIMPLE % name)
    token = project.sq("run", "main.yaml", code=2).token
    racers = [
        project.start("resume", "--token", token, "--approve", "yes") for _ in range(2)
    ]
    winner, loser = sorted(
        (racer.wait() for racer in racers), key=lambda done: done.code
    )
    assert (winner.code, loser.code) == (0, 1)
    assert "already approved" in loser.stderr
    assert project.lines() == ["before", "after"]


def test_a_token_is_refused_for_another_pipeline(project, name):
    project.write(SIMPLE % name)
    project.write(SIMPLE % "another", "another.yaml")
    project.write((SIMPLE % name).replace("echo after", "echo twin"), "twin.yaml")
    token = project.sq("run", "main.yaml", code=2).token
    for words in (
        ["another.yaml", "-t", token],
        ["twin.yaml", "-t", token],
        ["-t", token[:-1] + "x"],
        ["-t", token[:40] + "0" * 16],
    ):
        assert project.sq("resume", *words, "--approve", "yes", code=1).stdout == ""
    assert project.lines() == ["before"]


def test_an_answer_given_while_the_run_is_busy_is_not_lost(project):
    project.write("""
        name: busy
        steps:
          - id: each
            loop:
              over: [a, b]
              maxConcurrent: 2
              steps:
                - {id: gate, gate: "${item}"}
                - id: work
                  when: $gate.approved
                  run: echo ${item} >> log; until test -f go; do sleep 0.05; done
    """)
    first = project.sq("run", "main.yaml", code=2)
    driver = project.start("resume", "-t", first.tokens["a"], "--approve", "yes")
    eventually(project.lines)
    assert (
        "is driving this run"
        in project.sq("resume", first.json["runId"], code=1).stderr
    )
    second = project.start("resume", "-t", first.tokens["b"], "--approve", "yes")
    eventually(lambda: "Waiting for process" in second.stderr)
    (project / "go").touch()
    assert {driver.wait().json["status"], second.wait().json["status"]} == {"completed"}
    assert project.lines() == ["a", "b"]


def test_prefects_form_answers_the_gate(project, api, name):
    project.write(SIMPLE % name)
    run_id = project.sq("run", "main.yaml", code=2).json["runId"]

    def form(part):
        state = api.get(f"/flow_runs/{run_id}").json()["state"]
        assert state["type"] == "PAUSED"
        key = state["state_details"]["run_input_keyset"][part]
        return json.loads(api.get(f"/flow_runs/{run_id}/input/{key}").text)

    def send(**fields):
        # The UI fills this in.
        fields.setdefault("gate", form("schema")["properties"]["gate"]["default"])
        return api.post(
            f"/flow_runs/{run_id}/resume", json={"run_input": fields}
        ).json()["status"]

    assert "Go?" in form("description")
    assert form("schema")["properties"]["version"]["default"] == "1"
    assert send(version="2") == "REJECT"
    assert send(decision="approve", gate="00000000") == "REJECT"

    # Forcing the run on is no answer.
    api.post(
        f"/flow_runs/{run_id}/set_state",
        json={"state": {"type": "RUNNING"}, "force": True},
    )
    project.sq("resume", run_id, code=2)

    assert send(decision="approve", version="two") == "ACCEPT"
    assert "was not taken" in project.sq("resume", run_id, code=2).stderr
    assert '"version" must be text that matches' in form("description")

    assert send(decision="approve", version="2", approver="lead") == "ACCEPT"
    done = project.sq("run", "--resume", run_id).json
    assert (done["output"], done["steps"]["gate"]["output"]["approvedBy"]) == (
        "none-2",
        "lead",
    )


def test_a_failed_run_goes_on_once_its_typo_is_mended(project, name):
    project.write(
        f"name: {name}\nsteps:\n- {{id: a, run: echo a >> log}}\n- {{id: b, run: ecoh b}}"
    )
    run_id = project.sq("run", "main.yaml", code=1).json["runId"]
    listed = project.sq("runs", "--pipeline", name, "--status", "failed", "--json").json
    assert [(run["runId"], run["pipeline"]) for run in listed] == [(run_id, name)]

    project.write(
        f"name: {name}\nsteps:\n- {{id: a, run: echo A >> log}}\n- {{id: b, run: echo b}}"
    )
    assert '"a" has changed' in project.sq("resume", run_id, code=1).stderr
    assert project.sq("resume", run_id, "--accept-changes").json["output"] == "b"
    assert project.lines() == ["a", "A"]
    assert (
        project.sq("runs", "--pipeline", name, "--status", "failed", "--json").json
        == []
    )
    assert project.sq("resume", run_id).json["output"] == "b"
    assert project.lines() == ["a", "A"]


SLOW = """
    name: slow
    steps:
      - {id: first, run: echo first >> log}
      - id: deploy
        rerun: %s
        run: echo deploy >> log; test -f again || { touch again; sleep 600; }
"""


@pytest.mark.parametrize(
    ("rerun", "approve", "times"),
    [("always", None, 2), ("ask", "yes", 2), ("ask", "no", 1)],
)
def test_a_step_that_was_cut_off(project, rerun, approve, times):
    project.write(SLOW % rerun)
    running = project.start("run", "main.yaml", "-v")
    eventually((project / "again").exists)
    running.signal(signal.SIGKILL)
    run_id = running.wait().stderr.partition("Run ")[2][:36]
    resumed = project.sq("resume", run_id, code=2 if approve else 0)
    if approve:
        assert project.lines() == ["first", "deploy"]
        answer(project, resumed.token, approve, code=3 if approve == "no" else 0)
    assert project.lines() == ["first", *["deploy"] * times]


def test_force_takes_a_run_from_its_driver(project):
    project.write(SLOW % "auto")
    running = project.start("run", "main.yaml", "-v")
    eventually((project / "again").exists)
    run_id = running.stderr.partition("Run ")[2][:36]
    project.sq("resume", run_id, "--force")
    assert running.wait().json["error"] == "another process took over this run"
    assert project.sq("runs", "show", run_id, "--json").json["status"] == "completed"


def test_a_cancelled_run_stays_cancelled(project, name):
    project.write(SIMPLE % name)
    first = project.sq("run", "main.yaml", code=2)
    project.sq("runs", "cancel", first.json["runId"])
    assert "was cancelled" in answer(project, first.token, code=1).stderr
    assert project.lines() == ["before"]


def test_a_fork_reuses_results_but_never_an_approval(project, name):
    project.write(SIMPLE % name)
    first = project.sq("run", "main.yaml", "-p", "word=kept", code=2)
    answer(project, first.token)
    project.write((SIMPLE % name).replace("echo after", "echo tuned"))
    forked = project.sq(
        "runs", "fork", first.json["runId"], "--from", "after", "--json", code=2
    )
    assert forked.json["runId"] != first.json["runId"]
    assert (
        answer(project, forked.token, "yes", "--input", "version=7").json["output"]
        == "kept-7"
    )
    assert project.lines() == ["before", "after", "tuned"]
    refused = project.sq(
        "runs", "fork", first.json["runId"], "--from", "after", "-p", "word=new", code=1
    )
    assert '"before" has changed' in refused.stderr


def test_starting_from_a_step_still_asks_at_earlier_gates(project, name):
    project.write(
        (SIMPLE % name).replace("before.stdout", 'before.stdout | default("")')
    )
    first = project.sq("run", "main.yaml", "--from", "after", code=2)
    assert answer(project, first.token).json["steps"]["before"] == {"status": "skipped"}
    assert project.lines() == ["after"]
    project.write(
        (SIMPLE % name).replace("- id: gate", "- id: gate\n        when: $before.json")
    )
    assert (
        "could skip a gate"
        in project.sq("run", "main.yaml", "--from", "after", code=1).stderr
    )


@pytest.mark.parametrize("start", ["gate", "copy"])
def test_starting_from_a_step_never_leaves_a_later_gate_without_its_condition(
    project, start
):
    project.write("""
        name: guarded
        steps:
          - {id: scan, run: echo true}
          - {id: copy, transform: $scan.json}
          - {id: gate, when: $copy.json, gate: {prompt: Go?, onReject: fail}}
    """)
    done = project.sq("run", "main.yaml", "--from", start, code=1)
    assert 'could skip a gate at "gate"' in done.stderr


def test_on_a_terminal_the_gate_asks_there(project, name):
    project.write(SIMPLE % name)
    with Terminal(project, "run", "main.yaml") as terminal:
        terminal.await_text("Approve?")
        terminal.type("\nYes: fine: go\nbad\n42\n")
        text = terminal.finish(0)
    (run,) = project.sq("runs", "--pipeline", name, "--json").json
    shown = project.sq("runs", "show", run["runId"], "--json").json
    assert shown["decisions"][0]["comment"] == "fine: go"
    assert text.count("Approve?") == 2
    assert "must be text that matches" in text
    assert "✓" in text
    assert text.rstrip().endswith("none-42")


def test_printed_text_is_the_same_after_a_pause(project):
    big = "9" * 30
    say = "(printf '%s ' ${id} ${map.json.v} ${map.json.n} ${copy}; cat) >> log"
    project.write(f"""
        name: main
        shell: bash
        steps:
          - {{id: id, run: printf ' 4012e12\\r\\n'}}
          - id: map
            run: |
              echo '{{"v": 3.10, "n": {big}}}'
          - {{id: copy, transform: $map}}
          - {{id: live, input: $id.rawStdout, run: &say "SAY"}}
          - {{id: ask, gate: {{prompt: "${{id}}?", preview: $id, items: $copy, onReject: fail}}}}
          - {{id: replayed, input: $id.rawStdout, run: *say}}
    """.replace("SAY", say))
    paused = project.sq("run", "main.yaml", code=2)
    gate = paused.json["requiresApproval"]
    assert (gate["prompt"], gate["preview"]) == ("4012e12?", "4012e12")
    project.sq("resume", "--token", paused.token, "--approve", "yes")
    once = f'4012e12 3.1 {big} {{"v":3.10,"n":{big}}}  4012e12\r\n'
    assert (project / "log").read_bytes() == once.encode() * 2
