"""Take snapshots: git trees of the working files, made with a scratch index.

The user's index and refs are left alone, and no key file becomes an object.
"""

import os
import shutil
import stat
import subprocess
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from squadron_gen.common.errors import UserError
from squadron_gen.common.key_files import KeyFiles
from squadron_gen.lifecycle.git import without_locations
from squadron_gen.lifecycle.git.locations import layout_of
from squadron_gen.lifecycle.workspace import Workspace

SUBMODULE_MODE = "160000"
_OPTIONS = (
    "--no-optional-locks",
    "--literal-pathspecs",
    # Writing an index would otherwise run a hook, and leave files in git's folder.
    *("-c", f"core.hooksPath={os.devnull}"),
    *("-c", "core.splitIndex=false"),
    *("-c", "core.safecrlf=false"),
)
_STATUS = (
    *("status", "--porcelain", "-z", "--no-renames", "--ignore-submodules=dirty"),
    *("--untracked-files=all", "--ignored=matching"),
)
# Git fails on a file that shrinks while it is read.
_TRIES = 3
# Git's answers about where things are, which a run would ask for hundreds of times.
_KNOWN_PATHS: dict[tuple[object, ...], Path] = {}


class Entry(NamedTuple):
    """What a tree or an index has for one path."""

    mode: str
    id: str


class Difference(NamedTuple):
    """None is for a side that lacks the path."""

    old: Entry | None
    new: Entry | None


class Snapshot(NamedTuple):
    """Paths start from the top of the checkout. A folder's ends in a slash."""

    tree: str
    # New or changed, and not taken: key files, unreadable files, other repositories.
    left_out: tuple[str, ...]
    ignored: tuple[str, ...]


def snapshot(
    workspace: Workspace, also: Sequence[str] = (), *, is_kept: bool = True
) -> str:
    """A tree with the files of the workspace's folder as they are now, new ones too.

    `also` names files to take even though git ignores them. Unless the tree
    `is_kept`, its id can only be compared with another.
    """
    with taking_snapshots(workspace, are_kept=is_kept) as snapshots:
        return snapshots.take(also=[workspace.folder / name for name in also]).tree


@contextmanager
def taking_snapshots(
    workspace: Workspace, *, are_kept: bool = True
) -> Iterator["Snapshots"]:
    """For a series, in which each costs only what has changed since the last.

    Unless they `are_kept`, their objects stay out of the repository, where `git gc`
    could remove them, and are gone at the end of the block.
    """
    with tempfile.TemporaryDirectory(prefix="squadron-") as scratch:
        yield Snapshots(workspace, Path(scratch), are_kept=are_kept)


class Snapshots:
    """Those of a workspace's folder. The rest of its checkout is as the index has it."""

    def __init__(self, workspace: Workspace, scratch: Path, *, are_kept: bool) -> None:
        self._env = without_locations(workspace.env)
        self._folder = self.root = workspace.folder.resolve()
        self._scratch, self._index = scratch, scratch / "index"
        self._layout = layout_of(self._folder)
        self.root = self._path("--show-toplevel")
        self.key_files = KeyFiles.load(self._folder)
        self._tree, self._has_index = "", False
        if not are_kept:
            (info := scratch / "objects" / "info").mkdir(parents=True)
            (info / "alternates").write_bytes(bytes(self.git_path("objects")))
            self._env["GIT_OBJECT_DIRECTORY"] = str(info.parent)

    @property
    def users_index(self) -> Path:
        return self.git_path("index")

    def take(
        self,
        *,
        also: Iterable[Path] = (),
        skips: Callable[[str], bool] = lambda path: False,
    ) -> Snapshot:
        """`skips` is asked about each untracked file, and may leave it out."""
        if not self._has_index:
            # With its time, from which git knows which files it has to read again.
            with suppress(FileNotFoundError):
                shutil.copy2(self.users_index, self._index)
            self._has_index = True
        for _ in range(_TRIES - 1):
            with suppress(UserError):
                return self._take(also, skips)
        return self._take(also, skips)

    def _take(self, also: Iterable[Path], skips: Callable[[str], bool]) -> Snapshot:
        rows = self.records(*_STATUS, "--", str(self._folder), index=self._index)
        states = {row[3:]: row[:2] for row in rows if row[1] != " "}
        ignored = tuple(path for path, state in states.items() if state == "!!")
        for file in (path.parent.resolve() / path.name for path in also):
            if file.is_relative_to(self.root) and os.path.isfile(file):
                states[file.relative_to(self.root).as_posix()] = "??"
        taken, removed, left_out = list[str](), list[str](), list[str]()
        for path, state in states.items():
            if state == "!!":
                continue
            if path.endswith("/") or (state == "??" and skips(path)):
                left_out.append(path)
            elif state[1] == "D" and not _is_conflict(state) or self._is_gone(path):
                removed.append(path)
            elif self.key_files.matches(path) or not self._is_readable(path):
                left_out.append(path)
                # No tree can be written while a conflict is in the index.
                removed += [path] if _is_conflict(state) else []
            else:
                taken.append(path)
        self._update(removed, "--force-remove")
        self._update(taken, "--add", "--remove", "--replace")
        if taken or removed or not self._tree:
            self._tree = self.text("write-tree", index=self._index)
        return Snapshot(self._tree, tuple(left_out), ignored)

    def copy_to_scratch(self, tree: str) -> None:
        """Have our own copy of what HEAD lacks.

        Git does not write an object that the repository has, though nothing may refer to
        it there, so that `git gc` would remove it.
        """
        asked = f"{tree}\n"
        with suppress(UserError):
            asked += f"^{self.text('rev-parse', '--verify', 'HEAD^{tree}')}\n"
        name = str(self._scratch / "objects" / "pack" / "pack")
        options = ("--quiet", "--revs", "--window=0", "--compression=0", name)
        self.run("pack-objects", *options, stdin=asked.encode())

    def _is_gone(self, path: str) -> bool:
        """Also if what stands there is nothing that git can hold, such as a pipe."""
        try:
            kind = stat.S_IFMT(os.lstat(self.root / path).st_mode)
        except (FileNotFoundError, NotADirectoryError):
            return True
        except PermissionError:
            return False
        return kind not in (stat.S_IFREG, stat.S_IFLNK, stat.S_IFDIR)

    def _is_readable(self, path: str) -> bool:
        return os.path.islink(file := self.root / path) or os.access(file, os.R_OK)

    def _update(self, paths: Sequence[str], *options: str) -> None:
        if paths:
            self._tree = ""
            arguments = ("update-index", *options, "-z", "--stdin")
            self.run(*arguments, stdin=_joined(paths), index=self._index)

    def differences(self, old: str, new: str) -> dict[str, Difference]:
        """By path, between two trees or commits. A rename counts as both its ends."""
        if old == new:
            return {}
        options = (
            "-r",
            "-z",
            "--no-renames",
            "--no-abbrev",
            "--ignore-submodules=none",
        )
        fields = self.records("diff-tree", *options, old, new)
        found = {}
        for summary, path in zip(fields[::2], fields[1::2], strict=True):
            old_mode, new_mode, old_id, new_id, _ = summary.lstrip(":").split()
            found[path] = Difference(_entry(old_mode, old_id), _entry(new_mode, new_id))
        return found

    def entries(self, tree: str) -> dict[str, Entry]:
        rows = (row.partition("\t") for row in self.records("ls-tree", "-rz", tree))
        return {path: Entry(*about.split()[::2]) for about, _, path in rows}

    def attributes(
        self, paths: Sequence[str], names: Sequence[str], tree: str | None = None
    ) -> dict[str, dict[str, str]]:
        """Those that are set for each path: as the files say now, or as a tree's do."""
        found: dict[str, dict[str, str]] = {path: {} for path in paths}
        if not paths:
            return found
        asking = (
            "check-attr",
            "-z",
            "--stdin",
            *(["--cached"] if tree else []),
            *names,
        )
        with self._index_of({}) as index:
            if tree:
                self.run("read-tree", tree, index=index)
            listed = self.text(
                *asking, stdin=_joined(paths), index=index if tree else None
            )
        fields = iter(listed.split("\0")[:-1])
        for path, name, value in zip(fields, fields, fields, strict=True):
            if value not in ("unspecified", "unset"):
                found[path][name] = value
        return found

    def stored(self, content: bytes, mode: str) -> Entry:
        """Make an object of what is in no snapshot."""
        arguments = ("hash-object", "-w", "--no-filters", "--stdin")
        return Entry(mode, self.text(*arguments, stdin=content))

    def patch(self, differences: Mapping[str, Difference], prefix: str = "") -> bytes:
        """One that `git apply` takes. `prefix` goes before each path."""
        prefixes = (f"--src-prefix=a/{prefix}", f"--dst-prefix=b/{prefix}")
        options = ("--patch", "--binary", "--no-renames", *prefixes)
        if not differences:
            return b""
        return self.run("diff-tree", *options, *self.trees_of(differences))

    def trees_of(self, differences: Mapping[str, Difference]) -> list[str]:
        """The old and the new tree of these paths alone."""
        trees = []
        for side in (0, 1):
            entries = {path: each[side] for path, each in differences.items()}
            with self._index_of(entries) as index:
                trees.append(self.text("write-tree", index=index))
        return trees

    def tree_with(self, tree: str, entries: Mapping[str, Entry | None]) -> str:
        """The tree with these entries in place of its own. None takes a path out."""
        with self._index_of({}) as index:
            self.run("read-tree", tree, index=index)
            self.set_entries(entries, index)
            return self.text("write-tree", index=index)

    def check_out(self, entries: Mapping[str, Entry]) -> None:
        """Write these files, in place of whatever is at their paths."""
        if entries:
            with self._index_of(entries) as index:
                self.run("checkout-index", "--all", "--force", index=index)

    def set_entries(self, entries: Mapping[str, Entry | None], index: Path) -> None:
        """None takes a path out of the index."""
        present = {path: entry for path, entry in entries.items() if entry}
        if absent := [path for path in entries if path not in present]:
            options = ("--force-remove", "-z", "--stdin")
            self.run("update-index", *options, stdin=_joined(absent), index=index)
        if present:
            rows = (f"{mode} {name}\t{path}" for path, (mode, name) in present.items())
            options = ("--replace", "-z", "--index-info")
            self.run("update-index", *options, stdin=_joined(rows), index=index)

    @contextmanager
    def _index_of(self, entries: Mapping[str, Entry | None]) -> Iterator[Path]:
        index = self._scratch / "chosen"
        try:
            self.set_entries({p: entry for p, entry in entries.items() if entry}, index)
            yield index
        finally:
            index.unlink(missing_ok=True)

    def git_path(self, name: str) -> Path:
        """A file in git's folder for this checkout."""
        return self._path("--git-path", name)

    def _path(self, *question: str) -> Path:
        # Any file of settings may move the hooks.
        if not self._layout or question[-1].startswith("hooks"):
            return self.root / self.text("rev-parse", *question)
        is_of_objects = question[-1].startswith("objects")
        objects = self._env.get("GIT_OBJECT_DIRECTORY") if is_of_objects else None
        if (key := (self.root, self._layout, objects, question)) not in _KNOWN_PATHS:
            _KNOWN_PATHS[key] = self.root / self.text("rev-parse", *question)
        return _KNOWN_PATHS[key]

    def text(self, *args: str, stdin: bytes = b"", index: Path | None = None) -> str:
        return os.fsdecode(self.run(*args, stdin=stdin, index=index)).removesuffix("\n")

    def records(self, *args: str, index: Path | None = None) -> list[str]:
        """What a command prints with `-z`."""
        return os.fsdecode(self.run(*args, index=index)).split("\0")[:-1]

    def run(self, *args: str, stdin: bytes = b"", index: Path | None = None) -> bytes:
        """Git, in bytes, since a file's name need not be UTF-8."""
        # Only a command that is given an index writes one.
        options = _OPTIONS if index else _OPTIONS[:2]
        try:
            done = subprocess.run(
                ["git", *options, *args],
                cwd=self.root,
                env=self._env | ({"GIT_INDEX_FILE": str(index)} if index else {}),
                input=stdin,
                capture_output=True,
                check=False,
                # Ctrl-C must not cut off the putting back of a file.
                start_new_session=True,
            )
        except OSError as error:
            raise UserError(f"git cannot be run in {self.root}: {error}") from None
        if done.returncode:
            cause = done.stderr.decode(errors="replace").strip()
            raise UserError(f"git {args[0]} failed in {self.root}: {cause}")
        return done.stdout


def _is_conflict(state: str) -> bool:
    return "U" in state or state in ("AA", "DD")


def _entry(mode: str, name: str) -> Entry | None:
    return Entry(mode, name) if int(mode) else None


def _joined(records: Iterable[str]) -> bytes:
    return b"".join(os.fsencode(each) + b"\0" for each in records)
