"""Notice that a worktree has popped a stash which is not its own.

Git has one list of stashes for all the worktrees of a repository. So where there is
nothing to stash, `git stash; git stash pop` takes someone else's, and two steps that
stash at once may each pop the other's.
"""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from posixpath import basename

from squadron_gen.common.files import write_file
from squadron_gen.lifecycle import git
from squadron_gen.lifecycle.git import staging
from squadron_gen.lifecycle.workspace import Workspace

_NOTE = "squadron-stashes"
_TITLE = re.compile(r"(?:WIP on|On) ([^:]+): ")
_DETACHED = "(no branch)"


@dataclass
class _Note:
    """In git's folder for the worktree."""

    # When the worktree was made, in nanoseconds by the file system's clock.
    since: int
    # By id, the stashes that there were then, and those that it has taken.
    titles: dict[str, str]
    taken: list[str] = field(default_factory=list)
    # By id, the files of another worktree's stash that went back to that worktree.
    returned: dict[str, list[str]] = field(default_factory=dict)

    @classmethod
    def read(cls, file: Path) -> "_Note":
        return cls(**json.loads(file.read_bytes()))

    def write(self, file: Path) -> None:
        write_file(file, json.dumps(asdict(self)))


def note(worktree: Workspace) -> None:
    """Remember those that there are as the worktree is made."""
    file, stashes = git.git_path(worktree, _NOTE), _listed(worktree)
    # Git has just written the worktree's HEAD.
    since = file.with_name("HEAD").stat().st_mtime_ns
    _Note(since, stashes).write(file)


def put_back(worktree: Workspace, start: str) -> list[str]:
    """The titles of others' stashes whose changes are in the work since `start`.

    Each is in the list again afterwards. The caller holds the repository's lock.
    """
    if not (file := git.git_path(worktree, _NOTE)).exists():
        return []
    noted, present = _Note.read(file), _listed(worktree)
    titles = _made_since(worktree, noted.since) | noted.titles
    suspects = [id for id in titles if id not in present or id in noted.taken]
    if not suspects:
        return []
    files, visited = staging.tree_to_compare(worktree), _visited_branches(worktree)
    taken = []
    for id in suspects:
        here, branch = _applied(worktree, id, start, files), _branch_of(titles[id])
        if here and id not in noted.titles and branch in visited:
            _tell_others(file, id, here)
            continue
        if here and id not in noted.taken:
            # Its owner may have popped it, and have made the same edit as this worktree.
            here -= set(noted.returned.get(id, ()))
            for tree in _owners_files(worktree, branch):
                here -= _applied(worktree, id, f"{id}^", tree)
        if here:
            taken.append(id)
    noted.titles |= {id: titles[id] for id in taken}
    noted.taken = taken
    noted.write(file)
    for id in reversed(taken):
        if id not in present:
            git.uninterrupted(worktree, "stash", "store", f"--message={titles[id]}", id)
    return [titles[id] for id in taken]


def _listed(workspace: Workspace) -> dict[str, str]:
    return _by_id(git.git(workspace, "stash", "list", "--format=%H %gs"))


def _by_id(listing: str) -> dict[str, str]:
    return dict(row.partition(" ")[::2] for row in listing.split("\n") if row)


def _made_since(workspace: Workspace, since: int) -> dict[str, str]:
    """No log has a stash that was popped, but its commit stays as a loose object."""
    ids = []
    for folder in git.git_path(workspace, "objects").glob("[0-9a-f][0-9a-f]"):
        with suppress(FileNotFoundError):
            for file in folder.iterdir() if folder.stat().st_mtime_ns >= since else ():
                with suppress(FileNotFoundError):
                    if file.name.isalnum() and file.stat().st_mtime_ns >= since:
                        ids.append(f"{folder.name}{file.name}\n")
    if not ids:
        return {}
    asked = "--batch-check=%(objectname) %(objecttype)"
    kinds = _by_id(git.git(workspace, "cat-file", asked, stdin="".join(ids)))
    if not (commits := [f"{id}\n" for id, kind in kinds.items() if kind == "commit"]):
        return {}
    options = ("--no-show-signature", "--no-walk", "--min-parents=2", "--format=%H %s")
    merges = git.git(workspace, "log", *options, "--stdin", stdin="".join(commits))
    return {id: title for id, title in _by_id(merges).items() if _TITLE.match(title)}


def _branch_of(title: str) -> str:
    return found[1] if (found := _TITLE.match(title)) else ""


def _visited_branches(worktree: Workspace) -> set[str]:
    """Those that its HEAD has been on, as the title of a stash names them."""
    options = ("--no-show-signature", "--walk-reflogs", "--format=%gs", "HEAD", "--")
    log = git.query(worktree, "log", *options) or ""
    names = set(re.findall(r"^checkout: moving from \S+ to (\S+)$", log, re.MULTILINE))
    was_rebased = re.search(r"^(rebase|pull)\b.*\(start\)", log, re.MULTILINE)
    if was_rebased or not all(git.tip(worktree, name) for name in names):
        names.add(_DETACHED)
    names.add(git.worktree_branch(worktree) or _DETACHED)
    # An older git gives only the last part of the name.
    return names | set(map(basename, names))


def _tell_others(own_note: Path, stash: str, paths: set[str]) -> None:
    """This worktree, and its branch, may be gone by the time that they look."""
    for file in own_note.parent.parent.glob(f"*/{_NOTE}"):
        if file != own_note:
            other = _Note.read(file)
            other.returned[stash] = sorted(paths)
            other.write(file)


def _owners_files(worktree: Workspace, branch: str) -> Iterator[str]:
    """Those of the first checkout, and of any other that is on the stash's branch."""
    listing = git.git(worktree, "worktree", "list", "--porcelain").strip()
    for position, block in enumerate(listing.split("\n\n")):
        about = _by_id(block)
        checkout = worktree.at(Path(about["worktree"]))
        is_owner = position == 0 or about.get("branch") == f"refs/heads/{branch}"
        is_other = checkout.folder.resolve() != worktree.folder.resolve()
        if is_owner and is_other and checkout.exists(".git"):
            yield staging.tree_to_compare(checkout)


def _applied(worktree: Workspace, stash: str, start: str, files: str) -> set[str]:
    """The paths in which `files` has, since `start`, all that the stash did to them."""
    if not git.resolve(worktree, stash):
        return set()
    sides = [(f"{stash}^", stash)]
    if untracked := git.resolve(worktree, f"{stash}^3"):
        sides.append((git.empty_tree(worktree), untracked))
    changed, found = set(git.changed_paths(worktree, start, files)), set()
    for old, new in sides:
        for path in changed.intersection(git.changed_paths(worktree, old, new)):
            stashed = _changed_lines(worktree, old, new, path)
            added = {line for line in stashed if line.startswith("+")}
            if (added or stashed) <= _changed_lines(worktree, start, files, path):
                found.add(path)
    return found


def _changed_lines(workspace: Workspace, old: str, new: str, path: str) -> set[str]:
    options = ("--patch", "--text", "--unified=0", old, new, "--", f":(literal){path}")
    _, _, hunks = git.git(workspace, "diff-tree", *options).partition("\n@@")
    return {line for line in hunks.split("\n") if line.startswith(("+", "-"))}
