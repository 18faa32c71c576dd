"""Drive git, one caller at a time for each repository."""

import functools
import hashlib
import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock

from squadron_gen.common.errors import UserError
from squadron_gen.common.files import plain_text
from squadron_gen.common.folders import state_dir
from squadron_gen.common.masking import Masker
from squadron_gen.common.processes import ProcessResult
from squadron_gen.lifecycle.documents import layout
from squadron_gen.lifecycle.git.locations import layout_of
from squadron_gen.lifecycle.workspace import Workspace

# Flags that keep a user's git settings from changing what a diff says.
_DIFF = ("diff", "--no-color", "--no-ext-diff", "--no-textconv", "--relative")
# The file that names the branch of a worktree that a run has made.
WORKTREE_MARKER = "squadron-branch"
# Git sets these for a hook. They name its checkout, whatever folder a program runs in.
_LOCATIONS = (
    *("GIT_DIR", "GIT_WORK_TREE", "GIT_COMMON_DIR"),
    *("GIT_INDEX_FILE", "GIT_PREFIX"),
)
# These start no hook and reach no remote, so they need none of `run_process`'s care,
# which would more than double their cost. A run asks them hundreds of times.
_LOCAL_QUESTIONS = (
    ("branch", "--show-current"),
    ("check-ignore",),
    ("config",),
    ("for-each-ref",),
    ("hash-object", "-t", "tree"),
    ("ls-files",),
    ("merge-base",),
    ("rev-list",),
    ("rev-parse",),
)
_TRAILER = re.compile(r"[\w-]+: ")


def without_locations(env: Mapping[str, str]) -> dict[str, str]:
    """The environment in which git finds a checkout by its folder."""
    return {name: value for name, value in env.items() if name not in _LOCATIONS}


def without_hooks(workspace: Workspace) -> Workspace:
    """For commands that are given a token. A hook may run what an agent wrote."""
    count = int(workspace.env.get("GIT_CONFIG_COUNT") or 0)
    setting = {
        "GIT_CONFIG_COUNT": str(count + 1),
        f"GIT_CONFIG_KEY_{count}": "core.hooksPath",
        f"GIT_CONFIG_VALUE_{count}": os.devnull,
    }
    return workspace.with_env(**setting)


def _run(workspace: Workspace, args: Sequence[str], stdin: str = "") -> ProcessResult:
    options = ("--no-optional-locks", "-c", "core.quotePath=false")
    is_local = any(tuple(args[: len(start)]) == start for start in _LOCAL_QUESTIONS)
    run = workspace.run_directly if is_local else workspace.run
    return run(["git", *options, *args], stdin)


def _run_once(workspace: Workspace, *args: str) -> ProcessResult:
    """For a question whose answer holds for as long as the checkout's layout does."""
    if not (checkout := layout_of(workspace.folder)):
        return _run(workspace, args)
    env = workspace.env
    variables = frozenset((name, env[name]) for name in env if name.startswith("GIT_"))
    answers = _answers(os.path.realpath(workspace.folder), checkout, variables)
    if args not in answers or answers[args].exit_code != 0:
        answers[args] = _run(workspace, args)
    return answers[args]


@functools.lru_cache(maxsize=256)
def _answers(*situation: object) -> dict[tuple[str, ...], ProcessResult]:
    return {}


def _location(workspace: Workspace, *question: str) -> str | None:
    done = _run_once(workspace, "rev-parse", *question)
    return done.stdout.strip() if done.exit_code == 0 else None


def git(workspace: Workspace, *args: str, stdin: str = "") -> str:
    """What git prints. A failure is a UserError in git's own words."""
    return _printed(workspace, args, _run(workspace, args, stdin))


def uninterrupted(workspace: Workspace, *args: str, stdin: bytes | str = "") -> str:
    """As `git`, for a change that would leave a lock or half a checkout if it were cut off."""
    return _printed(workspace, args, run_detached(workspace, ["git", *args], stdin))


def run_detached(
    workspace: Workspace, argv: Sequence[str], stdin: bytes | str = ""
) -> ProcessResult:
    """Run a short program that finishes even if this process is interrupted or killed."""
    # Files, since writing to a dead process's pipe would end it.
    with (
        tempfile.TemporaryFile() as source,
        tempfile.TemporaryFile() as out,
        tempfile.TemporaryFile() as err,
    ):
        source.write(
            stdin.encode(errors="replace") if isinstance(stdin, str) else stdin
        )
        source.seek(0)
        code = subprocess.Popen(
            argv,
            cwd=workspace.folder,
            env=workspace.env,
            stdin=source,
            stdout=out,
            stderr=err,
            start_new_session=True,
        ).wait()
        out.seek(0)
        err.seek(0)
        texts = (file.read().decode(errors="replace") for file in (out, err))
        return ProcessResult("exit", code, *texts)


def _printed(workspace: Workspace, args: Sequence[str], done: ProcessResult) -> str:
    if done.exit_code != 0:
        cause = (done.stderr or done.stdout).strip() or done.ending
        raise UserError(f"git {args[0]} failed in {workspace.folder}: {cause}")
    return done.stdout


def query(workspace: Workspace, *args: str) -> str | None:
    """What git prints, or None where it answers no."""
    done = _run(workspace, args)
    return done.stdout.strip() if done.exit_code == 0 else None


@contextmanager
def locked(workspace: Workspace) -> Iterator[None]:
    """Keep other threads and processes out of the repository. It may be nested."""
    if common := _location(workspace, "--git-common-dir"):
        path = (workspace.folder / common).resolve() / "squadron.lock"
    else:
        name = hashlib.sha256(bytes(workspace.folder.resolve())).hexdigest()
        path = state_dir() / f"folder-{name[:16]}.lock"
    with FileLock(path, is_singleton=True):
        yield


def is_repository(workspace: Workspace) -> bool:
    return _location(workspace, "--is-inside-work-tree") == "true"


def root(workspace: Workspace) -> Path:
    args = "rev-parse", "--show-toplevel"
    return Path(_printed(workspace, args, _run_once(workspace, *args)).rstrip("\n"))


def at_root(workspace: Workspace) -> Workspace:
    return workspace.at(root(workspace))


def resolve(workspace: Workspace, name: str) -> str | None:
    """The id of the commit that `name` stands for. Only ids go into other commands."""
    args = ("--verify", "--quiet", "--end-of-options", f"{name}^{{commit}}")
    found = query(workspace, "rev-parse", *args)
    return found if found and found.isalnum() else None


def head(workspace: Workspace) -> str | None:
    return resolve(workspace, "HEAD")


def branch(workspace: Workspace) -> str:
    """The current branch, or nothing if HEAD is detached."""
    return git(workspace, "branch", "--show-current").strip()


def with_trailer(workspace: Workspace, message: str) -> str:
    """A commit's message, with no secret, ending in the id of the run that makes it."""
    message = Masker(workspace.secrets.values())(message)
    if not workspace.run_id:
        return message
    # Not `git interpret-trailers`, which takes a subject such as "#7" for a comment.
    _, *body = (message := message.strip()).split("\n\n")
    has_trailers = body and all(map(_TRAILER.match, body[-1].splitlines()))
    gap = "\n" if has_trailers else "\n\n"
    return f"{message}{gap}Squadron-Run: {workspace.run_id}\n"


def describe_branch(name: str) -> str:
    return f'"{name}"' if name else "a detached HEAD"


def tip(workspace: Workspace, name: str) -> str | None:
    return resolve(workspace, f"refs/heads/{name}")


def contains(workspace: Workspace, later: str, commit: str) -> bool:
    return query(workspace, "merge-base", "--is-ancestor", commit, later) is not None


def usable_ref_name(workspace: Workspace, namespace: str, name: str) -> str:
    """`a/b`, or `a-b` where a ref that is called `a` rules that out."""
    first, _, rest = name.partition("/")
    return f"{first}-{rest}" if resolve(workspace, f"{namespace}/{first}") else name


def run_branch(workspace: Workspace, label: str, key: str) -> str:
    """The name for a branch that a run makes for itself. `key` makes it unique."""
    name = f"squadron/{layout.slug(label)}-{digest(key)}"
    return usable_ref_name(workspace, "refs/heads", name)


def digest(key: str) -> str:
    return hashlib.sha256(key.encode()).hexdigest()[:10]


def paths(workspace: Workspace, command: str, *args: str) -> list[str]:
    """The paths that a command lists, whatever bytes their names hold."""
    done = subprocess.run(
        ["git", "--no-optional-locks", command, "-z", *args],
        cwd=workspace.folder,
        env=workspace.env,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        check=False,
    )
    texts = os.fsdecode(done.stdout), done.stderr.decode(errors="replace")
    result = ProcessResult("exit", done.returncode, *texts)
    return _printed(workspace, [command], result).split("\0")[:-1]


def listing(names: Iterable[str]) -> bytes:
    """Paths for git to read from stdin, with a NUL after each."""
    return b"".join(os.fsencode(name) + b"\0" for name in names)


def on_paths(workspace: Workspace, names: Collection[str], *args: str) -> None:
    """Run a command on exactly these paths. With none, it does nothing."""
    if names:
        exact = workspace.with_env(GIT_LITERAL_PATHSPECS="1")
        options = ("--pathspec-from-file=-", "--pathspec-file-nul")
        uninterrupted(exact, *args, *options, stdin=listing(names))


def git_path(workspace: Workspace, name: str) -> Path:
    """A file in git's folder for this checkout."""
    args = "rev-parse", "--git-path", name
    # Any file of settings may move the hooks.
    is_fixed = not name.startswith("hooks")
    done = _run_once(workspace, *args) if is_fixed else _run(workspace, args)
    return (workspace.folder / _printed(workspace, args, done).rstrip("\n")).resolve()


def worktree_branch(workspace: Workspace) -> str | None:
    """The branch that this checkout was made for, if a run made it."""
    path = _location(workspace, "--git-path", WORKTREE_MARKER)
    if path and (marker := workspace.folder / path).is_file():
        return marker.read_text(encoding="utf-8")
    return None


def baseline(workspace: Workspace) -> str | None:
    """A point to measure later changes from. None outside a repository."""
    questions = ("--is-inside-work-tree", "--verify", "--quiet", "HEAD^{commit}")
    match _run(workspace, ["rev-parse", *questions]).stdout.split():
        case ["true", commit]:
            return commit
        case ["true"]:
            return empty_tree(workspace)
    return None


def empty_tree(workspace: Workspace) -> str:
    args = "hash-object", "-t", "tree", "--stdin"
    return _printed(workspace, args, _run_once(workspace, *args)).strip()


@contextmanager
def scratch_index(workspace: Workspace) -> Iterator[Workspace]:
    """The workspace with a copy of its index, which can be changed freely."""
    with tempfile.TemporaryDirectory() as scratch:
        index = Path(scratch, "index")
        if (real := git_path(workspace, "index")).exists():
            shutil.copy2(real, index)
        yield workspace.with_env(GIT_INDEX_FILE=str(index))


def text_in(workspace: Workspace, tree: str, path: str) -> str | None:
    """A file of a commit, a tree or (for "") the index, as `read_file` would give it."""
    text = query(workspace, "cat-file", "blob", f"{tree}:./{path}")
    return text and plain_text(text)


def ignored(workspace: Workspace, paths: Sequence[str]) -> set[str]:
    """Those of `paths` that git ignores. Outside a repository, none."""
    done = _run(workspace, ["check-ignore", "-z", "--stdin"], "\0".join(paths))
    return set(done.stdout.split("\0")[:-1])


def changed_paths(workspace: Workspace, old: str, new: str, *specs: str) -> list[str]:
    args = ("--name-only", "--no-renames", "-z", "--end-of-options", old, new)
    return git(workspace, *_DIFF, *args, "--", *specs).split("\0")[:-1]


def patch(workspace: Workspace, old: str, new: str, *specs: str) -> str:
    args = ("--find-renames", "--end-of-options", old, new)
    return git(workspace, *_DIFF, *args, "--", *specs)
