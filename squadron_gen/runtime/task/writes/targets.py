"""Tell from the text of a tool call which files it says that it writes."""

import json
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path

from squadron_gen.common.values import Json
from squadron_gen.syntax.commands import simple_commands

# The tools of our own agents and of the agent programs, in lower case.
READING_TOOLS = frozenset(
    {"read", "list", "search", "grep", "glob", "ask", "view_image", "update_plan"}
    | {"webfetch", "websearch", "todowrite", "todoread", "structuredoutput"}
)
FILE_TOOLS = frozenset({"edit", "write", "multiedit", "notebookedit", "apply_patch"})
_PATH_KEYS = ("path", "file_path", "filePath", "notebook_path")
_COMMAND_KEYS = ("command", "cmd")

_WRITE_ALL = {"rm", "unlink", "mv", "tee", "touch", "chmod", "truncate"}
_WRITE_LAST = {"cp", "ln", "install"}
_GIT_WRITES = {"rm", "mv", "restore", "checkout"}
_IN_PLACE = re.compile(r"-[a-zA-Z]*i|--in-place")
_REDIRECTED = re.compile(r""">\|?\s*(?:'([^']+)'|"([^"]+)"|([^\s;&|()<>]+))""")
_PATCHED = re.compile(r"^\*\*\* (?:\w+ File|Move to): (.+)$", re.MULTILINE)
_WORD = re.compile(r"""[^\s;&|()<>='"`]+""")


def targets_of_call(tool: str, arguments: str) -> list[str]:
    """As the call writes them, so that one may be relative or have wildcards."""
    given: Json = None
    with suppress(ValueError, RecursionError):
        given = json.loads(arguments)
    texts = given.items() if isinstance(given, dict) else ()
    found = []
    for key, text in texts:
        if not isinstance(text, str):
            continue
        if key in _PATH_KEYS and tool.lower() in FILE_TOOLS:
            found.append(text)
        elif key in _COMMAND_KEYS:
            found += [*_targets_of_script(text), *_PATCHED.findall(text)]
        elif tool == "apply_patch":
            found += _PATCHED.findall(text)
    return found


def words_of(script: str) -> list[str]:
    """Each word that may be a path."""
    return _WORD.findall(script)


def _targets_of_script(script: str) -> Iterator[str]:
    yield from map("".join, _REDIRECTED.findall(script))
    for program, *words in simple_commands(script):
        is_git = program == "git" and not _GIT_WRITES.isdisjoint(words[:1])
        is_editor = program in ("sed", "perl") and any(map(_IN_PLACE.match, words))
        if program in _WRITE_ALL or is_git or is_editor:
            yield from words
        elif program in _WRITE_LAST:
            yield from words[-1:]


def is_among(path: Path, targets: list[str], folder: Path) -> bool:
    """Whether one of the targets of a call that was made in `folder` is this path."""
    for target in targets:
        # A file tool follows a link, and `rm` does not.
        written = os.path.normpath(os.path.join(folder, target.replace("\0", "")))
        if str(path) in (written, os.path.realpath(written)):
            return True
        pattern = Path(written).parts
        if len(pattern) == len(path.parts) and all(
            part == wanted or fnmatchcase(part, wanted)
            for part, wanted in zip(path.parts, pattern, strict=True)
        ):
            return True
    return False
