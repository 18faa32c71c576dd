"""Enter a slice's branch, and merge it. Each is safe to do again."""

import re
from dataclasses import replace
from pathlib import Path

from squadron_gen.common.errors import UserError
from squadron_gen.common.values import Json
from squadron_gen.lifecycle import git
from squadron_gen.lifecycle.documents import layout, plans, slices
from squadron_gen.lifecycle.git import (
    commits,
    earlier_edits,
    merging,
    run_change,
    staging,
    submodules,
)
from squadron_gen.lifecycle.records import Slice
from squadron_gen.lifecycle.workspace import Workspace

_SLICE_BRANCH = re.compile(r"\d+-slice\.")
# Where a branch stood when its merge was left to a person, who may then delete it.
_OFFERED = "refs/squadron-offered/"


class LacksDependency(UserError):
    """A slice would start without the code of one that it depends on."""


def check_entry(workspace: Workspace) -> None:
    """Refuse a place from which a slice's branch cannot be entered."""
    target, _ = target_of(workspace)
    if (current := git.branch(workspace)) == target:
        merging.require_clean(workspace, "entering a slice's branch")
    elif _SLICE_BRANCH.match(current):
        merging.require_no_merge(workspace)
    else:
        raise UserError(
            f'a slice starts from "{target}" or from a slice\'s branch, and this is'
            f" {git.describe_branch(current)}; switch to {target}"
        )


def enter(workspace: Workspace, wanted: str) -> dict[str, Json]:
    with git.locked(workspace):
        found = slices.find_slice(workspace, wanted)
        name = _branch_of(found)
        check_entry(workspace)
        target, start = target_of(workspace)
        if git.branch(workspace) not in (target, name):
            design = f":./{found.design_file}"
            if (
                git.query(workspace, "cat-file", "-e", f"HEAD{design}") is not None
                and git.query(workspace, "cat-file", "-e", start + design) is None
            ):
                raise UserError(
                    f'the design of slice {found.index} is not on "{target}" yet'
                )
        if git.branch(workspace) != target:
            _commit_unfinished(workspace)
        _require_dependencies(workspace, found)
        if created := not git.tip(workspace, name):
            _switch(workspace, "--no-track", f"--create={name}", start)
        else:
            _switch(workspace, "--", name)
            message = f"merge: {target} into {name}"
            _refuse(merging.merge(workspace, target, start, message), target, name)
    return {"branch": name, "target": target, "created": created}


def _commit_unfinished(workspace: Workspace) -> None:
    """What an earlier run or a person left on a slice's branch is that slice's work."""
    start = run_change.start_of(workspace)
    rows = git.paths(workspace, "status", "--porcelain", "-uno", "--no-renames")
    partly_staged = {row[3:] for row in rows if " " not in row[:2]}
    if start and (lost := sorted(partly_staged & start.only_staged)):
        raise UserError(
            "entering a slice's branch commits the files as they are, which would lose"
            f" the staged version of {merging.short_list(lost)}; commit or unstage that"
        )
    found = earlier_edits.paths(workspace).intersection(staging.uncommitted(workspace))
    commits.commit_all(replace(workspace, start=None), earlier_edits.UNFINISHED)
    if found:
        workspace.warn(
            f"the edits to {merging.short_list(sorted(found))} from before this run are"
            f' committed on "{git.branch(workspace)}", as that slice\'s unfinished work'
        )


def open_tasks(workspace: Workspace, wanted: str) -> str | None:
    """Why a person has to agree to the merge, going by the files of the slice's branch."""
    with git.locked(workspace):
        found = slices.find_slice(workspace, wanted)
        name, tip = _branch_to_merge(workspace, found)
        if not tip or not _is_unmerged(workspace, name, tip):
            return None
        if git.branch(workspace) == name:
            texts = [workspace.read(path) for path in found.task_files]
        else:
            args = ("--name-only", "-z", tip, "--", f"{layout.TASKS}/")
            texts = [
                git.text_in(workspace, tip, path) or ""
                for path in git.git(workspace, "ls-tree", *args).split("\0")
                if re.match(rf"0*{found.index}-tasks\..+\.md$", Path(path).name)
            ]
    if plans.status_of_tasks(texts) == "complete":
        return None
    git.uninterrupted(workspace, "update-ref", _OFFERED + name, tip)
    problem = "tasks that are not ticked" if texts else "no task file"
    return f"Slice {found.index} has {problem}. Approve to merge {name} all the same."


def merge(workspace: Workspace, wanted: str) -> dict[str, Json]:
    with git.locked(workspace):
        found = slices.find_slice(workspace, wanted)
        name, _ = _branch_to_merge(workspace, found)
        (target, _), current = target_of(workspace), git.branch(workspace)
        if current not in (name, target):
            raise UserError(
                f'slice {found.index} is merged from "{name}" or "{target}", and this'
                f" is {git.describe_branch(current)}"
            )
        merging.require_no_merge(workspace)
        if current == name:
            commits.commit_all(workspace, f"chore: finish slice {found.index}")
            merging.require_clean(workspace, "a merge", untracked=False)
            _switch(workspace, "--", target)
        tip = git.tip(workspace, name)
        merged = bool(tip and not git.contains(workspace, "HEAD", tip))
        if tip and merged:
            message = f"{_merge_subject(found)}{found.name}"
            git.uninterrupted(workspace, "update-ref", _OFFERED + name, tip)
            conflicts = merging.merge(workspace, name, tip, message, always_commit=True)
            _refuse(conflicts, name, target)
            git.uninterrupted(workspace, "update-ref", "-d", _OFFERED + name)
        sha = git.head(workspace)
    return {"branch": name, "target": target, "merged": merged, "sha": sha}


def current_slice_branch(workspace: Workspace) -> str | None:
    return name if _SLICE_BRANCH.match(name := git.branch(workspace)) else None


def is_ahead(workspace: Workspace, found: Slice) -> bool:
    """Whether the slice's branch has work of its own."""
    tip = found.design_file and git.tip(workspace, _branch_of(found))
    return bool(tip and _has_own_commits(workspace, tip, [target_of(workspace)[1]]))


def has_unmerged_work(workspace: Workspace, found: Slice) -> bool:
    """As `is_ahead`, counting what is uncommitted on the branch too."""
    return is_ahead(workspace, found) or bool(
        found.design_file and _has_leftovers(workspace, _branch_of(found))
    )


def was_merged(workspace: Workspace, found: Slice) -> bool:
    start = git.tip(workspace, slices.integration_branch(workspace))
    args = ("--merges", "-1", "--fixed-strings", f"--grep={_merge_subject(found)}")
    return bool(start and git.query(workspace, "rev-list", *args, start))


def target_of(workspace: Workspace) -> tuple[str, str]:
    """The branch that slices are merged into, and its commit."""
    commits.require_repository(workspace)
    name = slices.integration_branch(workspace)
    if not (tip := git.tip(workspace, name)):
        raise UserError(
            f'there is no branch "{name}" to merge slices into; create it, or name'
            " another as git.integration_branch in .context-forge.toml"
        )
    return name, tip


def _switch(workspace: Workspace, *args: str) -> None:
    with submodules.kept_in_sync(workspace):
        git.uninterrupted(workspace, "switch", *args)


def _require_dependencies(workspace: Workspace, found: Slice) -> None:
    """Their branches are not merged in for it: they may have failed their reviews."""
    target, start = target_of(workspace)
    bases = list(filter(None, [start, git.tip(workspace, _branch_of(found))]))
    for index in slices.dependencies_of(workspace, found):
        for design in layout.find_documents(workspace.folder, "slice", index):
            tip = git.tip(workspace, name := Path(design).stem)
            if tip and _has_own_commits(workspace, tip, bases):
                raise LacksDependency(
                    f'slice {found.index} depends on {index}, whose branch "{name}" is'
                    f' not merged into "{target}"; merge it, or delete it if its work'
                    " is there already"
                )


def _has_own_commits(workspace: Workspace, tip: str, bases: list[str]) -> bool:
    return bool(
        git.query(workspace, "rev-list", "--no-merges", "-1", tip, "--not", *bases)
    )


def _merge_subject(found: Slice) -> str:
    return f"merge: slice {found.index} — "


def _branch_of(found: Slice) -> str:
    if not found.design_file:
        raise UserError(
            f"slice {found.index} has no design, after which its branch is named;"
            " phase 4 writes it"
        )
    return Path(found.design_file).stem


def _branch_to_merge(workspace: Workspace, found: Slice) -> tuple[str, str | None]:
    """Its name and commit. It has no commit if it was merged and then deleted."""
    if tip := git.tip(workspace, name := _branch_of(found)):
        return name, tip
    target, now = target_of(workspace)
    last = git.resolve(workspace, _OFFERED + name)
    if (
        was_merged(workspace, found)
        or (last and git.contains(workspace, now, last))
        # A squash or a rebase keeps none of its commits, but brings its ticks.
        or (git.branch(workspace) == target and found.status == "complete")
    ):
        return name, None
    if last:
        raise UserError(
            f'"{name}" is gone, and "{target}" lacks its work;'
            f" `git branch {name} {last[:12]}` brings it back"
        )
    raise UserError(f'there is no branch "{name}" to merge; `op: enter` makes it')


def _has_leftovers(workspace: Workspace, name: str) -> bool:
    on = git.query(workspace, "branch", "--show-current")
    return on == name and bool(staging.uncommitted(workspace))


def _is_unmerged(workspace: Workspace, name: str, tip: str) -> bool:
    target = target_of(workspace)[1]
    return _has_leftovers(workspace, name) or not git.contains(workspace, target, tip)


def _refuse(conflicts: list[str], source: str, into: str) -> None:
    if conflicts:
        raise UserError(
            f'"{source}" conflicts with "{into}" in {merging.short_list(conflicts)}. The merge'
            f" was aborted and both are as they were; run `git merge {source}`,"
            " resolve it, commit and resume"
        )
