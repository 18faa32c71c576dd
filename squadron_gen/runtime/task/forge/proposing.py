"""Commit the run's change, push it, and open or update the pull request for its branch.

Every stage looks at what is there first, so a crash anywhere costs only a repeat.
"""

import re
import shlex
from collections.abc import Sequence
from typing import NamedTuple
from urllib.parse import urlsplit

from squadron_gen.common.errors import UserError
from squadron_gen.common.values import JsonMap
from squadron_gen.forge.client import ForgeClient
from squadron_gen.forge.inert_text import closed_by
from squadron_gen.forge.marks import has_mark, is_marked, marked
from squadron_gen.forge.values import PullRequest
from squadron_gen.lifecycle import git
from squadron_gen.lifecycle.git import commits, run_change
from squadron_gen.lifecycle.git.pushing import refuse_secrets
from squadron_gen.lifecycle.git.secret_scan import Scanner, SecretFound
from squadron_gen.lifecycle.workspace import Workspace
from squadron_gen.runtime.task.context import TaskContext
from squadron_gen.runtime.task.forge import pushing, status_comment
from squadron_gen.runtime.task.forge.pushing import Remote
from squadron_gen.runtime.values.result import COMPLETED, SKIPPED, Result


class Request(NamedTuple):
    """What the step asks for, with its texts ready to be posted."""

    branch: str
    # Empty for the repository's default branch.
    base: str
    title: str
    body: str
    is_draft: bool
    labels: Sequence[str]


class Proposer:
    def __init__(
        self,
        request: Request,
        client: ForgeClient,
        context: TaskContext,
        workspace: Workspace,
        remote: Remote,
    ) -> None:
        self._request, self._client, self._context = request, client, context
        self._workspace, self._remote = workspace, remote
        self._branch = request.branch
        self._default = client.repository().default_branch
        self._base = request.base or self._default
        self._mark = f"run {context.notes.run_id}"
        self._pulls: list[PullRequest] = []

    def propose(self) -> Result:
        self._check_names()
        self._pulls = self._client.pull_requests_of(self._branch)
        self._check_not_closed()
        self._check_base()
        base, pushed = self._remote.fetch(self._base, self._branch)
        if not base:
            raise UserError(
                f'the repository has no branch "{self._base}" to merge into'
            )
        self._check_checkout(base)
        with git.locked(self._workspace):
            start = git.branch(self._workspace)
            old = git.tip(self._workspace, self._branch)
            if start != self._branch:
                self._check_earlier_commits(start, base, pushed)
                if old and not git.contains(self._workspace, "HEAD", old):
                    # Before the local branch is moved for a push that cannot be made.
                    self._check_overwrite("HEAD", base, pushed)
            commit = self._commit(base, pushed)
            if merged := self._merged_at(commit, only_own=True):
                return self._result(merged, commit)
            if git.contains(self._workspace, base, commit):
                return self._skip(start, old)
        if commit != pushed:
            self._check_overwrite(commit, base, pushed)
            self._refuse_secrets(commit, base, pushed)
            self._check_messages(commit, base, pushed)
            self._remote.push(commit, self._branch, pushed)
        pull = self._open_or_update()
        status_comment.show_push(self._client, self._context, pull.number, commit)
        if labels := self._request.labels:
            self._client.add_labels(pull.number, labels)
        return self._result(pull, commit)

    def _check_names(self) -> None:
        for name in (self._branch, self._base):
            pushing.check_branch_name(self._workspace, name)
        if self._branch in (self._base, self._default):
            raise UserError(
                f'a push to "{self._branch}" would need no pull request; give "branch"'
                " a name of its own"
            )

    def _is_of_this_run(self, pull: PullRequest) -> bool:
        return pull.author == self._client.me and has_mark(pull.body, self._mark)

    def _check_not_closed(self) -> None:
        if any(pull.state == "open" for pull in self._pulls):
            return
        for pull in self._pulls:
            if pull.state == "closed" and self._is_of_this_run(pull):
                raise UserError(
                    f"this run's pull request has been closed, so no other is opened."
                    f" To go on, reopen {pull.url} and resume"
                )

    def _open_pull(self) -> PullRequest | None:
        """A branch can have one for each base."""
        found = (each for each in self._pulls if each.state == "open")
        return min(found, key=lambda each: each.base != self._base, default=None)

    def _is_of_a_run(self, pull: PullRequest) -> bool:
        return pull.author == self._client.me and is_marked(pull.body)

    def _check_base(self) -> None:
        """A person's pull request is not retargeted, and may not send the work elsewhere."""
        pull, wanted = self._open_pull(), self._request.base
        if pull and wanted not in ("", pull.base) and not self._is_of_a_run(pull):
            raise UserError(
                f'{pull.url} takes "{self._branch}" into "{pull.base}", not "{wanted}".'
                " Change its base or close it, and resume"
            )

    def _check_checkout(self, base: str) -> None:
        workspace, left = self._workspace, self._context.notes.forge.branch
        current = git.branch(workspace)
        # It is on the step's own branch if the step was cut off.
        if left is not None and current not in (left, self._branch):
            raise UserError(
                f"this run left {workspace.folder} on {git.describe_branch(left)}, and it"
                f" is now on {git.describe_branch(current)}; switch back, and resume"
            )
        is_shallow = (
            git.query(workspace, "rev-parse", "--is-shallow-repository") == "true"
        )
        if not (is_shallow or git.query(workspace, "merge-base", "HEAD", base)):
            raise UserError(
                f"{workspace.folder} has no commit in common with"
                f' "{self._base}" of {self._client.location.repository}'
            )
        if current in ("", self._branch, self._base, self._default):
            return
        for other in self._client.pull_requests_of(current):
            is_unmerged = other.state != "merged"
            if is_unmerged and status_comment.pushed_commit(self._client, other.number):
                raise UserError(
                    f'the checkout is on "{current}", so this pull request would hold the'
                    f' work of {other.url} too. Start from "{self._base}", give each item'
                    f' a worktree with "isolate", or say "base: {current}"'
                )

    def _first_commit(self) -> str | None:
        """HEAD when the run began, in its own checkout and not in a worktree of that."""
        start = run_change.start_of(self._workspace)
        while start and start.outer:
            start = start.outer
        return start.commit if start else None

    def _check_messages(self, commit: str, base: str, pushed: str | None) -> None:
        """An agent may have made commits, whose messages act when they are merged."""
        request, trigger = self._request, self._context.notes.forge.trigger
        numbers = re.findall(
            r"\d+", f"{self._branch} {trigger.number if trigger else ''}"
        )
        meant = closed_by(f"{request.title}\n{request.body}")
        meant |= {f"#{number}" for number in numbers}
        known = filter(None, [base, pushed, self._first_commit()])
        options = ("--no-show-signature", "--ignore-missing", "-z", "--format=%H %B")
        log = git.git(self._workspace, "log", *options, commit, "--not", *known, "--")
        for entry in log.split("\0"):
            if others := sorted(closed_by(entry) - meant):
                raise UserError(
                    f"nothing is pushed, since the message of {entry[:12]} would close"
                    f' {others[0]}. Reword it, or say "Closes {others[0]}" in "body", and'
                    " resume"
                )

    def _check_earlier_commits(
        self, current: str, base: str, pushed: str | None
    ) -> None:
        """Those that the checkout had before the run are not the run's to publish."""
        workspace, first = self._workspace, self._first_commit()
        if not (first and (kept := git.query(workspace, "merge-base", "HEAD", first))):
            return

        def unpushed(*known: str | None) -> list[str]:
            options = ("--ignore-missing", kept, "--not", "--remotes")
            listed = git.git(
                workspace, "rev-list", *options, *filter(None, known), "--"
            )
            return listed.split()

        if not unpushed(base, pushed):
            return
        # A push to an address, as this step's own, leaves no trace in the checkout.
        there = self._remote.fetch(current) if current else []
        heads = [pull.commit for pull in self._pulls]
        if current:
            heads += [pull.commit for pull in self._client.pull_requests_of(current)]
        if found := unpushed(base, pushed, *there, *heads):
            count = f"{len(found)} commit{'s' * (len(found) > 1)}"
            raise UserError(
                f"the pull request would publish {count} from before this run, up to"
                f" {found[0][:12]}. If that is meant, push them yourself or run"
                f" `git switch -c {shlex.quote(self._branch)}` in the checkout, and resume."
                f' If not, start a new run from the forge\'s "{self._base}"'
            )

    def _refuse_secrets(self, commit: str, base: str, pushed: str | None) -> None:
        """An agent or a command may have made commits of its own."""
        scanner, known = Scanner(self._workspace, base), filter(None, [base, pushed])
        try:
            refuse_secrets(self._workspace, scanner, commit, known, to_origin=False)
        except SecretFound as error:
            raise SecretFound(f"nothing is pushed, since {error}") from None

    def _commit(self, base: str, pushed: str | None) -> str:
        workspace = self._workspace

        def is_on_the_forge(commit: str) -> bool:
            tips = filter(None, [base, pushed])
            is_reached = any(git.contains(workspace, tip, commit) for tip in tips)
            return is_reached or any(pull.commit == commit for pull in self._pulls)

        pushing.switch_to(workspace, self._branch, is_on_the_forge)
        message = commits.subject(self._request.title)
        done = commits.commit_all(self._with_identity(), message)
        for warning in done.warnings:
            self._context.warn(warning)
        commit = git.head(workspace)
        assert commit
        if pushed and self._was_pushed_before_a_crash(commit, pushed):
            git.uninterrupted(workspace, "reset", "--quiet", "--soft", pushed)
            return pushed
        return commit

    def _with_identity(self) -> Workspace:
        """Where git knows nobody, as on a bare worker, the token's account commits."""
        login, host = (
            self._client.me.login,
            urlsplit(self._client.location.url).hostname,
        )
        workspace = self._workspace
        for role in ("AUTHOR", "COMMITTER"):
            strictly = ("-c", "user.useConfigOnly=true")
            if not git.query(workspace, *strictly, "var", f"GIT_{role}_IDENT"):
                email = f"{login}@users.noreply.{host}"
                own = {f"GIT_{role}_NAME": login, f"GIT_{role}_EMAIL": email}
                workspace = workspace.with_env(**own)
        return workspace

    def _was_pushed_before_a_crash(self, commit: str, pushed: str) -> bool:
        """Then a worker's new clone has made the same commit again, at another time."""
        workspace = self._workspace
        theirs = pushing.runs_of(workspace, pushed, commit).values()
        is_own = bool(theirs) and all(workspace.run_id in runs for runs in theirs)
        trees = {pushing.tree_of(workspace, each) for each in (commit, pushed)}
        return is_own and len(trees) == 1

    def _merged_at(self, commit: str, *, only_own: bool = False) -> PullRequest | None:
        """Git is asked, since Gitea gives a merged pull request its branch's new head."""
        merged = {
            f"refs/pull/{pull.number}/head": pull
            for pull in self._pulls
            if pull.state == "merged" and (not only_own or self._is_of_this_run(pull))
        }
        heads = self._remote.tips(*merged) if merged else {}
        return next((merged[ref] for ref, at in heads.items() if at == commit), None)

    def _check_overwrite(self, commit: str, base: str, pushed: str | None) -> None:
        """What an earlier run pushed may be replaced, and so may what has been merged."""
        lost = pushing.runs_of(self._workspace, pushed, commit, base) if pushed else {}
        if not (pushed and lost) or self._merged_at(pushed):
            return
        # A trailer alone proves nothing: it stays on a commit that someone amends.
        if all(lost.values()) and any(
            status_comment.pushed_commit(self._client, pull.number) == pushed
            for pull in self._pulls
        ):
            return
        raise UserError(
            f'"{self._branch}" on the forge has the commit {pushed[:12]}, which someone'
            " else pushed, so nothing is pushed over it. Merge it into the run's"
            f' "{self._branch}" or take it off the forge, and resume'
        )

    def _open_or_update(self) -> PullRequest:
        client, request = self._client, self._request
        texts = self._base, request.title, marked(self._mark, request.body)
        if not (pull := self._open_pull()):
            return client.open_pull_request(
                self._branch, *texts, is_draft=request.is_draft
            )
        # One that a person opened keeps their words.
        return (
            client.edit_pull_request(pull, *texts) if self._is_of_a_run(pull) else pull
        )

    def _skip(self, start: str, old: str | None) -> Result:
        """Leave the checkout as it was, where the step's branch was at `old`."""
        if start != self._branch:
            back = [start] if start else ["--detach"]
            git.uninterrupted(self._workspace, "switch", "--quiet", *back)
            undo = ["--force", self._branch, old] if old else ["-D", self._branch]
            git.uninterrupted(self._workspace, "branch", "--quiet", *undo)
        output: JsonMap = {"number": None, "branch": self._branch, "base": self._base}
        return Result(SKIPPED, output)

    def _result(self, pull: PullRequest, commit: str) -> Result:
        output: JsonMap = {
            "number": pull.number,
            "url": pull.url,
            "repository": self._client.location.repository,
            "branch": self._branch,
            "base": pull.base,
            "commit": commit,
            "tree": pushing.tree_of(self._workspace, commit),
        }
        return Result(COMPLETED, output)
