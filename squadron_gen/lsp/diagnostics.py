"""Turn the compiler's diagnostics into an editor's, and work out which to send."""

from collections.abc import Iterator
from pathlib import Path

from lsprotocol import types

from squadron_gen.lsp.open_files import OpenFiles
from squadron_gen.syntax.diagnostics import Diagnostic
from squadron_gen.syntax.document import real_path

_SEVERITIES = {
    "error": types.DiagnosticSeverity.Error,
    "warning": types.DiagnosticSeverity.Warning,
}


def for_editor(found: Diagnostic, files: OpenFiles) -> types.Diagnostic:
    source, start, end = found.span
    # As on the command line, only the first line of a long value is underlined.
    end = start + len(source.text[start:end].partition("\n")[0].rstrip())
    return types.Diagnostic(
        range=files.positions(real_path(source.path), source.text).range(start, end),
        message=found.text,
        severity=_SEVERITIES[found.severity],
        source="squadron",
    )


class Publisher:
    """Remembers what the editor shows, so that it can be cleared again."""

    def __init__(self, files: OpenFiles) -> None:
        self._files = files
        self._shown: dict[str, list[types.Diagnostic]] = {}

    def updates(self, edited: set[Path]) -> Iterator[types.PublishDiagnosticsParams]:
        """For each file whose diagnostics differ, and then for each edited one."""
        files, current = self._files, dict[str, list[types.Diagnostic]]()
        # Several open files may call the same sub-pipeline.
        distinct = {
            (real_path(each.span.source.path), each.span[1:], each.message): each
            for checked in files.checked.values()
            for each in checked.diagnostics
        }
        for (path, _, _), each in distinct.items():
            current.setdefault(files.uri(path), []).append(for_editor(each, files))
        shown, self._shown = self._shown, current
        versions = {buffer.uri: buffer.version for buffer in files.buffers.values()}
        last = [files.uri(path) for path in sorted(edited & files.buffers.keys())]
        differing = [u for u in shown | current if shown.get(u) != current.get(u)]
        for uri in (*(uri for uri in differing if uri not in last), *last):
            found = current.get(uri, [])
            yield types.PublishDiagnosticsParams(uri, found, versions.get(uri))
