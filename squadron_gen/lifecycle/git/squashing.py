"""Fold the newest commits of one planning document into one."""

import re

from squadron_gen.common.errors import UserError
from squadron_gen.common.values import Json
from squadron_gen.lifecycle import git
from squadron_gen.lifecycle.documents import layout, slices
from squadron_gen.lifecycle.git import earlier_edits, merging
from squadron_gen.lifecycle.git.slice_branches import target_of
from squadron_gen.lifecycle.workspace import Workspace

# Each kind's word in a file's name, its reviews' templates, and its commit's subject.
_KINDS = {
    "slice": ("slice", "slice|judge\\.slice-vs-arch", "slice {} design"),
    "tasks": ("tasks", "tasks|judge\\.tasks-vs-slice", "slice {} tasks"),
    "arch": ("arch", "arch", "architecture {}"),
    "plan": ("slices", "slices|plan", "slice plan {}"),
}


def squash(workspace: Workspace, kind: str, wanted: str) -> dict[str, Json]:
    """The files stay as they are, and the branch moves in one step after the backup."""
    with git.locked(workspace):
        index = _index(workspace, kind, wanted)
        target, head = target_of(workspace)
        if (current := git.branch(workspace)) != target:
            raise UserError(
                f'a squash works on "{target}", and this is {git.describe_branch(current)}'
            )
        # No commit of the run takes a person's earlier edits, so those are still there.
        theirs = earlier_edits.paths(workspace)
        merging.require_clean(workspace, "a squash", besides=theirs)
        run = _newest_run(workspace, kind, index, target)
        if len(run) < 2:
            return {"squashed": 0}
        tag = f"squash-backup/{kind}-{index}-{head[:8]}"
        tag = git.usable_ref_name(workspace, "refs/tags", tag)
        git.uninterrupted(workspace, "update-ref", f"refs/tags/{tag}", head)
        args = ("--no-show-signature", "--reverse", "--format=- %s")
        folded = git.git(workspace, "log", *args, f"{run[-1]}^..{head}", "--")
        message = f"docs: {_KINDS[kind][2].format(index)}\n\n{folded}"
        message = git.with_trailer(workspace, message)
        signs = git.query(workspace, "config", "--bool", "commit.gpgSign") == "true"
        options = (*["-S"] * signs, "-p", f"{run[-1]}^", f"{head}^{{tree}}")
        sha = git.git(workspace, "commit-tree", *options, stdin=message).strip()
        git.uninterrupted(workspace, "update-ref", "-m", "squash", "HEAD", sha, head)
    return {"squashed": len(run), "sha": sha, "backup": tag}


def _index(workspace: Workspace, kind: str, wanted: str) -> int:
    if wanted.strip().isdecimal():
        return int(wanted)
    if kind in ("slice", "tasks"):
        return slices.find_slice(workspace, wanted).index
    raise UserError(f'a squash needs an index, such as 100, not "{wanted}"')


def _newest_run(workspace: Workspace, kind: str, index: int, target: str) -> list[str]:
    """Newest first. A commit that a remote or another branch has is never rewritten."""
    word, templates, _ = _KINDS[kind]
    folder = re.escape(layout.USER)
    # An architecture's review is named after its step, and not after the index.
    number = r"\d+" if kind in ("arch", "plan") else f"0*{index}"
    own = re.compile(
        rf"{folder}/(\w+/0*{index}-{word}\.|reviews/(archive/)?"
        rf"{number}-(review\.({templates})|gate)\.)[^/]+"
    )
    shared = re.compile(rf"{folder}/architecture/\d+-slices\.[^/]+|DEVLOG\.md")
    prefix = git.git(workspace, "rev-parse", "--show-prefix").rstrip("\n")
    others = ("--not", "--remotes", f"--exclude={target}", "--branches")
    listing = git.git(
        workspace, "rev-list", "--first-parent", "--parents", "HEAD", *others
    )
    run, length = [], 0
    for commit, *parents in map(str.split, listing.splitlines()):
        if len(parents) != 1:
            break
        args = ("-r", "--name-only", "-z", parents[0], commit)
        paths = git.git(workspace, "diff-tree", *args).split("\0")[:-1]
        names = [p.removeprefix(prefix) if p.startswith(prefix) else "" for p in paths]
        if not all(own.fullmatch(name) or shared.fullmatch(name) for name in names):
            break
        run.append(commit)
        # A commit of only the plan or the devlog does not begin the document's run.
        length = len(run) if any(map(own.fullmatch, names)) else length
    return run[:length]
