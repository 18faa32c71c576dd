"""Find known secrets and private keys in what is about to be committed or pushed."""

import os
import re
import stat
import subprocess
from collections.abc import Iterable, Mapping
from functools import cached_property, partial
from typing import IO

from squadron_gen.common.errors import UserError
from squadron_gen.common.masking import MASK, Masker
from squadron_gen.common.processes import unnamed_file
from squadron_gen.lifecycle import git
from squadron_gen.lifecycle.workspace import Workspace

_CHUNK_BYTES = 1 << 20
_LONGEST_KEY = 20_000
# Shorter lines of a secret, such as its first and last, stand in harmless files too.
_SHORTEST_LINE = 40
_KEY_START = r"-----BEGIN [A-Z0-9 ]*PRIVATE KEY(?: BLOCK)?-----"
_KEY_LINE = r"[A-Za-z0-9+/]{60,}"
# Code that only names the first line has no key after it.
_PRIVATE_KEY = re.compile(
    rf"{_KEY_START}(.{{,300}}?{_KEY_LINE}.{{,{_LONGEST_KEY}}}?)-----END", re.DOTALL
)
_IN_NAME = " in its name: "
_SOURCES = re.compile(r"\A(?:~|(?:earlier|env|args|dotenv\d+)\.)+|\.\d+\Z")


class SecretFound(UserError):
    """Nothing was committed or pushed."""


class Scanner:
    """A value that the commit `base` has anywhere is no news, and so is let through."""

    def __init__(self, workspace: Workspace, base: str | None) -> None:
        self._workspace, self.base = workspace, base
        self.secrets = workspace.secrets
        self._names = {
            value: name for name, value in reversed([*workspace.secrets.items()])
        }
        self._masker = Masker(self._names, shortest_line=_SHORTEST_LINE)
        self._in_base: dict[str, bool] = {}

    def in_text(self, text: str) -> str | None:
        """What it holds, in words that do not give it away."""
        for spelt, found in self._masker.find(text):
            plain = found._replace(spelling=0).text()
            if not (self._base_has(plain) or self._base_has(spelt)):
                return _describe(self._names[found.secret])
        for body in _PRIVATE_KEY.findall(text):
            lines = re.findall(_KEY_LINE, re.sub(r"\\+[nr]", "\n", body))
            if lines and not self._base_has("\n".join(lines)):
                return "a private key"
        return None

    def in_files(self, paths: Iterable[str]) -> dict[str, str]:
        """What each holds, for those of the workspace's files that hold something."""
        found = {}
        for path in paths:
            if (
                (what := self.in_name(path))
                or (what := self._in_file(path))
                and not self._is_filtered(path)
            ):
                found[path] = what
        return found

    def in_name(self, path: str) -> str | None:
        """The same for a file's path, which no filter encrypts."""
        what = self.in_text(path)
        return what and f'{what}{_IN_NAME}"{self.masked(path)}"'

    def masked(self, path: str) -> str:
        return self._masker(path)

    def in_objects(self, ids: Iterable[str]) -> dict[str, str]:
        """The same for git's objects."""
        if not (asked := "".join(f"{id}\n" for id in ids)):
            return {}
        workspace, found = self._workspace, {}
        with (
            unnamed_file(asked) as source,
            subprocess.Popen(
                ["git", "cat-file", "--batch"],
                cwd=workspace.folder,
                env=workspace.env,
                stdin=source,
                stdout=subprocess.PIPE,
            ) as process,
        ):
            assert process.stdout
            while header := process.stdout.readline().decode().split():
                id, _, *size = header
                # Each object is followed by a line end. A submodule's commit is missing.
                if size and (what := self._in_stream(process.stdout, int(size[0]) + 1)):
                    found[id] = what
        if process.returncode:
            raise UserError(f"git cat-file failed in {workspace.folder}")
        return found

    def _in_file(self, path: str) -> str | None:
        file = self._workspace.folder / path
        try:
            status = file.lstat()
        except (FileNotFoundError, NotADirectoryError):
            return None
        if stat.S_ISLNK(status.st_mode):
            return self.in_text(os.readlink(file))
        if not stat.S_ISREG(status.st_mode):
            return None
        try:
            with file.open("rb") as stream:
                return self._in_stream(stream, status.st_size)
        except FileNotFoundError:
            return None
        except OSError as error:
            raise UserError(f"cannot read {file}: {error.strerror}") from None

    def _in_stream(self, stream: IO[bytes], size: int) -> str | None:
        """It reads all `size` bytes, a chunk at a time."""
        overlap = max(4 * self._masker.longest, _LONGEST_KEY)
        what, window = None, b""
        while size > 0 and (chunk := stream.read(min(size, _CHUNK_BYTES))):
            size, window = size - len(chunk), window[-overlap:] + chunk
            what = what or self.in_text(window.decode(errors="replace"))
        return what

    def _is_filtered(self, path: str) -> bool:
        """Whether git stores other bytes than the file's, as git-crypt has it do."""
        ask = partial(git.query, self._workspace)
        name = (ask("check-attr", "-z", "filter", "--", path) or "\0").split("\0")[-2]
        # Git LFS uploads the file as it is.
        return name != "lfs" and bool(ask("config", "--get", f"filter.{name}.clean"))

    def _base_has(self, text: str) -> bool:
        if self.base and text not in self._in_base:
            search = ("grep", "--quiet", "--fixed-strings", "--all-match", "-f", "-")
            # On stdin, since any user of the machine can see a program's arguments.
            done = self._workspace.run(["git", *search, self.base, "--", ":/"], text)
            self._in_base[text] = done.exit_code == 0 or text in self._paths_in_base
        return self._in_base.get(text, False)

    @cached_property
    def _paths_in_base(self) -> str:
        options = ("-r", "--name-only", "--full-tree", self.base or "")
        return "\0".join(git.paths(self._workspace, "ls-tree", *options))


def _describe(name: str) -> str:
    name = _SOURCES.sub("", name)
    if name.startswith("git."):
        return "a credential from git's settings"
    return "a key from the run's arguments" if "-" in name else f"the secret {name}"


def in_words(findings: Mapping[str, str]) -> str:
    """For what was found, by path. A path that holds a secret is only given masked."""
    said = [
        f"a file holds {what}" if _IN_NAME in what else f'"{path}" holds {what}'
        for path, what in sorted(findings.items())
    ]
    more = [f"{len(said) - 5} more files hold one"] if said[5:] else []
    return ", and ".join([*said[:5], *more])


def masked(workspace: Workspace, text: str) -> str:
    """With the mask in place of the known secrets and of any private key."""
    text = _PRIVATE_KEY.sub(lambda key: key[0].replace(key[1], f" {MASK} "), text)
    return Masker(workspace.secrets.values())(text)


def is_private_key(path: os.PathLike[str]) -> bool:
    """Whether a file is one, and not just has one in it."""
    if os.path.islink(path) or not os.path.isfile(path):
        return False
    try:
        with open(path, "rb") as file:
            start = file.read(400).decode("utf-8-sig", "replace").lstrip()
    except OSError:
        return False
    return bool(re.match(rf"{_KEY_START}.{{,300}}?{_KEY_LINE}", start, re.DOTALL))
