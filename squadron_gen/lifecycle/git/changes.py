"""Work out which changes a code review, or a round of a loop, is about."""

import difflib
import re
import subprocess
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from squadron_gen.common.errors import UserError
from squadron_gen.common.key_files import KeyFiles
from squadron_gen.lifecycle import git
from squadron_gen.lifecycle.documents import front_matter, layout, slices
from squadron_gen.lifecycle.git.conversions import (
    Converted,
    converted_files,
    hidden_edits,
)
from squadron_gen.lifecycle.git.default_branch import (
    default_branch,
    fork_point,
    merge_base,
    require_history,
    tips_of,
)
from squadron_gen.lifecycle.git.file_kinds import decoded, is_binary, is_lock_file
from squadron_gen.lifecycle.git.run_change import counts_as_change, start_of
from squadron_gen.lifecycle.git.secret_scan import masked
from squadron_gen.lifecycle.git.snapshots import taking_snapshots
from squadron_gen.lifecycle.markdown import one_line
from squadron_gen.lifecycle.workspace import Workspace

# What pipelines write about the work is never part of the work.
_NOT_OURS = (f":(exclude){layout.REVIEWS}/*.md", f":(exclude){layout.DEVLOG}")


@dataclass(frozen=True)
class CodeChange:
    """A difference between two states. `left_out` says why a path is not in the patch."""

    paths: tuple[str, ...]
    patch: str
    left_out: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class ChangeRange:
    """Two commits or trees that differ, and words for which two."""

    title: str
    old: str
    new: str
    ends_in_working_tree: bool
    # The pathspecs that narrow it, and the paths that differ within them.
    specs: tuple[str, ...]
    paths: tuple[str, ...]
    # From the top of the checkout to the folder that the paths start from.
    prefix: str
    # New or changed in the working tree, though no snapshot takes them.
    untaken: tuple[str, ...]

    @property
    def paths_from_top(self) -> list[str]:
        return [self.prefix + path for path in self.paths]


def blob(workspace: Workspace, name: str) -> bytes:
    """An object's bytes, or none if there is no such object."""
    return subprocess.run(
        ["git", "cat-file", "blob", name],
        cwd=workspace.folder,
        env=workspace.env,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        check=False,
    ).stdout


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
    work = [path for path in paths if path not in stamped]
    specs = [*_NOT_OURS, *_without(stamped)]
    converted = _converted(workspace, old, new, work, is_on_disk=False)
    return _shown(workspace, old, new, work, specs, converted)


def _converted(
    workspace: Workspace,
    old: str,
    new: str,
    paths: Sequence[str],
    *,
    is_on_disk: bool,
    specs: Sequence[str] = (),
) -> dict[str, Converted]:
    """Those among `paths`. On disk, also the edits within `specs` that git does not see."""
    with taking_snapshots(workspace) as snapshots:
        inside = workspace.folder.resolve().relative_to(snapshots.root).parts
        prefix, wanted = "".join(f"{part}/" for part in inside), set(paths)
        stored = snapshots.differences(old, new)
        files = {
            path: sides
            for path, sides in stored.items()
            if path.startswith(prefix) and path.removeprefix(prefix) in wanted
        }
        if is_on_disk and (start := start_of(workspace)):
            counts = counts_as_change(start, snapshots)
            if hidden := hidden_edits(workspace, snapshots, new, counts):
                listing = (
                    "ls-files",
                    f"--with-tree={new}",
                    "--full-name",
                    "--",
                    *specs,
                )
                within = hidden.keys() & git.paths(workspace, *listing)
                files = {path: hidden[path] for path in sorted(within)} | files
        found = converted_files(snapshots, old, files, is_on_disk=is_on_disk)
    return {path.removeprefix(prefix): each for path, each in found.items()}


def _without(paths: Iterable[str]) -> list[str]:
    return [f":(exclude,literal){path}" for path in paths]


def _shown(
    workspace: Workspace,
    old: str,
    new: str,
    paths: Sequence[str],
    specs: Sequence[str],
    converted: Mapping[str, Converted],
) -> CodeChange:
    """For a model, so it only names key files and binaries, and has no secret."""
    paths = list(dict.fromkeys([*paths, *converted]))
    key_files, folder = KeyFiles.load(workspace.folder), workspace.folder.resolve()
    hidden = [path for path in paths if key_files.matches(folder / path)]
    left_out = dict.fromkeys(hidden, "may hold keys")
    specs = [*specs, *_without(hidden)]
    texts = {}
    for path, (before, after, why_unread) in converted.items():
        if why_unread:
            left_out.setdefault(path, why_unread)
        elif path not in hidden:
            texts[path] = _text_patch(path, before, after)
    for path in _binary_to_git(workspace, old, new, [*specs, *_without(texts)]):
        before, after = (blob(workspace, f"{side}:./{path}") for side in (old, new))
        if is_binary(path, after or before):
            left_out.setdefault(path, "binary")
        else:
            texts[path] = _text_patch(path, before, after)
    notes = (f"The key file {path} has changed, and is not shown.\n" for path in hidden)
    patch = git.patch(workspace, old, new, *specs, *_without(texts))
    patch = masked(workspace, "".join([*notes, patch, *texts.values()]))
    return CodeChange(
        tuple(paths), patch.replace("\0", "\N{SYMBOL FOR NULL}"), left_out
    )


def _binary_to_git(
    workspace: Workspace, old: str, new: str, specs: Sequence[str]
) -> list[str]:
    options = ("--numstat", "--no-renames", "--no-textconv", "--relative")
    rows = git.paths(workspace, "diff", *options, old, new, "--", *specs)
    return [row.removeprefix("-\t-\t") for row in rows if row.startswith("-\t-\t")]


def _text_patch(path: str, before: bytes, after: bytes) -> str:
    """For text that git will not compare, such as UTF-16."""
    old = [] if is_binary(path, before) else decoded(before).splitlines()
    new, name = decoded(after).splitlines(), one_line(path)
    lines = difflib.unified_diff(old, new, f"a/{name}", f"b/{name}", lineterm="")
    return "\n".join([f"diff --git a/{name} b/{name}", *lines, ""])


def find_range(
    workspace: Workspace,
    *,
    diff: str | None,
    slice_index: int | None,
    since: str | None,
    has_worked: bool,
    only: Sequence[str],
) -> ChangeRange | None:
    """The change that `diff` names, or else the likeliest one. None if it is empty."""
    if not git.is_repository(workspace):
        raise UserError(
            f"{workspace.folder} is not in a git repository, so it has no changes to "
            "review; name what to review with `files`"
        )
    specs = (*(f":(glob){pattern}" for pattern in only), *_NOT_OURS)
    prefix = git.git(workspace, "rev-parse", "--show-prefix").rstrip("\n")
    outputs = start.output_files if (start := start_of(workspace)) else frozenset()
    with git.locked(workspace), taking_snapshots(workspace) as snapshots:
        now = snapshots.take(skips=outputs.__contains__)
        untaken = tuple(
            p.removeprefix(prefix) for p in now.left_out if p not in outputs
        )
        ranges = (
            [_named(workspace, diff, now.tree)]
            if diff
            else _likely(workspace, slice_index, since, now.tree, has_worked)
        )
        for title, old, new in ranges:
            if paths := git.changed_paths(workspace, old, new, *specs):
                return ChangeRange(
                    title=title,
                    old=old,
                    new=new,
                    ends_in_working_tree=new == now.tree,
                    specs=specs,
                    paths=tuple(paths),
                    prefix=prefix,
                    untaken=untaken if new == now.tree and not only else (),
                )
    return None


def read_change(
    workspace: Workspace, change: ChangeRange, exclude: Sequence[str]
) -> CodeChange:
    """All of it, but for binaries, lock files, key files and what `exclude` matches."""
    old, new = change.old, change.new
    locks = [path for path in change.paths if is_lock_file(path)]
    specs = [*change.specs, *_without(locks), *(f":(exclude){p}" for p in exclude)]
    paths = git.changed_paths(workspace, old, new, *specs)
    # A change made only of such files is reviewed whole, not waved through.
    if not paths:
        paths, specs = list(change.paths), list(change.specs)
    is_on_disk = change.ends_in_working_tree
    converted = _converted(
        workspace, old, new, paths, is_on_disk=is_on_disk, specs=specs
    )
    shown = _shown(workspace, old, new, paths, specs, converted)
    left_out = {
        path: "a lock file" if path in locks else "in diff_exclude_patterns"
        for path in sorted(set(change.paths).difference(paths))
    }
    for path in change.untaken:
        if path.endswith("/"):
            left_out[path] = "a repository of its own"
        else:
            left_out[path] = "may hold keys" if workspace.hides(path) else "unreadable"
    return CodeChange(shown.paths, shown.patch, left_out | shown.left_out)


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
