"""A full disk, a lost server or a stale lock is a message, and the run goes on later."""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import time

import pytest

from squadron_gen.common.errors import UserError
from squadron_gen.runtime.journal.journal import FORMAT
from squadron_gen.server.files import ServerFiles
from tests.support.project import SQUADRON

NAMESPACE = ["unshare", "--user", "--map-root-user", "--mount"]
FILLING = """
name: a
steps:
  - {id: first, run: echo first >> log}
  - {id: fill, run: "test -e once || cat /dev/zero > disk/filler || true; touch once; seq 200000"}
  - {id: last, run: echo last >> log}
"""
ON_A_SMALL_DISK = """
mount -t tmpfs -o size=120m none disk || exit
export SQUADRON_STATE_DIR="$PWD/disk/state"
"$0" run main.yaml 2> during
"$0" server stop --force
cat /dev/zero >> disk/filler
"$0" resume latest 2> still
rm disk/filler
"$0" resume latest --rerun > after
"$0" server stop --force
"""


def can_mount(folder):
    trial = [*NAMESPACE, "mount", "-t", "tmpfs", "none", folder]
    return shutil.which("unshare") and not subprocess.call(trial)


@pytest.mark.long
def test_a_full_disk(project):
    (project / "disk").mkdir()
    if not can_mount(project / "disk"):
        pytest.skip("a small disk needs user namespaces")
    project.write(FILLING)
    script = [*NAMESPACE, "sh", "-c", ON_A_SMALL_DISK, SQUADRON]
    subprocess.run(script, cwd=project.folder, check=True, timeout=600)
    named = f"error: the disk that holds {project / 'disk/state/server'} is full: "
    after = json.loads((project / "after").read_text())
    *_, cause, advice = project.lines("during")
    assert cause.startswith(named)
    assert advice.endswith(f"squadron resume {after['runId']}")
    assert project.lines("still")[-1].startswith(named)
    assert after["status"] == "completed"
    assert project.lines() == ["first", "last"]


def test_an_unreachable_server_is_a_message(project):
    project.write("name: a\nsteps: [{id: a, run: touch ran}]")
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{closed.getsockname()[1]}/api"
        done = project.sq(
            "run", "main.yaml", env={"PREFECT_API_URL": url}, code=1, fresh=True
        )
    assert f"cannot use Prefect at {url}" in done.stderr
    assert not (project / "ran").exists()


def test_a_lock_of_a_suspended_process_is_named_and_goes_with_it(tmp_path):
    files = ServerFiles(tmp_path)
    code = "import filelock, sys; (a := filelock.FileLock(sys.argv[1])).acquire(); print(flush=True); input()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(
        [sys.executable, "-c", code, tmp_path / "lock"], **pipes
    ) as holder:
        holder.stdout.readline()
        holder.send_signal(signal.SIGSTOP)
        try:
            with (
                pytest.raises(UserError, match="lock for 0.1 s; if it is suspended"),
                files.locked(0.1),
            ):
                pass
        finally:
            holder.kill()
    with files.locked(0.1):
        assert files.lock.is_locked


def test_a_server_that_is_gone_is_not_taken_for_the_process_with_its_id(tmp_path):
    left = {"pid": os.getpid(), "started": 1.0, "port": 1}
    for text in json.dumps(left), json.dumps(left)[:9]:
        (tmp_path / "process.json").write_text(text)
        assert ServerFiles(tmp_path).running() is None


@pytest.mark.parametrize(("silent_for", "code"), [(0, 1), (3600, 2)])
def test_a_claim_from_a_lost_machine_lapses(project, api, silent_for, code):
    project.write(
        "name: a\nsteps: [{id: a, run: echo a >> log}, {id: b, gate: {prompt: Go?, onReject: fail}}]"
    )
    run = project.sq("run", "main.yaml", code=2).json["runId"]
    claim = {"format": FORMAT, "kind": "driver", "address": 2, "nonce": "", "pid": 7}
    claim |= {"host": "lost", "started": 1.0, "at": time.time() - silent_for}
    body = {"key": "sq-driver-2", "value": json.dumps(claim)}
    api.post(f"/flow_runs/{run}/input", json=body).raise_for_status()
    refusal = (
        "process 7 on lost is driving this run; wait for it, or take over with --force"
    )
    assert (refusal in project.sq("resume", run, code=code).stderr) == (code == 1)
    assert project.lines() == ["a"]
