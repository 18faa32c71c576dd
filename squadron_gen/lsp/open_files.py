"""The files that an editor has open, and the latest check of all that they are part of."""

import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from squadron_gen.common import limits
from squadron_gen.common.errors import UserError
from squadron_gen.common.files import is_pipeline_name, read_file
from squadron_gen.lsp.checking import CheckResult, check_file
from squadron_gen.lsp.file_kinds import Kind, kind_of_file
from squadron_gen.lsp.positions import Positions
from squadron_gen.syntax.document import real_path


class Buffer(NamedTuple):
    """`path` is as the editor gave it, and may go through a link."""

    path: Path
    uri: str
    version: int
    positions: Positions


class OpenFiles:
    """Every table is by real path."""

    def __init__(self, units: Callable[[str], int], folders: list[Path]) -> None:
        self.units, self.folders = units, folders
        self.buffers: dict[Path, Buffer] = {}
        self.checked: dict[Path, CheckResult] = {}
        # Kept until the file is closed, so that no edit makes it another tool's file.
        self.kinds: dict[Path, Kind] = {}
        # For an open file of no kind, such as a prompt: the pipelines that read it.
        self._readers: dict[Path, list[Path]] = {}
        self._changed: set[Path] = set()

    @property
    def texts(self) -> dict[Path, str]:
        return {path: each.positions.text for path, each in self.buffers.items()}

    def uri(self, path: Path) -> str:
        return self.buffers[path].uri if path in self.buffers else path.as_uri()

    def positions(self, path: Path, text: str) -> Positions:
        """`text` is what the compiler read, for a file that is not open."""
        buffer = self.buffers.get(path)
        return buffer.positions if buffer else Positions(text, self.units)

    def update(self, path: Path, uri: str, version: int, text: str) -> None:
        real = real_path(path)
        self.buffers[real] = Buffer(path, uri, version, Positions(text, self.units))
        self._changed.add(real)

    def close(self, path: Path) -> None:
        real = real_path(path)
        for table in self.buffers, self.kinds, self._readers:
            table.pop(real, None)
        self._changed.add(real)

    def forget_disk(self) -> None:
        """Files that are not open may have changed too."""
        self._changed |= self.checked.keys()

    def refresh(self) -> set[Path]:
        """Check again whatever the changes reach. Gives the files that had changed."""
        changed, self._changed, texts = self._changed, set(), self.texts
        for real in (changed & texts.keys()) - self.kinds.keys():
            if kind := kind_of_file(self.buffers[real].path, texts[real]):
                self.kinds[real] = kind
            elif real not in self._readers and not is_pipeline_name(real.name):
                self._readers[real] = [each.path for each in self.readers_of(real)]
        wanted: dict[Path, tuple[Path, Kind]] = {
            real_path(path): (path, "pipeline")
            for paths in self._readers.values()
            for path in paths
        }
        wanted |= {real: (self.buffers[real].path, k) for real, k in self.kinds.items()}
        previous, self.checked = self.checked, {}
        for real, (path, kind) in wanted.items():
            last = previous.get(real)
            is_current = last and not last.inputs & changed
            self.checked[real] = (
                last if last and is_current else check_file(path, kind, texts)
            )
        return changed

    def readers_of(self, real: Path) -> list[CheckResult]:
        """The pipelines, open or in the editor's folders, that name this file."""
        texts = self.texts
        candidates = dict(self._pipeline_texts(real)) | texts
        found = (
            check_file(path, "pipeline", texts)
            for path, text in candidates.items()
            if path != real and real.name in text
            if (self.kinds.get(path) or kind_of_file(path, text)) == "pipeline"
        )
        return [each for each in found if real in each.inputs]

    def _pipeline_texts(self, near: Path) -> Iterator[tuple[Path, str]]:
        # Imported here, since it brings in the code generator, which is slow to import.
        from squadron_gen.project.discovery import files_under

        for folder in filter(near.is_relative_to, self.folders):
            for path in files_under(folder):
                if is_pipeline_name(path.name) and os.path.isfile(path):
                    with suppress(UserError, OSError):
                        if path.stat().st_size <= limits.FILE_BYTES:
                            yield real_path(path), read_file(path)
