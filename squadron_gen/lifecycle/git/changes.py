"""Work out which changes a code review, or a round of a loop, is about."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from squadron_gen.common.errors import UserError
from squadron_gen.common.key_files import KeyFiles
from squadron_gen.lifecycle import git
from squadron_gen.lifecycle.documents import front_matter, layout, slices
from squadron_gen.lifecycle.git import staging
from squadron_gen.lifecycle.git.default_branch import (
    default_branch,
    fork_point,
    merge_base,
    require_history,
    tips_of,
)
from squadron_gen.lifecycle.git.secret_scan import masked
from squadron_gen.lifecycle.workspace import Workspace

# What pipelines write about the work is never part of the work.
_NOT_OURS = (f":(exclude){layout.REVIEWS}", f":(exclude){layout.DEVLOG}")


@dataclass(frozen=True)
class CodeChange:
    """A difference between two states, and words for which two."""

    title: str
    paths: tuple[str, ...]
    patch: str


def work_between(workspace: Workspace, old: str, new: str) -> CodeChange:
    """What changed, leaving out reviews, evidence, the devlog and revision stamps."""

    def content(tree: str, path: str) -> str | None:
        text = git.text_in(workspace, tree, path)
        return text and front_matter.unstamped(text)

    paths = git.changed_paths(workspace, old, new, *_NOT_OURS)
    stamped = [
        path
        for path in paths
        if path.startswith(layout.USER) and content(old, path) == content(new, path)
    ]
    specs = [f":(exclude,literal){path}" for path in stamped]
    return CodeChange(
        "this round",
        tuple(path for path in paths if path not in stamped),
        _patch(workspace, old, new, paths, [*_NOT_OURS, *specs]),
    )


def _patch(
    workspace: Workspace, old: str, new: str, paths: Sequence[str], specs: Sequence[str]
) -> str:
    """For a model, so it only names the key files among `paths`, and has no secret."""
    key_files, folder = KeyFiles.load(workspace.folder), workspace.folder.resolve()
    hidden = [path for path in paths if key_files.matches(folder / path)]
    others = (f":(exclude,literal){path}" for path in hidden)
    notes = (f"The key file {path} has changed, and is not shown.\n" for path in hidden)
    patch = git.patch(workspace, old, new, *specs, *others)
    return masked(workspace, "".join(notes) + patch)


def change_to_review(
    workspace: Workspace,
    *,
    diff: str | None,
    slice_index: int | None,
    since: str | None,
    has_worked: bool = False,
    only: Sequence[str],
    exclude: Sequence[str],
) -> CodeChange | None:
    """The change that `diff` names, or else the likeliest one. None if it is empty."""
    if not git.is_repository(workspace):
        raise UserError(
            f"{workspace.folder} is not in a git repository, so it has no changes to "
            "review; name what to review with `files`"
        )
    wanted = [*(f":(glob){pattern}" for pattern in only), *_NOT_OURS]
    narrowed = [*wanted, *(f":(exclude){pattern}" for pattern in exclude)]
    with git.locked(workspace):
        now = staging.tree_to_compare(workspace)
        ranges = (
            [_named(workspace, diff, now)]
            if diff
            else _likely(workspace, slice_index, since, now, has_worked)
        )
        for title, old, new in ranges:
            # A change made only of excluded files is reviewed whole, not waved through.
            for specs in (narrowed, wanted):
                if paths := git.changed_paths(workspace, old, new, *specs):
                    patch = _patch(workspace, old, new, paths, specs)
                    return CodeChange(title, tuple(paths), patch)
    return None


def _named(workspace: Workspace, diff: str, now: str) -> tuple[str, str, str]:
    def commit(name: str) -> str:
        if found := git.resolve(workspace, name or "HEAD"):
            return found
        if tips := tips_of(workspace, name):
            return tips[0]
        raise UserError(
            f'diff: git knows no commit "{name or "HEAD"}"; give a branch, a tag, a '
            "commit, or a range such as main...HEAD"
        )

    left, dots, right = diff.partition("..." if "..." in diff else "..")
    if not dots:
        return f"everything since {diff}", commit(left), now
    old, new = commit(left), commit(right)
    if dots == "...":
        old = merge_base(workspace, f"the two ends of {diff}", old, new)
    return diff, old, new


def _likely(
    workspace: Workspace,
    index: int | None,
    since: str | None,
    now: str,
    has_worked: bool,
) -> Iterator[tuple[str, str, str]]:
    """Ranges to try, best first, each with its title."""
    head = git.head(workspace)
    target = slices.integration_branch(workspace)
    trunks = tips_of(workspace, target)
    found = (
        list(_slice_branch(workspace, index, trunks[0], now))
        if index is not None and trunks
        else []
    )
    found += [("everything since the work began", since, now)] if since else []
    # What the run has done here comes before a branch that is not checked out.
    yield from sorted(found, key=lambda each: has_worked and each[2] != now)
    if index is not None and head:
        yield from _slice_history(workspace, index, [*trunks[:1], head])
    yield "uncommitted work", head or git.empty_tree(workspace), now
    if head:
        base = slices.chosen_branch(workspace) or default_branch(workspace)
        fork = fork_point(workspace, base, head)
        yield f"this branch, since it left {base}", fork, now


def _slice_branch(
    workspace: Workspace, index: int, trunk: str, now: str
) -> Iterator[tuple[str, str, str]]:
    current = git.query(workspace, "branch", "--show-current")
    args = (f"--no-merged={trunk}", "--format=%(objectname) %(refname:lstrip=2)")
    for line in git.git(workspace, "for-each-ref", *args, "refs/heads").splitlines():
        tip, _, name = line.partition(" ")
        if re.match(rf"0*{index}-slice\.", name):
            fork = merge_base(workspace, f'"{name}" and its target', trunk, tip)
            yield f"branch {name}", fork, now if name == current else tip


def _slice_history(
    workspace: Workspace, index: int, tips: Sequence[str]
) -> Iterator[tuple[str, str, str]]:
    """The slice's merge, or else the commits that its implementation phase made."""
    mention = re.compile(
        rf"slice\D0*{index}(?!\d)|(?<!\d)0*{index}-slice", re.IGNORECASE
    )
    args = ("--no-show-signature", "-z", "--format=%H %P%n%B", "-i", "--grep=slice")
    built: list[list[str]] = []
    for record in git.git(workspace, "log", *args, *tips, "--").split("\0")[:-1]:
        ids, _, message = record.partition("\n")
        commit, *parents = ids.split()
        if len(parents) > 1 and mention.search(message):
            # What the merge brought in, without what the base gained meanwhile.
            yield f"the merge of slice {index}", parents[0], commit
            return
        if re.match(rf"chore: phase-6 slice 0*{index}\b", message):
            if not parents:
                require_history(workspace, f"what came before slice {index}")
            built.append([commit, *parents, git.empty_tree(workspace)])
    if built:
        yield f"the commits of slice {index}", built[-1][1], built[0][0]
