"""The `pullRequest` and `merge` steps."""

from collections.abc import Sequence
from dataclasses import dataclass

from squadron_gen.common.action_kinds import ActionKind
from squadron_gen.common.errors import UserError
from squadron_gen.common.values import Json, JsonMap, as_text
from squadron_gen.forge.values import PullRequest
from squadron_gen.lifecycle import git
from squadron_gen.lifecycle.git import commits
from squadron_gen.lifecycle.markdown import one_line
from squadron_gen.runtime.task.context import TaskContext
from squadron_gen.runtime.task.forge.base import (
    NO_PULL_REQUEST,
    ForgeAction,
    Proposal,
    markdown_to_post,
    proposal_in,
    to_post,
)
from squadron_gen.runtime.task.forge.pushing import Remote
from squadron_gen.runtime.task.forge.token import git_sign_in
from squadron_gen.runtime.values.fingerprints import Option
from squadron_gen.runtime.values.forge import Posted
from squadron_gen.runtime.values.result import COMPLETED, Result

# Both forges take a few characters more, and Gitea's mark of a draft needs those.
_LONGEST_TITLE = 240


@dataclass(frozen=True, kw_only=True)
class Propose(ForgeAction):
    kind = ActionKind.PULL_REQUEST

    branch: str
    title: str | Posted
    body: str | Posted
    base: str
    draft: bool
    labels: Sequence[Json]

    def options(self) -> dict[str, Option]:
        return {
            "branch": self.branch,
            "title": str(self.title),
            "body": str(self.body),
            "base": self.base,
            "draft": self.draft or None,
            "labels": list(self.labels),
        }

    def perform(self, context: TaskContext) -> Result:
        from squadron_gen.runtime.task.forge.proposing import Proposer, Request

        if not (
            title := one_line(to_post(self.title, context))[:_LONGEST_TITLE].strip()
        ):
            raise UserError("the pull request's title is empty")
        names = (context.mask(as_text(label)).strip() for label in self.labels)
        labels = list(dict.fromkeys(filter(None, names)))
        body = markdown_to_post(self.body, context)
        branch = context.mask(self.branch.strip())
        request = Request(branch, self.base.strip(), title, body, self.draft, labels)
        commits.require_repository(workspace := self.workspace(context))
        forge = self.forge(context)
        # The step's own `env` may hold the token, and commit hooks are not to see it.
        workspace = git.at_root(workspace).with_env(**{forge.variable: ""})
        sign_in = git_sign_in(forge, self.token(context), workspace.env)
        signed_in = git.without_hooks(workspace.with_env(**sign_in))
        with self.connect(context) as client:
            remote = Remote(client.location.git_url, signed_in)
            return Proposer(request, client, context, workspace, remote).propose()


@dataclass(frozen=True, kw_only=True)
class MergePullRequest(ForgeAction):
    kind = ActionKind.MERGE_PULL_REQUEST

    pull_request: Json

    def options(self) -> dict[str, Option]:
        return {"pullRequest": self.pull_request}

    def perform(self, context: TaskContext) -> Result:
        from squadron_gen.forge.objections import late_objection
        from squadron_gen.runtime.task.forge.status_comment import show_progress

        if not (proposal := proposal_in(self.pull_request)):
            return NO_PULL_REQUEST
        number, commit, _ = proposal
        with self.connect(context) as client:
            _check_unchanged(pull := client.pull_request(number), proposal)
            # It is merged already if the step was cut off, or a person was quicker.
            if pull.state != "merged":
                if review := late_objection(client, number, commit):
                    raise UserError(
                        f'this step does not merge {pull.url}, since "{review.author.login}"'
                        " has requested changes after the gate. Once they have approved,"
                        " or that review is dismissed, resume"
                    )
                client.merge(number, commit)
                pull = client.pull_request(number)
            show_progress(client, context, number, commit, "Merged")
        output: JsonMap = {"number": number, "url": pull.url, "commit": commit}
        return Result(COMPLETED, output | {"mergeCommit": pull.merge_commit})


def _check_unchanged(pull: PullRequest, proposal: Proposal) -> None:
    if pull.state == "closed":
        fault = "it has been closed"
    elif pull.commit != proposal.commit:
        fault = f"its head is now {pull.commit[:12]}, not {proposal.commit[:12]}"
    elif pull.base != proposal.base:
        fault = f'it now goes into "{pull.base}", not "{proposal.base}"'
    elif pull.is_draft and pull.state == "open":
        fault = "it is a draft; mark it as ready, and resume"
    else:
        return
    raise UserError(f"this step does not merge {pull.url}, since {fault}")
