"""What is particular to Gitea."""

import json
import re
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from typing import Any, ClassVar
from urllib.parse import urlsplit

from squadron_gen.forge.client import (
    NOT_FOUND,
    WRITING,
    ForgeClient,
    comment_from,
    segment,
    time_from,
    user_from,
)
from squadron_gen.forge.rest import ForgeError, Query
from squadron_gen.forge.values import (
    Check,
    CheckState,
    Comment,
    EditTimes,
    Event,
    EventKind,
    Issue,
    PullRequest,
    Push,
    Repository,
    Review,
    ReviewState,
    User,
)

_FORBIDDEN, _NOT_ALLOWED = 403, 405
# Gitea has no other mark of a draft than this in its title.
_DRAFT = "WIP: "
_RECENTLY_CLOSED = 200
# While Gitea works out whether a new head can be merged, it asks for a later try.
_MERGE_DELAYS = (0.5, 1, 2, 4, 8, 15, 30)
# An issue's time is written apart from that of the event which moves it.
_SAME_MOMENT_SECONDS = 1
_LABEL_COLOUR = "#ededed"
_JOB_PAGE = re.compile(r"/actions/runs/\d+/jobs/\d+\Z")
_EVENTS: dict[str, EventKind] = {
    "change_title": "renamed",
    "close": "closed",
    "reopen": "reopened",
    "merge_pull": "merged",
    "change_target_branch": "retargeted",
}
_REVIEWS: dict[str, ReviewState] = {
    "APPROVED": "approved",
    "REQUEST_CHANGES": "changes_requested",
    "COMMENT": "commented",
}
_CHECKS: dict[str, CheckState] = {
    "pending": "pending",
    "success": "passed",
    "warning": "passed",
    "skipped": "skipped",
}


def api_url(url: str) -> str:
    return f"{url}/api/v1"


class Gitea(ForgeClient):
    _PAGE: ClassVar[Query] = {"limit": 50, "page": 1}
    _NEWEST_FIRST: ClassVar[Query] = {"sort": "recentupdate"}

    def _has_write_access(self, user: User) -> bool:
        return self._writes_in_person(user) or self._writes_in_a_team(user)

    def _writes_in_person(self, user: User) -> bool:
        try:
            return super()._has_write_access(user)
        except ForgeError as error:
            if error.status != _FORBIDDEN:
                raise
            raise ForgeError(
                "Gitea tells who may write only to an administrator of the repository;"
                f' make "{self.me.login}" one of {self.location.repository}',
                _FORBIDDEN,
            ) from None

    def _writes_in_a_team(self, user: User) -> bool:
        """Gitea reports "read" for a member of a team whose rights are set part by part."""
        # Whoever may write can be assigned, but so can a team that reads pull requests.
        if user not in map(user_from, self._api.get(f"{self._repo}/assignees")):
            return False
        teams = self._api.get(f"{self._repo}/teams")
        writing = [
            t for t in teams if (t["units_map"] or {}).get("repo.code") in WRITING
        ]
        if len(writing) == len(teams):
            return bool(teams)
        owner = self.location.repository.partition("/")[0]
        return any(
            user in self._members(team["id"], f"{owner}/{team['name']}")
            for team in writing
            # Those of any other have been reported as writers.
            if team["permission"] not in WRITING
        )

    def check_push(self) -> None:
        # Its git service lets any reader begin a push, which might be a proposal.
        super().check_push()
        if not self._api.get(self._repo)["permissions"]["push"]:
            raise ForgeError(f'"{self.me.login}" has no write access', _FORBIDDEN)

    def team_members(self, organization: str, team: str) -> list[User]:
        for each in self._list(f"/orgs/{segment(organization)}/teams"):
            if each["name"].lower() == team.lower():
                return self._members(each["id"], f"{organization}/{team}")
        raise ForgeError(f'{organization} has no team "{team}"', NOT_FOUND)

    def _members(self, team_id: int, name: str) -> list[User]:
        try:
            return [*map(user_from, self._list(f"/teams/{team_id}/members"))]
        except ForgeError as error:
            if error.status != _FORBIDDEN:
                raise
            raise ForgeError(
                f'Gitea lists a team only for its members; add "{self.me.login}" to {name}',
                _FORBIDDEN,
            ) from None

    def repository(self) -> Repository:
        data = self._api.get(self._repo)
        return Repository(data["default_branch"], (data["default_merge_style"],))

    def _timeline(self, number: int) -> list[Any]:
        # With no page it is whole. Pages of it come short, and do not say if more follow.
        return self._api.get(f"{self._repo}/issues/{number}/timeline") or []

    def events(self, number: int) -> list[Event]:
        return [
            Event(
                each["id"],
                kind,
                user_from(each["user"]),
                time_from(each["created_at"]),
                (each["label"] or {}).get("name", ""),
                each["old_title"],
            )
            for each in self._timeline(number)
            if (kind := _kind_of(each))
        ]

    def edit_times(self, issue: Issue) -> EditTimes:
        """Gitea does not say. Only an edit moves an issue's time and leaves no event.

        So an edit is seen until something else happens to the issue.
        """
        times = [time_from(each["updated_at"]) for each in self._timeline(issue.number)]
        explained = max([issue.created, *times]) + _SAME_MOMENT_SECONDS
        return EditTimes(issue.updated if issue.updated > explained else None, {})

    def add_labels(self, number: int, labels: Sequence[str]) -> None:
        ids = {each["name"]: each["id"] for each in self._labels()}
        for name in labels:
            if name not in ids:
                label = {"name": name, "color": _LABEL_COLOUR}
                ids[name] = self._api.write("POST", f"{self._repo}/labels", label)["id"]
        path = f"{self._repo}/issues/{number}/labels"
        self._api.write("POST", path, {"labels": [ids[name] for name in labels]})

    def _labels(self) -> Iterator[Any]:
        owner = self.location.repository.partition("/")[0]
        try:
            yield from self._list(f"/orgs/{owner}/labels")
        except ForgeError as error:
            # The owner may be a person, or the token may be for repositories alone.
            if error.status not in (NOT_FOUND, _FORBIDDEN):
                raise
        yield from self._list(f"{self._repo}/labels")

    def _pull_requests_that_may_be_of(self, branch: str) -> Iterator[PullRequest]:
        closed = self._pull_requests(state="closed", **self._NEWEST_FIRST)
        return chain(
            self._pull_requests(state="open"), islice(closed, _RECENTLY_CLOSED)
        )

    def _pull_request_from(self, data: Any) -> PullRequest:
        # Once the branch is deleted, only the label has its name.
        return super()._pull_request_from(data)._replace(branch=data["head"]["label"])

    def open_pull_request(
        self, branch: str, base: str, title: str, body: str, *, is_draft: bool
    ) -> PullRequest:
        title = _DRAFT + title if is_draft else title
        fields = {"head": branch, "base": base, "title": title, "body": body}
        data = self._api.write("POST", f"{self._repo}/pulls", fields)
        return self._pull_request_from(data)

    def edit_pull_request(
        self, pull: PullRequest, base: str, title: str, body: str
    ) -> PullRequest:
        if pull.is_draft and not title.startswith(_DRAFT):
            title = _DRAFT + title
        return super().edit_pull_request(pull, base, title, body)

    def last_push(self, pull: PullRequest) -> Push | None:
        for each in reversed(self._timeline(pull.number)):
            if each["type"] == "pull_push" and pull.commit in each["body"]:
                return Push(user_from(each["user"]), time_from(each["created_at"]))
        return None

    def merge(self, number: int, commit: str) -> None:
        path = f"{self._repo}/pulls/{number}/merge"
        fields = {"Do": self.repository().merge_methods[0], "head_commit_id": commit}
        for delay in (*_MERGE_DELAYS, None):
            try:
                self._api.write("POST", path, fields)
                return
            except ForgeError as error:
                is_busy = error.status == _NOT_ALLOWED and "again later" in str(error)
                if not (is_busy and delay):
                    raise
                self._api.patience.sleep(delay)

    def reviews(self, number: int) -> list[Review]:
        found = [
            Review(
                id=each["id"],
                author=user_from(each["user"]),
                state="dismissed" if each["dismissed"] else _REVIEWS[each["state"]],
                body=each["body"],
                commit=each["commit_id"],
                url=each["html_url"],
                submitted=time_from(each["submitted_at"]),
            )
            for each in self._list(f"{self._repo}/pulls/{number}/reviews")
            if each["state"] in _REVIEWS
        ]
        return sorted(found, key=lambda review: (review.submitted, review.id))

    def line_comments(self, number: int, review: Review) -> list[Comment]:
        path = f"{self._repo}/pulls/{number}/reviews/{review.id}/comments"
        found = [
            comment_from(each, number)._replace(
                path=each["path"], line=each["position"] or each["original_position"]
            )
            for each in self._api.get(path) or ()
        ]
        return sorted(found, key=lambda comment: comment.id)

    def checks(self, commit: str) -> list[Check]:
        path = f"{self._repo}/commits/{segment(commit)}/statuses"
        # The combined status would be shorter, but does not say if more pages follow.
        oldest_first = sorted(self._list(path), key=lambda each: each["id"])
        latest = {each["context"]: each for each in oldest_first}
        return [
            Check(
                name,
                _CHECKS.get(each["status"], "failed"),
                each["description"],
                each["target_url"],
            )
            for name, each in latest.items()
        ]

    def log_of(self, check: Check, commit: str) -> str:
        if not (page := _JOB_PAGE.search(urlsplit(check.url).path)):
            return ""
        try:
            return self._job_log(page[0], commit)
        except ForgeError as error:
            if error.status != _FORBIDDEN or self._api.get(self._repo)["private"]:
                raise
        # Only an owner may list the jobs, but a public one's log has a page too.
        location = self.location
        return self._api.text(f"{location.url}/{location.repository}{page[0]}/logs")

    def _job_log(self, page: str, commit: str) -> str:
        path = f"{self._repo}/actions"
        query = {**self._PAGE, "head_sha": commit}
        for run in self._api.pages(f"{path}/runs", query, "workflow_runs"):
            jobs = self._api.pages(f"{path}/runs/{run['id']}/jobs", self._PAGE, "jobs")
            for job in jobs:
                if job["html_url"].endswith(page):
                    return self._api.text(
                        f"{self._api.url}{path}/jobs/{job['id']}/logs"
                    )
        return ""


def _kind_of(entry: Any) -> EventKind | None:
    match entry["type"]:
        case "label":
            return "labeled" if entry["body"] == "1" else "unlabeled"
        case "pull_push":
            is_forced = json.loads(entry["body"] or "{}").get("is_force_push")
            return "force_pushed" if is_forced else None
    return _EVENTS.get(entry["type"])
