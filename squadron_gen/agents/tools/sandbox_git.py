"""Let Git work in a sandbox without showing the keys in its settings and its history."""

import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from squadron_gen.agents.tools.sandbox_limits import git_output

# Where the sandbox has the text of `without_diffs`.
ATTRIBUTES = "/.gitattributes"
# What Git needs to read a repository as it does outside. Anything else may be a key.
_KEPT = re.compile(
    r"core\.(?!askpass|sshcommand|gitproxy)\w+|(extensions|index|status|safe)\.\w+"
    r"|user\.(name|email)|diff\.\w+|filter\..+\.(clean|smudge|process|required)"
    r"|branch\..+\.(remote|merge)|submodule\.(.+\.)?(url|active|ignore)"
    r"|remote\.[^@]+\.(url|pushurl|fetch|promisor|partialclonefilter)"
)
_LOGIN_IN_URL = re.compile(r"(?<=://)[^/]*@|\?.*", re.DOTALL)
_SETTINGS_NAMES = ("config", "config.worktree")
# A shorter line of a key file, such as a closing brace, is found in other files too.
_SHORTEST_KEY_LINE = 16
_MOST_KEY_BYTES = 100_000


def settings_files(git_folder: Path) -> Iterator[Path]:
    """Those of a repository, of its submodules and of its worktrees."""
    for parent, folders, names in os.walk(git_folder):
        if "HEAD" in names:
            folders[:] = set(folders).intersection(("modules", "worktrees"))
            yield from (Path(parent, name) for name in _SETTINGS_NAMES if name in names)


def harmless_settings(file: Path, path: str) -> str:
    """The text of a file of settings, less all that may be a key. `path` finds Git."""
    listing = git_output(Path("/"), path, "config", "--file", str(file), "--list", "-z")
    sections = []
    for entry in listing.split("\0"):
        name, has_value, value = entry.partition("\n")
        if _KEPT.fullmatch(name):
            section, _, rest = name.partition(".")
            subsection, _, key = rest.rpartition(".")
            header = f"{section} {_quoted(subsection)}" if subsection else section
            value = _LOGIN_IN_URL.sub("", value) if "://" in value else value
            line = f"{key} = {_quoted(value)}" if has_value else key
            sections.append(f"[{header}]\n\t{line}\n")
    return "".join(sections) + f"[core]\n\tattributesFile = {ATTRIBUTES}\n"


def tracked_files(repository: Path, path: str) -> set[str]:
    """Their whole paths."""
    names = git_output(repository, path, "ls-files", "-z").split("\0")
    return {os.path.join(repository, name) for name in names if name}


def without_diffs(files: Iterable[Path]) -> str:
    """Attributes under which Git says only that these files differ.

    A hidden file is empty, so `git diff` would show all its lines as removed.
    """
    names = (re.sub(r"[^\w.-]", "?", file.name) for file in files)
    return "".join(f"{name} -diff\n" for name in sorted(names))


def key_lines(files: Iterable[Path]) -> set[str]:
    """The lines to mask, should a command print these files from a commit."""
    lines: set[str] = set()
    for path in files:
        if path.is_file() and os.access(path, os.R_OK):
            with path.open(encoding="utf-8-sig", errors="replace") as file:
                lines.update(map(str.strip, file.readlines(_MOST_KEY_BYTES)))
    return {line for line in lines if len(line) >= _SHORTEST_KEY_LINE}


def _quoted(text: str) -> str:
    escaped = re.sub(r'["\\]', r"\\\g<0>", text).replace("\n", "\\n")
    return f'"{escaped}"'
