"""Commit the work of a run: that of a step, a phase or a round."""

import os
import re
import shutil
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace
from functools import partial

from squadron_gen.common.errors import UserError
from squadron_gen.lifecycle import git
from squadron_gen.lifecycle.git import earlier_edits, run_change, staging, submodules
from squadron_gen.lifecycle.git.changes import work_between
from squadron_gen.lifecycle.git.merging import require_no_merge, short_list
from squadron_gen.lifecycle.git.secret_scan import Scanner, SecretFound, in_words
from squadron_gen.lifecycle.git.snapshots import Entry, taking_snapshots
from squadron_gen.lifecycle.markdown import one_line
from squadron_gen.lifecycle.workspace import Workspace

_SUBJECT_WIDTH = 100
_ITERATION = re.compile(r"(?<= \(iteration )\d+(?=\)\Z)")


@dataclass(frozen=True)
class Commit:
    committed: bool
    message: str
    sha: str | None = None
    warnings: tuple[str, ...] = ()


def detached_warning(workspace: Workspace) -> str | None:
    if git.branch(workspace):
        return None
    return (
        "HEAD is detached, so this run's commits will be on no branch;"
        " `git switch -c NAME` puts them on one"
    )


def commit_all(
    workspace: Workspace, message: str, without: Collection[str] = ()
) -> Commit:
    """Commit the run's work, unless there is none. Hooks run as usual.

    That is the whole working tree, less what was uncommitted at the workspace's `start`.
    Raises SecretFound if a file that is not in `without` holds one.
    """
    require_repository(workspace)
    root = git.at_root(workspace)

    def stage() -> bool:
        changes = staging.find_changes(root)
        found = changes.holding_secrets(Scanner(root, git.head(root)))
        _refuse({path: what for path, what in found.items() if path not in without})
        staging.stage(root, changes, without)
        _report(root, changes.new)
        options = ("--cached", "--quiet", "--ignore-submodules=dirty")
        return git.query(root, "diff", *options) is None

    with git.locked(root):
        if git.git(root, "ls-files", "--unmerged"):
            raise UserError(
                "the repository has unresolved conflicts; resolve them first"
            )
        if run_change.start_of(root):
            is_made = _commit_own(root, message, lambda path: path not in without)
        else:
            is_made = _commit(root, message, stage)
        return (
            Commit(True, message, git.head(root)) if is_made else Commit(False, message)
        )


def commit_file(workspace: Workspace, path: str, message: str) -> None:
    """Commit one file, if it changed and git can track it. All else stays as it is."""
    spec = f":(literal){path}"

    def stage() -> bool:
        if changed := git.query(
            workspace, "status", "--porcelain", "-uall", "--", spec
        ):
            _refuse(Scanner(workspace, git.head(workspace)).in_files([path]))
            git.uninterrupted(workspace, "add", "--", spec)
        return bool(changed)

    with git.locked(workspace):
        if start := run_change.start_of(workspace):
            own = os.path.relpath(workspace.path(path).resolve(), start.root)
            _commit_own(git.at_root(workspace), message, own.__eq__, is_whole=False)
        else:
            _commit(workspace, message, stage, spec)


def _commit_own(
    root: Workspace,
    message: str,
    takes: Callable[[str], bool],
    *,
    is_whole: bool = True,
) -> bool:
    """From an index of its own, so that what a person has staged stays staged."""
    # In git's folder, since a commit that has begun outlasts this process.
    index = git.git_path(root, "squadron-index")
    apart = root.with_env(GIT_INDEX_FILE=str(index))
    with taking_snapshots(root) as snapshots:
        tree, only_staged = "", root.start.only_staged if root.start else ()

        def stage() -> bool:
            nonlocal tree
            for stale in index, index.with_suffix(".lock"):
                stale.unlink(missing_ok=True)
            if snapshots.users_index.exists():
                shutil.copy2(snapshots.users_index, index)
            head = git.head(root) or git.empty_tree(root)
            # The paths that are staged, before any key file is taken back.
            staged = git.paths(
                apart, "diff-index", "--cached", "--name-only", head, "--"
            )
            changes = staging.find_changes(apart)
            changed = {*changes.tracked, *changes.new.files}
            taken = set(filter(takes, changed))
            found = earlier_edits.separate(root, snapshots, taken)
            others = found.untouched | (changed - taken)
            if others.intersection(staged) or found.parts:
                # A merge's commit without some of its changes would undo them for good.
                require_no_merge(root)
            _refuse_secrets(root, changed - others, found.parts)
            staging.stage(apart, changes, others | {p for p in staged if not takes(p)})
            snapshots.set_entries(found.parts, index)
            if is_whole:
                _report(root, changes.new)
                earlier_edits.unstage_own_keys(root, changes.new)
            tree = git.git(apart, "write-tree").strip()
            committed = snapshots.differences(head, tree)
            # First, so that a crash just after the commit leaves nothing to put right.
            earlier_edits.update_index(
                snapshots, committed, found.versions, only_staged
            )
            return bool(committed)

        if is_made := _commit(apart, message, stage):
            by_hooks = snapshots.differences(tree, "HEAD")
            earlier_edits.update_index(snapshots, by_hooks, {}, only_staged)
    index.unlink(missing_ok=True)
    return is_made


def _refuse_secrets(
    root: Workspace, paths: set[str], parts: Mapping[str, Entry]
) -> None:
    scanner = Scanner(root, git.head(root))
    found = scanner.in_files(paths - parts.keys())
    in_parts = scanner.in_objects(part.id for part in parts.values())
    _refuse(found | {p: in_parts[e.id] for p, e in parts.items() if e.id in in_parts})


def _commit(
    workspace: Workspace, message: str, stage: Callable[[], bool], *specs: str
) -> bool:
    """`stage` says whether there is anything to commit, and so does this."""
    hooks = git.git_path(workspace, "hooks")
    has_hook = any(hooks.glob("*commit")) or any(hooks.glob("*commit-msg"))
    # A hook may take long, and must not outlive the run. Without one, leave no stale lock.
    commit = partial(
        git.git if has_hook else git.uninterrupted,
        workspace,
        *("commit", "--cleanup=whitespace", "--file=-", "--", *specs),
        stdin=git.with_trailer(workspace, message),
    )
    if not stage():
        return False
    files = staging.tree_to_compare(workspace) if has_hook else None
    try:
        commit()
    except UserError:
        # A formatter refuses the commit whose files it has just put right.
        if not files or files == staging.tree_to_compare(workspace):
            raise
        workspace.warn("a hook changed files and refused the commit, so it is retried")
        if not stage():
            return False
        commit()
    return True


def _refuse(findings: Mapping[str, str]) -> None:
    if findings:
        raise SecretFound(
            f"nothing is committed, since {in_words(findings)}. Take it out, or have git"
            " ignore the file. If it is harmless, commit it yourself. Then resume"
        )


def _report(root: Workspace, new: staging.NewFiles) -> None:
    """Say what the commit leaves out."""
    lead = "left out of the commit"
    if keys := short_list(new.key_files):
        advice = "ignore it, or commit it yourself once"
        root.warn(f"{lead}, as it may hold keys: {keys}; {advice}")
    if inner := short_list(new.repositories):
        advice = "ignore it, or use `git submodule add`"
        root.warn(f"{lead}, as a repository of its own: {inner}; {advice}")
    if edited := short_list(submodules.edited(root)):
        root.warn(f"{lead}: the changes inside the submodule {edited}")


def subject(text: str) -> str:
    """One line, short enough for the usual rules about commit messages."""
    line = one_line(text)
    return line if len(line) <= _SUBJECT_WIDTH else line[: _SUBJECT_WIDTH - 1] + "…"


def phase_message(
    phase: int, slice: str, iteration: int = 0, message: str | None = None
) -> str:
    """For the commit that ends a phase step. `iteration` is 0 outside a loop."""
    text = message or one_line(f"chore: phase-{phase} slice {slice}")
    return text + (f" (iteration {iteration})" if iteration else "")


def round_message(loop: str, iteration: int) -> str:
    return one_line(f"chore: loop-{loop} (iteration {iteration})")


def renumbered(message: str, taken: Collection[str]) -> str:
    """A round's message with the first iteration from its own on that is not taken."""
    while message in taken and _ITERATION.search(message):
        message = _ITERATION.sub(lambda number: str(int(number[0]) + 1), message)
    return message


def commit_round(
    workspace: Workspace, loop: str, iteration: int, taken: Collection[str] = ()
) -> Commit:
    """The commit that `commit_each_iteration` makes. Warns of a round with no work."""
    message = renumbered(round_message(loop, iteration), taken)
    with git.locked(workspace):
        before = git.baseline(workspace)
        commit = commit_all(workspace, message)
        if before and commit.sha and work_between(workspace, before, commit.sha).paths:
            return commit
    return replace(commit, warnings=(idle_warning(loop, iteration),))


def idle_warning(loop: str, iteration: int) -> str:
    return f'iteration {iteration} of "{loop}" left no changes of its own to commit'


def require_repository(workspace: Workspace) -> None:
    if not git.is_repository(workspace):
        cause = workspace.run(["git", "rev-parse", "--git-dir"]).stderr.strip()
        raise UserError(
            f"committing needs a git repository, and {workspace.folder} is not in a "
            f"usable one ({cause}); `git init` makes one"
        )
