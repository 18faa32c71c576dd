"""Connect the protocol's messages to the features."""

import asyncio
import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path

from lsprotocol import types
from pygls.exceptions import JsonRpcException
from pygls.lsp.server import LanguageServer
from pygls.uris import to_fs_path

from squadron_gen.common.errors import UserError
from squadron_gen.lsp import completion, rename
from squadron_gen.lsp.definition import definition
from squadron_gen.lsp.diagnostics import Publisher
from squadron_gen.lsp.hover import hover
from squadron_gen.lsp.open_files import OpenFiles
from squadron_gen.lsp.quick_fixes import quick_fixes
from squadron_gen.syntax.document import real_path

# After a check that took longer than this, edits are gathered for as long as it took.
_QUICK_SECONDS = 0.1


class Server(LanguageServer):
    def __init__(self) -> None:
        # pygls applies partial edits by Python's line ends, which are not the protocol's.
        whole = types.TextDocumentSyncKind.Full
        super().__init__("squadron", version("squadron-gen"), whole)
        self.files = OpenFiles(self._units, [])
        self._publisher = Publisher(self.files)
        self._timer: asyncio.TimerHandle | None = None
        self._delay = 0.0

    def _units(self, text: str) -> int:
        return int(self.workspace.position_codec.client_num_units(text))

    def store(self, uri: str) -> None:
        """Take in a document that was opened or edited."""
        if path := _path_of(uri):
            document = self.workspace.get_text_document(uri)
            self.files.update(path, uri, document.version or 0, document.source)
            self.check_soon()

    def check_soon(self) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer = asyncio.get_running_loop().call_later(self._delay, self._check)

    def _check(self) -> None:
        self._timer, began = None, time.monotonic()
        folders = [*self.workspace.folders, self.workspace.root_uri or ""]
        self.files.folders = list({real_path(p) for p in map(_path_of, folders) if p})
        for update in self._publisher.updates(self.files.refresh()):
            self.text_document_publish_diagnostics(update)
        took = time.monotonic() - began
        self._delay = took if took > _QUICK_SECONDS else 0.0

    def checked_file(self, uri: str) -> Path | None:
        """The real path of an open file, once every edit so far has been checked."""
        if self._timer:
            self._timer.cancel()
            self._check()
        path = _path_of(uri)
        real = real_path(path) if path else None
        return real if real in self.files.buffers else None

    def place(
        self, document: types.TextDocumentIdentifier, position: types.Position
    ) -> tuple[OpenFiles, Path, int] | None:
        if not (path := self.checked_file(document.uri)):
            return None
        return self.files, path, self.files.buffers[path].positions.offset(position)


def _path_of(uri: str) -> Path | None:
    path = to_fs_path(uri) if uri.startswith("file:") else None
    return Path(path) if path else None


@contextmanager
def _refusals() -> Iterator[None]:
    try:
        yield
    except UserError as error:
        code = types.LSPErrorCodes.RequestFailed
        raise JsonRpcException(f"cannot rename: {error}", code) from None


def _is_fault(record: logging.LogRecord) -> bool:
    """pygls would put a traceback in the editor's log for each refusal."""
    error = record.exc_info[1] if record.exc_info else None
    return getattr(error, "code", None) != types.LSPErrorCodes.RequestFailed


logging.getLogger("pygls.protocol.json_rpc").addFilter(_is_fault)
server = Server()


@server.feature(types.TEXT_DOCUMENT_DID_OPEN)
def _opened(params: types.DidOpenTextDocumentParams) -> None:
    server.files.forget_disk()
    server.store(params.text_document.uri)


@server.feature(types.TEXT_DOCUMENT_DID_CHANGE)
def _edited(params: types.DidChangeTextDocumentParams) -> None:
    server.store(params.text_document.uri)


@server.feature(types.TEXT_DOCUMENT_DID_CLOSE)
def _closed(params: types.DidCloseTextDocumentParams) -> None:
    if path := _path_of(params.text_document.uri):
        server.files.close(path)
        server.check_soon()


@server.feature(types.TEXT_DOCUMENT_DID_SAVE)
def _saved(params: types.DidSaveTextDocumentParams) -> None:
    server.files.forget_disk()
    server.check_soon()


@server.feature(
    types.TEXT_DOCUMENT_CODE_ACTION,
    types.CodeActionOptions(code_action_kinds=[types.CodeActionKind.QuickFix]),
)
def _code_actions(params: types.CodeActionParams) -> list[types.CodeAction]:
    path = server.checked_file(params.text_document.uri)
    return quick_fixes(server.files, path, params.range) if path else []


@server.feature(
    types.TEXT_DOCUMENT_COMPLETION,
    types.CompletionOptions(trigger_characters=completion.TRIGGERS),
)
def _completions(params: types.CompletionParams) -> list[types.CompletionItem]:
    place = server.place(params.text_document, params.position)
    return completion.complete(*place) if place else []


@server.feature(types.TEXT_DOCUMENT_HOVER)
def _hover(params: types.HoverParams) -> types.Hover | None:
    place = server.place(params.text_document, params.position)
    if not place or not (text := hover(*place)):
        return None
    return types.Hover(types.MarkupContent(types.MarkupKind.Markdown, text))


@server.feature(types.TEXT_DOCUMENT_DEFINITION)
def _definition(params: types.DefinitionParams) -> types.Location | None:
    place = server.place(params.text_document, params.position)
    return definition(*place) if place else None


@server.feature(types.TEXT_DOCUMENT_PREPARE_RENAME)
def _prepare_rename(params: types.PrepareRenameParams) -> types.Range | None:
    if not (place := server.place(params.text_document, params.position)):
        return None
    with _refusals():
        named, _ = rename.renamable(*place)
    return server.files.buffers[place[1]].positions.range(*named.span[1:])


@server.feature(types.TEXT_DOCUMENT_RENAME)
def _rename(params: types.RenameParams) -> types.WorkspaceEdit | None:
    place = server.place(params.text_document, params.position)
    with _refusals():
        return rename.rename(*place, params.new_name) if place else None
