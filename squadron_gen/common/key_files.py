"""The one list of files that hold keys, which no agent reads and no commit adds.

The file tools, the sandbox, reviews, commits and saved work all use this list. Letter
case is ignored. Three more kinds of file count as key files: a link to a key file, the
file that a key file links to, and a file that is named by a variable such as
`GOOGLE_APPLICATION_CREDENTIALS`.

To change the list, set `key_files` in `.squadron.toml`, or in your own settings:

    key_files = "config/production.yml, *.vault, !tests/certs/"

These are git's patterns, separated by commas. One that starts with `!` takes files off
the list. Your own patterns apply together with those of each `.squadron.toml` from the
top of the repository down to the step's folder.

A review leaves out the key files that `files` matches, and says so. If its `input` or
`against` is a key file, it fails.
"""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path

from pathspec import GitIgnoreSpec

from squadron_gen.common.errors import UserError
from squadron_gen.common.folders import config_dir, folders_above
from squadron_gen.common.settings import PROJECT_FILE, load_settings

SETTING = "key_files"

DOTENV = (".env", ".env.*", ".env[-_~]*", "*.env", ".envrc", ".envrc.*")
# As in `.env.example` and `sample.env`, which show the names without the values.
EXAMPLE_WORDS = ("example", "sample", "template", "dist", "defaults", "schema")
_DOTENV_EXAMPLES = tuple(
    f"!{form.format(word)}"
    for word in EXAMPLE_WORDS
    for form in ("*.{}", "*.{}.*", "{}.*", ".env[-_]{}", ".env[-_]{}.*")
)
PRIVATE_KEYS = (
    *("id_rsa", "id_dsa", "id_ecdsa", "id_ecdsa_sk", "id_ed25519", "id_ed25519_sk"),
    *("*.pem", "*.key", "*.p8", "*.p12", "*.pfx", "*.ppk", "*.jks", "*.keystore"),
    *("!cacert.pem", "!public.pem", "!*.pub.pem"),
)
LOGINS = (
    *(".netrc", "_netrc", ".pgpass", ".my.cnf", ".htpasswd", ".s3cfg", ".vault-token"),
    *(".npmrc", ".pypirc", ".git-credentials", ".dockercfg", ".dev.vars"),
    *("credentials.json", ".credentials.json", "client_secret*.json"),
    *("service[-_]account.json", "application_default_credentials.json"),
    *("kubeconfig", "*.kubeconfig", "*.tfstate", "*.tfstate.backup"),
    *("**/.aws/credentials", "**/.docker/config.json", "**/.kube/config"),
    *("**/.cargo/credentials.toml", "**/.streamlit/secrets.toml"),
)
# A remote's URL, or a header that a CI service has set, can hold a token.
GIT_SETTINGS = (
    "**/.git/config",
    "**/.git/modules/**/config",
    "**/.git/**/config.worktree",
)
# What a package brings with it is public.
PACKAGE_FOLDERS = ("site-packages", "node_modules")
BUILT_IN = (
    *DOTENV,
    *_DOTENV_EXAMPLES,
    *PRIVATE_KEYS,
    *LOGINS,
    *GIT_SETTINGS,
    # These name files. A folder called `.env` is a virtual environment.
    "!*/",
    *(f"!**/{name}/**" for name in PACKAGE_FOLDERS),
)


@dataclass(frozen=True)
class KeyFiles:
    """Tells key files by their paths, in any letter case."""

    # Where the patterns start from: the top of the repository, if there is one.
    root: Path = Path("/")
    # The patterns of the `key_files` setting.
    added: tuple[str, ...] = ()
    # The real paths of the key files that the step may use all the same.
    allowed: tuple[Path, ...] = ()

    @classmethod
    def load(cls, folder: Path, allowed: Sequence[str] = ()) -> "KeyFiles":
        """For work in `folder`, from which the paths in `allowed` start too.

        Every file of settings adds to the list: the user's, and those of `folder` and
        of the folders above it in the project.
        """
        folder = folder.resolve()
        root = _project_root(folder)
        added = _setting(config_dir(), user_settings=True)
        for each in reversed((folder, *folder.parents)):
            if each.is_relative_to(root):
                patterns = _setting(each, user_settings=False)
                added += [_below(each.relative_to(root), p) for p in patterns]
        paths = (Path(os.path.realpath(folder / name)) for name in allowed)
        return cls(root, tuple(added), tuple(paths))

    @property
    def patterns(self) -> tuple[str, ...]:
        """The whole list, as the lines of a `.gitignore` in `root`."""
        inside = (path for path in self.allowed if path.is_relative_to(self.root))
        exceptions = (f"!/{_escaped(path.relative_to(self.root))}" for path in inside)
        return (*BUILT_IN, *self.added, *exceptions)

    def matches(self, path: str | Path) -> bool:
        """Whether it names a key file. A relative path starts from `root`."""
        whole = os.path.join(self.root, path)
        if not self._is_listed(whole):
            return False
        return Path(os.path.realpath(whole)) not in self.allowed

    def find(self, folder: Path) -> Iterator[Path]:
        """The key files that are in `folder` and below it now. Some may be links."""
        for parent, folders, names in os.walk(folder.resolve()):
            folders[:] = set(folders).difference(PACKAGE_FOLDERS)
            if "HEAD" in names and "objects" in folders:
                folders.remove("objects")
            paths = (os.path.join(parent, name) for name in names)
            yield from map(Path, filter(self.matches, paths))

    def _is_listed(self, whole: str) -> bool:
        # The library's wildcards stop at a line break, which a folder's name may hold.
        relative = whole.removeprefix(self._prefix).lower().replace("\n", " ")
        verdict = self._added_spec.check_file(relative).include if self.added else None
        return _built_in_spec().match_file(relative) if verdict is None else verdict

    @cached_property
    def _prefix(self) -> str:
        return os.path.join(self.root, "")

    @cached_property
    def _added_spec(self) -> GitIgnoreSpec:
        return GitIgnoreSpec.from_lines(pattern.lower() for pattern in self.added)


class KeyFileGuard:
    """Knows the key files in and above one folder under any name, through links too."""

    def __init__(self, key_files: KeyFiles, folder: Path) -> None:
        self._key_files, self._folder = key_files, folder

    def hides(self, path: Path) -> bool:
        """`path` is absolute."""
        if os.path.isdir(path):
            return False
        is_named = self._key_files.matches(os.path.normpath(path))
        return is_named or self.hides_real(Path(os.path.realpath(path)))

    def hides_real(self, file: Path) -> bool:
        """As `hides`, and far quicker, for a file with no symbolic link on its path."""
        return self._key_files.matches(file) or file_identity(file) in self._identities

    @cached_property
    def _identities(self) -> set[tuple[int, int]]:
        above = (p for each in folders_above(self._folder) for p in each.glob("*"))
        found = [
            *self._key_files.find(self._folder),
            *filter(self._key_files.matches, above),
        ]
        return set(filter(None, map(file_identity, found)))


def file_identity(path: Path) -> tuple[int, int] | None:
    """What all the names of one file share. None if there is no such file."""
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_dev, status.st_ino


@cache
def _built_in_spec() -> GitIgnoreSpec:
    return GitIgnoreSpec.from_lines(BUILT_IN)


def _project_root(folder: Path) -> Path:
    around = (folder, *folder.parents)
    repositories = [each for each in around if os.path.exists(each / ".git")]
    if repositories:
        return repositories[0]
    projects = [each for each in around if os.path.exists(each / PROJECT_FILE)]
    return projects[-1] if projects else folder


def _setting(folder: Path, user_settings: bool) -> list[str]:
    setting = load_settings(folder, user_settings).get(SETTING)
    if setting is None:
        return []
    patterns = [each.strip() for each in re.split(r"[,\n]", str(setting.value))]
    try:
        GitIgnoreSpec.from_lines(patterns)
    except (ValueError, re.error) as error:
        raise UserError(f"{setting.source}: {SETTING}: {error}") from None
    # Git's patterns match nothing after `./`, which people write all the same.
    return [re.sub(r"\A(!?)\./", r"\1/", each) for each in patterns if each]


def _below(folder: Path, pattern: str) -> str:
    """A pattern of `folder`, as the folder that it is relative to would write it."""
    if not folder.parts:
        return pattern
    sign = "!" if pattern.startswith("!") else ""
    body = pattern.removeprefix("!")
    is_anchored = "/" in body.rstrip("/")
    rest = body.lstrip("/") if is_anchored else f"**/{body}"
    return f"{sign}/{_escaped(folder)}/{rest}"


def _escaped(path: Path) -> str:
    return re.sub(r"([\\*?\[ ])", r"\\\1", path.as_posix())
