"""A leftover thread, a full stderr, an odd locale, a huge count and a commit of a prompt."""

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


PRINTS_A_SECRET = """
    secrets: [TOKEN]
    steps:
      - {id: a, run: printenv TOKEN}
      - {id: b, run: 'echo ${a.stdout} "$OWN" > log', env: {OWN: é}}
"""


def test_a_secret_that_is_not_ascii_works_in_an_ascii_locale(project, name):
    project.write(f"\n    name: {name}{PRINTS_A_SECRET}")
    env = {"LC_ALL": "C", "PYTHONUTF8": "0", "TOKEN": "pässwörd-4821"}
    done = project.sq("run", "main.yaml", env=env, fresh=True)
    assert done.json["steps"]["a"]["output"] == "***"
    assert (project / "log").read_text("utf-8") == "pässwörd-4821 é\n"


def test_a_secret_that_is_not_utf8_is_masked_and_handed_on(offline, monkeypatch):
    monkeypatch.setenv("TOKEN", os.fsdecode(b"p\xe4ssword-4821"))
    run = offline(f"\n    name: main{PRINTS_A_SECRET}")
    assert run.json["steps"]["a"]["output"] == "***"
    assert (run.folder / "log").read_bytes().startswith(b"p\xe4ssword-4821 ")


@pytest.mark.parametrize("words", [["runs", "-n"], ["diff", "--runs"]])
def test_a_count_of_twenty_digits_gets_a_plain_message(here, words):
    assert "is not in the range" in here.sq(*words, "9" * 20, code=1).stderr


def test_no_pre_commit_hook_passes_over_a_file_by_its_name():
    hooks = yaml.safe_load((ROOT / ".pre-commit-hooks.yaml").read_text())
    assert [hook["id"] for hook in hooks if hook.keys() & {"files", "types"}] == []
    assert all(
        hook["always_run"] for hook in hooks if hook.get("pass_filenames") is False
    )
