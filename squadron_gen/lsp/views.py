"""What the compiler knows of the file under the cursor, even if it is half typed."""

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from squadron_gen.compiler.frontend.outline import OutlineEntry
from squadron_gen.compiler.loading import LoadedFile
from squadron_gen.lsp.checking import check_file
from squadron_gen.lsp.file_kinds import Kind
from squadron_gen.lsp.items import every_item, named_file
from squadron_gen.lsp.open_files import OpenFiles
from squadron_gen.lsp.repair import repaired_document
from squadron_gen.syntax.document import Document, Location, real_path


class FileView(NamedTuple):
    """A prompt file has no kind or document, and the `pipeline` that reads it."""

    path: Path
    kind: Kind | None
    document: Document | None
    pipeline: LoadedFile | None
    # Its sub-pipelines, by real path.
    called: Mapping[Path, LoadedFile] = {}

    def step_at(self, location: Location) -> OutlineEntry | None:
        """The innermost step around a place; in a prompt file, the step that reads it."""
        if not self.pipeline:
            return None
        if not self.kind:
            items = every_item(self.pipeline.document.root)
            places = (item.location for item in items if named_file(item) == self.path)
            location = next(places, ())
        around = (
            entry
            for entry in reversed(self.pipeline.names.outline.all)
            if location[: len(entry.item.location)] == entry.item.location
        )
        return next(around, None)


def view_of(files: OpenFiles, path: Path) -> FileView:
    if not (kind := files.kinds.get(path)):
        return FileView(path, None, None, _reader_of_prompt(files, path))
    buffer = files.buffers[path]
    document = repaired_document(buffer.path, buffer.positions.text)
    return view_with(files, path, kind, document)


def view_with(
    files: OpenFiles, path: Path, kind: Kind, document: Document | None
) -> FileView:
    """As if the file held `document`."""
    if not document or kind != "pipeline":
        return FileView(path, kind, document, None)
    text, checked = document.source.text, files.checked.get(path)
    if not checked or text != files.buffers[path].positions.text:
        checked = check_file(document.source.path, kind, files.texts | {path: text})
    loaded = {real_path(file.document.source.path): file for file in checked.files}
    return FileView(path, kind, document, loaded.pop(path, None), loaded)


def _reader_of_prompt(files: OpenFiles, path: Path) -> LoadedFile | None:
    loaded = (file for checked in files.checked.values() for file in checked.files)
    return next(
        (file for file in loaded if path in map(real_path, file.names.prompt_files)),
        None,
    )
