"""All that can be asked of a forge, about one repository.

The two APIs are much alike. What they share is here, and the rest in a subclass each.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from functools import cached_property
from itertools import takewhile
from typing import Any, ClassVar, Self
from urllib.parse import quote

from squadron_gen.forge.rest import ForgeError, Query, RestApi
from squadron_gen.forge.settings import Location
from squadron_gen.forge.values import (
    Check,
    Comment,
    EditTimes,
    Event,
    Issue,
    PullRequest,
    Push,
    Repository,
    Review,
    User,
)

NOT_FOUND = 404
# Stands for an account that has been deleted.
_NOBODY = User(0, "ghost")
WRITING = ("write", "admin", "owner")


class ForgeClient(ABC):
    """Open it with `with`. A failure is a ForgeError. Lists start with the oldest."""

    # The query that asks for the longest page.
    _PAGE: ClassVar[Query]
    # The query that lists the pull requests which changed last first.
    _NEWEST_FIRST: ClassVar[Query]

    def __init__(self, location: Location, api: RestApi) -> None:
        self.location, self._api = location, api
        self._repo = f"/repos/{location.repository}"
        self._writers: dict[User, bool] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._api.close()

    @property
    def now(self) -> float:
        """The forge's own time at its latest reply, to compare its other times with."""
        return self._api.now

    def _list(self, path: str, **query: str | int) -> Iterator[Any]:
        return self._api.pages(path, {**self._PAGE, **query})

    # People

    @cached_property
    def me(self) -> User:
        """The account that the token belongs to."""
        return self._own_account()

    def _own_account(self) -> User:
        return user_from(self._api.get("/user"))

    def user(self, login: str) -> User | None:
        try:
            return user_from(self._api.get(f"/users/{segment(login)}"))
        except ForgeError as error:
            if error.status == NOT_FOUND:
                return None
            raise

    def may_write(self, user: User) -> bool:
        """Whether they may push. Each person is asked about once in a client's life."""
        if user not in self._writers:
            self._writers[user] = user.id > 0 and self._has_write_access(user)
        return self._writers[user]

    def _has_write_access(self, user: User) -> bool:
        path = f"{self._repo}/collaborators/{segment(user.login)}/permission"
        try:
            data = self._api.get(path)
        except ForgeError as error:
            if error.status == NOT_FOUND:
                return False
            raise
        return data["permission"] in WRITING and user_from(data["user"]) == user

    @abstractmethod
    def team_members(self, organization: str, team: str) -> list[User]:
        """Raises ForgeError if the token can see no such team."""

    @abstractmethod
    def repository(self) -> Repository: ...

    def check_push(self) -> None:
        """Raises ForgeError if the token may not push. An account's role does not tell."""
        self._api.probe(f"{self.location.git_url}/info/refs?service=git-receive-pack")

    # Issues, and pull requests as far as they are issues

    def issue(self, number: int) -> Issue:
        return _issue_from(self._api.get(f"{self._repo}/issues/{number}"))

    def open_issue(self, title: str, body: str) -> Issue:
        fields = {"title": title, "body": body}
        return _issue_from(self._api.write("POST", f"{self._repo}/issues", fields))

    def close_issue(self, number: int) -> None:
        self._api.write("PATCH", f"{self._repo}/issues/{number}", {"state": "closed"})

    def open_issues(self, label: str) -> list[Issue]:
        """Those with this label in any letter case, without pull requests."""
        # To both forges a comma separates labels.
        query = {} if "," in label else {"labels": label}
        listed = self._list(f"{self._repo}/issues", state="open", **query)
        # Gitea passes over a label that it does not know, and lists every issue.
        return [
            issue
            for issue in map(_issue_from, listed)
            if label.casefold() in map(str.casefold, issue.labels)
            and not issue.is_pull_request
        ]

    def issues_since(self, time: float) -> list[Issue]:
        """Those, open or closed, that anything has happened to at or after that time.

        The result of a check does not count. For an unchanged `time`, and with nothing
        new, this is one request, which GitHub does not charge for.
        """
        found = self._list(f"{self._repo}/issues", state="all", since=moment(time))
        return sorted(map(_issue_from, found), key=lambda issue: issue.updated)

    @abstractmethod
    def events(self, number: int) -> list[Event]: ...

    @abstractmethod
    def edit_times(self, issue: Issue) -> EditTimes: ...

    def comments(self, number: int) -> list[Comment]:
        """Without reviews, and the comments on lines that belong to those."""
        found = self._list(f"{self._repo}/issues/{number}/comments")
        return [comment_from(each, number) for each in found]

    def add_comment(self, number: int, body: str) -> Comment:
        path = f"{self._repo}/issues/{number}/comments"
        return comment_from(self._api.write("POST", path, {"body": body}), number)

    def edit_comment(self, comment: Comment, body: str) -> Comment:
        path = f"{self._repo}/issues/comments/{comment.id}"
        data = self._api.write("PATCH", path, {"body": body})
        return comment_from(data, comment.number)

    @abstractmethod
    def add_labels(self, number: int, labels: Sequence[str]) -> None:
        """A label that the repository lacks is made."""

    # Pull requests

    def pull_request(self, number: int) -> PullRequest:
        return self._pull_request_from(self._api.get(f"{self._repo}/pulls/{number}"))

    def pull_requests_since(self, time: float) -> list[PullRequest]:
        """As `issues_since`, with each one's head and whether it was merged."""
        found = self._pull_requests(state="all", **self._NEWEST_FIRST)
        return list(takewhile(lambda each: each.updated >= time, found))[::-1]

    def pull_requests_of(self, branch: str) -> list[PullRequest]:
        """The open ones from this branch, and at least the recently closed ones."""
        found = self._pull_requests_that_may_be_of(branch)
        own = [p for p in found if p.branch == branch and not p.is_from_fork]
        return sorted(own, key=lambda each: each.number)

    @abstractmethod
    def _pull_requests_that_may_be_of(self, branch: str) -> Iterator[PullRequest]: ...

    def _pull_requests(self, **query: str | int) -> Iterator[PullRequest]:
        return map(self._pull_request_from, self._list(f"{self._repo}/pulls", **query))

    def _pull_request_from(self, data: Any) -> PullRequest:
        head, base = data["head"], data["base"]
        is_merged = bool(data["merged_at"])
        return PullRequest(
            number=data["number"],
            title=data["title"],
            body=data["body"] or "",
            author=user_from(data["user"]),
            state="merged" if is_merged else data["state"],
            is_draft=bool(data.get("draft")),
            branch=head["ref"],
            base=base["ref"],
            commit=head["sha"],
            is_from_fork=(head["repo"] or {}).get("id") != base["repo"]["id"],
            # Before a merge, GitHub has a trial commit here.
            merge_commit=data.get("merge_commit_sha") if is_merged else None,
            url=data["html_url"],
            updated=time_from(data["updated_at"]),
        )

    @abstractmethod
    def open_pull_request(
        self, branch: str, base: str, title: str, body: str, *, is_draft: bool
    ) -> PullRequest: ...

    def edit_pull_request(
        self, pull: PullRequest, base: str, title: str, body: str
    ) -> PullRequest:
        """It stays a draft if it is one. With nothing to change, nothing is sent."""
        wanted = {"base": base, "title": title, "body": body}
        changes = {key: v for key, v in wanted.items() if v != getattr(pull, key)}
        if not changes:
            return pull
        path = f"{self._repo}/pulls/{pull.number}"
        return self._pull_request_from(self._api.write("PATCH", path, changes))

    @abstractmethod
    def last_push(self, pull: PullRequest) -> Push | None:
        """The push of its head, which is no fork's. None until the forge lists it."""

    @abstractmethod
    def merge(self, number: int, commit: str) -> None:
        """The forge refuses, with the status 409, if the head is another commit."""

    @abstractmethod
    def reviews(self, number: int) -> list[Review]:
        """Those that have been submitted."""

    @abstractmethod
    def line_comments(self, number: int, review: Review) -> list[Comment]: ...

    # Checks

    @abstractmethod
    def checks(self, commit: str) -> list[Check]:
        """The latest result of each."""

    @abstractmethod
    def log_of(self, check: Check, commit: str) -> str:
        """Empty unless the forge itself ran the check. No other host is ever asked."""


def segment(name: str) -> str:
    return quote(name, safe="")


def moment(time: float) -> str:
    return datetime.fromtimestamp(time, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def time_from(text: str) -> float:
    return datetime.fromisoformat(text).timestamp()


def user_from(data: Any) -> User:
    return User(data["id"], data["login"]) if data else _NOBODY


def comment_from(data: Any, number: int) -> Comment:
    return Comment(
        id=data["id"],
        number=number,
        author=user_from(data["user"]),
        body=data.get("body") or "",
        url=data["html_url"],
        created=time_from(data["created_at"]),
        updated=time_from(data["updated_at"]),
    )


def _issue_from(data: Any) -> Issue:
    return Issue(
        number=data["number"],
        title=data["title"],
        body=data.get("body") or "",
        author=user_from(data["user"]),
        is_open=data["state"] == "open",
        is_pull_request=bool(data.get("pull_request")),
        labels=tuple(label["name"] for label in data["labels"] or ()),
        url=data["html_url"],
        created=time_from(data["created_at"]),
        updated=time_from(data["updated_at"]),
    )
