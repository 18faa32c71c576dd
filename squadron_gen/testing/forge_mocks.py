"""What the steps that talk to a forge answer in a test, where no mock says otherwise."""

from squadron_gen.common.values import ABSENT, Json, JsonMap, dig
from squadron_gen.runtime.task.context import Action
from squadron_gen.runtime.task.forge.base import (
    NO_PULL_REQUEST,
    Proposal,
    number_from,
    proposal_in,
)
from squadron_gen.runtime.task.forge.checks import WaitForChecks
from squadron_gen.runtime.task.forge.discussion import PostComment, ReadIssue
from squadron_gen.runtime.task.forge.listing import ListIssues
from squadron_gen.runtime.task.forge.pull_requests import MergePullRequest, Propose
from squadron_gen.runtime.values.result import COMPLETED, SKIPPED, Result

_REPOSITORY = "example/example"
_PULL_REQUEST = Proposal(number=2, commit="1" * 40, base="main")
_TREE, _MERGE_COMMIT = "2" * 40, "3" * 40


def usual_result(action: Action) -> Result:
    """As in a real run, a step that is given a skipped pull request is skipped."""
    if isinstance(action, ListIssues):
        return Result(COMPLETED, [1])
    given = getattr(action, "pull_request", ABSENT)
    if given is not ABSENT and not proposal_in(given):
        return NO_PULL_REQUEST
    return Result(COMPLETED, _usual_output(action, given))


def skipped(action: Action) -> Result:
    if not isinstance(action, Propose):
        return NO_PULL_REQUEST
    base = action.base or _PULL_REQUEST.base
    return Result(SKIPPED, {"number": None, "branch": action.branch, "base": base})


def _usual_output(action: Action, pull: Json) -> JsonMap:
    commit = dig(pull, "commit")
    match action:
        case ReadIssue():
            return {
                **_link(number_from(action.number), "issues"),
                "title": "A mocked issue",
                "body": "The text of a mocked issue.",
                "author": "example",
                "state": "open",
                "labels": [],
                "comments": [],
                "leftOut": [],
                "isPullRequest": False,
            }
        case Propose():
            return {
                **_link(_PULL_REQUEST.number, "pull"),
                "repository": _REPOSITORY,
                "branch": action.branch,
                "base": action.base or _PULL_REQUEST.base,
                "commit": _PULL_REQUEST.commit,
                "tree": _TREE,
            }
        case WaitForChecks():
            return {"commit": commit, "checks": [], "failed": []}
        case MergePullRequest():
            link = _link(number_from(dig(pull, "number")), "pull")
            return {**link, "commit": commit, "mergeCommit": _MERGE_COMMIT}
    assert isinstance(action, PostComment)
    number = action.number if pull is ABSENT else dig(pull, "number")
    return {"id": 1, **_link(number_from(number), "issues")}


def _link(number: int, page: str) -> JsonMap:
    url = f"https://forge.example/{_REPOSITORY}/{page}/{number}"
    return {"number": number, "url": url}
