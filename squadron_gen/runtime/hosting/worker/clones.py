"""Clone the repository that a run works in, and carry its state through a remote ref."""

import shutil
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from squadron_gen.common.credentials import url_credentials, without_logins
from squadron_gen.common.errors import UserError
from squadron_gen.common.folders import state_dir
from squadron_gen.lifecycle.git import (
    git,
    git_path,
    head,
    locked,
    on_paths,
    paths,
    query,
    saved_worktrees,
    scratch_index,
    without_hooks,
    worktree_branch,
    worktrees,
)
from squadron_gen.lifecycle.git.pushing import TOKEN, refuse_secrets
from squadron_gen.lifecycle.git.secret_scan import Scanner, SecretFound
from squadron_gen.lifecycle.git.staging import (
    staged_tree,
    tree_to_compare,
    unstage_new_keys,
    untracked,
)
from squadron_gen.lifecycle.workspace import Workspace
from squadron_gen.runtime.journal.records import CloneState, FilesState, WorktreeState

REFS = "refs/squadron/"
# The branches of work that failed, was rejected or lost. Only a person removes these.
UNMERGED_REFS = "refs/squadron-unmerged/"
# A saved commit's subject, before the run's id.
SAVED_SUBJECT = "Work in progress of run "
# A trailer of that commit, and a file in a clone's .git, with the id of the run's flow.
# Once the run has been deleted, only this tells which Prefect server it was on.
FLOW_TRAILER, FLOW_FILE = "Prefect-Flow", "squadron-flow"
_DETACHED = "squadron/unpushed"
_HELPER = (
    f'!f() {{ t="${TOKEN}"; case "$t" in *:*) ;; *) t="x-access-token:$t";; esac;'
    ' printf "username=%s\\npassword=%s\\n" "${t%%:*}" "${t#*:}"; }; f'
)
_IDENTITY = {
    f"GIT_{role}_{part}": "squadron"
    for role in ("AUTHOR", "COMMITTER")
    for part in ("NAME", "EMAIL")
}
_UNFINISHED = (
    "MERGE_HEAD",
    "CHERRY_PICK_HEAD",
    "REVERT_HEAD",
    "rebase-merge",
    "rebase-apply",
)
# For each kind of row that `git status --porcelain=v2` has for a file.
_FIELDS_BEFORE_PATH = {"1": 8, "u": 10, "?": 1}


class _Reading(NamedTuple):
    version: object
    state: WorktreeState
    left_out: dict[str, str]


class Clone:
    """A throwaway clone. Its state is JSON, and the objects that state names."""

    def __init__(self, folder: Path, env: Mapping[str, str], flow: str = "") -> None:
        self.folder, self._flow = folder, flow
        signed_in = {**_IDENTITY, **env, "GIT_TERMINAL_PROMPT": "0"}
        self._at = without_hooks(Workspace(folder, signed_in))
        self._pushed_tags: set[tuple[str, str]] = set()
        self._worktrees: dict[Path, _Reading] = {}

    def _git(self, *args: str, stdin: str = "") -> str:
        return git(self._at, *args, stdin=stdin).strip()

    def clone(self, url: str) -> None:
        self.folder.mkdir(parents=True)
        options = []
        if TOKEN in self._at.env and url.startswith(("https://", "http://")):
            # For this host alone, and in place of any helper that would keep the token.
            key = f"credential.{'/'.join(url.split('/')[:3])}.helper"
            options = [f"--config={key}=", f"--config={key}={_HELPER}"]
        self._git("clone", "--quiet", "--no-checkout", *options, "--", url, ".")
        (self.folder / ".git" / FLOW_FILE).write_text(self._flow)

    def branch_head(self, branch: str | None) -> tuple[str, str]:
        """The branch, or the remote's default one, and the commit that it is at."""
        default = query(self._at, "symbolic-ref", "--quiet", "HEAD") or ""
        branch = branch or default.removeprefix("refs/heads/")
        ref = f"refs/remotes/origin/{branch}"
        if not (commit := query(self._at, "show-ref", "--verify", "--hash", ref)):
            raise UserError(f'the repository has no branch "{branch}"')
        return branch, commit

    def start_at(self, commit: str, branch: str | None) -> None:
        if query(self._at, "cat-file", "-e", commit) is None:
            self._git("fetch", "--quiet", "origin", commit)
        self._git("checkout", "--quiet", "--force", "--detach", commit)
        # The clone's own branch follows the remote, which may have moved on.
        for ref in self._refs("refs/heads"):
            self._git("update-ref", "-d", ref)
        if branch:
            self._git("update-ref", f"refs/remotes/origin/{branch}", commit)
            self._git("update-ref", f"refs/heads/{branch}", commit)
            self._git("symbolic-ref", "HEAD", f"refs/heads/{branch}")
            self._git("config", f"branch.{branch}.remote", "origin")
            self._git("config", f"branch.{branch}.merge", f"refs/heads/{branch}")

    def _refs(self, *patterns: str) -> dict[str, str]:
        rows = self._git("for-each-ref", "--format=%(refname) %(objectname)", *patterns)
        return dict(row.split(" ") for row in rows.split("\n") if row)

    def scanner(self, secrets: Mapping[str, str], base: str) -> Scanner:
        return Scanner(replace(self._at, secrets=secrets), base)

    def left_out(self, scanner: Scanner) -> dict[str, str]:
        """By path, what is in the files that are never saved."""
        return staged_tree(self._at, scanner).left_out

    def state(
        self, mentioned: Iterable[str], scanner: Scanner
    ) -> tuple[CloneState, dict[str, str]]:
        """Branches, tags, the stash, the index, the files and the worktrees; and what is `left_out`.

        `mentioned` are ids that later steps may use, though no ref leads to them.
        """
        # So that no worktree is seen half made.
        with locked(self._at):
            return self._state(mentioned, scanner)

    def _state(
        self, mentioned: Iterable[str], scanner: Scanner
    ) -> tuple[CloneState, dict[str, str]]:
        own, left_out = _files_of(self._at, scanner)
        saved_trees = []
        for folder in worktrees.listed(self._at):
            saved, more = self._worktree(folder, scanner)
            saved_trees.append(saved)
            left_out |= more
        refs = self._refs("refs/heads", "refs/tags", "refs/stash")
        if {
            p for p in refs.items() if p[0].startswith("refs/tags/")
        } - self._pushed_tags:
            pushed = self._git("ls-remote", "--tags", "--refs", "origin").split()
            self._pushed_tags = set(zip(pushed[1::2], pushed[::2], strict=True))
        refs = dict(pair for pair in refs.items() if pair not in self._pushed_tags)
        tracking = (
            query(self._at, "config", "--local", "--get-regexp", r"^branch\.") or ""
        )
        # After `git push -u URL`, a branch's remote is that URL, with any token in it.
        tracking = (
            without_logins(tracking) if any(url_credentials(tracking)) else tracking
        )
        stash = query(self._at, "rev-list", "--walk-reflogs", "refs/stash", "--")
        asked = "".join(f"{id}\n" for id in sorted(set(mentioned)))
        kinds = [
            row.split()
            for row in self._git("cat-file", "--batch-check", stdin=asked).splitlines()
        ]
        state: CloneState = {
            "head": own["head"],
            "branch": own["branch"],
            "index": own["index"],
            "files": own["files"],
            "commits": [id for id, kind, *_ in kinds if kind == "commit"],
            "trees": [id for id, kind, *_ in kinds if kind == "tree"],
            "refs": {ref: id for ref, id in refs.items() if ref != "refs/stash"},
            "stash": (stash or "").split(),
            # An annotated tag cannot be a commit's parent, so it travels as text.
            "tags": [
                git(self._at, "cat-file", "tag", id)
                for id in refs.values()
                if self._git("cat-file", "-t", id) == "tag"
            ],
            "tracking": [row.split(" ", 1) for row in tracking.splitlines()],
        }
        if saved_trees:
            state["worktrees"] = saved_trees
        if what := scanner.in_text("\n".join([*state["tags"], *state["refs"]])):
            raise SecretFound(f"a tag or a branch's name holds {what}")
        return state, left_out

    def _worktree(
        self, folder: Path, scanner: Scanner
    ) -> tuple[WorktreeState, dict[str, str]]:
        """Many may wait at gates while one works, so each is read only when it changes."""
        inside = self._at.at(folder)
        if not (folder.is_dir() and (made_for := worktree_branch(inside))):
            raise UserError(
                "it has another git worktree open, whose files would be lost"
            )
        version, known = _version_of(inside), self._worktrees.get(folder)
        if not known or known.version != version:
            files, left_out = _files_of(
                inside, Scanner(replace(inside, secrets=scanner.secrets), scanner.base)
            )
            name = str(folder.relative_to(state_dir().resolve()))
            state = WorktreeState(**files, folder=name, made_for=made_for)
            known = self._worktrees[folder] = _Reading(version, state, left_out)
        return known.state, known.left_out

    def holds_work(self, state: CloneState, base: str) -> bool:
        """Whether the state names any object that a clone at `base` would lack."""
        tree = self._git("rev-parse", f"{base}^{{tree}}")
        return {*self._commits(state), *_trees(state)} != {base, tree}

    def _commits(self, state: CloneState) -> list[str]:
        tips = [
            *(each["head"] for each in _checkouts(state)),
            *state["refs"].values(),
            *state["stash"],
            *state["commits"],
        ]
        return self._git("rev-parse", *(f"{tip}^{{commit}}" for tip in tips)).split()

    def push(
        self, state: CloneState, run: str, earlier: str | None, scanner: Scanner
    ) -> str:
        """Push one commit from which the whole state can be reached, and return it.

        Raises SecretFound if anything that the remote lacks holds one.
        """

        def commit(tree: str, *parents: str) -> str:
            options = [word for p in dict.fromkeys(parents) for word in ("-p", p)]
            message = f"{SAVED_SUBJECT}{run}\n\n{FLOW_TRAILER}: {self._flow}"
            return self._git(
                "commit-tree", "--no-gpg-sign", *options, tree, stdin=message
            )

        # With the earlier one, a crash before this is journaled loses nothing.
        parents = [
            *self._commits(state),
            *map(commit, _trees(state)),
            *filter(None, [earlier]),
        ]
        saved = commit(state["files"], *parents)
        refuse_secrets(self._at, scanner, saved, filter(None, [earlier, scanner.base]))
        self._push(f"+{saved}:{REFS}{run}")
        return saved

    def unpushed_branches(self, pushed: Iterable[str]) -> list[str]:
        """Those with a commit that neither these commits nor the remote's refs lead to.

        Commits on a detached HEAD are given a branch.
        """
        known = [f"^{commit}" for commit in pushed]

        def has_more(tip: str) -> bool:
            listing = ("rev-list", "-n1", "--ignore-missing", "--stdin")
            given = "\n".join([tip, *known, ""])
            return bool(self._git(*listing, "--not", "--remotes", stdin=given))

        is_detached = query(self._at, "symbolic-ref", "--quiet", "HEAD") is None
        tips = self._refs("refs/heads")
        if is_detached:
            tips[f"refs/heads/{_DETACHED}"] = self._git("rev-parse", "HEAD")
        if not (tips := {ref: tip for ref, tip in tips.items() if has_more(tip)}):
            return []
        # A push to a URL, or of a tag, leaves no trace in the clone.
        listed = map(str.split, self._git("ls-remote", "origin").splitlines())
        known += [f"^{commit}" for commit, ref in listed if not ref.startswith(REFS)]
        tips = {ref: tip for ref, tip in tips.items() if has_more(tip)}
        for ref, tip in tips.items():
            self._git("update-ref", ref, tip)
        return [ref.removeprefix("refs/heads/") for ref in tips]

    def push_unmerged(
        self, branches: Iterable[str], run: str, scanner: Scanner
    ) -> dict[str, str]:
        """By branch, its ref on the remote, which is no branch there and starts no CI."""
        local = self._refs("refs/heads")
        tips = {
            name: local[ref]
            for name in branches
            if (ref := f"refs/heads/{name}") in local
        }
        for tip in tips.values():
            refuse_secrets(self._at, scanner, tip)
        refs = {name: f"{UNMERGED_REFS}{run}/{name}" for name in tips}
        if refs:
            self._push(*(f"+{tips[name]}:{ref}" for name, ref in refs.items()))
        return refs

    def remove(self) -> None:
        """With the worktrees that the run has made of it."""
        self.remove_worktrees()
        shutil.rmtree(self.folder, ignore_errors=True)

    def remove_worktrees(self) -> None:
        if not (self.folder / ".git" / "worktrees").is_dir():
            return
        for folder in worktrees.listed(self._at):
            if folder.is_dir() and worktree_branch(self._at.at(folder)):
                worktrees.remove(self._at, folder, "--force", "--force")

    def restore(self, state: CloneState, run: str, saved: str | None) -> None:
        if saved:
            self._git("fetch", "--quiet", "origin", f"{REFS}{run}")
            if query(self._at, "cat-file", "-e", saved) is None:
                raise UserError(f"{REFS}{run} no longer holds the commit {saved}")
        self._git("checkout", "--quiet", "--force", "--detach", state["head"])
        for text in state["tags"]:
            self._git("hash-object", "-t", "tag", "-w", "--stdin", stdin=text)
        for ref in self._refs("refs/heads"):
            self._git("update-ref", "-d", ref)
        for ref, id in state["refs"].items():
            self._git("update-ref", "--", ref, id)
        for id in reversed(state["stash"]):
            self._git("stash", "store", id)
        for key, *value in state["tracking"]:
            self._git("config", "--local", "--", key, "".join(value))
        _restore_files(self._at, state)
        for each in state.get("worktrees", ()):
            folder = worktrees.located(each["folder"])
            inside = saved_worktrees.add(
                self._at, folder, each["head"], each["made_for"]
            )
            _restore_files(inside, each)

    def saved_runs(self) -> list[str]:
        """The runs that have work on the remote."""
        refs = self._git("ls-remote", "origin", f"{REFS}*").split()[1::2]
        return [ref.removeprefix(REFS) for ref in refs]

    def discard(self, run: str) -> None:
        self._push(f":{REFS}{run}")

    def _push(self, *refspecs: str) -> None:
        options = ("--quiet", "--no-verify", "--no-follow-tags", "--no-signed")
        self._git("push", *options, "origin", *refspecs)


def _files_of(
    checkout: Workspace, scanner: Scanner
) -> tuple[FilesState, dict[str, str]]:
    """With what is left out."""
    own = git_path(checkout, "HEAD").parent
    if any((own / name).exists() for name in _UNFINISHED):
        raise UserError("a merge or rebase is unfinished")
    (files, left_out), at = staged_tree(checkout, scanner), head(checkout)
    if not at:
        raise UserError("the present branch has no commit")
    rows = git(checkout, "diff-tree", "-r", at, files).split("\n")
    moved = [row.partition("\t")[2] for row in rows if row[8:14] == "160000"]
    if inner := [*moved, *untracked(checkout).repositories]:
        raise UserError(f"{inner[0]} is a repository of its own, and has changed")
    state: FilesState = {
        "head": at,
        "branch": query(checkout, "symbolic-ref", "--quiet", "HEAD"),
        "index": _index_of(checkout, scanner),
        "files": files,
    }
    return state, left_out


def _index_of(checkout: Workspace, scanner: Scanner) -> str:
    # In a copy, since a step of another branch may be using the index.
    with scratch_index(checkout) as scratch:
        unstage_new_keys(scratch)
        rows = paths(scratch, "diff-index", "--cached", "--diff-filter=d", "HEAD", "--")
        ids = {
            path: row.split()[3]
            for row, path in zip(rows[::2], rows[1::2], strict=True)
        }
        found = scanner.in_objects(ids.values())
        secret = [p for p, id in ids.items() if id in found or scanner.in_name(p)]
        on_paths(scratch, secret, "reset", "--quiet")
        return git(scratch, "write-tree").strip()


def _version_of(checkout: Workspace) -> object:
    """It differs whenever the branch, the commit, the index or a file does."""
    options = ("--porcelain=v2", "--branch", "--untracked-files=all", "--no-renames")
    rows, times = paths(checkout, "status", *options), []
    for row in rows:
        if fields := _FIELDS_BEFORE_PATH.get(row[0]):
            with suppress(OSError):
                file = checkout.folder / row.split(" ", fields)[-1]
                times.append(((status := file.lstat()).st_ctime_ns, status.st_size))
    return rows, times


def _restore_files(checkout: Workspace, state: FilesState) -> None:
    if state["branch"]:
        git(checkout, "symbolic-ref", "HEAD", state["branch"])
    git(checkout, "read-tree", "--reset", "-u", state["files"])
    git(checkout, "read-tree", "--reset", state["index"])
    query(checkout, "update-index", "-q", "--refresh")


def _checkouts(state: CloneState) -> list[FilesState]:
    return [state, *state.get("worktrees", ())]


def _trees(state: CloneState) -> list[str]:
    own = (
        tree for each in _checkouts(state) for tree in (each["index"], each["files"])
    )
    return list(dict.fromkeys([*own, *state["trees"]]))


def contents(folder: Path, env: Mapping[str, str]) -> str | None:
    """What tells one machine's copy of a folder from another's. None outside git."""
    at = Workspace(folder, env)
    with suppress(UserError, OSError):
        return f"{head(at)} {tree_to_compare(at)}"
    return None
