"""The `issue` and `comment` steps."""

import re
from dataclasses import dataclass

from squadron_gen.common.action_kinds import ActionKind
from squadron_gen.common.errors import UserError
from squadron_gen.common.hashing import fingerprint
from squadron_gen.common.values import ABSENT, Json, JsonMap
from squadron_gen.forge.values import Comment
from squadron_gen.runtime.task.context import TaskContext
from squadron_gen.runtime.task.forge.base import (
    NO_PULL_REQUEST,
    ForgeAction,
    markdown_to_post,
    number_from,
    proposal_in,
)
from squadron_gen.runtime.values.fingerprints import Option
from squadron_gen.runtime.values.forge import Posted
from squadron_gen.runtime.values.result import COMPLETED, Result

_ATTEMPT = re.compile(r"@\d+")


@dataclass(frozen=True, kw_only=True)
class ReadIssue(ForgeAction):
    kind = ActionKind.ISSUE

    number: Json
    from_anyone: bool = False

    def options(self) -> dict[str, Option]:
        return {"number": self.number, "from": "anyone" if self.from_anyone else None}

    def perform(self, context: TaskContext) -> Result:
        from squadron_gen.forge.issues import read_discussion, why_not_to_start

        number, trigger = number_from(self.number), context.notes.forge.trigger
        is_open = self.forge(context).anyone_may_start
        with self.connect(context) as client:
            # Whoever watched the forge may have had another token, or been wrong.
            why = trigger and why_not_to_start(client, trigger.by, from_anyone=is_open)
            if why:
                raise UserError(f"this run should not have been started, since {why}")
            issue, comments, left_out = read_discussion(
                client, number, trigger, from_anyone=is_open or self.from_anyone
            )
            pull = client.pull_request(number) if issue.is_pull_request else None
        for each in left_out:
            context.warn(f"left out of #{number}: {each}")
        output: JsonMap = {
            "number": number,
            "url": issue.url,
            "title": issue.title,
            "body": issue.body,
            "author": issue.author.login,
            "state": "open" if issue.is_open else "closed",
            "labels": list(issue.labels),
            "comments": [_comment_data(each) for each in comments],
            "leftOut": left_out,
            "isPullRequest": issue.is_pull_request,
        }
        if pull:
            output |= {"state": pull.state, "branch": pull.branch}
            output |= {"base": pull.base, "commit": pull.commit}
        return Result(COMPLETED, output)


def _comment_data(comment: Comment) -> Json:
    data: JsonMap = {"author": comment.author.login, "body": comment.body}
    return data | ({"path": comment.path, "line": comment.line} if comment.path else {})


@dataclass(frozen=True, kw_only=True)
class PostComment(ForgeAction):
    kind = ActionKind.COMMENT

    body: str | Posted
    # It has one of these.
    number: Json = ABSENT
    pull_request: Json = ABSENT

    def options(self) -> dict[str, Option]:
        return {
            "body": str(self.body),
            "number": self.number,
            "pullRequest": self.pull_request,
        }

    def perform(self, context: TaskContext) -> Result:
        from squadron_gen.forge.marks import put_comment

        if self.pull_request is ABSENT:
            number = number_from(self.number)
        elif proposal := proposal_in(self.pull_request):
            number = proposal.number
        else:
            return NO_PULL_REQUEST
        if not (body := markdown_to_post(self.body, context)):
            raise UserError("the comment is empty, so it is not posted")
        # A container's next attempt finds the comment of its last.
        step = _ATTEMPT.sub("", context.address)
        key = f"comment {fingerprint([context.notes.run_id, step])}"
        with self.connect(context) as client:
            comment = put_comment(client, number, key, body)
        output: JsonMap = {"id": comment.id, "number": number, "url": comment.url}
        return Result(COMPLETED, output)
