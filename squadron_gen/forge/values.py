"""What is read from a forge. Times are in seconds since 1970, by the forge's clock."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

EventKind = Literal[
    "labeled",
    "unlabeled",
    "renamed",
    "closed",
    "reopened",
    "merged",
    "force_pushed",
    "retargeted",
]
ReviewState = Literal["approved", "changes_requested", "commented", "dismissed"]
CheckState = Literal["pending", "passed", "failed", "skipped"]


@dataclass(frozen=True)
class User:
    """Two are equal if their ids are, since a login can pass to someone else."""

    id: int
    login: str = field(compare=False)


class Repository(NamedTuple):
    default_branch: str
    # Those that the repository allows, with the one to try first at the start.
    merge_methods: tuple[str, ...]


class Issue(NamedTuple):
    """Every pull request is an issue too, under the same number."""

    number: int
    title: str
    body: str
    author: User
    is_open: bool
    is_pull_request: bool
    labels: tuple[str, ...]
    url: str
    created: float
    # A comment, a label, a review or a push moves it too.
    updated: float

    @property
    def body_digest(self) -> str:
        return hashlib.sha256(self.body.encode(errors="replace")).hexdigest()


class Comment(NamedTuple):
    id: int
    # That of its issue or pull request.
    number: int
    author: User
    body: str
    url: str
    created: float
    updated: float
    # For a comment on a line of a pull request.
    path: str | None = None
    line: int | None = None

    @property
    def is_edited(self) -> bool:
        """Forges count in seconds, so an edit in the comment's first is not seen."""
        return self.updated > self.created


class Event(NamedTuple):
    id: int
    kind: EventKind
    actor: User
    at: float
    label: str = ""
    # For `renamed`: the title until then.
    old_title: str = ""


class EditTimes(NamedTuple):
    """When texts that carry no such time themselves were last edited."""

    body: float | None
    # By the review's id.
    reviews: Mapping[int, float]


class PullRequest(NamedTuple):
    number: int
    title: str
    body: str
    author: User
    state: Literal["open", "closed", "merged"]
    is_draft: bool
    branch: str
    base: str
    # Its head.
    commit: str
    # Whether `branch` is in another repository.
    is_from_fork: bool
    merge_commit: str | None
    url: str
    updated: float


class Push(NamedTuple):
    actor: User
    at: float


class Review(NamedTuple):
    """Anyone who can read a repository can give one."""

    id: int
    author: User
    state: ReviewState
    body: str
    # GitHub may move it to the new head at a force-push, so read the events too.
    commit: str
    url: str
    submitted: float


class Check(NamedTuple):
    """A commit status, or one of GitHub's check runs."""

    name: str
    state: CheckState
    summary: str = ""
    url: str = ""
    # That of the job in GitHub Actions, which has a log.
    job: int | None = None


def overall_state(checks: Sequence[Check]) -> CheckState:
    """It is `pending` until all have ended, and for as long as none has really run."""
    states = {check.state for check in checks} - {"skipped"}
    if not states or "pending" in states:
        return "pending"
    return "failed" if "failed" in states else "passed"


class Trigger(NamedTuple):
    """What someone did on the forge that started a run."""

    # Such as `issue.labeled`.
    event: str
    number: int
    at: float
    by: User
    # The issue's `body_digest` when the event was seen.
    body_digest: str
