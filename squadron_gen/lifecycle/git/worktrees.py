"""Make, merge and remove the git worktree of a branch of a run. Each is safe to repeat."""

import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from squadron_gen.common.errors import UserError
from squadron_gen.common.files import write_file
from squadron_gen.common.folders import state_dir
from squadron_gen.lifecycle import git
from squadron_gen.lifecycle.git import (
    commits,
    left_out,
    merging,
    pushing,
    staging,
    stashes,
    submodules,
    worktree_setup,
)
from squadron_gen.lifecycle.git.secret_scan import Scanner
from squadron_gen.lifecycle.workspace import Workspace

IfExists = Literal["fail", "skip", "continue"]

# The folders, in the state folder, of deployed runs' clones and of worktrees.
CLONES, WORKTREES = "work", "worktrees"
# In git's folder for a worktree: its branch was there before it.
_REUSED = "squadron-reused"


def located(folder: str) -> Path:
    """A deployed run's paths start from the state folder, which each worker has its own of."""
    return (
        Path(folder) if Path(folder).is_absolute() else state_dir().resolve() / folder
    )


@dataclass(frozen=True)
class WorktreeBase:
    """The checkout that worktrees start from and merge into."""

    root: str
    # Empty for a detached HEAD.
    branch: str
    commit: str

    @property
    def path(self) -> Path:
        return located(self.root)

    @property
    def is_in_clone(self) -> bool:
        """Whether the repository is a worker's, and is thrown away with all its branches."""
        return not Path(self.root).is_absolute()


@dataclass(frozen=True)
class Worktree:
    base: WorktreeBase
    folder: str
    branch: str
    # The commit that it began at, if that is not its base's.
    start: str | None = None
    # Whether the pipeline named its branch, and whether that was there already.
    is_named: bool = False
    is_reused: bool = False

    @property
    def path(self) -> Path:
        return located(self.folder)

    @property
    def first_commit(self) -> str:
        return self.start or self.base.commit


@dataclass(frozen=True)
class WantedBranch:
    """What a pipeline asks of a worktree's branch."""

    name: str | None = None
    # A branch, a tag or a commit.
    start: str | None = None
    if_exists: IfExists = "fail"
    # An earlier try of the same item, which did not finish and has this name.
    replaces: Worktree | None = None


def find_base(workspace: Workspace, *, merges: bool) -> tuple[WorktreeBase, list[str]]:
    """Also the uncommitted files, which no worktree will have."""
    commits.require_repository(workspace)
    with git.locked(workspace):
        if merges:
            merging.require_clean(workspace, "`isolate: worktree`", untracked=False)
        if not (commit := git.head(workspace)):
            raise UserError("`isolate: worktree` needs a repository that has a commit")
        if merges and (warning := commits.detached_warning(workspace)):
            workspace.warn(warning)
        root, state = git.root(workspace), state_dir().resolve()
        if git.git_path(workspace, "objects").is_relative_to(state / CLONES):
            root = root.relative_to(state) if root.is_relative_to(state) else root
        base = WorktreeBase(str(root), git.branch(workspace), commit)
        return base, staging.uncommitted(workspace)


def add(
    workspace: Workspace,
    base: WorktreeBase,
    run_id: str,
    address: str,
    wanted: WantedBranch,
) -> Worktree | None:
    """None if the branch exists, and its item is to be skipped."""
    key = f"{run_id} {address} {base}"
    # Named as the checkout is, since the folder's name is the project's.
    folder = Path(WORKTREES, git.digest(key), Path(base.root).name)
    folder = folder if base.is_in_clone else located(str(folder))
    label = address.rpartition("/")[0]
    if wanted.name is not None:
        _check_name(workspace, wanted.name)
    branch = wanted.name or git.run_branch(workspace, label, key)
    tree = Worktree(base, str(folder), branch, is_named=bool(wanted.name))
    inside = workspace.at(tree.path)
    with git.locked(workspace):
        # No step has run in a worktree that is not on its branch yet.
        is_made = inside.exists(".git") and git.branch(inside) == branch
        if not is_made and not _make(workspace, tree, wanted, label):
            return None
        start = git.head(inside)
        is_reused = git.git_path(inside, _REUSED).exists()
    make_folder(tree, workspace.folder)
    start = None if start == base.commit else start
    return replace(tree, start=start, is_reused=is_reused)


def make_folder(tree: Worktree, original: Path) -> None:
    """Git keeps no empty folder, and the steps may run in one."""
    relative = original.resolve().relative_to(tree.base.path)
    (tree.path / relative).mkdir(parents=True, exist_ok=True)


def _check_name(workspace: Workspace, name: str) -> None:
    is_valid = (
        name.isprintable()
        and not name.startswith(("-", "refs/"))
        and name not in ("HEAD", "@")
        and git.query(workspace, "check-ref-format", f"refs/heads/{name}") is not None
    )
    if not is_valid:
        raise UserError(
            f'"{name}" cannot name a git branch. Name it after a number or an id, with'
            ' no space, "..", or any of ~ ^ : ? * [ \\'
        )


def _make(
    workspace: Workspace, tree: Worktree, wanted: WantedBranch, label: str
) -> bool:
    """False if it is skipped."""
    remove(workspace, tree.path, "--force", "--force")
    if wanted.replaces:
        _free_name(workspace, wanted.replaces, label)
    existing = _existing(workspace, tree.branch)
    if existing and tree.is_named and wanted.if_exists != "continue":
        if wanted.if_exists == "skip":
            return False
        short = existing.split("/", 2)[2]
        raise UserError(
            f'the branch "{short}" exists. Delete it, or give "isolate" the key'
            ' "ifExists: skip" or "ifExists: continue"'
        )
    name = existing or (tree.base.commit if wanted.start is None else wanted.start)
    if not (name.isprintable() and (start := git.resolve(workspace, name))):
        raise UserError(
            f'"from" is "{name}", and the repository has no such branch, tag or commit;'
            " an earlier step can fetch it"
        )
    inside = workspace.at(tree.path)
    options = ("--detach", "--", str(tree.path), start)
    git.uninterrupted(workspace, "worktree", "add", *options)
    worktree_setup.prepare(inside, git.at_root(workspace))
    write_file(git.git_path(inside, git.WORKTREE_MARKER), tree.branch)
    if existing and tree.is_named:
        write_file(git.git_path(inside, _REUSED), "")
    is_local = existing == f"refs/heads/{tree.branch}"
    how = ("--", tree.branch) if is_local else ("--no-track", f"--create={tree.branch}")
    try:
        git.uninterrupted(inside, "switch", *how)
    except UserError:
        remove(workspace, tree.path, "--force", "--force")
        raise
    return True


def _existing(workspace: Workspace, branch: str) -> str | None:
    """Its ref, here or else on a remote as that was last fetched."""
    remotes = git.git(workspace, "remote").split()
    refs = ["refs/heads", *(f"refs/remotes/{remote}" for remote in remotes)]
    named = (f"{ref}/{branch}" for ref in refs)
    return next((ref for ref in named if git.resolve(workspace, ref)), None)


def _free_name(workspace: Workspace, earlier: Worktree, label: str) -> None:
    """Move an unfinished try's work to a branch of its own, and undo the named one."""
    if not close(workspace, earlier, label):
        return
    kept = git.run_branch(workspace, label, earlier.folder)
    if git.tip(workspace, kept):
        return
    git.uninterrupted(workspace, "branch", "--move", "--", earlier.branch, kept)
    if earlier.is_reused:
        options = ("--no-track", "--", earlier.branch, earlier.first_commit)
        git.uninterrupted(workspace, "branch", *options)
    workspace.warn(f'the last try at "{earlier.branch}" is now on "{kept}"')


def merge(workspace: Workspace, tree: Worktree, label: str) -> list[str]:
    """Merge its work and remove it. With conflicts, both sides stay; it lists them."""
    with git.locked(workspace):
        _finish(workspace, tree, label)
        if tip := _tip_of_work(workspace, tree):
            _require_base(workspace, tree)
            message = f"merge: {label}"
            if conflicts := merging.merge(workspace, tree.branch, tip, message):
                return conflicts
        close(workspace, tree, label)
    return []


def leave_on_branch(
    workspace: Workspace, tree: Worktree, label: str, sign_in: Mapping[str, str]
) -> bool:
    """Commit its work and remove it, with no merge. True if there is any work.

    From a worker's clone the branch is pushed, with the variables in `sign_in`.
    """
    with git.locked(workspace):
        _finish(workspace, tree, label)
    inside = workspace.at(tree.path)
    has_work = bool(_tip_of_work(workspace, tree))
    if has_work and tree.base.is_in_clone and inside.exists(".git"):
        pushing.push_branch(inside, tree.branch, tree.first_commit, sign_in)
    close(workspace, tree, label)
    return has_work


def _finish(workspace: Workspace, tree: Worktree, label: str) -> None:
    inside = workspace.at(tree.path)
    if inside.exists(".git") and (taken := stashes.put_back(inside, tree.first_commit)):
        raise UserError(
            f'a step brought the stash "{taken[0]}" into its work, since all worktrees'
            " share one list of stashes. That stash is in the list again. Undo its"
            f" changes in {tree.path}, and resume"
        )
    _commit_leftovers(workspace, tree, f"chore: finish {label}")


def _tip_of_work(workspace: Workspace, tree: Worktree) -> str | None:
    """None if its branch is gone, or is still where it was made."""
    tip = git.tip(workspace, tree.branch)
    is_untouched = tip == tree.first_commit and not tree.is_reused
    return None if is_untouched else tip


def close(
    workspace: Workspace, tree: Worktree, label: str, *, discard: bool = False
) -> bool:
    """Remove the worktree. True if its branch stays, and has more than it began with."""
    inside = workspace.at(tree.path)
    with git.locked(workspace):
        if inside.exists(".git"):
            for stash in stashes.put_back(inside, tree.first_commit):
                workspace.warn(f'a step took the stash "{stash}", which is put back')
        secret = _keep_secrets(workspace, tree)
        _commit_leftovers(workspace, tree, f"chore: keep the unmerged {label}", secret)
        # Git asks for force where there are submodules. All else has been committed.
        remove(workspace, tree.path, "--force")
        if not (tip := git.tip(workspace, tree.branch)):
            return False
        is_empty = tip == tree.first_commit
        is_merged = not tree.is_named and git.contains(workspace, "HEAD", tip)
        is_needless = discard or is_empty or is_merged
        if is_needless and not tree.is_reused:
            git.uninterrupted(workspace, "branch", "-D", "--", tree.branch)
    return not is_needless


def other_branch(workspace: Workspace, tree: Worktree) -> str | None:
    """The branch that its steps left it on, if that is not its own."""
    inside = workspace.at(tree.path)
    current = git.branch(inside) if inside.exists(".git") else tree.branch
    return None if current == tree.branch else current


def _require_base(workspace: Workspace, tree: Worktree) -> None:
    base, current = tree.base, git.branch(workspace)
    if current != base.branch or not (
        current or git.contains(workspace, "HEAD", base.commit)
    ):
        into = f'"{base.branch}"' if base.branch else f"the commit {base.commit[:12]}"
        raise UserError(
            f'"{tree.branch}" merges into {into}, and {base.path} is now on'
            f" {git.describe_branch(current)}; switch back"
        )


def _keep_secrets(workspace: Workspace, tree: Worktree) -> list[str]:
    """The files that no commit may take, and that would so go with the worktree."""
    inside = workspace.at(tree.path)
    if not inside.exists(".git"):
        return []
    merging.require_no_merge(inside)
    changes = staging.find_changes(inside)
    secret = list(changes.holding_secrets(Scanner(inside, git.head(inside))))
    left_out.keep(inside, [*changes.new.key_files, *secret], tree.path.parent.name)
    return secret


def _commit_leftovers(
    workspace: Workspace, tree: Worktree, message: str, without: Sequence[str] = ()
) -> None:
    inside = workspace.at(tree.path)
    if not inside.exists(".git"):
        return
    merging.require_no_merge(inside)
    if not git.branch(inside):
        # Commits on no branch would go with the worktree.
        raise UserError(
            f'the worktree {tree.path} is on no branch; bring its work to "{tree.branch}"'
        )
    commits.commit_all(inside, commits.subject(message), without)
    submodules.keep_commits(inside, git.at_root(workspace), tree.branch)
    require_nothing_nested(inside)


def listed(workspace: Workspace) -> list[Path]:
    """The folders of the repository's worktrees, apart from its first checkout."""
    rows = git.git(workspace, "worktree", "list", "--porcelain").splitlines()
    folders = (row.partition(" ") for row in rows)
    return [Path(folder) for key, _, folder in folders if key == "worktree"][1:]


def remove(workspace: Workspace, folder: Path, *force: str) -> None:
    """For a worktree that a run has made, which has the folder around it to itself."""
    if folder in listed(workspace):
        git.uninterrupted(workspace, "worktree", "remove", *force, "--", str(folder))
    shutil.rmtree(folder.parent, ignore_errors=True)


def require_nothing_nested(inside: Workspace) -> None:
    """A submodule or inner repository goes with the worktree, its own commits too."""
    for path in (*submodules.recorded(inside), *staging.untracked(inside).repositories):
        inner = inside.at(inside.folder / path)
        unpushed = ("-1", "HEAD", "--branches", "--not", "--remotes")
        if inner.exists(".git") and (
            git.query(inner, "rev-list", *unpushed) or git.query(inner, "status", "-s")
        ):
            raise UserError(
                f"{inner.folder} is a repository with work that exists nowhere"
                " else; commit and push that, then resume"
            )
