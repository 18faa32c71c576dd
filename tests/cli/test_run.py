"""`squadron run` in real processes, on a real Prefect server."""

import hashlib
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.paths import ROOT
from tests.support.project import eventually, is_gone


def of_run(run_id):
    return {"flow_run_id": {"any_": [run_id]}}


def logs(api, run_id):
    return api.post("/logs/filter", json={"logs": of_run(run_id)}).json()


def test_the_example_reports_on_a_repository(project):
    project.write("TODO: one\n", "repo/notes.txt")
    project.write("x" * 3000, "repo/big file.bin")
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.com"]
    for words in (["init"], ["add", "."], [*identity, "commit", "-m", "Begin"]):
        subprocess.run(
            ["git", *words], cwd=project / "repo", check=True, capture_output=True
        )
    example = ROOT / "examples/repo-report.yaml"
    report = project.sq(
        example, "-p", "repo=repo", "-p", "large-kb=2", fresh=True
    ).json["output"]
    assert report.splitlines()[1:] == [
        "Tracked files:       2",
        "Commits in 30 days:  1",
        "Uncommitted changes: 0",
        "TODO, FIXME, HACK:   1, 0, 0",
        "These files are over 2 KB:",
        "big file.bin",
    ]
    assert [path.name for path in project.folder.iterdir()] == ["repo"]


def test_steps_are_named_task_runs_whose_output_is_logged_as_it_arrives(project, api):
    project.write("""
        name: visible
        steps:
          - id: flaky-{one}
            retry: {maxAttempts: 2, delayMs: 1}
            run: test -f once || { touch once; exit 1; }
          - id: talk
            run: echo early; until test -f go; do sleep 0.1; done
          - {id: shape, transform: "${talk.stdout}"}
          - {id: show, gate: {prompt: "${talk.json.lost}", autoApprove: true}}
    """)
    running = project.start("run", "main.yaml", "-v")
    run_id = eventually(lambda: running.stderr.partition("Run ")[2][:36])
    eventually(lambda: any(log["message"] == "early" for log in logs(api, run_id)))
    (project / "go").touch()
    assert (ended := running.wait()).code == 0
    assert 'has no field "lost"' in ended.stderr

    def finished():
        found = api.post("/task_runs/filter", json={"task_runs": of_run(run_id)}).json()
        done = {
            task["name"]: task["run_count"]
            for task in found
            if task["state_name"] == "Completed" and task["name"] != "show"
        }
        return len(done) == 3 and done

    assert eventually(finished) == {"flaky-{one}": 2, "talk": 1, "shape": 1}
    assert any('has no field "lost"' in log["message"] for log in logs(api, run_id))


def test_a_very_long_line_is_logged_in_pieces_and_the_cause_shows(project, api):
    project.write("""
        name: loud
        steps:
          - id: shout
            run: printf '%0100000d' 0 | tee /dev/stderr; echo ' the disk is full' >&2; exit 1
    """)
    envelope = project.sq("run", "main.yaml", code=1).json
    assert envelope["error"].endswith("the disk is full")
    messages = [log["message"] for log in logs(api, envelope["runId"])]
    assert max(map(len, messages)) < 25_000
    assert sum(map(len, messages)) > 200_000
    assert any("the disk is full" in message for message in messages)
    assert api.get(f"/flow_runs/{envelope['runId']}").json()["state_name"] == "Failed"


def test_a_large_result_reaches_a_sub_pipeline_outside_any_parameter(project, api):
    project.write("""
        name: parent
        steps:
          - {id: big, run: "yes 'é$x' | head -n 600000"}
          - {id: pause, gate: {prompt: Go?, onReject: fail}}
          - {id: call, pipeline: {file: child.yaml, args: {data: $big.stdout}}}
    """)
    child = "name: child\nargs: {data: {required: true}}\nsteps:\n- id: sum\n  run: printf %s ${args.data} | sha256sum"
    project.write(child, "child.yaml")
    token = project.sq("run", "main.yaml", code=2).token
    envelope = project.sq("resume", "--token", token, "--approve", "yes").json
    assert (
        envelope["output"][:64]
        == hashlib.sha256("\n".join(["é$x"] * 600_000).encode()).hexdigest()
    )
    assert api.get(f"/flow_runs/{envelope['runId']}").json()["parameters"] == {}


STUBBORN = """
    name: stubborn
    steps:
      - id: both
        parallel:
          branches:
            deep:
              - id: hold
                timeout: %s
                run: |
                  sh -c 'trap "" TERM INT; sleep 600 & echo $$ $! > inner; wait' &
                  until test -s inner; do sleep 0.05; done
                  echo $$ $(cat inner) > log; wait
            retrying:
              - {id: again, run: "exit %s", retry: {delayMs: 600000, maxDelayMs: 600000}}
"""


@pytest.mark.parametrize(
    "how", ["timeout", "cancel", "prefect", "SIGINT", "SIGTERM", "SIGKILL"]
)
def test_a_command_ends_whole(project, api, how):
    project.write(
        STUBBORN % ((3, 0) if how == "timeout" else (600, int(how == "SIGINT")))
    )
    running = project.start("run", "main.yaml", "-v")
    pids = [int(word) for word in eventually(project.lines)[0].split()]
    run_id = running.stderr.partition("Run ")[2][:36]
    if how == "cancel":
        assert (
            project.sq("runs", "cancel", run_id, "--json").json["status"] == "cancelled"
        )
    elif how == "prefect":
        api.post(
            f"/flow_runs/{run_id}/set_state", json={"state": {"type": "CANCELLING"}}
        )
    elif how != "timeout":
        running.signal(signal.Signals[how])
    done = running.wait()
    assert len(pids) == 3
    eventually(lambda: all(map(is_gone, pids)), "the command's processes to end")
    if how != "SIGKILL":
        assert (done.code, done.json["status"]) == (
            1,
            "failed" if how == "timeout" else "cancelled",
        )
    status = {"timeout": "failed", "cancel": "cancelled", "prefect": "cancelled"}.get(
        how, "interrupted"
    )
    assert project.sq("runs", "show", run_id, "--json").json["status"] == status


ARGUMENTS = """
    name: arguments
    cwd: nowhere
    args:
      name: {required: true}
      count: {type: number, default: 1}
      loud: true
      tag: v1
    steps:
      - {id: where, run: touch here}
      - {id: all, transform: $args}
"""


def test_arguments_and_the_folder_come_from_the_command_line(project):
    project.write(ARGUMENTS)
    (project / "sub").mkdir()
    given = [
        "--args-json",
        '{"name": "lost", "count": "5"}',
        "-p",
        "name=1.10",
        "-p",
        "loud=false",
        "-p",
        "tag=2",
    ]
    done = project.sq("run", "main.yaml", *given, "--cwd", "sub")
    assert done.json["output"] == {
        "name": "1.10",
        "count": 5,
        "loud": False,
        "tag": "2",
    }
    assert (project / "sub/here").exists()


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ([], '"name" is required'),
        (["x", "-p", "count=many"], '"count" must be a number, not "many"'),
        (["--args-json", "{name: 1}"], "not valid JSON"),
        (["--args-json", "[1]"], "must be an object"),
        (["x", "--dryrun"], "--dry-run"),
        (["x", "--cwd", "missing"], "does not exist"),
        (["x", "--from", "al"], 'did you mean "all"'),
    ],
)
def test_bad_input_stops_before_any_step(project, words, message):
    project.write(ARGUMENTS.replace("cwd: nowhere", ""))
    done = project.sq("run", "main.yaml", *words, code=1)
    assert message in done.stderr
    assert (done.stdout, (project / "here").exists()) == ("", False)


def test_a_dry_run_shows_the_plan_and_needs_no_server(project):
    project.write(
        "name: child\nargs: {a-b: 1}\nsteps: [{id: a, run: touch ran}]", "child.yaml"
    )
    project.write("""
        name: plan
        args: {who: "it's me"}
        steps:
          - id: list
            run: touch ran '${args.who}' "${args.who}" $HOME
          - {id: gate, gate: Go?}
          - id: each
            when: $gate.approved
            loop: {over: $list.json, steps: [{id: ask, spawn: "Do ${index}"}]}
          - {id: call, pipeline: {file: child.yaml, args: {a-b: 2}}}
    """)
    done = project.sq(
        "run",
        "main.yaml",
        "--dry-run",
        env={"SQUADRON_STATE_DIR": str(project / "state")},
    )
    outputs = {name: step["output"] for name, step in done.json["steps"].items()}
    assert outputs["list"] == {
        "command": "touch ran 'it's me' \"it's me\" $HOME",
        "dryRun": True,
    }
    assert outputs["each"] == [
        {"spawn": {"task": "Do 0", "timeout": 600}, "dryRun": True}
    ]
    assert outputs["call"] == {
        "pipeline": str(project / "child.yaml"),
        "args": {"a-b": 2},
        "dryRun": True,
    }
    assert sorted(path.name for path in project.folder.iterdir()) == [
        "child.yaml",
        "main.yaml",
    ]


def test_a_generated_module_is_an_ordinary_flow(project, api):
    project.write("""
        name: plain
        args: {n: {type: number, required: true}, model_config: a, kwargs: b, schema: c, model_dump: d}
        steps:
          - id: double
            run: echo x >> log; echo $((${args.n} * 2))
          - {id: check, when: $args.n == 0, run: exit 9}
          - {id: gate, when: $args.n == 1, gate: Go?}
          - {id: after, when: $gate.approved, transform: "${double.json}${args.kwargs}"}
    """)
    project.write(
        """
        from prefect.exceptions import Pause
        from generated.main import plain
        from squadron_gen.runtime import PipelineFailed

        print(plain(21).output)
        try:
            plain(n=0)
        except PipelineFailed as failure:
            print(failure.outcome.steps["check"].exit_code)
        try:
            plain(1, kwargs="!")
        except Pause as pause:
            print(str(pause).split()[-3])
        """,
        "call.py",
    )
    project.sq("compile", "main.yaml")
    password = Path(
        project.sq("server", "status", "--json").json["passwordFile"]
    ).read_text()
    own = {"PREFECT_API_URL": str(api.base_url), "PREFECT_API_AUTH_STRING": password}
    call = [sys.executable, "call.py"]
    done = subprocess.run(
        call,
        cwd=project.folder,
        env=project.env | own,
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == 0, done.stderr
    doubled, exit_code, token = done.stdout.split()
    assert (doubled, exit_code) == ("42", "9")
    # With a server of the user's own, no private one is started.
    own["SQUADRON_STATE_DIR"] = str(project / "state")
    resumed = project.sq(
        "resume", "--token", token, "--approve", "yes", env=own, fresh=True
    )
    assert (resumed.json["output"], len(project.lines())) == ("2!", 3)
    assert not (project / "state/server").exists()
