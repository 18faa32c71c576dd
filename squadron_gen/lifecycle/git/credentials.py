"""Find the credentials in git's settings, asking git only when those have changed."""

import base64
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from squadron_gen.common.credentials import (
    credentials_in,
    url_credentials,
    without_logins,
)
from squadron_gen.common.folders import nearest_checkout
from squadron_gen.lifecycle import git
from squadron_gen.lifecycle.workspace import Workspace

_HEADER = re.compile(
    r"[\w-]*(?:authorization|token|key): *(?:(\w+) +)?(\S{8,})", re.IGNORECASE
)
# The variables that decide which settings git reads.
_VARIABLES = ("GIT_CONFIG", "GIT_DIR", "HOME", "XDG_CONFIG_HOME")


class _Reading(NamedTuple):
    credentials: dict[str, str]
    # Each file of settings, and its version when it was read.
    versions: dict[Path, object]


_READINGS: dict[object, _Reading] = {}


def credentials_in_settings(workspace: Workspace) -> dict[str, str]:
    """Each is named after what it is for, so that another clone gives the same name."""
    folder = workspace.folder.absolute()
    top = Path(nearest_checkout(str(folder)) or folder.anchor)
    env = workspace.env
    chosen = ((name, env[name]) for name in env if name.startswith(_VARIABLES))
    key = top, frozenset(chosen)
    known = _READINGS.get(key)
    if not known or any(_version(file) != was for file, was in known.versions.items()):
        known = _READINGS[key] = _read(workspace.at(top))
    return known.credentials


def _read(top: Workspace) -> _Reading:
    listing = git.query(top, "config", "--list", "--show-origin", "-z") or ""
    fields = listing.split("\0")[:-1]
    files = {
        top.folder / ".git" / "config",
        Path(top.env.get("HOME", ""), ".gitconfig"),
    }
    found: dict[str, str] = {}
    for origin, setting in zip(fields[::2], fields[1::2], strict=True):
        if origin.startswith("file:"):
            files.add(top.folder / origin.removeprefix("file:"))
        name, _, value = setting.partition("\n")
        purpose = without_logins(setting if "://" in value else name)
        for number, credential in enumerate(_credentials(name, value)):
            found[f"git.{git.digest(f'{purpose} {number} {len(credential)}')}"] = (
                credential
            )
    return _Reading(found, {file: _version(file) for file in files})


def _credentials(name: str, value: str) -> Iterator[str]:
    yield from url_credentials(name)
    last = name.rpartition(".")[2]
    yield from credentials_in({last: value}).values()
    if last == "extraheader" and (header := _HEADER.match(value)):
        scheme, token = header.groups("")
        yield token
        if scheme.lower() == "basic":
            with suppress(ValueError):
                login = base64.b64decode(token).decode()
                yield from url_credentials(f"://{login}@host")


def _version(file: Path) -> object:
    try:
        status = file.stat()
    except OSError:
        return None
    return status.st_ino, status.st_mtime_ns, status.st_size
