"""Tell from a command's text what it does to a repository. Its scripts are not read."""

import re

_GIT = r"\bgit(?:\s+(?:-[cC]\s+\S+|--[\w=-]+))*\s+"
_WRITING = "am|checkout|cherry-pick|commit|merge|pull|push|rebase|reset|revert|switch"
_WRITES = re.compile(
    rf"{_GIT}(?:{_WRITING})(?![\w-])|\bgh\s+pr\s+(?:checkout|create)\b"
)
# With `--` or a dot, `git checkout` restores files.
_SWITCHES = re.compile(
    rf"{_GIT}(?:switch\s|checkout\s(?![^\n;&|]*(?<!\S)(?:--|\.)(?![^\s;&|])))"
    r"|\bgh\s+pr\s+checkout\b"
)
_ELSEWHERE = re.compile(r"(?<![\w-])(?:cd|pushd|-C)\s|--git-dir")


def writes(command: str) -> bool:
    return bool(_WRITES.search(command))


def switches_here(command: str) -> bool:
    """Whether it switches branches in the folder that it starts in."""
    return bool(_SWITCHES.search(command)) and not _ELSEWHERE.search(command)
