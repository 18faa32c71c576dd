"""Who answered, where the run works, and what is shown of a no. On a real server."""

import signal

import psutil
import pytest

from tests.support.hosts import git
from tests.support.project import answer, eventually, is_gone
from tests.support.terminal import Terminal

COMMIT = """
    name: %s
    onError: continue
    steps:
      - {id: before, run: echo before >> log}
      - {id: gate, gate: {prompt: Go?, allowSelfApproval: %s}}
      - {id: after, when: $gate.approved, run: git commit --allow-empty -qm After}
"""


def checkout(folder):
    git(folder, "init", "--initial-branch=main")
    git(folder, "config", "user.name", "Test")
    git(folder, "config", "user.email", "test@example.invalid")
    git(folder, "commit", "--allow-empty", "--message=Start")


def test_a_yes_waits_for_the_branch_and_follows_a_moved_folder(project, name):
    old, new, home = project / "old", project / "new", project.folder
    project.write(COMMIT % (name, "true"), "old/main.yaml")
    checkout(old)
    git(old, "switch", "--create", "feature")
    waiting = project.sq("run", "main.yaml", cwd=old, code=2)

    git(old, "switch", "main")
    assert "git switch feature" in answer(project, waiting.token, code=1).stderr
    git(old, "switch", "feature")
    refused = answer(project, waiting.token, "yes", "--cwd", home, code=1)
    assert "is still there" in refused.stderr

    old.rename(new)
    assert "--cwd DIR" in answer(project, waiting.token, code=1).stderr
    # A wrong folder is refused, and does not stand in the way of the right one.
    answer(project, waiting.token, "yes", "--cwd", home, code=1)
    done = answer(project, waiting.token, "yes", "--cwd", "new")
    assert done.json["steps"]["after"]["status"] == "completed"
    assert git(new, "log", "--format=%s", "feature").split() == ["After", "Start"]
    assert project.lines("new/log") == ["before"]


def test_self_approval_needs_names(project, name):
    project.write(COMMIT % (name, "false"))
    checkout(project.folder)
    named = project.sq("run", "main.yaml", "--as", "lead", code=2)
    assert "--approve yes --as NAME" in named.stderr
    assert "cannot be checked" not in named.stderr
    assert "a name is needed" in answer(project, named.token, code=1).stderr
    answer(project, named.token, "yes", "--as", "other")

    unnamed = project.sq("run", "main.yaml", code=2).json["runId"]
    refused = project.sq("run", "--resume", unnamed, "--approve", "yes", code=1)
    assert '"Test" started this run' in refused.stderr


def test_a_rejection_is_said_wherever_the_run_is_shown(project, api, name):
    project.write(COMMIT % (name, "true"))
    token = project.sq("run", "main.yaml", code=2).token
    done = answer(project, token, "no", "--as", "lead", code=3)
    run, said = done.json["runId"], '"gate" was rejected by lead'
    assert done.json["status"] == "completed" and said in done.stderr
    assert [each["step"] for each in done.json["rejected"]] == ["gate"]
    assert "completed (rejected)" in project.sq("runs", "--pipeline", name).stdout
    assert said in project.sq("runs", "show", run).stdout
    state = api.get(f"/flow_runs/{run}").json()["state"]
    assert (state["name"], state["message"]) == (
        "Completed",
        f"Open problem:\n- {said}",
    )


def test_what_is_typed_before_the_question_is_dropped(project, name):
    slow = "touch began; until test -e go; do sleep 0.05; done"
    project.write((COMMIT % (name, "false")).replace("echo before >> log", slow))
    checkout(project.folder)
    with Terminal(project, "run", "main.yaml") as terminal:
        eventually((project / "began").exists)
        terminal.type("y\n")
        (project / "go").touch()
        terminal.await_text("Approve?")
        terminal.type("later\n")
        terminal.finish(2)
    assert git(project.folder, "log", "--format=%s") == "Start"


def test_no_run_switches_branches_under_a_live_one(project, name):
    checkout(project.folder)
    slow = "touch began; until test -e go; do sleep 0.05; done"
    project.write(
        f"name: {name}\nsteps: [{{id: a, run: '{slow}'}}, {{id: b, gate: Go?}}]"
    )
    project.write(
        f"name: {name}-2\nsteps: [{{id: a, run: touch ran}}, {{id: b, run: git switch -c other}}]",
        "second.yaml",
    )
    live = project.start("run", "main.yaml")
    eventually((project / "began").exists)
    refused = project.sq("run", "second.yaml", code=1)
    (project / "go").touch()
    first = live.wait().json["runId"]
    assert (
        first in refused.json["error"] and "isolate: worktree" in refused.json["error"]
    )
    assert not (project / "ran").exists()
    assert f"run {first} waits in" in project.sq("run", "second.yaml").stderr


JOB = "echo $$ >> pids; test -e go || exec sleep 600"


@pytest.mark.parametrize(
    "start", ["timeout 99", "setsid", "setsid --fork", "env -i setsid"]
)
def test_a_command_in_a_group_of_its_own_ends_with_its_driver(project, name, start):
    project.write(JOB, "job")
    project.write(f"name: {name}\nsteps: [{{id: a, run: {start} /bin/sh job}}]")
    driver = project.start("run", "main.yaml")
    (pid,) = eventually(lambda: project.lines("pids"))
    driver.signal(signal.SIGKILL)
    eventually(lambda: is_gone(int(pid)), "the job to end")


def test_a_resume_ends_a_command_that_outlived_its_driver(project, name):
    project.write(JOB, "job")
    project.write(f"name: {name}\nsteps: [{{id: a, run: setsid /bin/sh job}}]")
    driver = project.start("run", "main.yaml")
    (pid,) = map(int, eventually(lambda: project.lines("pids")))
    # As when the system kills a whole tree of processes, and misses one.
    driver.signal(signal.SIGSTOP)
    for process in psutil.Process(driver.pid).children(recursive=True):
        if process.pid != pid and process.name() == "sh":
            process.kill()
    driver.signal(signal.SIGKILL)
    driver.wait()
    assert not is_gone(pid)
    (project / "go").touch()
    assert (
        "was still running from before"
        in project.sq("resume", "main.yaml", "--rerun").stderr
    )
    assert is_gone(pid)
