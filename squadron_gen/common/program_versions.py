"""The oldest releases of git and of the agent programs that have the options we use."""

import os
import re
import shutil
from collections.abc import Mapping
from pathlib import Path

from squadron_gen.common.errors import UserError
from squadron_gen.common.processes import run_process

LEAST_VERSIONS = {
    # For `config --fixed-value`.
    "git": "2.30",
    # For `--system-prompt-snapshot off`.
    "claude": "2.1.267",
    # For `--disable unbounded_connection_retries`.
    "codex": "0.148",
}
_VERSION = re.compile(r"\d+(?:\.\d+)+")
# By a program's file and the time of its last change.
_installed: dict[tuple[str, int], str | None] = {}


def version_fault(name: str, path: str, env: Mapping[str, str]) -> str | None:
    """Why the program at `path` will not do. One that tells no version is let through."""
    if not (least := LEAST_VERSIONS.get(name)):
        return None
    found = _version_of(path, env)
    if found and _numbers(found) < _numbers(least):
        return f"{path} is version {found}; upgrade it to {least} or later"
    return None


def require_git(env: Mapping[str, str]) -> None:
    path = shutil.which("git", path=env.get("PATH"))
    if path and (fault := version_fault("git", path, env)):
        raise UserError(fault)


def _version_of(path: str, env: Mapping[str, str]) -> str | None:
    key = path, os.stat(path).st_mtime_ns
    if key not in _installed:
        basics = {name: env[name] for name in ("PATH", "HOME") if name in env}
        done = run_process([path, "--version"], cwd=Path("/"), env=basics, timeout=30)
        printed = _VERSION.search(done.stdout) if done.exit_code == 0 else None
        _installed[key] = printed[0] if printed else None
    return _installed[key]


def _numbers(version: str) -> list[int]:
    return [int(part) for part in version.split(".")]
