"""What is particular to GitHub, and to GitHub Enterprise."""

from collections.abc import Iterator, Sequence
from typing import Any, ClassVar
from urllib.parse import urlsplit

from squadron_gen.forge.client import (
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

# GitHub asks for this many seconds between two writes.
WRITE_GAP = 1.0
HEADERS = {"Accept": "application/vnd.github+json"}
# The REST API tells neither who an app is, nor when these texts were edited.
VIEWER = "query { viewer { databaseId login } }"
EDIT_TIMES = """
query($owner: String!, $name: String!, $number: Int!) {
  repository(owner: $owner, name: $name) {
    issueOrPullRequest(number: $number) {
      ... on Issue { lastEditedAt }
      ... on PullRequest {
        lastEditedAt
        reviews(last: 100) { nodes { fullDatabaseId lastEditedAt } }
      }
    }
  }
}
"""
_FORBIDDEN, _NOT_ALLOWED = 403, 405
# Just after another merge into the same branch, GitHub asks for a later try.
_MERGE_DELAYS = (1, 3, 10)
_MERGE_METHODS = {
    "merge": "allow_merge_commit",
    "squash": "allow_squash_merge",
    "rebase": "allow_rebase_merge",
}
_EVENTS: dict[str, EventKind] = {
    "labeled": "labeled",
    "unlabeled": "unlabeled",
    "renamed": "renamed",
    "closed": "closed",
    "reopened": "reopened",
    "merged": "merged",
    "head_ref_force_pushed": "force_pushed",
    "base_ref_changed": "retargeted",
}
_REVIEWS: dict[str, ReviewState] = {
    "APPROVED": "approved",
    "CHANGES_REQUESTED": "changes_requested",
    "COMMENTED": "commented",
    "DISMISSED": "dismissed",
}
# Any other result, such as `cancelled`, is a failure.
_CHECKS: dict[str | None, CheckState] = {
    None: "pending",
    "pending": "pending",
    "success": "passed",
    "neutral": "skipped",
    "skipped": "skipped",
}
_INVALID = "It could not start. Its file may be invalid."
# By the conclusion of a workflow that has run no job.
_NOT_STARTED: dict[str, tuple[CheckState, str]] = {
    "failure": ("failed", _INVALID),
    "startup_failure": ("failed", _INVALID),
    "action_required": ("pending", "Someone has to allow it to run."),
}


def api_url(url: str) -> str:
    host = urlsplit(url).hostname or ""
    is_hosted = host == "github.com" or host.endswith(".ghe.com")
    return f"https://api.{host}" if is_hosted else f"{url}/api/v3"


class GitHub(ForgeClient):
    _PAGE: ClassVar[Query] = {"per_page": 100}
    _NEWEST_FIRST: ClassVar[Query] = {"sort": "updated", "direction": "desc"}

    def _graphql(self, query: str, **variables: str | int) -> Any:
        url = f"{self._api.url.removesuffix('/v3')}/graphql"
        reply = self._api.ask(url, {"query": query, "variables": variables})
        if errors := reply.get("errors"):
            raise ForgeError(f"{url} answered: {errors[0]['message']}")
        return reply["data"]

    def _own_account(self) -> User:
        try:
            return super()._own_account()
        except ForgeError as error:
            # As it answers an app, such as GitHub Actions.
            if error.status != _FORBIDDEN:
                raise
        viewer = self._graphql(VIEWER)["viewer"]
        return User(viewer["databaseId"], viewer["login"])

    def team_members(self, organization: str, team: str) -> list[User]:
        path = f"/orgs/{segment(organization)}/teams/{segment(team)}/members"
        return [user_from(each) for each in self._list(path)]

    def repository(self) -> Repository:
        data = self._api.get(self._repo)
        allowed = [name for name, key in _MERGE_METHODS.items() if data.get(key, True)]
        return Repository(data["default_branch"], tuple(allowed))

    def events(self, number: int) -> list[Event]:
        return [
            Event(
                each["id"],
                _EVENTS[each["event"]],
                user_from(each["actor"]),
                time_from(each["created_at"]),
                each.get("label", {}).get("name", ""),
                each.get("rename", {}).get("from", ""),
            )
            for each in self._list(f"{self._repo}/issues/{number}/timeline")
            if each.get("event") in _EVENTS
        ]

    def edit_times(self, issue: Issue) -> EditTimes:
        owner, name = self.location.repository.split("/")
        data = self._graphql(EDIT_TIMES, owner=owner, name=name, number=issue.number)
        found = data["repository"]["issueOrPullRequest"]
        reviews = {
            int(each["fullDatabaseId"]): time_from(each["lastEditedAt"])
            for each in found.get("reviews", {}).get("nodes", ())
            if each["lastEditedAt"]
        }
        edited = found["lastEditedAt"]
        return EditTimes(time_from(edited) if edited else None, reviews)

    def add_labels(self, number: int, labels: Sequence[str]) -> None:
        path = f"{self._repo}/issues/{number}/labels"
        self._api.write("POST", path, {"labels": list(labels)})

    def _pull_requests_that_may_be_of(self, branch: str) -> Iterator[PullRequest]:
        owner = self.location.repository.partition("/")[0]
        return self._pull_requests(state="all", head=f"{owner}:{branch}")

    def open_pull_request(
        self, branch: str, base: str, title: str, body: str, *, is_draft: bool
    ) -> PullRequest:
        fields = {"head": branch, "base": base, "title": title, "body": body}
        path = f"{self._repo}/pulls"
        data = self._api.write("POST", path, {**fields, "draft": is_draft})
        return self._pull_request_from(data)

    def last_push(self, pull: PullRequest) -> Push | None:
        query: Query = {"ref": f"refs/heads/{pull.branch}", "per_page": 10}
        for each in self._api.get(f"{self._repo}/activity", query):
            if each["after"] == pull.commit:
                return Push(user_from(each["actor"]), time_from(each["timestamp"]))
        return None

    def merge(self, number: int, commit: str) -> None:
        refusals = []
        # A branch's rules may forbid a method that its repository allows.
        for method in self.repository().merge_methods or ("merge",):
            try:
                self._merge_by(method, number, commit)
                return
            except ForgeError as error:
                if error.status != _NOT_ALLOWED:
                    raise
                refusals.append(str(error))
        raise ForgeError("\n".join(dict.fromkeys(refusals)), _NOT_ALLOWED)

    def _merge_by(self, method: str, number: int, commit: str) -> None:
        path = f"{self._repo}/pulls/{number}/merge"
        for delay in (*_MERGE_DELAYS, None):
            try:
                self._api.write("PUT", path, {"sha": commit, "merge_method": method})
                return
            except ForgeError as error:
                if not (delay and "Base branch was modified" in str(error)):
                    raise
                self._api.patience.sleep(delay)

    def reviews(self, number: int) -> list[Review]:
        return [
            Review(
                id=each["id"],
                author=user_from(each["user"]),
                state=_REVIEWS[each["state"]],
                body=each["body"] or "",
                commit=each["commit_id"] or "",
                url=each["html_url"],
                submitted=time_from(each["submitted_at"]),
            )
            for each in self._list(f"{self._repo}/pulls/{number}/reviews")
            if each["state"] in _REVIEWS
        ]

    def line_comments(self, number: int, review: Review) -> list[Comment]:
        # A review's own list gives a position in the diff in place of the line.
        return [
            comment_from(each, number)._replace(
                path=each["path"], line=each.get("line") or each.get("original_line")
            )
            for each in self._list(f"{self._repo}/pulls/{number}/comments")
            if each["pull_request_review_id"] == review.id
        ]

    def checks(self, commit: str) -> list[Check]:
        path = f"{self._repo}/commits/{segment(commit)}"
        statuses = self._api.pages(f"{path}/status", self._PAGE, "statuses")
        runs = self._api.pages(f"{path}/check-runs", self._PAGE, "check_runs")
        found = [*map(_check_from_status, statuses)]
        found += map(_check_from_run, _without_replaced(list(runs)))
        if any(check.state in ("pending", "failed") for check in found):
            return found
        suites = self._api.pages(f"{path}/check-suites", self._PAGE, "check_suites")
        return found + list(filter(None, map(_check_from_suite, suites)))

    def log_of(self, check: Check, commit: str) -> str:
        if not check.job:
            return ""
        return self._api.text(
            f"{self._api.url}{self._repo}/actions/jobs/{check.job}/logs"
        )


def _check_from_status(data: Any) -> Check:
    state = _CHECKS.get(data["state"], "failed")
    return Check(
        data["context"], state, data["description"] or "", data["target_url"] or ""
    )


def _without_replaced(runs: Sequence[Any]) -> Iterator[Any]:
    """A workflow that starts twice for one commit may cancel its first run."""
    newest = {run["name"]: run for run in sorted(runs, key=lambda run: run["id"])}
    for run in runs:
        if run["conclusion"] != "cancelled" or run is newest[run["name"]]:
            yield run


def _is_of_actions(data: Any) -> bool:
    return bool((data["app"] or {}).get("slug") == "github-actions")


def _check_from_suite(data: Any) -> Check | None:
    """For what no check run shows: a job that has yet to start, or never could."""
    has_runs, app = data["latest_check_runs_count"], (data["app"] or {}).get("name")
    # Any other installed app has a suite too, which stays empty unless it runs checks.
    if not (has_runs or _is_of_actions(data)):
        return None
    if data["status"] != "completed":
        return Check(f"further jobs of {app}", "pending")
    if has_runs or data["conclusion"] not in _NOT_STARTED:
        return None
    return Check(f"a workflow of {app}", *_NOT_STARTED[data["conclusion"]])


def _check_from_run(data: Any) -> Check:
    is_over = data["status"] == "completed"
    texts = (data["output"][key] for key in ("title", "summary", "text"))
    return Check(
        data["name"],
        _CHECKS.get(data["conclusion"], "failed") if is_over else "pending",
        "\n".join(filter(None, texts)),
        data["html_url"] or "",
        data["id"] if _is_of_actions(data) else None,
    )
