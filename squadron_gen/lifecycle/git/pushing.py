"""Push a run's commits from a worker's clone, unless they hold a secret."""

from collections.abc import Iterable, Mapping

from squadron_gen.lifecycle import git
from squadron_gen.lifecycle.git.secret_scan import Scanner, SecretFound
from squadron_gen.lifecycle.workspace import Workspace

# The variable that holds `deploy.git.token`, which is then in no file and no command line.
TOKEN = "SQUADRON_GIT_TOKEN"


def refuse_secrets(
    workspace: Workspace,
    scanner: Scanner,
    commit: str,
    pushed: Iterable[str] = (),
    *,
    to_origin: bool = True,
) -> None:
    """Look at all that the remote lacks. It has the `pushed` commits, and its branches."""
    known = ("--not", *["--remotes=origin"] * to_origin, *pushed, "--")
    rows = git.git(workspace, "rev-list", "--objects", commit, *known).split("\n")
    names = dict(row.partition(" ")[::2] for row in rows if row)
    for id, what in scanner.in_objects(names).items():
        where = _place_of(workspace, id, scanner.masked(names[id]))
        raise SecretFound(f"{where} a commit or a stash of the run holds {what}")


def _place_of(workspace: Workspace, id: str, path: str) -> str:
    kind = git.git(workspace, "cat-file", "-t", id).strip()
    if kind == "blob":
        return f'"{path}" in'
    return "a file's name in" if kind == "tree" else "the message of"


def push_branch(
    workspace: Workspace, branch: str, base: str, sign_in: Mapping[str, str]
) -> None:
    """To the branch of the same name. Nothing is forced.

    `sign_in` are variables for the push alone. With any, no hook runs, since a hook
    would see them, and may run what an agent wrote.
    """
    ref = f"refs/heads/{branch}"
    if _was_pushed(workspace, branch):
        return
    refuse_secrets(workspace, Scanner(workspace, base), ref)
    pusher = workspace.with_env(**{**sign_in, "GIT_TERMINAL_PROMPT": "0"})
    options = ["--quiet", "--no-follow-tags"]
    if sign_in:
        pusher = git.without_hooks(pusher)
        options.append("--no-recurse-submodules")
        # The pre-push hook would have seen to this.
        if git.query(workspace, "lfs", "ls-files", ref):
            git.git(pusher, "lfs", "push", "origin", ref)
    git.git(pusher, "push", *options, "origin", f"{ref}:{ref}")


def _was_pushed(workspace: Workspace, branch: str) -> bool:
    """A worker that was lost just after its push made another commit of the same files."""
    ours, theirs = f"refs/heads/{branch}", f"refs/remotes/origin/{branch}"
    if not git.resolve(workspace, theirs) or git.contains(workspace, ours, theirs):
        return False
    return not git.git(workspace, "diff-tree", ours, theirs, "--")
