"""Find what a sandbox hides or keeps from change in and around its working folder."""

import os
import re
import secrets
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from squadron_gen.agents.protocol import AgentError
from squadron_gen.common.key_files import file_identity
from squadron_gen.common.processes import run_process

_MOST_LINKS = 40


@dataclass
class Limits:
    """Real paths. Only those below `root` could be changed at all."""

    root: Path
    hidden: set[Path] = field(default_factory=set)
    read_only: set[Path] = field(default_factory=set)
    # Folders that cannot be read, and so may hold anything. They are hidden too.
    locked: set[Path] = field(default_factory=set)
    # The links that lead to any of those, with their text. No mount can cover a link.
    links: dict[Path, str] = field(default_factory=dict)
    # What Git or a later step would obey, with whether it exists.
    obeyed: dict[Path, bool] = field(default_factory=dict)

    def hide(self, path: Path) -> None:
        self.hidden.add(self._followed(path))

    def protect(self, path: Path) -> None:
        real = self._followed(path)
        self.read_only.add(real)
        self.obeyed[real] = os.path.exists(real)

    def survey(self, folder: Path, is_key_file: Callable[[str], bool]) -> list[Path]:
        """Take in all that is below `folder`. Returns the repositories there."""
        repositories, waiting = [], [str(folder)]
        passed_over = set(map(str, self.hidden))
        while waiting:
            parent = waiting.pop()
            try:
                os.stat(f"{parent}/.")
                with os.scandir(parent) as listing:
                    entries = list(listing)
            except (FileNotFoundError, NotADirectoryError):
                continue  # Another step has just removed it.
            except OSError:
                self.locked.add(Path(parent))
                self.hide(Path(parent))
                continue
            for entry in entries:
                if entry.name == ".git":
                    self.protect(Path(entry))
                    repositories.append(Path(parent))
                elif entry.is_dir(follow_symlinks=False):
                    waiting += [] if entry.path in passed_over else [entry.path]
                elif entry.name == ".env":
                    self.guard_dotenv(Path(entry), is_key_file)
                elif is_key_file(entry.path):
                    self._hide_key_file(Path(entry))
                elif not (entry.is_symlink() or entry.is_file()):
                    # A socket or a pipe leads to a process outside.
                    self.hide(Path(entry))
        return repositories

    def guard_dotenv(self, path: Path, is_key_file: Callable[[str], bool]) -> None:
        """Even one that may be read stays as it is, since it says where keys are sent."""
        # A folder of that name is a virtual environment.
        if os.path.lexists(path) and not os.path.isdir(path):
            self.protect(path)
            if is_key_file(str(path)):
                self.hide(path)

    def _hide_key_file(self, path: Path) -> None:
        if not os.path.isdir(path):
            self.hide(path)

    def hide_hard_links(self, folder: Path) -> None:
        """Hide the other names that hidden files have below `folder`."""
        linked = (p for p in self.hidden if os.path.isfile(p) and p.stat().st_nlink > 1)
        if identities := set(filter(None, map(file_identity, linked))):
            paths = (
                Path(at, name) for at, _, names in os.walk(folder) for name in names
            )
            self.hidden |= {
                real_path(p) for p in paths if file_identity(p) in identities
            }

    def hides(self, real: Path) -> bool:
        return self._covers(self.hidden, real)

    def protects(self, real: Path) -> bool:
        return self._covers(self.hidden | self.read_only, real)

    def undo(self, survey: Callable[[], "Limits"]) -> list[str]:
        """Take back the changes that no mount could prevent, and say which they were."""
        try:
            after, opened = survey(), set[Path]()
            while locked := {
                *filter(self._is_inside, after.locked - self.locked - opened)
            }:
                for folder in locked:
                    _open_up(folder)
                after, opened = survey(), opened | locked
            return self._put_back(after)
        except OSError as error:
            cause = f"what a sandboxed command changed cannot be checked: {error}"
            raise AgentError(cause) from None

    def _put_back(self, after: "Limits") -> list[str]:
        relinked = {
            link: text
            for link, text in self.links.items()
            if self._is_inside(link) and _link_text(link) != text
        }
        # Where a new link leads is no fault of that file's.
        known = self.obeyed.keys() | self.links.keys()
        made = {
            path
            for path in (after.obeyed.keys() | after.links.keys()) - known
            if path.name in (".git", ".env")
        }
        for path in (each for each, existed in self.obeyed.items() if not existed):
            made |= {path, *filter(os.path.islink, path.parents)}
        notes = []
        for path in sorted(filter(self._is_inside, {*relinked, *made}), reverse=True):
            name = path.relative_to(self.root)
            if os.path.lexists(path):
                aside = f"refused-{secrets.token_hex(4)}{path.name}"
                _open_up(path.parent)
                path.rename(path.with_name(aside))
                notes.append(f"the sandbox may not make {name}, so it is now {aside}")
            if path in relinked:
                _open_up(path.parent)
                path.symlink_to(relinked[path])
                notes.append(f"the link {name} has been put back")
        return notes

    def _is_inside(self, path: Path) -> bool:
        return self.root in path.parents and path.parent == real_path(path.parent)

    def _covers(self, paths: set[Path], real: Path) -> bool:
        if not real.is_relative_to(self.root):
            return False
        depth = len(real.parts) - len(self.root.parts)
        return not paths.isdisjoint((real, *real.parents)[:depth])

    def _followed(self, path: Path) -> Path:
        self.links |= links_to(path)
        return real_path(path)


def git_folders(repository: Path, path: str) -> list[Path]:
    """A worktree or a submodule has them elsewhere. `path` is where Git is found."""
    places = _git(repository, path, "rev-parse", "--git-dir", "--git-common-dir")
    return [repository / line for line in places.splitlines()]


def git_paths(repository: Path, path: str) -> Iterator[Path]:
    """Its Git folders, its hooks and its files of settings, wherever they are."""
    yield from git_folders(repository, path)
    for line in _git(repository, path, "rev-parse", "--git-path", "hooks").splitlines():
        hooks = repository / line
        # Husky's hooks, in `.husky/_`, run the scripts of the folder above.
        yield hooks.parent if hooks.name == "_" else hooks
        yield from filter(os.path.islink, hooks.glob("*"))
    yield from git_settings(repository, path)


def git_settings(repository: Path, path: str) -> Iterator[Path]:
    """The files that its settings come from, or would if they existed."""
    listing = _git(repository, path, "config", "--list", "--show-origin", "-z")
    fields = listing.split("\0")
    for origin, setting in zip(fields[::2], fields[1::2], strict=False):
        yield (file := repository / origin.removeprefix("file:"))
        name, _, value = setting.partition("\n")
        if re.fullmatch(r"include(if\..*)?\.path", name):
            yield file.parent / os.path.expanduser(value)


def trusted_path(env: Mapping[str, str], root: Path) -> str:
    """PATH, without the folders in which an agent that works in `root` could write."""
    folders = map(Path, filter(os.path.isabs, os.get_exec_path(env)))
    return os.pathsep.join(str(each) for each in folders if not passes(each, root))


def passes(path: Path, root: Path) -> bool:
    """Whether it, or a link on the way to it, is in `root`."""
    return any(each.is_relative_to(root) for each in (real_path(path), *links_to(path)))


def real_path(path: Path) -> Path:
    return Path(os.path.realpath(path))


def links_to(path: Path) -> dict[Path, str]:
    """Each link that is followed on the way to an absolute path, with its text."""
    links: dict[Path, str] = {}
    here, parts, followed = Path("/"), list(path.parts), 0
    while parts and followed < _MOST_LINKS:
        here = Path(os.path.normpath(here / parts.pop(0)))
        if (text := _link_text(here)) is not None:
            links[here], followed = text, followed + 1
            here, parts = here.parent, [*Path(text).parts, *parts]
    return links


def git_output(folder: Path, path: str, *arguments: str) -> str:
    """What Git prints, or nothing if it fails. `path` is where Git is found."""
    env = {"PATH": path, "HOME": os.environ.get("HOME", "")}
    done = run_process(["git", *arguments], cwd=folder, env=env, timeout=30)
    return done.stdout if done.exit_code == 0 else ""


def _git(repository: Path, path: str, *arguments: str) -> str:
    if not os.path.exists(repository / ".git"):
        return ""
    return git_output(repository, path, *arguments)


def _link_text(path: Path) -> str | None:
    return os.readlink(path) if os.path.islink(path) else None


def _open_up(folder: Path) -> None:
    if not os.access(folder, os.R_OK | os.W_OK | os.X_OK):
        folder.chmod(folder.stat().st_mode | 0o700)
