"""Run commands under bubblewrap, for `permissions: sandboxed`."""

import os
import re
import shutil
import sys
import tempfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Self

from squadron_gen.agents.failures import excerpt
from squadron_gen.agents.protocol import AgentError, Request
from squadron_gen.agents.tools.sandbox_git import key_lines, without_diffs
from squadron_gen.agents.tools.sandbox_layout import SYSTEM, MountLayout, folder_fault
from squadron_gen.agents.tools.sandbox_limits import Limits, trusted_path
from squadron_gen.agents.tools.sandbox_network import network_of
from squadron_gen.common.credentials import credentials_in
from squadron_gen.common.masking import Masker
from squadron_gen.common.processes import ProcessResult, run_process, unnamed_file

_ISOLATION = (
    *("--unshare-all", "--unshare-user", "--cap-drop", "ALL", "--new-session"),
    # As process 1, the command takes all that it started with it when it ends.
    *("--die-with-parent", "--as-pid-1"),
)
# Below /tmp, where they cannot share a name with a folder that leads to the working one.
_FOLDERS = {"HOME": ".home", "TMPDIR": ".tmp"}
INHERITED = re.compile(
    r"PATH|LANG|LANGUAGE|LC_[A-Z]+|TZ|TERM|NO_COLOR|CI|USER|LOGNAME"
    r"|VIRTUAL_ENV|CONDA_PREFIX|PYENV_VERSION|PYTHONPATH|JAVA_HOME"
)
_USER_NAMESPACES = (
    "it needs user namespaces. On Ubuntu 24.04, load the AppArmor profile"
    " bwrap-userns-restrict, from the package apparmor-profiles. Start a Docker container"
    " with --security-opt seccomp=unconfined --security-opt apparmor=unconfined"
    " --security-opt systempaths=unconfined"
)
_working: set[str] = set()


def sandbox_fault(env: Mapping[str, str], cwd: Path | None = None) -> str | None:
    """Why no sandbox can be set up, and the remedy. None if one has just started."""
    if sys.platform != "linux":
        return "the sandbox needs Linux; run the pipeline in a Linux container"
    if cwd and (fault := folder_fault(cwd.resolve(), env)):
        return fault
    if not (program := _bubblewrap(env, cwd)):
        return (
            "the sandbox needs the program bwrap, on PATH and outside the working "
            "folder; install bubblewrap, from your system's packages or conda-forge"
        )
    if program not in _working:
        shown = [word for each in SYSTEM for word in ("--ro-bind-try", each, each)]
        mounts = [*shown, "--proc", "/proc", "--dev", "/dev"]
        argv = [program, *_ISOLATION, *mounts, "/bin/sh", "-c", ":"]
        done = run_process(argv, cwd=Path("/"), env={}, timeout=30)
        if done.exit_code != 0:
            return (
                f"bubblewrap cannot start here ({excerpt(done.stderr) or done.ending}); "
                + _USER_NAMESPACES
            )
        _working.add(program)
    return None


class Sandbox:
    """One step's sandbox. Its temporary folder lasts until the `with` block ends."""

    def __init__(self, request: Request, seconds_left: Callable[[], float]) -> None:
        self._request, self._seconds_left = request, seconds_left
        self._root = request.cwd.resolve()
        self._scratch = tempfile.TemporaryDirectory(
            prefix="squadron-", ignore_cleanup_errors=True
        )
        scratch = Path(self._scratch.name).resolve()
        self._layout = MountLayout(request, scratch)
        for name in _FOLDERS.values():
            (self._layout.temporary / name).mkdir()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._scratch.cleanup()

    def limits(self) -> Limits:
        """What is hidden or read-only now. The file tools keep to the same."""
        return self._layout.limits()

    def run(self, command: str, seconds: float) -> str:
        """For an agent: what the command printed, and how it ended."""
        start = partial(
            run_process,
            timeout=min(seconds, self._seconds_left()),
            should_stop=self._request.should_stop,
        )
        argv = ["/bin/sh", "-c", 'exec /bin/sh -c "$0" 2>&1', command]
        done, refused = self.execute(argv, start, {})
        ending = f"exit {done.exit_code}" if done.ending == "exit" else done.ending
        notes = "".join(f"\n[{each}]" for each in [*refused, ending])
        return done.stdout + done.stderr + notes

    def execute(
        self,
        argv: Sequence[str],
        start: Callable[..., ProcessResult],
        own_env: Mapping[str, str],
        pass_fds: Sequence[int] = (),
    ) -> tuple[ProcessResult, list[str]]:
        """Run a program inside. Gives how it ended, and what it was refused.

        `start` is `run_process`, with all but the program, `cwd`, `env` and `pass_fds`.
        `own_env` is passed on whole, even if it holds secrets.
        """
        request, before = self._request, self.limits()
        if not (program := _bubblewrap(request.env, self._root)):
            raise AgentError(sandbox_fault(request.env, self._root))
        committed = self._committed_key_files(before)
        with (
            # In a file, since every user can read a program's arguments.
            unnamed_file(_setting({**self.variables, **own_env})) as settings,
            network_of(request.network, self._layout.scratch) as network,
        ):
            mounts = self._layout.mounts(before)
            words = [program, *_ISOLATION, "--args", str(settings.fileno())]
            words += [*network.first_mounts, *mounts, *network.last_mounts]
            words += ["--chdir", str(self._root), "--", *network.starter, *argv]
            try:
                files = [settings.fileno(), *pass_fds]
                done = start(words, cwd=Path("/"), env={}, pass_fds=files)
            finally:
                notes = [*network.notes, *before.undo(self.limits)]
                for each in notes:
                    request.warn(each)
        mask = Masker(key_lines(committed))
        return replace(done, stdout=mask(done.stdout), stderr=mask(done.stderr)), notes

    def _committed_key_files(self, limits: Limits) -> list[Path]:
        """The hidden files that Git tracks, which its diffs are told to leave out."""
        files = [path for path in limits.hidden if str(path) in self._layout.tracked]
        self._layout.attributes.write_text(without_diffs(files), "utf-8")
        return files

    @cached_property
    def variables(self) -> dict[str, str]:
        """Those of the request that every command is given."""
        env, own = self._request.env, self._request.own_variables
        mask = Masker(credentials_in(env).values())
        given = {
            name: value
            for name, value in env.items()
            if (name in own or INHERITED.fullmatch(name)) and mask(value) == value
        }
        if withheld := sorted(env.keys() & own - given.keys()):
            self._request.warn(
                f"the sandbox is not given {', '.join(withheld)}, which may hold a key"
            )
        return given | {variable: f"/tmp/{name}" for variable, name in _FOLDERS.items()}


def _setting(variables: Mapping[str, str]) -> str:
    """Bubblewrap's options for them, each ended by a NUL."""
    for name, value in variables.items():
        # What follows it would be read as further options.
        if "\0" in name + value:
            raise ValueError(f"the variable {name} holds a NUL character")
    return "".join(f"--setenv\0{n}\0{value}\0" for n, value in variables.items())


def _bubblewrap(env: Mapping[str, str], cwd: Path | None) -> str | None:
    path = trusted_path(env, cwd.resolve()) if cwd else env.get("PATH", os.defpath)
    return shutil.which("bwrap", path=path)
