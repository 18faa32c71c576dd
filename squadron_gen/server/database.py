"""Name a damaged database. The server itself only answers 503, and clients keep trying."""

import sqlite3
from contextlib import closing
from pathlib import Path

from squadron_gen.common.errors import UserError

_DAMAGED = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


def check_database(folder: Path, *, every_page: bool) -> None:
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
