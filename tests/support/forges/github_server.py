"""A stand-in for GitHub Enterprise on loopback: its HTTP, its rate limits and its git."""

import base64
import hashlib
import json
import os
import re
import subprocess
import threading
import time
from email.utils import formatdate
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple
from urllib.parse import parse_qsl, unquote, urlencode, urlsplit

from tests.support.forges import ORGANIZATION, ROLES, TOOLS
from tests.support.forges import github_description as description
from tests.support.forges.github_api import ROUTES, Api, Refusal
from tests.support.forges.people import Repository

_API = "/api/v3"
_LISTS = ("statuses", "check_runs", "check_suites")


class Request(NamedTuple):
    login: str | None
    method: str
    path: str
    status: int


class Fault(NamedTuple):
    pattern: str
    status: int
    headers: dict
    message: str
    is_done_first: bool


class GitHub:
    """It has one repository. `requests` are those to its API, oldest first."""

    kind = "github"

    def __init__(self, folder):
        self.folder, self.requests, self.faults, self.breaches = folder, [], [], []
        self.tokens = {
            login: f"ghp_{hashlib.sha256(login.encode()).hexdigest()[:36]}"
            for login in ROLES
        }
        self.lock, self._ahead = threading.RLock(), 0
        # The second is where logs are kept: another origin, which must get no token.
        self._servers = [ThreadingHTTPServer(("127.0.0.1", 0), _Handler) for _ in "12"]
        self.url, self.storage = (
            f"http://127.0.0.1:{s.server_port}" for s in self._servers
        )
        self.api = self.url + _API

    def __enter__(self):
        for server in self._servers:
            server.github = self
            threading.Thread(
                target=server.serve_forever, args=[0.01], daemon=True
            ).start()
        return self

    def __exit__(self, *_):
        for server in self._servers:
            server.shutdown()
            server.server_close()
        assert not self.breaches, self.breaches

    def repository(self, *, private=False):
        name = f"{ORGANIZATION}/shop"
        self.state = Api(self, name, self.folder / f"{name}.git", private)
        return Repository(self, name, self.state.bare)

    def now(self):
        return int(time.time()) + self._ahead

    def tick(self):
        self._ahead += 2

    def fail(
        self, pattern, status, headers=None, message="Failed", *, is_done_first=False
    ):
        """Answer so, once, to the next request whose "METHOD PATH" has this pattern."""
        self.faults.append(
            Fault(pattern, status, headers or {}, message, is_done_first)
        )


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def _serve(self):
        self.github = github = self.server.github
        self.target, self.data = urlsplit(self.path), self._read_body()
        with github.lock:
            try:
                if github.storage.endswith(f":{self.server.server_port}"):
                    self._serve_log()
                elif self.target.path.startswith("/api/"):
                    self._serve_api()
                else:
                    self._serve_git()
            except ConnectionError:
                pass  # A test has killed the client.
            except Exception as error:
                github.breaches.append(f"{self.command} {self.path}: {error!r}")
                self._send(400, b'{"message": "The stand-in has failed"}')
                raise

    do_GET = do_POST = do_PUT = do_PATCH = _serve

    def _read_body(self):
        if self.headers["Transfer-Encoding"] != "chunked":
            return self.rfile.read(int(self.headers["Content-Length"] or 0))
        data = b""
        while size := int(self.rfile.readline(), 16):
            data += self.rfile.read(size + 2)[:-2]
        self.rfile.readline()
        return data

    def _send(self, status, data=b"", headers=None):
        self.send_response_only(status)
        date = formatdate(self.github.now(), usegmt=True)
        for name, value in {"Date": date, **(headers or {})}.items():
            self.send_header(name, value)
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    def _login(self):
        scheme, _, token = (self.headers["Authorization"] or "").partition(" ")
        if scheme == "Basic":
            token = base64.b64decode(token).decode().partition(":")[2]
        return next(
            (n for n, known in self.github.tokens.items() if known == token), None
        )

    def _serve_log(self):
        assert not self.headers["Authorization"], "the token was sent to another origin"
        self._send(200, self.github.state.logs[int(self.target.path[1:])].encode())

    def _serve_api(self):
        github, login = self.github, self._login()
        line = f"{self.command} {self.target.path}"
        fault = next((f for f in github.faults if re.search(f.pattern, line)), None)
        if not fault or fault.is_done_first:
            status, body, headers = self._answer(login)
        if fault:
            github.faults.remove(fault)
            status, body, headers = (
                fault.status,
                {"message": fault.message},
                fault.headers,
            )
        data = b"" if body is None else json.dumps(body).encode()
        if self.command == "GET" and status == 200:
            # Of the body alone, so a full page keeps it when another page begins.
            headers["ETag"] = f'W/"{hashlib.sha256(data).hexdigest()}"'
            if self.headers["If-None-Match"] == headers["ETag"]:
                status, data, headers = 304, b"", {"ETag": headers["ETag"]}
        github.requests.append(Request(login, self.command, self.target.path, status))
        self._send(status, data, {"Content-Type": "application/json", **headers})

    def _answer(self, login):
        state, query = self.github.state, dict(parse_qsl(self.target.query))
        sent = json.loads(self.data) if self.data else None
        if not login:
            return 401, {"message": "Bad credentials"}, {}
        if self.target.path == "/api/graphql":
            return 200, state.graphql(login, sent["query"], sent["variables"]), {}
        template, handler, names = self._route()
        if TOOLS:
            description.check_request(self.command, template, query, sent)
        headers = {}
        try:
            status, body = state.handle(
                handler, login, names, {**query, **(sent or {})}
            )
        except Refusal as refusal:
            status, body = refusal.status, {"message": refusal.message}
        if status == 302:
            body, headers = None, {"Location": body}
        elif self.command == "GET" and status == 200:
            body, headers = self._page(body, query)
        if TOOLS:
            body = description.checked_reply(self.command, template, status, body)
        return status, body, headers

    def _route(self):
        for (method, template), handler in ROUTES.items():
            pattern = re.sub(r"\{(\w+)\}", r"(?P<\1>[^/]+)", template)
            found = re.fullmatch(_API + pattern, self.target.path)
            if found and method == self.command:
                return (
                    template,
                    handler,
                    {k: unquote(v) for k, v in found.groupdict().items()},
                )
        raise AssertionError("the stand-in has no such operation")

    def _page(self, body, query):
        key = (
            None
            if isinstance(body, list)
            else next((k for k in _LISTS if k in body), "")
        )
        if key == "":
            return body, {}
        items = body[key] if key else body
        size, page = min(int(query.get("per_page", 30)), 100), int(query.get("page", 1))
        shown, headers = items[(page - 1) * size : page * size], {}
        if page * size < len(items):
            # GitHub's links name a repository by its id.
            path = re.sub("/repos/[^/]+/[^/]+", "/repositories/1", self.target.path)
            following = urlencode({**query, "page": page + 1})
            headers["Link"] = f'<{self.github.url}{path}?{following}>; rel="next"'
        return ({**body, key: shown} if key else shown), headers

    def _serve_git(self):
        state, login = self.github.state, self._login()
        is_push = "git-receive-pack" in self.path
        if not login and (is_push or state.is_private):
            return self._send(401, headers={"WWW-Authenticate": 'Basic realm="GitHub"'})
        if (is_push and not state.may_write(login)) or not state.may_read(login):
            return self._send(403, b"Permission denied")
        env = {
            "PATH": os.environ["PATH"],
            "GIT_PROJECT_ROOT": str(self.github.folder),
            "GIT_HTTP_EXPORT_ALL": "1",
            # Without version 2, a commit that no branch ends at could not be fetched.
            "GIT_PROTOCOL": self.headers["Git-Protocol"] or "",
            "REMOTE_USER": login or "",
            "REQUEST_METHOD": self.command,
            "PATH_INFO": self.target.path,
            "QUERY_STRING": self.target.query,
            "CONTENT_TYPE": self.headers["Content-Type"] or "",
            "HTTP_CONTENT_ENCODING": self.headers["Content-Encoding"] or "",
        }
        command = ["git", "http-backend"]
        done = subprocess.run(
            command, input=self.data, env=env, capture_output=True, check=False
        )
        head, _, data = done.stdout.partition(b"\r\n\r\n")
        headers = dict(line.split(": ", 1) for line in head.decode().split("\r\n"))
        if is_push and self.command == "POST":
            state.after_push(login)
        self._send(int(headers.pop("Status", "200")[:3]), data, headers)
