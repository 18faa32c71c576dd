"""Lay out the files that a sandboxed command sees, as bubblewrap's options.

- The working folder is writable, as far as `writes` allows. So is a `/tmp` of the
  sandbox's own, which lasts for the step, for one try of a poll, or for one call of a
  tool.
- The system's folders, the programs on `PATH` and the rest of the repository are
  read-only. So are `.git`, Git's hooks and settings wherever they are, a virtual
  environment that is in use, and the project's protected paths.
- The home folder, Squadron Gen's state, sockets, and what only root may read in `/etc`
  are hidden.
- A key file reads as empty, and cannot be changed or removed. If the project's tests
  need one, such as a certificate for testing, name it in `allowKeyFiles` or take it off
  the list with the setting `key_files`.
"""

import os
import pwd
import stat
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cache, cached_property
from pathlib import Path

from squadron_gen.agents.protocol import Request
from squadron_gen.agents.tools.sandbox_git import (
    ATTRIBUTES,
    harmless_settings,
    settings_files,
    tracked_files,
)
from squadron_gen.agents.tools.sandbox_limits import (
    Limits,
    git_folders,
    git_paths,
    git_settings,
    links_to,
    real_path,
    trusted_path,
)
from squadron_gen.agents.tools.sandbox_programs import environments, program_paths
from squadron_gen.common.folders import state_dir
from squadron_gen.common.write_bounds import PROTECTED, WriteBounds

# Not /run or /var, which hold the sockets of the machine's services.
SYSTEM = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/etc", "/opt")
SYSTEM_STORES = ("/nix/store", "/home/linuxbrew/.linuxbrew")
_TEMPORARY = Path("/tmp")
# Variables that name a file or a folder of keys.
KEY_PATH_VARIABLES = (
    "GOOGLE_APPLICATION_CREDENTIALS",
    "AWS_SHARED_CREDENTIALS_FILE",
    "AWS_WEB_IDENTITY_TOKEN_FILE",
    "CLAUDE_CONFIG_DIR",
    "CODEX_HOME",
    "PREFECT_HOME",
)


def folder_fault(root: Path, env: Mapping[str, str]) -> str | None:
    """Why a sandbox cannot have this working folder."""
    if root in _homes(env):
        what = "the home folder, which it hides"
    elif any(Path(each).is_relative_to(root) for each in (*SYSTEM, _TEMPORARY)):
        what = f"{root}, which is the system's"
    else:
        return None
    return f"the sandbox cannot work in {what}; give the step a `cwd`"


def private_paths(request: Request) -> list[Path]:
    """The files and folders of keys that are known by their place, not by their name."""
    environments = (os.environ, request.adapter_env)
    named = (
        env[name]
        for env in environments
        for name in KEY_PATH_VARIABLES
        if env.get(name)
    )
    paths = [state_dir(), *(request.cwd.resolve() / name for name in named)]
    return [path for path in paths if real_path(path) not in request.key_files.allowed]


class MountLayout:
    """The working folder to write in; its repository and the programs to read."""

    def __init__(self, request: Request, scratch: Path) -> None:
        self._request, self.scratch = request, scratch
        self._root = root = request.cwd.resolve()
        self._homes = _homes(request.env)
        self.temporary, self._empty = scratch / "tmp", scratch / "empty"
        self.temporary.mkdir()
        self._empty.touch()
        self.attributes = scratch / "attributes"
        around = (p for p in (root, *root.parents) if os.path.exists(p / ".git"))
        top = next(around, root)
        self._top = root if folder_fault(top, request.env) else top
        self._path = trusted_path(request.env, root)
        # The folder is surveyed around every command, and few of its names are new.
        self._is_key_file = cache(request.key_files.matches)
        self._writes = request.writes or WriteBounds.of(root)
        self._repositories = repositories = {self._top, *self._survey()[1]}
        self._git = [p for each in repositories for p in git_paths(each, self._path)]

    def limits(self) -> Limits:
        limits = self._survey()[0]
        for path in (*self._git, *environments(self._request.env)):
            limits.protect(path)
        limits.read_only.update(self._protected())
        return limits

    @cached_property
    def tracked(self) -> set[str]:
        """The paths of the files that Git tracks."""
        return {p for top in self._repositories for p in tracked_files(top, self._path)}

    def mounts(self, limits: Limits) -> list[str]:
        root, (shown, links) = self._root, self._shown
        mounts = {path: ["--ro-bind", str(path)] for path in shown}
        mounts |= {link: ["--symlink", text] for link, text in links.items()}
        # Or a write beside the working folder would seem to work, in the sandbox's /tmp.
        blanks = {p for each in [root, *mounts] for p in each.parents[-3:-2]}
        blanks = {p for p in blanks if p.parent == _TEMPORARY} - {root, *shown}
        hidden = {
            path
            for path in limits.hidden | self._private_settings
            if os.path.exists(path) and not {root, *shown}.isdisjoint(path.parents)
        } - {root}
        read_only = {p for p in limits.read_only if root in p.parents and p.exists()}
        guarded = {*hidden, *limits.read_only, *limits.links}
        # A mount point cannot be renamed, and so what is below it stays where it is.
        for folder in (p for path in guarded for p in path.parents):
            if root in folder.parents and os.path.isdir(folder):
                mounts[folder] = ["--bind", str(folder)]
        mounts |= {path: ["--ro-bind", str(path)] for path in read_only}
        mounts |= {path: ["--ro-bind", str(self._empty)] for path in hidden}
        blanks |= set(filter(os.path.isdir, hidden))
        mounts |= {path: ["--tmpfs"] for path in blanks}
        mounts[root] = ["--bind", str(root)]
        mounts[_TEMPORARY] = ["--bind", str(self.temporary)]
        options = ["--proc", "/proc", "--dev", "/dev"]
        options += ["--ro-bind", str(self.attributes), ATTRIBUTES]
        for path in sorted(mounts):
            is_secret = path in hidden and not limits.hides(path.parent)
            if is_secret or not limits.protects(path.parent):
                options += [*mounts[path], str(path)]
            else:
                blanks.discard(path)
        for path, copy in self._settings_copies.items():
            around = (p for p in (path, *path.parents) if p in {root, *shown, *hidden})
            if (nearest := next(around, None)) and nearest not in hidden:
                options += ["--ro-bind", str(copy), str(path)]
        for path in (*sorted(blanks), Path("/")):
            options += ["--remount-ro", str(path)]
        return options

    def _survey(self) -> tuple[Limits, list[Path]]:
        limits = Limits(self._root)
        for path in (*self._homes, *private_paths(self._request), self.scratch):
            if real_path(path) not in (self._root, self._top):
                limits.hide(path)
        for folder in (*self._root.parents, *self._request.homes):
            limits.guard_dotenv(folder.absolute() / ".env", self._is_key_file)
        repositories = limits.survey(self._top, self._is_key_file)
        # The survey passes over a hidden folder, even one that holds the working one.
        if any(self._top in p.parents for p in limits.hidden & {*self._root.parents}):
            repositories += limits.survey(self._root, self._is_key_file)
        limits.hide_hard_links(self._top)
        return limits, repositories

    def _protected(self) -> Iterator[Path]:
        """The protected paths that exist, where `writes` lifts that for nothing inside.

        What else is out of bounds is found by the snapshots around the step.
        """
        writes = self._writes
        patterns = [each.strip("/") for kind in PROTECTED.values() for each in kind]
        found = [
            p for top in writes.projects for each in patterns for p in top.glob(each)
        ]
        named = "/".join(each for bound in writes.bounds for each in bound.patterns)
        for path in map(real_path, (*found, *(each.path for each in writes.protected))):
            protection = writes.protection(path) if path.exists() else None
            if protection and protection.name.casefold() not in named.casefold():
                yield path

    @cached_property
    def _settings_copies(self) -> dict[Path, Path]:
        """Each file of Git's settings, and the copy without keys that takes its place."""
        files: set[Path] = set()
        for repository in self._repositories:
            files.update(git_settings(repository, self._path))
            for folder in git_folders(repository, self._path):
                files.update(settings_files(folder))
        copies: dict[Path, Path] = {}
        for file in filter(os.path.isfile, set(map(real_path, files))):
            is_allowed = file in self._request.key_files.allowed
            if not (is_allowed or str(file) in self.tracked):
                copies[file] = copy = self.scratch / f"settings-{len(copies)}"
                copy.write_text(harmless_settings(file, self._path), "utf-8")
        return copies

    @cached_property
    def _shown(self) -> tuple[set[Path], dict[Path, str]]:
        """The real paths to show besides the working folder, and the links to them."""
        request, root = self._request, self._root
        wanted = {*map(Path, SYSTEM + SYSTEM_STORES), self._top, request.cwd.absolute()}
        wanted.update(git_folders(self._top, self._path))
        programs = program_paths(request.env, root, self._homes)
        wanted |= {p for p in programs if not self._holds_too_much(real_path(p))}
        wanted = set(filter(os.path.exists, wanted))
        paths = set(map(real_path, wanted))

        def is_covered(path: Path) -> bool:
            above = (p for p in path.parents if p in paths or p in self._homes)
            return next(above, None) in paths

        links = {
            link: text
            for path in wanted
            for link, text in links_to(path).items()
            if not is_covered(link) and link.parent != _TEMPORARY
        }
        outside = (path for path in paths if not path.is_relative_to(root))
        return {path for path in outside if not is_covered(path)}, links

    def _holds_too_much(self, path: Path) -> bool:
        others = (*self._homes, _TEMPORARY, self._root)
        return any(each.is_relative_to(path) for each in others)

    @cached_property
    def _private_settings(self) -> set[Path]:
        """What only root may read in /etc, and any key file beside a program."""
        paths = (path for folder in self._shown[0] for path in folder.glob("*"))
        beside = (real_path(path) for path in paths if self._is_key_file(str(path)))
        keys = set(filter(os.path.isfile, beside)) - self._settings_copies.keys()
        return {*keys, *_private_in("/etc")}


def _private_in(folder: str) -> Iterator[Path]:
    with suppress(OSError), os.scandir(folder) as entries:
        for entry in entries:
            is_public = entry.stat(follow_symlinks=False).st_mode & stat.S_IROTH
            if not is_public or entry.path == "/etc/environment":
                yield real_path(Path(entry))
            elif entry.is_dir(follow_symlinks=False):
                yield from _private_in(entry.path)


def _homes(env: Mapping[str, str]) -> set[Path]:
    homes = [env.get("HOME"), os.environ.get("HOME")]
    with suppress(KeyError):
        homes.append(pwd.getpwuid(os.getuid()).pw_dir)
    # An account with no home folder has `/`.
    return {real_path(Path(home)) for home in homes if home} - {Path("/")}
