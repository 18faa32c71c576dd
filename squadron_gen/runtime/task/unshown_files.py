"""Keep what an outsider's text has written, and no gate shows, from the steps after a gate.

A gate clears the edits in its checkout, but its patch lacks the files that git ignores,
among others. So each step that the text may steer is watched, and such files are moved
away before a step begins for which the proof has counted on a gate.
"""

import json
import os
import re
import secrets
import shutil
import stat
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import TypeAlias
from urllib.parse import unquote

from filelock import FileLock

from squadron_gen.common.action_kinds import Trait
from squadron_gen.common.errors import UserError
from squadron_gen.common.exposure import ALL_INSIDE, ANY_TURN, WRITTEN_FILES
from squadron_gen.common.files import replace_file
from squadron_gen.common.folders import root_of, state_dir
from squadron_gen.common.key_files import KeyFiles
from squadron_gen.lifecycle import git
from squadron_gen.lifecycle.git.file_kinds import is_cache
from squadron_gen.lifecycle.git.merging import short_list
from squadron_gen.lifecycle.git.run_change import path_key
from squadron_gen.lifecycle.git.secret_scan import Scanner
from squadron_gen.lifecycle.git.unshown import files_in_view, put_back, unread_programs
from squadron_gen.lifecycle.workspace import Workspace
from squadron_gen.runtime.task.context import Action, TaskContext
from squadron_gen.runtime.task.project.git import (
    AddWorktree,
    MergeWorktree,
)
from squadron_gen.runtime.values import addresses

# By whole path, what tells that a file has changed. A folder has nothing.
_Listing: TypeAlias = dict[str, list[int]]
# These run nothing from the checkout, and give none of it to a model.
_HARMLESS = Trait.FORGE | Trait.PURE | Trait.INTERNAL


@contextmanager
def minding_unshown_files(
    context: TaskContext, action: Action, *, is_confirmed_call: bool
) -> Iterator[None]:
    """Around an action. Raises UserError if it must not begin."""
    exposures = context.step_env.exposures
    if not (folder := _folder_used(context, action)):
        yield
        return
    root, address = root_of(folder) or folder, context.address
    own = state_dir() / WRITTEN_FILES / context.notes.run_id
    logs = [_WrittenFiles(own / str(number)) for number in range(len(exposures))]
    # That comes before a gate asks, and so on the files as they were written.
    is_check_again = context.step_env.is_check_again
    for exposure, log in zip(exposures, logs, strict=True):
        is_reader = is_check_again or is_among(address, exposure.readers)
        runs_tool = is_confirmed_call and is_among(address, exposure.confirming)
        # A phase is a reader, but its commit runs hooks after the checkpoint.
        if runs_tool or action.kind.has(Trait.COMMITS) or not is_reader:
            with log.taken(root) as paths:
                _move_unshown(context, root, folder, paths)
    with ExitStack() as stack:
        for exposure, log in zip(exposures, logs, strict=True):
            if is_among(address, exposure.writers) or (is_check_again and log.has_any):
                stack.enter_context(log.watching(root))
        yield


def written_keys(
    run: str, checkouts: Mapping[str, Workspace], *, with_ignored: bool
) -> dict[str, list[str]]:
    """For another worker: by exposure, a hash of each path that has yet to be looked at.

    `checkouts` are under names that are the same on every worker.
    """
    found: dict[str, list[str]] = {}
    for folder in sorted((state_dir() / WRITTEN_FILES / run).glob("[0-9]*")):
        for name, checkout in checkouts.items():
            root = checkout.folder.resolve()
            written = _WrittenFiles(folder).below(root)
            paths = {os.path.relpath(path, root) for path in written}
            if paths and not with_ignored:
                # A worktree may have been removed since it was listed.
                paths &= files_in_view(checkout) if root.is_dir() else set()
            if keys := sorted(path_key(f"{name}/{path}") for path in paths):
                found.setdefault(folder.name, []).extend(keys)
    return found


def restore_written(
    run: str, checkouts: Mapping[str, Workspace], keys: Mapping[str, Sequence[str]]
) -> None:
    """Take what `written_keys` gave on another worker, in place of this one's lists."""
    own = state_dir() / WRITTEN_FILES / run
    if own.exists():
        shutil.rmtree(own)
    paths: dict[str, str] = {}
    for name, checkout in checkouts.items() if keys else ():
        root = checkout.folder.resolve()
        for path in _listing(root):
            paths[path_key(f"{name}/{os.path.relpath(path, root)}")] = path
    for number, wanted in keys.items():
        there = [paths[key] for key in wanted if key in paths]
        _store_paths(own / number / "restored.json", there)


def _folder_used(context: TaskContext, action: Action) -> Path | None:
    """Where the action may run a file, or give one to a model. Hooks count."""
    if isinstance(action, AddWorktree):
        return action.base.path.resolve()
    # Its subclasses leave the work unmerged, and run no hook.
    if type(action) is MergeWorktree:
        return action.tree.path.resolve() if action.tree.path.is_dir() else None
    return None if action.kind.has(_HARMLESS) else context.folder(action.cwd).resolve()


def is_among(address: str, paths: Sequence[str]) -> bool:
    segments = addresses.without_counts(address).partition("!")[0].split("/")
    own = "".join(f"{unquote(each)}\n" for each in segments)
    patterns = ("".join(map(_pattern_of, path.split("/"))) for path in paths)
    return any(re.fullmatch(pattern, own) for pattern in patterns)


def _pattern_of(segment: str) -> str:
    if segment in (ANY_TURN, ALL_INSIDE):
        return r".*\n" if segment == ANY_TURN else r"(.*\n)*"
    # A step with rounds or several tasks stands in a container of its own id.
    name = unquote(segment)
    ids = "|".join(map(re.escape, {name, name.rsplit(" ", 1)[0]}))
    return rf"(({ids})\n)*{re.escape(name)}\n"


class _WrittenFiles:
    """What an exposure's writers have written. It is on disk, since a gate ends the pass."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    @property
    def has_any(self) -> bool:
        return any(self._folder.glob("*.json"))

    def below(self, root: Path) -> set[str]:
        entries = self._folder.glob("*.json")
        written = (path for entry in entries for path in _paths_in(entry, root))
        return {path for path in written if path.startswith(f"{root}{os.sep}")}

    @contextmanager
    def watching(self, root: Path) -> Iterator[None]:
        """If the process is killed, the first listing is left to be compared later."""
        entry = self._folder / f"{secrets.token_hex(8)}.json"
        before = _listing(root)
        replace_file(entry, json.dumps({"root": str(root), "before": before}).encode())
        try:
            yield
        finally:
            _store_paths(entry, _written_since(root, before))

    @contextmanager
    def taken(self, root: Path) -> Iterator[set[str]]:
        """Those below `root`, which are forgotten unless the block fails."""
        if not self._folder.is_dir():
            yield set()
            return
        with FileLock(self._folder / "lock"):
            entries = {e: _paths_in(e, root) for e in self._folder.glob("*.json")}
            written = {path for paths in entries.values() for path in paths}
            own = {path for path in written if path.startswith(f"{root}{os.sep}")}
            yield own
            for entry, paths in entries.items():
                if not own.isdisjoint(paths):
                    _store_paths(entry, [path for path in paths if path not in own])


def _store_paths(entry: Path, paths: list[str]) -> None:
    if paths:
        replace_file(entry, json.dumps({"paths": paths}).encode())
    else:
        entry.unlink(missing_ok=True)


def _paths_in(entry: Path, root: Path) -> list[str]:
    try:
        content = json.loads(entry.read_bytes())
    except FileNotFoundError:
        return []
    if "paths" in content:
        return list(content["paths"])
    # In another checkout, the step may still be at work.
    is_here = Path(content["root"]) == root
    return _written_since(root, content["before"]) if is_here else []


def _written_since(root: Path, before: _Listing) -> list[str]:
    key_files = KeyFiles.load(root)
    return [
        path
        for path, stamp in _listing(root).items()
        # No step can change a key file, so a person has.
        if before.get(path) != stamp
        and not (path in before and key_files.matches(path))
    ]


def _listing(root: Path) -> _Listing:
    """It follows no link. A folder that cannot be read counts as one file."""
    homes = filter(None, [state_dir(), os.environ.get("PREFECT_HOME")])
    ours = set(map(os.path.realpath, homes))
    found: _Listing = {}
    waiting = [str(root)]
    while waiting:
        with suppress(FileNotFoundError):
            status = os.lstat(path := waiting.pop())
            is_folder = stat.S_ISDIR(status.st_mode)
            if is_folder and os.access(path, os.R_OK | os.X_OK):
                found[path] = []
                inside = (f"{path}/{n}" for n in os.listdir(path) if n != ".git")
                waiting += (each for each in inside if each not in ours)
            elif not is_folder or status.st_uid == os.getuid():
                # No program can set the last of these.
                found[path] = [status.st_ino, status.st_size, status.st_ctime_ns]
    return found


def _move_unshown(
    context: TaskContext, root: Path, folder: Path, written: Collection[str]
) -> None:
    if not written:
        return
    # Listed afresh, since a folder on the way to a file may have become a link.
    now, start = _listing(root), context.start
    names = {os.path.relpath(path, root): now[path] for path in written if path in now}
    files = {name for name, stamp in names.items() if stamp}
    if start and Path(start.root) == root:
        files -= start.output_files | start.own_files
    else:
        start = None
    if not files:
        return
    workspace = Workspace(root, git.without_locations(os.environ), start=start)
    if not root_of(root) or (folder != root and git.ignored(workspace, [str(folder)])):
        raise UserError(
            f"a step that an outsider's text reaches wrote {short_list(sorted(files))},"
            f" and no gate can show that, since git does not follow {folder}."
            ' Work in a repository, or accept the risk with "trusts" on this step'
        )
    in_view = files & files_in_view(workspace)
    withheld: Collection[str] = ()
    if context.step_env.is_own_clone:
        # A worker's snapshots are pushed, so they lack the files that hold a secret.
        knowing = replace(workspace, secrets=context.all_secrets())
        withheld = Scanner(knowing, git.head(workspace)).in_files(in_view)
    programs = unread_programs(workspace, in_view, withheld)
    moved = sorted((files - in_view) | programs.keys())
    aside = state_dir() / "left-out" / f"{context.notes.run_id}-{secrets.token_hex(4)}"
    for name in moved:
        (aside / name).parent.mkdir(parents=True, exist_ok=True)
        _move(root / name, aside / name)
    emptied = {str(each) for name in moved for each in Path(name).parents}
    for name in sorted(emptied & names.keys(), reverse=True):
        with suppress(OSError):
            (root / name).rmdir()
    put_back(workspace, programs)
    if noted := [name for name in moved if not is_cache(name)]:
        context.warn(
            f"a step that an outsider's text reaches wrote {short_list(noted)}, which no"
            f" gate shows. That has moved to {aside}"
        )


def _move(path: Path, target: Path) -> None:
    """Whatever modes the step has left on it and its folder."""
    mode = path.lstat().st_mode
    if stat.S_ISSOCK(mode) or stat.S_ISFIFO(mode):
        return
    for folder in [path.parent, path] if stat.S_ISDIR(mode) else [path.parent]:
        if not os.access(folder, os.R_OK | os.W_OK | os.X_OK):
            folder.chmod(folder.stat().st_mode | stat.S_IRWXU)
    shutil.move(path, target)
