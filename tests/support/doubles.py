"""Loopback stand-ins for what is outside: Cloud's front door, a git host, a proxy."""

import base64
import json
import os
import re
import socket
import subprocess
import threading
import time
import uuid
from collections import Counter
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

from tests.support import cloud_rules


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def serve(self):
        with suppress(ConnectionError):
            self.server.double.serve(self)

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = serve

    def body(self):
        return self.rfile.read(int(self.headers.get("Content-Length", 0)))

    def reply(self, status, body=b"", **headers):
        self.send_response(status)
        for name, value in {**headers, "Content_Length": len(body)}.items():
            self.send_header(name.replace("_", "-"), str(value))
        self.end_headers()
        self.wfile.write(body)


class _Double:
    def __enter__(self):
        self._http = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._http.double = self
        self.address = f"127.0.0.1:{self._http.server_port}"
        self.url = f"http://{self.address}"
        threading.Thread(
            target=self._http.serve_forever, args=[0.02], daemon=True
        ).start()
        return self

    def __exit__(self, *_):
        self._http.shutdown()
        self._http.server_close()


class Inbox(_Double):
    """Keeps the body of each request."""

    def __init__(self):
        self.bodies = []

    def serve(self, request):
        self.bodies.append(request.body())
        request.reply(200)


class GitHost(_Double):
    """Git's own HTTP backend for the repositories in `root`, behind a token."""

    def __init__(self, root, token):
        self._root = root
        self._wanted = base64.b64encode(f"x-access-token:{token}".encode()).decode()

    def serve(self, request):
        body = request.body()
        if request.headers.get("Authorization") != f"Basic {self._wanted}":
            return request.reply(401, WWW_Authenticate='Basic realm="git"')
        path, _, query = request.path.partition("?")
        env = {
            "PATH": os.environ["PATH"],
            "GIT_PROJECT_ROOT": str(self._root),
            "GIT_HTTP_EXPORT_ALL": "1",
            "REMOTE_USER": "worker",
            "REQUEST_METHOD": request.command,
            "PATH_INFO": path,
            "QUERY_STRING": query,
            "CONTENT_TYPE": request.headers.get("Content-Type", ""),
            "HTTP_CONTENT_ENCODING": request.headers.get("Content-Encoding", ""),
        }
        said = subprocess.check_output(["git", "http-backend"], input=body, env=env)
        head, _, content = said.partition(b"\r\n\r\n")
        headers = dict(row.split(": ", 1) for row in head.decode().split("\r\n"))
        request.reply(200, content, Content_Type=headers["Content-Type"])


class Sent(NamedTuple):
    at: float
    key: str
    method: str
    path: str
    body: bytes


class CloudDoor(_Double):
    """Cloud's URL shape, keys and limits, before a server. `cloud_rules` has the facts."""

    AUTHOR, WORKER = "pnu_dummy", "pnb_dummy"

    def __init__(self, server_url, per_second=10_000, auth=None):
        self._port, self._per_second = int(server_url.rpartition(":")[2]), per_second
        self._auth = auth and f"Basic {base64.b64encode(auth.encode()).decode()}"
        self._account = f"/api/accounts/{uuid.uuid4()}"
        self._prefix = f"{self._account}/workspaces/{uuid.uuid4()}"
        self._lock, self._recent = threading.Lock(), []
        self.keys = {self.AUTHOR, self.WORKER}
        self.refusals = Counter()
        # Why each was refused, unless it was for the rate.
        self.faults = []
        self.requests = []
        self.largest = 0
        # How many more writes of a step's record to refuse, whatever the rate.
        self.squeeze = 0
        # How many more automations may be made, and whether a key may read the limits.
        self.room, self.shows_limits = 1000, True

    def env(self, key=AUTHOR):
        return {
            "PREFECT_CLOUD_API_URL": f"{self.url}/api",
            "PREFECT_CLOUD_UI_URL": self.url,
            "PREFECT_API_URL": f"{self.url}{self._prefix}",
            "PREFECT_API_KEY": key,
        }

    def _refusal(self, request, body):
        """A status, and its reason."""
        if not request.path.startswith(f"{self._prefix}/"):
            return 404, "no such workspace"
        # Such a socket sends its key in its first message instead.
        if request.headers.get("Sec-WebSocket-Protocol") == "prefect":
            return None
        scheme, _, key = request.headers.get("Authorization", "").partition(" ")
        if scheme.lower() != "bearer" or key not in self.keys:
            return 401, "no such key"
        if "Transfer-Encoding" in request.headers:
            return 411, "no length"
        if "Upgrade" in request.headers:
            return None
        path = request.path.removeprefix(self._prefix).partition("?")[0]
        self.requests.append(Sent(time.monotonic(), key, request.command, path, body))
        if refusal := cloud_rules.refusal(request.command, path, body):
            return refusal
        if key == self.WORKER and not cloud_rules.worker_may(request.command, path):
            return 403, "a worker lacks the scope"
        with self._lock:
            return self._over_rate(body) or self._take_room(request.command, path)

    def _over_rate(self, body):
        if self.squeeze and b'"key":"sq-step-' in body[:100].replace(b" ", b""):
            self.squeeze -= 1
            return 429, ""
        self._recent = [at for at in self._recent if at > time.monotonic() - 1]
        if len(self._recent) >= self._per_second:
            return 429, ""
        self._recent.append(time.monotonic())
        return None

    def _take_room(self, method, path):
        if (method, path) == ("POST", "/automations/"):
            if not self.room:
                return 403, "no room for another automation"
            self.room -= 1
        elif method == "DELETE" and re.fullmatch(r"/automations/[^/]+", path):
            self.room += 1
        return None

    def _about_account(self, route):
        used = 2
        return {
            "/usage_limits": {
                "automations_limit": self.room + used,
                "run_retention_days": cloud_rules.RETENTION_DAYS,
            },
            "/usage": [{"automations": 1}] * used,
        }.get(route)

    def serve(self, request):
        body = request.body()
        self.largest = max(self.largest, len(body))
        if about := self._about_account(request.path.removeprefix(self._account)):
            if not self.shows_limits:
                return request.reply(403, b"{}")
            return request.reply(200, json.dumps(about).encode())
        if refusal := self._refusal(request, body):
            status, reason = refusal
            self.refusals[status] += 1
            if reason:
                self.faults.append(f"{request.command} {request.path}: {reason}")
            said = json.dumps({"detail": reason}).encode()
            return request.reply(status, said, Retry_After=1)
        headers = {k.title(): v for k, v in request.headers.items()}
        headers.pop("Authorization", None)
        headers |= {"Authorization": self._auth} if self._auth else {}
        if request.path.endswith("/input/filter"):
            asked = json.loads(body)
            asked["limit"] = min(asked["limit"], cloud_rules.MOST_RECORDS)
            body = json.dumps(asked).encode()
            headers["Content-Length"] = len(body)
        if "Upgrade" not in headers:
            headers["Connection"] = "close"
        first = (
            f"{request.command} /api{request.path.removeprefix(self._prefix)} HTTP/1.1"
        )
        head = "\r\n".join([first, *(f"{k}: {v}" for k, v in headers.items()), "", ""])
        with socket.create_connection(("127.0.0.1", self._port)) as server:
            server.sendall(head.encode() + body)
            if "Upgrade" in headers:
                ends = request.connection, server
                threading.Thread(target=_pipe, args=ends, daemon=True).start()
            _pipe(server, request.connection)


def _pipe(source, target):
    with suppress(OSError):
        while data := source.recv(65536):
            target.sendall(data)
        target.shutdown(socket.SHUT_WR)


class SocksProxy(_Double):
    """A SOCKS5 proxy that reaches only 127.0.0.1, and notes each port."""

    def __init__(self):
        self.ports = []

    def __enter__(self):
        super().__enter__()
        self._http.RequestHandlerClass = self._relay
        return self

    def _relay(self, client, *_):
        client.recv(257)
        client.sendall(b"\x05\x00")
        request = client.recv(262)
        assert request[3:8] == b"\x01" + socket.inet_aton("127.0.0.1")
        self.ports.append(port := int.from_bytes(request[8:]))
        with socket.create_connection(("127.0.0.1", port)) as server:
            client.sendall(b"\x05\x00\x00" + request[3:])
            threading.Thread(target=_pipe, args=(client, server), daemon=True).start()
            _pipe(server, client)
