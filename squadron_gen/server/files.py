"""What the private server keeps on disk."""

import json
import os
import secrets
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple

import psutil
from filelock import FileLock, Timeout

from squadron_gen.common.errors import UserError
from squadron_gen.common.files import read_file, write_file
from squadron_gen.common.folders import state_dir
from squadron_gen.common.processes import find_process, identify
from squadron_gen.common.values import json_or_text

# Stopping the server, the longest thing done under the lock, takes at most 15 s.
_LOCK_SECONDS = 60
_DAMAGED = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


class ServerProcess(NamedTuple):
    process: psutil.Process
    port: int

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.port}"


class ServerFiles:
    """Hold the lock to start or stop the server, or to join its users."""

    def __init__(self, folder: Path | None = None) -> None:
        self.folder = folder or state_dir() / "server"
        self.folder.mkdir(mode=0o700, exist_ok=True)
        self.lock = FileLock(self.folder / "lock")
        self.log = self.folder / "server.log"
        self.password_file = self.folder / "password"
        self.users = self.folder / "users"
        self.users.mkdir(exist_ok=True)
        self._process_file = self.folder / "process.json"

    @contextmanager
    def locked(self, seconds: float = _LOCK_SECONDS) -> Iterator[None]:
        """The lock dies with its holder, but not with one that is only suspended."""
        try:
            self.lock.acquire(timeout=seconds)
        except Timeout:
            raise UserError(
                f"another squadron process has held {self.lock.lock_file} for"
                f" {seconds:g} s; if it is suspended, continue it or end it"
            ) from None
        try:
            yield
        finally:
            self.lock.release()

    def password(self) -> str:
        """In the form `user:password`, as Prefect wants it."""
        self.password_file.touch(mode=0o600)
        if not (known := read_file(self.password_file).strip()):
            self.password_file.write_text(
                known := f"squadron:{secrets.token_urlsafe(24)}"
            )
        return known

    def short_ca_bundle(self) -> Path:
        """The server speaks plain HTTP, yet each of a run's three clients would spend
        35 ms on reading the whole bundle. An empty one is refused, so this has one entry.
        """
        import certifi

        first, end, _ = certifi.contents().partition("-----END CERTIFICATE-----")
        write_file(file := self.folder / "unused-ca.pem", first + end)
        return file

    def last_port(self) -> int:
        return int(_read(self._process_file).get("port", 0))

    def running(self) -> ServerProcess | None:
        noted = _read(self._process_file)
        process = find_process(noted) if noted else None
        return ServerProcess(process, int(noted["port"])) if process else None

    def damage(self) -> str | None:
        """What to say if the note of the server's process is there, and cannot be read."""
        if self._process_file.exists() and not _read(self._process_file):
            return f"{self._process_file} is damaged, so no running server is known"
        return None

    def note(self, server: ServerProcess) -> None:
        noted = {**identify(server.process), "port": server.port}
        write_file(self._process_file, json.dumps(noted))

    def join(self) -> None:
        """Keep the server up for as long as this process lives."""
        (self.users / str(os.getpid())).write_text(json.dumps(identify()))

    def live_users(self) -> list[int]:
        live = []
        for file in self.users.iterdir():
            if (identity := _read(file)) and find_process(identity):
                live.append(int(identity["pid"]))
            else:
                file.unlink()
        return live


def _read(file: Path) -> dict[str, float]:
    """Empty for a file that is missing or damaged, as a crash may leave it."""
    found = json_or_text(file.read_text(errors="replace")) if file.exists() else None
    if not (isinstance(found, dict) and {"pid", "started"} <= found.keys()):
        return {}
    numbers = {key: n for key, n in found.items() if isinstance(n, int | float)}
    return numbers if numbers == found else {}


def check_database(folder: Path, *, every_page: bool) -> None:
    """Name a damaged one. The server itself only answers 503, and clients keep trying."""
    file = folder / "prefect.db"
    query = "PRAGMA quick_check(1)" if every_page else "SELECT 'ok' FROM sqlite_master"
    try:
        with closing(sqlite3.connect(f"{file.as_uri()}?mode=ro", uri=True)) as database:
            (found,) = database.execute(query).fetchone() or ["ok"]
    except sqlite3.Error as error:
        # One that is missing or busy is the server's own affair.
        found = str(error) if error.sqlite_errorcode & 0xFF in _DAMAGED else "ok"
    if found != "ok":
        raise UserError(
            f"{file} is damaged: {' '.join(found.split())}\nIt holds the local runs. After"
            " `squadron server stop`, restore it from a backup, or move it and its -wal"
            " and -shm files away to start with none"
        )
