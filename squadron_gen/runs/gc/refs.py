"""Find the refs in which deployed runs have saved their work on a git remote."""

from collections.abc import Collection, Iterator
from functools import cached_property, partial

from squadron_gen.lifecycle.git import git
from squadron_gen.lifecycle.workspace import Workspace
from squadron_gen.runs.gc.leftovers import ANOTHER_SERVERS, Leftover, RunCheck, is_id
from squadron_gen.runtime.hosting.worker.clones import (
    FLOW_TRAILER,
    REFS,
    SAVED_SUBJECT,
    UNMERGED_REFS,
)

_HAS_WORK = (
    "its files are on no branch, so it may be the only copy of that work;"
    " --saved-work removes it all the same"
)
_UNMERGED = "it is a branch that was never merged, so remove it yourself"
# The refs that outlast `gc`.
_LASTING = ("refs/heads/", "refs/tags/", UNMERGED_REFS)


class RemoteRefs:
    def __init__(self, repository: Workspace, remote: str) -> None:
        self._repository, self._remote = repository, remote
        patterns = (f"{start}*" for start in (REFS, *_LASTING))
        words = git(repository, "ls-remote", "--refs", "--", remote, *patterns).split()
        self._tips = dict(zip(words[1::2], words[::2], strict=True))

    def leftovers(self, runs: RunCheck, *, with_work: bool) -> Iterator[Leftover]:
        """`with_work`: a saved state goes even if no branch has its files."""
        saved = self._saved_by_ended(runs)
        self._fetch(saved)
        for ref, run in saved.items():
            tip = self._tips[ref]
            fields = f"%ct %(trailers:key={FLOW_TRAILER},valueonly)"
            saved_at, _, flow = self._log(fields, "--no-walk", tip)[0].partition(" ")
            if not runs.is_old(run, float(saved_at)):
                continue
            if not runs.is_ours(run, flow.strip()):
                yield Leftover("ref", ref, run, why_kept=ANOTHER_SERVERS)
            elif not with_work and self._has_own_work(tip):
                yield Leftover("ref", ref, run, why_kept=_HAS_WORK)
            else:
                yield Leftover("ref", ref, run, partial(self._delete, ref))
        for ref in self._tips:
            run = ref.removeprefix(UNMERGED_REFS).partition("/")[0]
            if run in runs.going:
                yield Leftover("ref", ref, run, why_kept=_UNMERGED)

    def _saved_by_ended(self, runs: RunCheck) -> dict[str, str]:
        names = {ref: ref.removeprefix(REFS) for ref in self._tips}
        return {ref: n for ref, n in names.items() if is_id(n) and not runs.stays(n)}

    def _fetch(self, refs: Collection[str]) -> None:
        """Only their objects. No ref of this clone changes."""
        options = ("--quiet", "--no-tags", "--no-write-fetch-head", "--refmap=")
        quiet = ("--no-recurse-submodules", "--no-auto-gc")
        if refs:
            command = ("fetch", *options, *quiet, "--stdin", "--", self._remote)
            git(self._repository, *command, stdin="".join(f"{r}\n" for r in refs))

    def _log(self, fields: str, *args: str, stdin: str = "") -> list[str]:
        command = ("log", "--no-show-signature", f"--format={fields}", *args, "--")
        return git(self._repository, *command, stdin=stdin).splitlines()

    @cached_property
    def _lasting_trees(self) -> set[str]:
        tips = {ref: tip for ref, tip in self._tips.items() if ref.startswith(_LASTING)}
        self._fetch(tips)
        asked = "".join(f"{tip}\n" for tip in tips.values())
        return set(self._log("%T", "--stdin", stdin=asked)) if tips else set()

    def _has_own_work(self, saved: str) -> bool:
        """By trees, so that a squash merge counts.

        The parents of a saved commit are the clone's branches, stashes and worktrees, and
        the save before it, which it has replaced.
        """
        rows = self._log("%T%x00%P%x00%s", "--no-walk", f"{saved}^@")
        trees = set(self._log("%T", "--no-walk", saved))
        for tree, parents, subject in (row.split("\0") for row in rows if "\0" in row):
            if not (parents and subject.startswith(SAVED_SUBJECT)):
                trees.add(tree)
        return not trees <= self._lasting_trees

    def _delete(self, ref: str) -> None:
        """Unless it has moved since it was judged."""
        options = ("--quiet", "--no-verify", "--no-follow-tags", "--no-signed")
        lease = f"--force-with-lease={ref}:{self._tips[ref]}"
        git(self._repository, "push", *options, lease, "--", self._remote, f":{ref}")
