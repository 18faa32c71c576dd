"""Tell from a command's text what it does to a repository. Its scripts are not read."""

import os
import re
from pathlib import Path

_GIT = r"\bgit(?:\s+(?:-[cC]\s+\S+|--[\w=-]+))*\s+"
_WRITING = "am|checkout|cherry-pick|commit|merge|pull|push|rebase|reset|revert|switch"
_WRITES = re.compile(
    rf"{_GIT}(?:{_WRITING})(?![\w-])|\bgh\s+pr\s+(?:checkout|create)\b"
)
_SWITCHES = re.compile(
    rf"{_GIT}(?:switch\s|checkout\s(?P<rest>[^\n;&|]*))|\bgh\s+pr\s+checkout\b"
)
_ELSEWHERE = re.compile(r"(?<![\w-])(?:cd|pushd|-C)\s+(?P<folder>[\w./-]*)|--git-dir")


def writes(command: str) -> bool:
    return bool(_WRITES.search(command))


def folders(command: str) -> list[str]:
    return [
        found["folder"] for found in _ELSEWHERE.finditer(command) if found["folder"]
    ]


def switches(command: str) -> bool:
    return bool(_SWITCHES.search(command))


def switches_in(folder: Path, command: str) -> bool:
    """Whether it switches branches in the folder that it starts in."""
    return not _ELSEWHERE.search(command) and any(
        not _restores_files(folder, (found["rest"] or "").split())
        for found in _SWITCHES.finditer(command)
    )


def _restores_files(folder: Path, words: list[str]) -> bool:
    is_path = words and os.path.lexists(folder / words[-1].strip("'\""))
    return "--" in words or bool(is_path and {"-b", "-B"}.isdisjoint(words))
