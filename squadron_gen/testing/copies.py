"""Copy a project for the tries of live tests, with no commit later than its own."""

import os
import shutil
import tempfile
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from squadron_gen.lifecycle import git
from squadron_gen.lifecycle.workspace import Workspace
from squadron_gen.project.discovery import files_under

_REFS = ("refs/heads", "refs/remotes", "refs/tags")


class ProjectCopy:
    """The project around the current folder: as it is now, or as a commit has it.

    It is made once in `scratch`, and each try works in a copy of that. It has no remotes,
    so a push goes nowhere.
    """

    def __init__(self, scratch: Path, commit: str | None = None) -> None:
        here = Workspace(Path.cwd().resolve(), os.environ)
        top = git.query(here, "rev-parse", "--show-toplevel")
        self.project = Path(top) if top else here.folder
        self.folder = here.folder.relative_to(self.project)
        self.root = scratch / "copy" / (self.project.name or "project")
        # The files that it is made from, where this version's pipelines are read.
        self.source = scratch / "source" if commit else self.project
        self._outside, self._is_repository = scratch / "outside", bool(top)
        (self.root / self.folder).mkdir(parents=True)
        if commit:
            _check_out(here.at(self.project), commit, self.source)
        if top:
            _copy_history(here.at(self.project), commit or git.head(here), self.root)
        files = set(files_under(self.source)) - {self.source / ".git"}
        for path in files:
            self._copy_file(path, self.root / path.relative_to(self.source), files)
        # An agent's key may be in `.env`, which git is told to ignore.
        if (dotenv := here.path(".env")).is_file():
            (target := self.root / self.folder / ".env").unlink(missing_ok=True)
            shutil.copy2(dotenv, target)

    def _copy_file(self, path: Path, target: Path, files: Collection[Path]) -> None:
        """A link stays one, so that it is known for what it leads to, but to a copy."""
        if not path.is_file():
            return
        target.parent.mkdir(parents=True, exist_ok=True)
        if not path.is_symlink():
            shutil.copy2(path, target)
        elif (real := path.resolve()) in files:
            target.symlink_to(os.path.relpath(real, path.parent))
        else:
            stand_in = self._outside / real.relative_to(real.anchor)
            if not stand_in.exists():
                stand_in.parent.mkdir(parents=True, exist_ok=True)
                shutil.copy2(real, stand_in)
            target.symlink_to(stand_in)

    @contextmanager
    def for_try(self, without: Iterable[Path] = ()) -> Iterator[Path]:
        """The top of a fresh copy. Git does not miss the files that it is `without`."""
        with tempfile.TemporaryDirectory(prefix="squadron-live-") as scratch:
            root = Path(scratch).resolve() / self.root.name
            shutil.copytree(self.root, root, symlinks=True, copy_function=_copy_or_link)
            copy = Workspace(root, os.environ)
            if self._is_repository:
                git.git(copy, "reset", "--quiet")
            for path in map(Path.resolve, without):
                if path.is_relative_to(self.project):
                    name = path.relative_to(self.project).as_posix()
                    (root / name).unlink(missing_ok=True)
                    if self._is_repository:
                        git.query(copy, "update-index", "--skip-worktree", "--", name)
            yield root


def _copy_or_link(source: str, target: str) -> None:
    """Git never changes a pack, and one may be large."""
    if Path(source).match(".git/objects/pack/*"):
        os.link(source, target)
    else:
        shutil.copy2(source, target)


def _check_out(project: Workspace, commit: str, folder: Path) -> None:
    folder.mkdir()
    aside = project.with_env(GIT_INDEX_FILE=str(folder.with_name("index")))
    git.git(aside, "-c", "core.splitIndex=false", "read-tree", commit)
    git.git(aside, "checkout-index", "--all", f"--prefix={folder}/")


def _copy_history(project: Workspace, commit: str | None, root: Path) -> None:
    """Only the objects that lead up to the commit, since a later one may hold the answer."""
    copy = project.at(root)
    hashes = git.git(project, "rev-parse", "--show-object-format").strip()
    git.git(copy, "init", "--quiet", "--template=", f"--object-format={hashes}")
    if branch := git.query(project, "symbolic-ref", "--quiet", "HEAD"):
        git.git(copy, "symbolic-ref", "HEAD", branch)
    if not commit:
        return
    refs, aliases = _refs_up_to(project, commit)
    refs.pop(branch or "", None)
    if (shallow := git.git_path(project, "shallow")).is_file():
        shutil.copy(shallow, root / ".git" / "shallow")
    # A partial clone lacks old files, which are not worth fetching.
    options = ("--quiet", "--revs", "--missing=allow-any")
    tips = "".join(f"{each}\n" for each in {commit, *refs.values()})
    pack = root / ".git" / "objects" / "pack" / "pack"
    git.git(project, "pack-objects", *options, str(pack), stdin=tips)
    updates = "".join(f"update {name} {target}\n" for name, target in refs.items())
    git.git(copy, "update-ref", "--stdin", stdin=updates)
    git.git(copy, "update-ref", "--no-deref", branch or "HEAD", commit)
    for name, target in aliases.items():
        git.git(copy, "symbolic-ref", name, target)


def _refs_up_to(
    project: Workspace, commit: str
) -> tuple[dict[str, str], dict[str, str]]:
    """The refs to copy, and the symbolic ones among them, each with its target.

    A branch that has gone on stands where it parted from the commit. A later tag is left out.
    """

    def listed(choice: str) -> list[list[str]]:
        form = "--format=%(refname) %(objectname) %(symref)"
        rows = git.git(project, "for-each-ref", form, f"{choice}={commit}", *_REFS)
        return [row.split(" ") for row in rows.split("\n") if row]

    earlier, later = listed("--merged"), listed("--no-merged")
    refs = {name: target for name, target, alias in earlier if not alias}
    for name, tip, alias in later:
        is_branch = not (alias or name.startswith("refs/tags/"))
        if is_branch and (fork := git.query(project, "merge-base", commit, tip)):
            refs[name] = fork
    aliases = {name: alias for name, _, alias in (*earlier, *later) if alias in refs}
    return refs, aliases
