"""Clone the repository that a run works in, and carry its state through a remote ref."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from squadron_gen.common.credentials import url_credentials, without_logins
from squadron_gen.common.errors import UserError
from squadron_gen.lifecycle.git import git, head, on_paths, paths, query, scratch_index
from squadron_gen.lifecycle.git.secret_scan import Scanner, SecretFound
from squadron_gen.lifecycle.git.staging import (
    staged_tree,
    tree_to_compare,
    unstage_new_keys,
    untracked,
)
from squadron_gen.lifecycle.workspace import Workspace
from squadron_gen.runtime.journal.records import CloneState

# The variable that holds the token, which is then in no file and no command line.
TOKEN = "SQUADRON_GIT_TOKEN"
REFS = "refs/squadron/"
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


class Clone:
    """A throwaway clone. Its state is JSON, and the objects that state names."""

    def __init__(self, folder: Path, env: Mapping[str, str]) -> None:
        self.folder = folder
        self._at = Workspace(folder, {**_IDENTITY, **env, "GIT_TERMINAL_PROMPT": "0"})
        self._pushed_tags: set[tuple[str, str]] = set()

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
        """Branches, tags, the stash, the index and the files; and what is `left_out`.

        `mentioned` are ids that later steps may use, though no ref leads to them.
        """
        if any((self.folder / ".git" / name).exists() for name in _UNFINISHED):
            raise UserError("a merge or rebase is unfinished")
        if any((self.folder / ".git" / "worktrees").glob("*")):
            raise UserError(
                "it has another git worktree open, whose files would be lost"
            )
        (files, left_out), at = staged_tree(self._at, scanner), head(self._at)
        if not at:
            raise UserError("the present branch has no commit")
        rows = self._git("diff-tree", "-r", at, files).split("\n")
        moved = [row.partition("\t")[2] for row in rows if row[8:14] == "160000"]
        if inner := [*moved, *untracked(self._at).repositories]:
            raise UserError(f"{inner[0]} is a repository of its own, and has changed")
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
            "head": at,
            "commits": [id for id, kind, *_ in kinds if kind == "commit"],
            "trees": [id for id, kind, *_ in kinds if kind == "tree"],
            "branch": query(self._at, "symbolic-ref", "--quiet", "HEAD"),
            "refs": {ref: id for ref, id in refs.items() if ref != "refs/stash"},
            "stash": (stash or "").split(),
            # An annotated tag cannot be a commit's parent, so it travels as text.
            "tags": [
                git(self._at, "cat-file", "tag", id)
                for id in refs.values()
                if self._git("cat-file", "-t", id) == "tag"
            ],
            "tracking": [row.split(" ", 1) for row in tracking.splitlines()],
            "index": self._index(scanner),
            "files": files,
        }
        if what := scanner.in_text("\n".join([*state["tags"], *state["refs"]])):
            raise SecretFound(f"a tag or a branch's name holds {what}")
        return state, left_out

    def _index(self, scanner: Scanner) -> str:
        # In a copy, since a step of another branch may be using the index.
        with scratch_index(self._at) as scratch:
            unstage_new_keys(scratch)
            rows = paths(
                scratch, "diff-index", "--cached", "--diff-filter=d", "HEAD", "--"
            )
            ids = {
                path: row.split()[3]
                for row, path in zip(rows[::2], rows[1::2], strict=True)
            }
            found = scanner.in_objects(ids.values())
            secret = [p for p, id in ids.items() if id in found or scanner.in_name(p)]
            on_paths(scratch, secret, "reset", "--quiet")
            return git(scratch, "write-tree").strip()

    def holds_work(self, state: CloneState, base: str) -> bool:
        """Whether the state names any object that a clone at `base` would lack."""
        tree = self._git("rev-parse", f"{base}^{{tree}}")
        trees = {state["index"], state["files"], *state["trees"]}
        return {*self._commits(state), *trees} != {base, tree}

    def _commits(self, state: CloneState) -> list[str]:
        tips = [
            state["head"],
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
            message = f"Work in progress of run {run}"
            return self._git(
                "commit-tree", "--no-gpg-sign", *options, tree, stdin=message
            )

        # With the earlier one, a crash before this is journaled loses nothing.
        parents = [
            *self._commits(state),
            *map(commit, [state["index"], *state["trees"]]),
            *filter(None, [earlier]),
        ]
        saved = commit(state["files"], *parents)
        self._refuse_secrets(saved, earlier, scanner)
        self._push(f"+{saved}:{REFS}{run}")
        return saved

    def _refuse_secrets(
        self, saved: str, earlier: str | None, scanner: Scanner
    ) -> None:
        pushed = ["--remotes=origin", *filter(None, [earlier, scanner.base])]
        rows = self._git("rev-list", "--objects", saved, "--not", *pushed, "--")
        names = dict(row.partition(" ")[::2] for row in rows.split("\n"))
        for id, what in scanner.in_objects(names).items():
            where = f'"{names[id]}" in' if names[id] else "the message of"
            raise SecretFound(f"{where} a commit or a stash of the run holds {what}")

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
        if state["branch"]:
            self._git("symbolic-ref", "HEAD", state["branch"])
        self._git("read-tree", "--reset", "-u", state["files"])
        self._git("read-tree", "--reset", state["index"])
        query(self._at, "update-index", "-q", "--refresh")

    def saved_runs(self) -> list[str]:
        """The runs that have work on the remote."""
        refs = self._git("ls-remote", "origin", f"{REFS}*").split()[1::2]
        return [ref.removeprefix(REFS) for ref in refs]

    def discard(self, run: str) -> None:
        self._push(f":{REFS}{run}")

    def _push(self, refspec: str) -> None:
        options = ("--quiet", "--no-verify", "--no-follow-tags", "--no-signed")
        self._git("push", *options, "origin", refspec)


def contents(folder: Path, env: Mapping[str, str]) -> str | None:
    """What tells one machine's copy of a folder from another's. None outside git."""
    at = Workspace(folder, env)
    with suppress(UserError, OSError):
        return f"{head(at)} {tree_to_compare(at)}"
    return None
