"""Merge a branch wholly or not at all, whatever becomes of this process meanwhile."""

import shlex
import sys
from collections.abc import Collection
from pathlib import Path

from squadron_gen.common.errors import UserError
from squadron_gen.common.files import write_file
from squadron_gen.common.processes import ProcessResult
from squadron_gen.lifecycle import git
from squadron_gen.lifecycle.documents import layout
from squadron_gen.lifecycle.git import staging, submodules
from squadron_gen.lifecycle.workspace import Workspace

# One script, so that the abort follows a failure even if nobody is left to ask for it.
_MERGE_OR_ABORT = """\
git "$@" >&2 && exit 0
git -c core.quotePath=false diff --name-only --no-relative --diff-filter=U
git rev-parse --quiet --verify MERGE_HEAD >/dev/null && git merge --abort >&2
exit 1
"""
_SHARED = {
    layout.DEVLOG: "devlog",
    "*-slices.*.md": "plan",
    f"**/{layout.REVIEWS}/**/*.md": "review",
}
_UNDER_WAY = ("MERGE_HEAD", "CHERRY_PICK_HEAD", "rebase-merge", "rebase-apply")


def require_no_merge(workspace: Workspace) -> None:
    """Refuse to touch a merge or a rebase that somebody else has begun."""
    folder = git.git_path(workspace, ".")
    if any((folder / name).exists() for name in _UNDER_WAY):
        raise UserError(
            f"a merge or rebase is under way in {workspace.folder}; finish or abort it"
        )


def require_clean(
    workspace: Workspace,
    what: str,
    *,
    untracked: bool = True,
    besides: Collection[str] = (),
) -> None:
    require_no_merge(workspace)
    uncommitted = staging.uncommitted(workspace, new_files=untracked)
    if paths := [path for path in uncommitted if path not in besides]:
        raise UserError(
            f"{what} needs a clean working tree; commit or stash {short_list(paths)}"
        )


def short_list(names: list[str]) -> str:
    more = f" and {len(names) - 5} more" if names[5:] else ""
    return ", ".join(names[:5]) + more


def merge(
    workspace: Workspace,
    branch: str,
    commit: str,
    message: str,
    *,
    always_commit: bool = False,
) -> list[str]:
    """Merge into the current branch. With conflicts nothing changes; it lists them."""
    # A staged change could not be told from the merge's own when it is aborted.
    require_clean(workspace, "a merge", untracked=False)
    # Git refuses to overwrite an untracked file, but not one that it ignores.
    added = ("--name-only", "--no-renames", "--diff-filter=A", "-z", f"HEAD...{commit}")
    arriving = git.git(workspace, "diff", "--no-relative", *added).split("\0")[:-1]
    root = git.at_root(workspace)
    if lost := sorted(
        git.ignored(root, [path for path in arriving if root.exists(path)])
    ):
        raise UserError(
            f"a merge would overwrite the ignored {short_list(lost)}; move that aside"
        )
    how = "--no-ff" if always_commit else "--ff"

    def attempt(text: str) -> ProcessResult:
        text = git.with_trailer(workspace, text)
        options = (how, "--commit", "--no-squash", "--no-edit", "-m", text)
        argv = ["sh", "-c", _MERGE_OR_ABORT, "sh", *_drivers(workspace), "merge"]
        return git.run_detached(workspace, [*argv, *options, commit])

    with submodules.kept_in_sync(workspace):
        done = attempt(message)
        is_refused = done.exit_code and not done.stdout.strip()
        if is_refused and git.git_path(workspace, "hooks/commit-msg").exists():
            # Checkers of commit messages let git's own wording for a merge pass.
            usual = f"Merge branch '{branch}'"
            done = attempt(f"{usual}\n\n{message}")
            if not done.exit_code:
                workspace.warn(
                    f'a hook refused the merge until it was called "{usual}"'
                )
    if done.exit_code and not done.stdout.strip():
        raise UserError(
            f"git merge failed in {workspace.folder}: {done.stderr.strip()}"
        )
    return done.stdout.splitlines() if done.exit_code else []


def _drivers(workspace: Workspace) -> list[str]:
    """Settings under which the files that every slice writes to do not conflict."""
    usual = Path(workspace.env.get("XDG_CONFIG_HOME") or Path.home() / ".config")
    named = git.query(workspace, "config", "--path", "core.attributesFile")
    theirs = workspace.path(named or str(usual / "git" / "attributes"))
    rules = [f"{pattern} merge=squadron-{kind}" for pattern, kind in _SHARED.items()]
    rules += [theirs.read_text(errors="replace")] if theirs.is_file() else []
    write_file(file := git.git_path(workspace, "squadron-attributes"), "\n".join(rules))
    # -P keeps the repository's own files from standing in for ours.
    program = shlex.join([sys.executable, "-Pm", f"{__package__}.merge_driver"])
    settings = [f"core.attributesFile={file}"] + [
        f"merge.squadron-{kind}.driver={program.replace('%', '%%')} {kind} %O %A %B"
        for kind in _SHARED.values()
    ]
    return [word for setting in settings for word in ("-c", setting)]
