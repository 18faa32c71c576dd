"""A process is ended with its step even if its environment does not show whose it is."""

import os
import subprocess
import sys

import pytest

from squadron_gen.common import descendants
from squadron_gen.common.processes import run_process
from tests.support.project import eventually, is_gone

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="it needs setsid")

# It leaves a process with no mark, in a session of its own, whose parent has gone.
HIDING = """
    (env -i setsid sleep 600 >/dev/null 2>&1 & echo $! >pid.new; mv pid.new pid
     until test -e seen; do sleep 0.02; done)
    touch orphaned; sleep 600
"""
CALLER = """
import os, sys
from pathlib import Path
from squadron_gen.common import descendants
from tests.common.test_descendants import hide

descendants._TRACK_SECONDS = 0.05
hide(Path(sys.argv[1]), lambda: os.kill(os.getpid(), 9))
"""


def hide(folder, then):
    def should_stop():
        pid = (folder / "pid").read_text().strip() if (folder / "pid").exists() else ""
        if any(str(each.pid) == pid for each in list(descendants._tracked)):
            (folder / "seen").touch()
        return (folder / "orphaned").exists() and then()

    argv = ["sh", "-c", HIDING]
    return run_process(
        argv, cwd=folder, env=os.environ, timeout=60, should_stop=should_stop
    )


def test_a_stop_ends_a_process_that_shows_no_mark(tmp_path, monkeypatch):
    monkeypatch.setattr(descendants, "_TRACK_SECONDS", 0.05)
    assert hide(tmp_path, lambda: True).ending == "stopped"
    assert is_gone(int((tmp_path / "pid").read_text()))


def test_so_does_the_death_of_the_caller(tmp_path, pytestconfig):
    command = [sys.executable, "-c", CALLER, tmp_path]
    assert (
        subprocess.run(command, cwd=pytestconfig.rootpath, check=False).returncode == -9
    )
    eventually(lambda: is_gone(int((tmp_path / "pid").read_text())), "its end")
