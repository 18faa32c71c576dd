"""A real Gitea on loopback, with its own database, which reaches no other host."""

import os
import pwd
import shutil
import socket
import subprocess
import tempfile
import time
import uuid
from contextlib import suppress
from pathlib import Path

import httpx

from tests.support.forges import ORGANIZATION, ROLES, TEAMS, TOOLS
from tests.support.forges.people import Repository, http
from tests.support.project import eventually

_PASSWORD = "only-for-tests-1"
_SETTINGS = """
WORK_PATH = {folder}
RUN_USER = {user}
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = {port}
ROOT_URL = http://127.0.0.1:{port}/
OFFLINE_MODE = true
DISABLE_SSH = true
LFS_START_SERVER = true
[database]
DB_TYPE = sqlite3
PATH = {folder}/gitea.db
SQLITE_JOURNAL_MODE = WAL
SQLITE_TIMEOUT = 60000
[repository]
ROOT = {folder}/repositories
[security]
INSTALL_LOCK = true
PASSWORD_HASH_ALGO = pbkdf2_v1
[service]
DISABLE_REGISTRATION = true
[picture]
DISABLE_GRAVATAR = true
[cron.update_checker]
ENABLED = false
[indexer]
ISSUE_INDEXER_TYPE = db
[log]
LEVEL = Warn
"""


class Gitea:
    kind = "gitea"

    def __init__(self):
        # It refuses to run as root, and nobody else may enter pytest's folders.
        account = (
            pwd.getpwnam("nobody") if not os.getuid() else pwd.getpwuid(os.getuid())
        )
        self._folder = Path(tempfile.mkdtemp(prefix="gitea-"))
        with socket.create_server(("127.0.0.1", 0)) as listener:
            port = listener.getsockname()[1]
        self.url = f"http://127.0.0.1:{port}"
        self.api = f"{self.url}/api/v1"
        settings = self._folder / "app.ini"
        user = account.pw_name
        settings.write_text(_SETTINGS.format(folder=self._folder, port=port, user=user))
        self._command = [TOOLS / "conda" / "bin" / "gitea", "--config", settings]
        env = {"HOME": str(self._folder), "USER": user, "PATH": os.defpath}
        self._how = {"cwd": self._folder, "env": env, "stdin": subprocess.DEVNULL}
        if not os.getuid():
            ids = {"user": account.pw_uid, "group": account.pw_gid}
            self._how |= {**ids, "extra_groups": []}
            for path in (self._folder, settings):
                shutil.chown(path, **ids)
        self._process, self.tokens = None, {}

    def __enter__(self):
        try:
            self._start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        if self._process:
            self._process.kill()
            self._process.wait()
        shutil.rmtree(self._folder, ignore_errors=True)

    def run(self, *args):
        done = subprocess.run(
            [*self._command, *args],
            capture_output=True,
            text=True,
            check=False,
            **self._how,
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def _start(self):
        self.run("migrate")
        account = ("--username=owner", "--email=owner@example.invalid", "--admin")
        made = self.run(
            "admin", "user", "create", *account, "--random-password", "--access-token",
            "--must-change-password=false",
        )  # fmt: skip
        self.tokens["owner"] = made.partition("successfully created... ")[2].split()[0]
        log = self._folder / "log.txt"
        with log.open("w") as file:
            command = [*self._command, "web"]
            self._process = subprocess.Popen(
                command, stdout=file, stderr=file, **self._how
            )

        def answers():
            assert self._process.poll() is None, log.read_text()
            with suppress(httpx.TransportError):
                return http().get(f"{self.api}/version").is_success

        eventually(answers, "Gitea")
        self.call("POST", "/orgs", username=ORGANIZATION)
        for login in ROLES:
            self.add_user(login)
        for name, logins in TEAMS.items():
            self.add_team(name, logins, {"repo.issues": "read"})

    def call(self, method, path, **body):
        """As the owner of everything."""
        headers = {"Authorization": f"Bearer {self.tokens['owner']}"}
        reply = http().request(
            method, self.api + path, json=body or None, headers=headers
        )
        assert reply.is_success, f"{method} {path}: {reply.text}"
        return reply.json() if reply.content else None

    def add_user(self, login):
        fields = {"email": f"{login}@example.invalid", "must_change_password": False}
        self.call("POST", "/admin/users", username=login, password=_PASSWORD, **fields)
        made = http().post(
            f"{self.api}/users/{login}/tokens",
            json={"name": "tests", "scopes": ["all"]},
            auth=(login, _PASSWORD),
        )
        self.tokens[login] = made.json()["sha1"]

    def add_team(self, name, logins, units):
        path = f"/orgs/{ORGANIZATION}/teams"
        team = self.call("POST", path, name=name, permission="read", units_map=units)[
            "id"
        ]
        for login in logins:
            self.call("PUT", f"/teams/{team}/members/{login}")
        return team

    def repository(self, *, private=False):
        short = f"shop-{uuid.uuid4().hex[:8]}"
        fields = {"auto_init": True, "readme": "Default", "default_branch": "main"}
        self.call(
            "POST", f"/orgs/{ORGANIZATION}/repos", name=short, private=private, **fields
        )
        name = f"{ORGANIZATION}/{short}"
        for login, role in ROLES.items():
            if role:
                self.call(
                    "PUT", f"/repos/{name}/collaborators/{login}", permission=role
                )
        return Repository(self, name, self._folder / "repositories" / f"{name}.git")

    def tick(self):
        time.sleep(2 - time.time() % 1 + 0.05)
