"""Read a repository's conventions for agents: `AGENTS.md`, or else `CLAUDE.md`."""

import os
from pathlib import Path

from squadron_gen.agents.adapters.program_files import IMPORT
from squadron_gen.common.errors import UserError
from squadron_gen.common.file_views import FileView
from squadron_gen.common.files import decode_text
from squadron_gen.common.folders import root_of, state_path
from squadron_gen.lifecycle import git
from squadron_gen.lifecycle.git.base_files import base_files
from squadron_gen.lifecycle.git.run_change import start_of
from squadron_gen.lifecycle.workspace import Workspace

# The first of these that a folder has is the one that counts.
_NAMES = ("AGENTS.md", "CLAUDE.md", ".claude/CLAUDE.md")
_MOST_FILES = 100


def possible_files(workspace: Workspace) -> list[Path]:
    """Where the conventions for the workspace's folder may be."""
    folder = workspace.folder.resolve()
    folders = _folders(root_of(folder) or folder, folder)
    return [each / name for each in folders for name in _NAMES]


def read_conventions(workspace: Workspace, files: FileView) -> list[tuple[str, str]]:
    """Each file's name and text, from the top of the repository down to the folder."""
    folder = workspace.folder.resolve()
    return _Reader(workspace, files, root_of(folder) or folder).read(folder)


def conventions_at_start(
    workspace: Workspace, folder: Path, began: float
) -> list[tuple[str, str]]:
    """Those for `folder`, as the run found them. `workspace` has the run's start.

    With no snapshot of that, a file that was written after the time `began` is left out.
    """
    folder = folder.resolve()
    if not (start := start_of(workspace)):
        top = root_of(folder) or folder
        return _Reader(workspace, FileView(), top, began).read(folder)
    top = Path(start.root)
    paths = [each / name for each in _folders(top, folder) for name in _NAMES]
    # The view costs a snapshot, which a repository with no such file is spared.
    if not any(map(os.path.lexists, paths)):
        names = (path.relative_to(top).as_posix() for path in paths)
        asking = "--literal-pathspecs", "ls-tree", "--full-tree", start.tree, "--"
        if git.query(workspace, *asking, *names) in ("", None):
            return []
    return _Reader(workspace, base_files(workspace), top).read(folder)


def _folders(top: Path, folder: Path) -> list[Path]:
    around = (folder, *folder.parents)
    return [each for each in reversed(around) if each.is_relative_to(top)]


class _Reader:
    def __init__(
        self,
        workspace: Workspace,
        files: FileView,
        top: Path,
        began: float | None = None,
    ) -> None:
        self._workspace, self._files, self._top = workspace, files, top
        self._began = began
        self._warn = workspace.warn
        # By where each file really is, so that a link to another adds nothing.
        self._found: dict[Path, tuple[str, str]] = {}

    def read(self, folder: Path) -> list[tuple[str, str]]:
        for each in _folders(self._top, folder):
            for name in _NAMES:
                if self._take(each / name):
                    break
        return list(self._found.values())

    def _take(self, path: Path) -> bool:
        """Add the file and those that it imports. False if it has nothing to give."""
        if len(self._found) >= _MOST_FILES or not self._files.is_file(path):
            return False
        if (real := self._files.real(path)) in self._found:
            return True
        name = os.path.relpath(path, self._top)
        try:
            text = self._text(path, real)
        except (UserError, OSError) as error:
            reason = error.strerror if isinstance(error, OSError) else error
            self._warn(f"no model is shown {name}: {reason}")
            return False
        if not text:
            return False
        if "\ufffd" in text:
            self._warn(f"some characters of {name} are lost; save it as UTF-8")
        self._found[real] = name, text
        for imported in IMPORT.findall(text):
            self._take(path.parent / imported)
        return True

    def _text(self, path: Path, real: Path) -> str:
        if not real.is_relative_to(self._top):
            raise UserError("it leads out of the repository")
        is_internal = ".git" in real.relative_to(self._top).parts
        state = state_path().resolve()
        # A run's own worktrees are in the folder for local state.
        is_state = real.is_relative_to(state) and not self._top.is_relative_to(state)
        if is_internal or is_state or self._is_key_file(path, real):
            raise UserError("it may hold keys")
        written = (os.lstat(each).st_ctime for each in (path, real))
        if self._began and max(written) > self._began:
            raise UserError("it has changed since the run began")
        text = decode_text(self._files.read_bytes(path))
        if "\0" in text:
            raise UserError("it is not UTF-8 text; save it as UTF-8")
        return text.strip()

    def _is_key_file(self, path: Path, real: Path) -> bool:
        # On disk, a path that differs may since have become a link to anything.
        names = [real] if self._files.differs(path) else [real, path]
        return any(self._workspace.hides(str(each)) for each in names)
