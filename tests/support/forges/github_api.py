"""What the stand-in for GitHub keeps, and how it answers each operation.

It has GitHub's traps: a reader can approve, a writer can edit anyone's comment, a list of
issues holds pull requests, `author_association` hides a private member, and a review's
`commit_id` moves at a force-push.
"""

import itertools
import os
import re
import subprocess
from datetime import UTC, datetime

from squadron_gen.forge import github
from tests.support.forges import ORGANIZATION, ROLES, TEAMS

ROUTES = {}
_REPO = "/repos/{owner}/{repo}"
_ISSUE, _PULL = f"{_REPO}/issues/{{issue_number}}", f"{_REPO}/pulls/{{pull_number}}"
_CLOSING = re.compile(
    r"\b(?:close[sd]?|fix(?:e[sd])?|resolve[sd]?):?\s+#(\d+)", re.IGNORECASE
)
_REVIEWS = {
    "APPROVE": "APPROVED",
    "REQUEST_CHANGES": "CHANGES_REQUESTED",
    "COMMENT": "COMMENTED",
}


class Refusal(Exception):
    def __init__(self, status, message):
        self.status, self.message = status, message


def route(method, template):
    def register(handler):
        ROUTES[method, template] = handler
        return handler

    return register


def user(login):
    return {"id": 100 + list(ROLES).index(login), "login": login}


class Api:
    def __init__(self, server, name, bare, is_private):
        self.server, self.name, self.bare, self.is_private = (
            server,
            name,
            bare,
            is_private,
        )
        self.roles = dict(ROLES)
        # Set these to have the bot's token be an app's, or to forbid ways to merge.
        self.is_app, self.merge_methods = False, ["merge", "squash", "rebase"]
        self.issues, self.pulls, self.timelines, self.edited = {}, {}, {}, {}
        self.comments, self.reviews, self.line_comments = {}, {}, {}
        self.statuses, self.check_runs, self.logs, self.running_suites = (
            {},
            {},
            {},
            set(),
        )
        self.pushes = []
        # By commit, the status and conclusion of a workflow that has no job.
        self.empty_suites = {}
        self._ids = itertools.count(1000)
        bare.mkdir(parents=True)
        self.git("init", "--quiet", "--bare", "--template=", "--initial-branch=main")
        blob = self.git("hash-object", "-w", "--stdin", stdin="# shop\n")
        tree = self.git("mktree", stdin=f"100644 blob {blob}\tREADME.md\n")
        self.git(
            "update-ref", "refs/heads/main", self.git("commit-tree", "-mStart", tree)
        )

    def git(self, *args, stdin=""):
        who = ("-c", "user.name=GitHub", "-c", "user.email=noreply@example.invalid")
        done = subprocess.run(
            ["git", *who, "--git-dir", self.bare, *args],
            input=stdin,
            env={"PATH": os.environ["PATH"]},
            capture_output=True,
            text=True,
            check=False,
        )
        return done.stdout.strip() if done.returncode == 0 else None

    def _tip(self, branch):
        return self.git("rev-parse", "--verify", f"refs/heads/{branch}")

    def _now(self):
        return datetime.fromtimestamp(self.server.now(), UTC).strftime(
            "%Y-%m-%dT%H:%M:%SZ"
        )

    def may_write(self, login):
        return self.roles.get(login) in ("write", "admin")

    def may_read(self, login):
        return not self.is_private or bool(self.roles.get(login))

    def _require_writer(self, login):
        if not self.may_write(login):
            raise Refusal(403, "Resource not accessible by personal access token")

    def handle(self, handler, login, names, given):
        if "repo" in names:
            name = f"{names.pop('owner')}/{names.pop('repo')}"
            if name != self.name or not self.may_read(login):
                raise Refusal(404, "Not Found")
        for key, known in {
            "issue_number": self.issues,
            "pull_number": self.pulls,
            "comment_id": self.comments,
            "job_id": self.logs,
        }.items():
            if key in names:
                names[key] = int(names[key])
                if names[key] not in known:
                    raise Refusal(404, "Not Found")
        return handler(self, login, given, *names.values())

    def _written(self, login, page):
        return {
            "id": next(self._ids),
            "user": user(login),
            "author_association": "NONE",
            "html_url": f"{self.server.url}/{self.name}/{page}",
            "created_at": self._now(),
            "updated_at": self._now(),
        }

    def _touch(self, number):
        self.issues[number]["updated_at"] = self._now()

    def _event(self, number, login, event, **more):
        entry = {"id": next(self._ids), "event": event, "actor": user(login), **more}
        self.timelines[number].append(entry | {"created_at": self._now()})
        self._touch(number)

    def graphql(self, login, query, variables):
        if query == github.VIEWER:
            return {
                "data": {"viewer": {"databaseId": user(login)["id"], "login": login}}
            }
        assert query == github.EDIT_TIMES
        assert f"{variables['owner']}/{variables['name']}" == self.name
        number = variables["number"]
        found = {"lastEditedAt": self.edited.get(number)}
        if number in self.pulls:
            ids = [review["id"] for review in self.reviews[number]]
            nodes = [
                {"fullDatabaseId": str(n), "lastEditedAt": self.edited.get(n)}
                for n in ids
            ]
            found["reviews"] = {"nodes": nodes}
        return {"data": {"repository": {"issueOrPullRequest": found}}}

    # People

    @route("GET", "/user")
    def _me(self, login, given):
        if self.is_app and login == "bot":
            raise Refusal(403, "Resource not accessible by integration")
        return self._user(login, given, login)

    @route("GET", "/users/{username}")
    def _user(self, login, given, username):
        if username not in ROLES:
            raise Refusal(404, "Not Found")
        return 200, user(username)

    @route("GET", "/orgs/{org}/teams/{team_slug}/members")
    def _members(self, login, given, organization, team):
        if organization != ORGANIZATION or team not in TEAMS:
            raise Refusal(404, "Not Found")
        return 200, [user(each) for each in TEAMS[team]]

    @route("GET", _REPO + "/collaborators/{username}/permission")
    def _permission(self, login, given, username):
        self._require_writer(login)
        _, found = self._user(login, given, username)
        role = self.roles[username] or ("none" if self.is_private else "read")
        permission = "read" if role == "triage" else role
        return 200, {"permission": permission, "role_name": role, "user": found}

    @route("GET", _REPO)
    def _repository(self, login, given):
        return 200, {"id": 1, "default_branch": "main", "allow_rebase_merge": False}

    # Issues

    def _new_issue(self, login, given, page):
        number = len(self.issues) + 1
        self.timelines[number] = []
        self.issues[number] = self._written(login, f"{page}/{number}") | {
            "number": number,
            "title": given["title"],
            "body": given.get("body") or None,
            "state": "open",
            "labels": [],
        }
        return self.issues[number]

    @route("POST", _REPO + "/issues")
    def _open_issue(self, login, given):
        return 201, self._new_issue(login, given, "issues")

    @route("GET", _REPO + "/issues")
    def _list_issues(self, login, given):
        state, since = given.get("state", "open"), given.get("since", "")
        found = [each for each in self.issues.values() if each["updated_at"] >= since]
        return 200, [
            each for each in reversed(found) if state in ("all", each["state"])
        ]

    @route("GET", _ISSUE)
    def _issue(self, login, given, number):
        return 200, self.issues[number]

    @route("PATCH", _ISSUE)
    def _edit_issue(self, login, given, number):
        issue = self.issues[number]
        if issue["user"]["login"] != login:
            self._require_writer(login)
        if given.get("title", issue["title"]) != issue["title"]:
            rename = {"from": issue["title"], "to": given["title"]}
            self._event(number, login, "renamed", rename=rename)
        if given.get("state", issue["state"]) != issue["state"]:
            self._event(
                number, login, "reopened" if given["state"] == "open" else "closed"
            )
        if "body" in given:
            self.edited[number] = self._now()
        issue |= {key: given[key] for key in ("title", "body", "state") if key in given}
        self._touch(number)
        return 200, issue

    @route("POST", _ISSUE + "/labels")
    def _label(self, login, given, number):
        if self.roles[login] != "triage":
            self._require_writer(login)
        labels = self.issues[number]["labels"]
        for name in given["labels"]:
            if (label := {"name": name}) not in labels:
                labels.append(label)
                self._event(number, login, "labeled", label=label)
        return 200, labels

    @route("GET", _ISSUE + "/timeline")
    def _timeline(self, login, given, number):
        return 200, self.timelines[number]

    @route("GET", _ISSUE + "/comments")
    def _comments(self, login, given, number):
        ending = f"/issues/{number}"
        return 200, [
            c for c in self.comments.values() if c["issue_url"].endswith(ending)
        ]

    @route("POST", _ISSUE + "/comments")
    def _comment(self, login, given, number):
        if len(given["body"]) > 65_536:
            raise Refusal(422, "Body is too long")
        comment = self._written(login, f"issues/{number}") | {"body": given["body"]}
        comment["issue_url"] = f"{self.server.api}/repos/{self.name}/issues/{number}"
        self.comments[comment["id"]] = comment
        self.timelines[number].append(
            {**comment, "event": "commented", "actor": user(login)}
        )
        self._touch(number)
        return 201, comment

    @route("PATCH", _REPO + "/issues/comments/{comment_id}")
    def _edit_comment(self, login, given, comment_id):
        comment = self.comments[comment_id]
        if comment["user"]["login"] != login:
            self._require_writer(login)
        comment |= {"body": given["body"], "updated_at": self._now()}
        self._touch(int(comment["issue_url"].rpartition("/")[2]))
        return 200, comment

    # Pull requests

    def _pull_data(self, number):
        issue = {k: v for k, v in self.issues[number].items() if k != "pull_request"}
        return issue | self.pulls[number]

    def _set_head(self, number, commit):
        self.pulls[number]["head"]["sha"] = commit
        self.git("update-ref", f"refs/pull/{number}/head", commit)
        # A commit in a timeline has no id, actor or time of its own.
        self.timelines[number].append({"event": "committed", "sha": commit})
        self._touch(number)

    def _note_pushes(self, login):
        known = {each["ref"]: each["after"] for each in self.pushes}
        heads = self.git(
            "for-each-ref", "--format=%(refname) %(objectname)", "refs/heads"
        )
        for ref, commit in map(str.split, heads.splitlines()):
            if known.get(ref) != commit:
                push = {"ref": ref, "after": commit, "timestamp": self._now()}
                self.pushes.append(push | {"actor": user(login)})

    @route("GET", _REPO + "/activity")
    def _activity(self, login, given):
        return 200, [p for p in reversed(self.pushes) if p["ref"] == given["ref"]]

    def after_push(self, login):
        self._note_pushes(login)
        for number, pull in self.pulls.items():
            old, new = pull["head"]["sha"], self._tip(pull["head"]["ref"])
            is_own = pull["head"]["repo"] == pull["base"]["repo"]
            if (
                self.issues[number]["state"] != "open"
                or not is_own
                or new in (old, None)
            ):
                continue
            self._set_head(number, new)
            if self.git("merge-base", "--is-ancestor", old, new) is None:
                self._event(number, login, "head_ref_force_pushed", commit_id=new)
                for review in self.reviews[number]:
                    review["commit_id"] = new

    @route("POST", _REPO + "/pulls")
    def _open_pull(self, login, given):
        self._require_writer(login)
        branch, base = given["head"], given["base"]
        if not (self._tip(branch) and self._tip(base)):
            raise Refusal(422, "Validation Failed")
        if not self.git("rev-list", f"{base}..{branch}"):
            raise Refusal(422, f"No commits between {base} and {branch}")
        same = {"head": f"{ORGANIZATION}:{branch}", "base": base}
        if self._list_pulls(login, same)[1]:
            raise Refusal(422, f"A pull request already exists for {same['head']}")
        issue = self._new_issue(login, given, "pull")
        issue["pull_request"], number = {"html_url": issue["html_url"]}, issue["number"]
        self.reviews[number], self.line_comments[number] = [], []
        self.pulls[number] = {
            "head": {"ref": branch, "label": same["head"], "repo": {"id": 1}},
            "base": {"ref": base, "repo": {"id": 1}},
            "draft": given.get("draft", False),
            "merged_at": None,
            # GitHub's trial merge.
            "merge_commit_sha": "f" * 40,
        }
        self._set_head(number, self._tip(branch))
        return 201, self._pull_data(number)

    @route("GET", _REPO + "/pulls")
    def _list_pulls(self, login, given):
        # A `head` with no owner is passed over.
        head = given.get("head") if ":" in given.get("head", "") else None
        found = [
            pull
            for pull in map(self._pull_data, reversed(self.pulls))
            if given.get("state", "open") in ("all", pull["state"])
            and head in (None, pull["head"]["label"])
            and given.get("base") in (None, pull["base"]["ref"])
        ]
        if given.get("sort") == "updated":
            is_descending = given.get("direction") == "desc"
            found.sort(key=lambda pull: pull["updated_at"], reverse=is_descending)
        return 200, found

    @route("GET", _PULL)
    def _pull(self, login, given, number):
        return 200, self._pull_data(number)

    @route("PATCH", _PULL)
    def _edit_pull(self, login, given, number):
        self._edit_issue(login, given, number)
        base = self.pulls[number]["base"]
        if given.get("base", base["ref"]) != base["ref"]:
            base["ref"] = given["base"]
            self._event(number, login, "base_ref_changed")
        return 200, self._pull_data(number)

    @route("PUT", _PULL + "/merge")
    def _merge(self, login, given, number):
        self._require_writer(login)
        pull, method = self._pull_data(number), given.get("merge_method", "merge")
        head, base = pull["head"]["sha"], pull["base"]["ref"]
        if given.get("sha", head) != head:
            raise Refusal(
                409, "Head branch was modified. Review and try the merge again."
            )
        if method not in self.merge_methods:
            raise Refusal(
                405, f"The method {method} is not allowed on this repository."
            )
        tree = self.git("merge-tree", "--write-tree", base, head)
        if pull["state"] != "open" or pull["draft"] or not tree:
            raise Refusal(405, "Pull Request is not mergeable")
        texts = f"{pull['body']}\n{self.git('log', '--format=%B', f'{base}..{head}')}"
        parents = ["-p", base, *(["-p", head] if method == "merge" else [])]
        commit = self.git("commit-tree", *parents, tree, stdin=pull["title"])
        self.git("update-ref", f"refs/heads/{base}", commit)
        self.pulls[number] |= {"merged_at": self._now(), "merge_commit_sha": commit}
        self._event(number, login, "merged", commit_id=commit)
        for closed in {number, *map(int, _CLOSING.findall(texts))} & self.issues.keys():
            self._edit_issue(login, {"state": "closed"}, closed)
        return 200, {"sha": commit, "merged": True, "message": "Merged"}

    @route("POST", _PULL + "/reviews")
    def _review(self, login, given, number):
        pull, state = self._pull_data(number), _REVIEWS.get(
            given.get("event"), "PENDING"
        )
        if pull["user"]["login"] == login and state in (
            "APPROVED",
            "CHANGES_REQUESTED",
        ):
            raise Refusal(422, "Can not approve your own pull request")
        review = self._written(login, f"pull/{number}")
        del review["created_at"], review["updated_at"]
        review |= {"state": state, "body": given.get("body", "")}
        review["commit_id"] = given.get("commit_id", pull["head"]["sha"])
        review |= {} if state == "PENDING" else {"submitted_at": self._now()}
        self.reviews[number].append(review)
        for each in given.get("comments", ()):
            comment = self._written(login, f"pull/{number}") | each
            self.line_comments[number].append(
                comment | {"pull_request_review_id": review["id"]}
            )
        self._touch(number)
        return 200, review

    @route("PUT", _PULL + "/reviews/{review_id}")
    def _edit_review(self, login, given, number, review_id):
        (review,) = (
            each for each in self.reviews[number] if each["id"] == int(review_id)
        )
        review["body"], self.edited[review["id"]] = given["body"], self._now()
        return 200, review

    @route("PUT", _PULL + "/reviews/{review_id}/dismissals")
    def _dismiss_review(self, login, given, number, review_id):
        self._require_writer(login)
        (review,) = (r for r in self.reviews[number] if r["id"] == int(review_id))
        review["state"] = "DISMISSED"
        return 200, review

    @route("GET", _PULL + "/reviews")
    def _reviews(self, login, given, number):
        return 200, self.reviews[number]

    @route("GET", _PULL + "/comments")
    def _line_comments(self, login, given, number):
        return 200, self.line_comments[number]

    # Checks

    @route("POST", _REPO + "/statuses/{sha}")
    def _set_status(self, login, given, commit):
        self._require_writer(login)
        status = {
            "id": next(self._ids),
            "description": None,
            "target_url": None,
            **given,
        }
        self.statuses.setdefault(commit, {})[given["context"]] = status
        return 201, status

    @route("GET", _REPO + "/commits/{ref}/status")
    def _status(self, login, given, commit):
        found = list(self.statuses.get(commit, {}).values())
        states = {each["state"] for each in found}
        # With no status it says "pending", even if every check run has passed.
        state = "success" if states == {"success"} else "pending"
        state = "failure" if states & {"failure", "error"} else state
        return 200, {"state": state, "total_count": len(found), "statuses": found}

    def run_job(self, commit, name, conclusion, log=""):
        """Add or replace a job of GitHub Actions. With no conclusion it is still running."""
        job = next(self._ids)
        self.logs[job] = log
        self.check_runs.setdefault(commit, {})[name] = {
            "id": job,
            "name": name,
            "status": "completed" if conclusion else "in_progress",
            "conclusion": conclusion,
            "html_url": f"{self.server.url}/{self.name}/actions/runs/1/job/{job}",
            "output": {"title": None, "summary": None, "text": None},
            "app": {"slug": "github-actions", "name": "GitHub Actions"},
        }

    @route("GET", _REPO + "/commits/{ref}/check-runs")
    def _check_runs(self, login, given, commit):
        found = list(self.check_runs.get(commit, {}).values())
        return 200, {"total_count": len(found), "check_runs": found}

    @route("GET", _REPO + "/commits/{ref}/check-suites")
    def _check_suites(self, login, given, commit):
        status = "in_progress" if commit in self.running_suites else "completed"
        count = len(self.check_runs.get(commit, {}))
        actions = {"slug": "github-actions", "name": "GitHub Actions"}
        rows = [({"slug": "idle", "name": "An idle app"}, "queued", None, 0)]
        if count:
            conclusion = "success" if status == "completed" else None
            rows.append((actions, status, conclusion, count))
        if commit in self.empty_suites:
            rows.append((actions, *self.empty_suites[commit], 0))
        keys = "app", "status", "conclusion", "latest_check_runs_count"
        suites = [dict(zip(keys, row, strict=True)) for row in rows]
        return 200, {"total_count": len(suites), "check_suites": suites}

    @route("GET", _REPO + "/actions/jobs/{job_id}/logs")
    def _log(self, login, given, job):
        return 302, f"{self.server.storage}/{job}"
