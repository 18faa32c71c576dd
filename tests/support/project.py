"""Run the `squadron` command in real processes.

Importing Prefect and the SDKs takes seconds, so they are forked from one process that
has done it. `fresh=True` starts the installed command instead.
"""

import atexit
import importlib
import json
import multiprocessing
import os
import signal
import subprocess
import sys
import tempfile
import textwrap
import time
from contextlib import chdir
from dataclasses import dataclass
from multiprocessing import forkserver
from pathlib import Path

import psutil

from tests.support.paths import ROOT

SQUADRON = str(Path(sys.executable).with_name("squadron"))
PATIENCE = 180

_PRELOAD = "tests.support.preload"
_forker = multiprocessing.get_context("forkserver")
_forker.set_forkserver_preload([__name__, _PRELOAD])


def fork_squadron(args, cwd, env, streams):
    """`streams` are the paths of its stdin, stdout and stderr."""
    process = _forker.Process(target=_squadron, args=(args, cwd, env, streams))
    # The fork server finds what it preloads from the folder that it starts in.
    with chdir(ROOT):
        forkserver.ensure_running()
    process.start()
    return process


def _prefect_variables():
    return {name: v for name, v in os.environ.items() if name.startswith("PREFECT_")}


def _squadron(args, cwd, env, streams):
    preloaded_with = _prefect_variables()
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    for number, path in enumerate(streams):
        os.dup2(os.open(path, os.O_RDWR | os.O_NOCTTY), number)
    if os.isatty(0):
        sys.stdin = os.fdopen(0, closefd=False)
        sys.stdout.reconfigure(line_buffering=True)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    sys.argv = ["squadron", *args]
    # The fork server hides an ImportError, and every test would only be slower.
    importlib.import_module(_PRELOAD)
    from prefect.context import refresh_global_settings_context

    from squadron_gen.cli import main

    # Prefect read its settings as it was imported.
    if _prefect_variables() != preloaded_with:
        refresh_global_settings_context()
    try:
        main()
    finally:
        atexit._run_exitfuncs()


def eventually(condition, what="the condition"):
    """The condition's first true value."""
    give_up = time.monotonic() + PATIENCE
    while not (value := condition()):
        assert time.monotonic() < give_up, f"gave up waiting for {what}"
        time.sleep(0.02)
    return value


def is_gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def write_files(folder, files):
    for name, text in files.items():
        (path := Path(folder, name)).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text), encoding="utf-8")


@dataclass
class Done:
    code: int
    stdout: str
    stderr: str

    @property
    def json(self):
        assert self.stdout, self.stderr
        return json.loads(self.stdout)

    @property
    def tokens(self):
        """The waiting gates' tokens, by prompt."""
        return {gate["prompt"]: gate["resumeToken"] for gate in self.json["waiting"]}

    @property
    def token(self):
        return self.json["requiresApproval"]["resumeToken"]


class Started:
    def __init__(self, args, cwd, env, fresh):
        scratch = Path(tempfile.mkdtemp(dir=os.environ["SQUADRON_TEST_SCRATCH"]))
        self._paths = scratch / "stdout", scratch / "stderr"
        with self._paths[0].open("w") as stdout, self._paths[1].open("w") as stderr:
            if fresh:
                streams = {
                    "stdin": subprocess.DEVNULL,
                    "stdout": stdout,
                    "stderr": stderr,
                }
                self._process = subprocess.Popen(
                    [SQUADRON, *args], cwd=cwd, env=env, **streams
                )
            else:
                paths = os.devnull, *self._paths
                self._process = fork_squadron(args, cwd, env, paths)
        self.pid = self._process.pid

    @property
    def code(self):
        process = self._process
        return (
            process.poll()
            if isinstance(process, subprocess.Popen)
            else process.exitcode
        )

    @property
    def stdout(self):
        return self._paths[0].read_text()

    @property
    def stderr(self):
        return self._paths[1].read_text()

    def signal(self, number):
        if self.code is None:
            os.kill(self.pid, number)

    def wait(self):
        eventually(lambda: self.code is not None, "squadron to exit")
        done = Done(self.code, self.stdout, self.stderr)
        assert "Traceback" not in done.stderr, done.stderr
        return done


class Project:
    def __init__(self, folder):
        self.folder = folder
        self.env = dict(os.environ)
        self._started = []

    def __truediv__(self, name):
        return self.folder / name

    def write(self, text, name="main.yaml"):
        write_files(self.folder, {name: text})

    def lines(self, name="log"):
        path = self.folder / name
        return path.read_text().splitlines() if path.exists() else []

    def start(self, *args, cwd=None, env=None, fresh=False):
        merged = self.env | (env or {})
        self._started.append(
            Started([*map(str, args)], cwd or self.folder, merged, fresh)
        )
        return self._started[-1]

    def sq(self, *args, code=0, **options):
        """Run to the end. `code=None` takes any exit code."""
        done = self.start(*args, **options).wait()
        assert code in (
            None,
            done.code,
        ), f"exit {done.code}\n{done.stderr}\n{done.stdout}"
        return done

    def end_processes(self):
        for started in self._started:
            started.signal(signal.SIGKILL)


def answer(project, token, approve="yes", *more, **options):
    return project.sq(
        "resume", "--token", token, "--approve", approve, *more, **options
    )
