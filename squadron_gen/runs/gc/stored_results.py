"""Remove the files that a run has in its `results:` storage."""

import json
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from prefect.filesystems import LocalFileSystem

from squadron_gen.common.errors import UserError
from squadron_gen.common.values import Json, list_at, text_at
from squadron_gen.runtime.journal.prefect_blocks import call_storage, open_storage
from squadron_gen.runtime.journal.stores import Stored

_NAME = re.compile(r"squadron-[0-9a-f]{32}\.json")


class StoredResult(NamedTuple):
    block: str
    path: str

    def require_reach(self) -> None:
        """Without the run, nothing would lead to the file."""
        if folder := self._local_folder():
            if not folder.is_dir():
                raise UserError(f"its results are in {folder}, which is not here")
            return
        try:
            call_storage(self.block, "read_path", self.path)
        except UserError:
            # The storage may have expired the file, and then still takes a write.
            self.remove()

    def remove(self) -> None:
        """Prefect's blocks have no way to delete, so a file in a bucket is emptied."""
        if folder := self._local_folder():
            (folder / self.path).unlink(missing_ok=True)
        else:
            call_storage(self.block, "write_path", self.path, b"")

    def _local_folder(self) -> Path | None:
        storage = open_storage(self.block)
        if not isinstance(storage, LocalFileSystem):
            return None
        return Path(storage.basepath or ".").expanduser()


def stored_results(inputs: Mapping[str, Stored]) -> Iterator[StoredResult]:
    """Of a run's journal, transcripts and patches alike."""
    for stored in inputs.values():
        record = _parsed(stored.value)
        match list_at(record, "parts"):
            case [str(start), int(count)]:
                parts = (inputs.get(f"{start}{number}") for number in range(count))
                record = _parsed("".join(part.value for part in parts if part))
        if _NAME.fullmatch(path := text_at(record, "stored.path")):
            yield StoredResult(text_at(record, "stored.block"), path)


def _parsed(text: str) -> Json:
    """None for one part of a long record."""
    with suppress(ValueError, RecursionError):
        value: Json = json.loads(text)
        return value
    return None
