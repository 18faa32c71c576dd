"""Act on either forge as a person would, without any of the code that is under test."""

import base64
import functools
import os
import shutil
import subprocess
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import httpx

from squadron_gen.forge.connecting import connect
from squadron_gen.forge.settings import Location
from tests.support.forges import ROLES
from tests.support.project import write_files


@functools.cache
def http():
    return httpx.Client(timeout=120, trust_env=False)


class Repository:
    """It has an attribute for each login of ROLES, such as `writer`."""

    def __init__(self, server, name, bare):
        self.server, self.kind, self.url = server, server.kind, server.url
        self.name, self._bare = name, bare
        self.location = Location(self.kind, self.url, name)
        self.git_url = self.location.git_url
        for login in ROLES:
            setattr(self, login, Person(self, login, server.tokens[login]))
        self.variable = f"{self.kind.upper()}_TOKEN"
        # What a run needs: its environment, and a line of its pipeline.
        self.env = {self.variable: self.bot.token}
        self.key = (
            f'forge: {{kind: {self.kind}, url: "{self.url}", repository: {name}}}'
        )

    def tick(self):
        """Let the forge's clock pass all that has happened. It counts in seconds."""
        self.server.tick()

    def git(self, *args):
        """Read the forge's own copy."""
        command = ["git", "-c", "safe.directory=*", "--git-dir", self._bare, *args]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        return done.stdout.strip() if done.returncode == 0 else None

    def tip(self, branch):
        return self.git("rev-parse", "--verify", f"refs/heads/{branch}")

    @contextmanager
    def running_ci(self, branch, judge):
        """Give each new head of the branch the status that `judge(commit)` returns."""
        stop = threading.Event()

        def work():
            last = None
            while not stop.wait(0.1):
                if (commit := self.tip(branch)) not in (last, None):
                    self.writer.set_status(last := commit, *judge(commit))

        with ThreadPoolExecutor() as pool:
            working = pool.submit(work)
            try:
                yield
            finally:
                stop.set()
                working.result()

    def pulls(self):
        """As the forge gives them, oldest first."""
        found = self.writer.call("GET", "/pulls?state=all")
        return sorted(found, key=lambda pull: pull["number"])

    def comments(self, number):
        """Their texts."""
        found = self.writer.call("GET", f"/issues/{number}/comments")
        return [comment["body"] for comment in found]


class Person:
    def __init__(self, repository, login, token):
        self.repository, self.login, self.token = repository, login, token
        self._is_gitea = repository.kind == "gitea"

    def client(self, **options):
        """The product's client, with this person's token."""
        return connect(self.repository.location, self.token, **{"cache": {}, **options})

    def call(self, method, path, **body):
        """`path` starts from the repository."""
        url = f"{self.repository.server.api}/repos/{self.repository.name}{path}"
        headers = {"Authorization": f"Bearer {self.token}"}
        reply = http().request(method, url, json=body or None, headers=headers)
        assert reply.is_success, f"{method} {path}: {reply.status_code} {reply.text}"
        return reply.json() if reply.content else None

    def open_issue(self, title="The total is wrong", body="It leaves out the tax."):
        return self.call("POST", "/issues", title=title, body=body)["number"]

    def edit_issue(self, number, **fields):
        self.call("PATCH", f"/issues/{number}", **fields)

    def close(self, number):
        self.edit_issue(number, state="closed")

    def label(self, number, name):
        if self._is_gitea:
            known = {each["name"]: each for each in self.call("GET", "/labels")}
            new = {"name": name, "color": "#ffffff"}
            name = (known.get(name) or self.call("POST", "/labels", **new))["id"]
        self.call("POST", f"/issues/{number}/labels", labels=[name])

    def comment(self, number, body):
        return self.call("POST", f"/issues/{number}/comments", body=body)["id"]

    def edit_comment(self, comment, body):
        self.call("PATCH", f"/issues/comments/{comment}", body=body)

    def open_pull_request(self, branch, title="A change", base="main"):
        fields = {"head": branch, "base": base, "title": title, "body": "By hand."}
        return self.call("POST", "/pulls", **fields)["number"]

    def review(self, number, verdict, body="Reviewed.", lines=()):
        """`verdict` is approve, reject or comment. Each of `lines` is (path, line, text)."""
        yes = "APPROVED" if self._is_gitea else "APPROVE"
        event = {"approve": yes, "reject": "REQUEST_CHANGES", "comment": "COMMENT"}
        key = "new_position" if self._is_gitea else "line"
        comments = [{"path": path, key: n, "body": text} for path, n, text in lines]
        fields = {"event": event[verdict], "body": body, "comments": comments}
        return self.call("POST", f"/pulls/{number}/reviews", **fields)["id"]

    def set_status(self, commit, state, name="ci", description=""):
        """`state` is pending, success, failure or error."""
        fields = {"state": state, "context": name, "description": description}
        self.call("POST", f"/statuses/{commit}", **fields)

    def git(self, folder, *args):
        login = base64.b64encode(f"{self.login}:{self.token}".encode()).decode()
        env = {
            "GIT_CONFIG_COUNT": "1",
            "GIT_CONFIG_KEY_0": "http.extraheader",
            "GIT_CONFIG_VALUE_0": f"Authorization: Basic {login}",
        }
        who = ("-c", f"user.name={self.login}", "-c", "user.email=a@example.invalid")
        done = subprocess.run(
            ["git", *who, *map(str, args)],
            cwd=folder,
            env=os.environ | env,
            capture_output=True,
            text=True,
            check=False,
        )
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    def clone(self, folder):
        """It holds no credential, and no name to commit under."""
        self.git(folder.parent, "clone", "--quiet", self.repository.git_url, folder)
        return folder

    def push(self, branch, files, *, amend=False):
        """Commit on the branch, which starts from main if it is new. Returns the commit."""
        folder = self.clone(Path(tempfile.mkdtemp()))
        try:
            start = branch if self.repository.tip(branch) else "main"
            self.git(folder, "switch", "--quiet", "--detach", f"origin/{start}")
            write_files(folder, files)
            self.git(folder, "add", "--all")
            how = ("--amend", "--no-edit") if amend else ("--message", "By hand")
            self.git(folder, "commit", "--quiet", *how)
            refspec = f"{'+' * amend}HEAD:refs/heads/{branch}"
            self.git(folder, "push", "--quiet", "origin", refspec)
            return self.git(folder, "rev-parse", "HEAD")
        finally:
            shutil.rmtree(folder)
