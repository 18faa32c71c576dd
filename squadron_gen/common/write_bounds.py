"""Say which paths an agent may write: those that `writes` allows, less the protected.

The protected paths decide what runs next, so no agent may change them by default, even
at `permissions: full`. Besides those that are listed, they are the run's own pipeline,
sub-pipelines, prompt files and signers file, the folder in the setting `rules_dir`, and
any folder that has a `pyvenv.cfg`.

A listed pattern that starts with `/` is protected only at the top of the repository or
of a working folder. So an agent may write such files inside vendored code.
"""

import functools
import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePath
from typing import TYPE_CHECKING, NamedTuple, Self

from squadron_gen.common.folders import folders_above

if TYPE_CHECKING:
    from pathspec import PathSpec
    from pathspec.pattern import Pattern

VIRTUAL_ENVIRONMENT = "a virtual environment"
# What each kind of path is, and its patterns. One that starts with a slash counts only
# at the top of a project, since `src/generated/` and a vendored `.travis.yml` run nothing.
PROTECTED = {
    "generated code": ("/generated/",),
    "the policy": ("squadron-policy.yaml", "squadron-policy.yml"),
    "Squadron's settings": (".squadron.toml",),
    "the list of event actions": (
        "project-documents/user/events.yaml",
        "project-documents/user/events.yml",
    ),
    "a rule or a template for reviews": (
        "/rules/*.md",
        "project-documents/user/templates/",
        "project-documents/user/compaction/",
    ),
    "a CI workflow": (
        "/.github/workflows/",
        "/.github/actions/",
        "/.gitea/workflows/",
        "/.forgejo/workflows/",
        "/.gitlab-ci.yml",
        "/.circleci/",
        "/.buildkite/",
        "/.woodpecker/",
        "/.woodpecker.yml",
        "/.woodpecker.yaml",
        "/.drone.yml",
        "/.travis.yml",
        "/azure-pipelines.yml",
        "/bitbucket-pipelines.yml",
        "/Jenkinsfile",
    ),
    "a git hook": (
        ".git/hooks/",
        "/.githooks/",
        ".husky/",
        "/.lefthook/",
        "/.pre-commit-config.yaml",
        "/lefthook.yml",
        "/lefthook.yaml",
        "/.lefthook.yml",
        "/lefthook-local.yml",
    ),
    "an agent program's settings": (
        ".claude/",
        ".codex/",
        ".opencode/",
        ".openclaw/",
        ".mcp.json",
        "opencode.json",
        "opencode.jsonc",
    ),
    "a script that direnv runs": (".envrc",),
    VIRTUAL_ENVIRONMENT: (".venv/",),
}


class Bound(NamedTuple):
    """One `writes`, and the folder that its patterns start from."""

    folder: Path
    patterns: tuple[str, ...]

    def allows(self, path: Path) -> bool:
        """The last pattern that matches decides."""
        if not path.is_relative_to(self.folder):
            return False
        return matches(self.patterns, path.relative_to(self.folder))

    def spells_out(self, path: Path, name: str) -> bool:
        """Whether a pattern that matches the path has `name` as one of its parts."""
        relative = path.relative_to(self.folder)
        return any(
            name.casefold() in pattern.replace("\\", "").casefold().split("/")
            and matches((pattern,), relative)
            for pattern in self.patterns
        )


class ProtectedPath(NamedTuple):
    """A file or a folder that is protected, and what it is."""

    path: Path
    what: str


class Protection(NamedTuple):
    """Why a path is protected, and the name that a pattern needs to lift that."""

    what: str
    name: str


@dataclass(frozen=True)
class WriteBounds:
    """Every path here is absolute, with its links resolved."""

    # The top of the checkout, and each folder in which a pipeline or the step works.
    projects: tuple[Path, ...]
    # Those around the step, and its own. A path has to be within all of them.
    bounds: tuple[Bound, ...] = ()
    # What is protected besides `PROTECTED`, such as the run's pipeline files.
    protected: tuple[ProtectedPath, ...] = ()

    @classmethod
    def of(
        cls,
        *folders: Path,
        bounds: Iterable[Bound] = (),
        protected: Iterable[ProtectedPath] = (),
    ) -> Self:
        """For work in these folders. Links in what is given are resolved here."""
        real = [_real(folder) for folder in folders]
        tops = [top for folder in real for top in folders_above(folder)[-1:]]
        projects = tuple(dict.fromkeys([*tops, *real]))
        named = [*protected, *_link_targets(projects)]
        return cls(
            projects,
            tuple(Bound(_real(folder), patterns) for folder, patterns in bounds),
            tuple(ProtectedPath(_real(path), what) for path, what in named),
        )

    def refusal(self, path: Path) -> str | None:
        """Why the path may not be written, in words that follow its name, or None."""
        for bound in self.bounds:
            if not bound.allows(path):
                allowed = ", ".join(bound.patterns) or "nothing"
                return f"is outside `writes`, which allows {allowed}"
        if protection := self.protection(path):
            return f"is protected ({protection.what}), and `writes` does not name it"
        return None

    def protection(self, path: Path) -> Protection | None:
        """What protects the path, unless a pattern has lifted that."""
        bounds = [bound for bound in self.bounds if bound.allows(path)]
        for protection in self._protections(path):
            if not any(bound.spells_out(path, protection.name) for bound in bounds):
                return protection
        return None

    def _protections(self, path: Path) -> Iterator[Protection]:
        # Letter case is ignored, as it is by the usual file system of a Mac.
        folded = _folded(path)
        for each in self.protected:
            if folded.is_relative_to(_folded(each.path)):
                yield Protection(each.what, each.path.name)
        for project in self.projects:
            if path.is_relative_to(project):
                yield from _listed_protections(folded.relative_to(_folded(project)))
                yield from _environments_around(path, project)


def matches(patterns: Sequence[str], relative: PurePath) -> bool:
    """Whether git's patterns take in a path. The last one that matches decides."""
    # The library's wildcards stop at a line break, which a file's name may hold.
    return compiled(tuple(patterns)).match_file(relative.as_posix().replace("\n", "\r"))


@functools.lru_cache(maxsize=512)
def compiled(patterns: tuple[str, ...]) -> "PathSpec[Pattern]":
    """Raises ValueError for a pattern that is not valid."""
    # Imported here, since most commands have no use for it.
    from pathspec import PathSpec

    return PathSpec.from_lines("gitignore", patterns, backend="simple")


def is_virtual_environment(folder: Path) -> bool:
    return os.path.isfile(folder / "pyvenv.cfg")


def _listed_protections(relative: PurePath) -> Iterator[Protection]:
    for what, patterns in PROTECTED.items():
        for pattern in patterns:
            name = [part for part in pattern.split("/") if part and "*" not in part][-1]
            # With no slash at its end, it also covers a link in the folder's place.
            glob = pattern.casefold().rstrip("/")
            anywhere = glob if glob.startswith("/") else f"**/{glob}"
            if name.casefold() in relative.parts and matches((anywhere,), relative):
                yield Protection(what, name)


def _environments_around(path: Path, project: Path) -> Iterator[Protection]:
    for folder in path.parents[: len(path.parts) - len(project.parts) - 1]:
        if is_virtual_environment(folder):
            yield Protection(VIRTUAL_ENVIRONMENT, folder.name)


def _link_targets(projects: Iterable[Path]) -> Iterator[ProtectedPath]:
    """Where a protected name is a link, what it leads to is protected too."""
    for project in projects:
        for what, patterns in PROTECTED.items():
            paths = (project / pattern.strip("/") for pattern in patterns)
            yield from (ProtectedPath(p, what) for p in paths if _real(p) != p)


def _real(path: Path) -> Path:
    return Path(os.path.realpath(path))


def _folded(path: Path) -> PurePath:
    return PurePath(str(path).casefold())
