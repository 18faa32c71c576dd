"""A thread that is left running, a full stderr, a huge count and a commit of one prompt."""

import os
import subprocess

import pytest
import yaml

from tests.support.paths import ROOT
from tests.support.project import SQUADRON

LEAVES_A_THREAD = """
import threading, time

def late():
    time.sleep(0.1)
    open("log", "w").write("finished")

def start():
    threading.Thread(target=late).start()
    threading.Thread(target=time.sleep, args=[600], name="poller").start()
    return 7
"""


def test_a_python_step_that_leaves_a_thread_gives_its_value(offline):
    run = offline(
        "name: main\nsteps: [{id: a, python: 'tasks:start', timeout: 600}]",
        files={"tasks.py": LEAVES_A_THREAD},
    )
    assert (run.output, run.lines()) == (7, ["finished"])
    assert "left running: poller" in run.outcome.steps["a"].stderr


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="it needs /dev/full")
def test_a_run_goes_on_when_stderr_is_full(project, name):
    steps = "[{id: a, run: 'echo noise >&2'}, {id: b, run: echo ran > log}]"
    project.write(f"name: {name}\nsteps: {steps}")
    with open("/dev/full", "w") as full:
        command = [SQUADRON, "run", "main.yaml", "-v"]
        printed = subprocess.check_output(command, cwd=project.folder, stderr=full)
    assert yaml.safe_load(printed)["status"] == "completed" and project.lines() == [
        "ran"
    ]


@pytest.mark.parametrize("words", [["runs", "-n"], ["diff", "--runs"]])
def test_a_count_of_twenty_digits_gets_a_plain_message(here, words):
    assert "is not in the range" in here.sq(*words, "9" * 20, code=1).stderr


def test_no_pre_commit_hook_passes_over_a_file_by_its_name():
    hooks = yaml.safe_load((ROOT / ".pre-commit-hooks.yaml").read_text())
    assert [hook["id"] for hook in hooks if hook.keys() & {"files", "types"}] == []
    assert all(
        hook["always_run"] for hook in hooks if hook.get("pass_filenames") is False
    )
