"""What a person does in an editor, through pytest-lsp's client."""

import asyncio
import re

import pytest
from lsprotocol import types

CURSOR = "‸"


def position_of(text, offset):
    lines = re.split(r"\r\n|\n", text[:offset])
    return types.Position(len(lines) - 1, len(lines[-1].encode("utf-16-le")) // 2)


def offset_of(text, position):
    lines = text.split("\n")
    units = lines[position.line].encode("utf-16-le")[: 2 * position.character]
    before = sum(len(line) + 1 for line in lines[: position.line])
    return before + len(units.decode("utf-16-le"))


def applied(text, edits):
    spans = [
        (offset_of(text, e.range.start), offset_of(text, e.range.end), e.new_text)
        for e in edits
    ]
    for start, end, new in sorted(spans, reverse=True):
        text = text[:start] + new + text[end:]
    return text


class Editor:
    """Files are named from one folder. A text may mark the cursor with CURSOR."""

    def __init__(self, client, folder):
        self.client, self.folder = client, folder
        self.texts, self.version, self.cursor = {}, 0, None

    def uri(self, name):
        return (self.folder / name).as_uri()

    def document(self, name):
        return types.TextDocumentIdentifier(self.uri(name))

    def save(self, name, text):
        (self.folder / name).parent.mkdir(exist_ok=True)
        (self.folder / name).write_bytes(text.encode())

    def text(self, name):
        return self.texts.get(name) or (self.folder / name).read_bytes().decode()

    async def type(self, text, name="main.yaml"):
        """Open the file with this text, or change it. Nothing is saved."""
        if CURSOR in text:
            self.cursor = self.document(name), position_of(text, text.index(CURSOR))
        text, uri = text.replace(CURSOR, ""), self.uri(name)
        self.version += 1
        if name in self.texts:
            edit = types.DidChangeTextDocumentParams(
                types.VersionedTextDocumentIdentifier(version=self.version, uri=uri),
                [types.TextDocumentContentChangeWholeDocument(text)],
            )
            self.client.text_document_did_change(edit)
        else:
            item = types.TextDocumentItem(uri, "yaml", self.version, text)
            self.client.text_document_did_open(types.DidOpenTextDocumentParams(item))
        self.texts[name] = text
        await self.settle()

    async def close(self, name):
        del self.texts[name]
        closed = types.DidCloseTextDocumentParams(self.document(name))
        self.client.text_document_did_close(closed)
        await self.settle()

    async def settle(self):
        """The server sends the diagnostics that it owes before it answers a request."""
        nowhere = types.HoverParams(self.document("unopened"), types.Position(0, 0))
        await asyncio.wait_for(self.client.text_document_hover_async(nowhere), 60)

    def diagnostics(self, name="main.yaml"):
        return list(self.client.diagnostics.get(self.uri(name), []))

    def messages(self, name="main.yaml"):
        return [each.message.partition("\n")[0] for each in self.diagnostics(name)]

    def covered(self, place, name="main.yaml"):
        text = self.text(name)
        return text[offset_of(text, place.start) : offset_of(text, place.end)]

    async def fixes(self, name="main.yaml"):
        """The text after each quick fix of the gravest diagnostic, by the fix's title."""
        first = min(self.diagnostics(name), key=lambda each: each.severity)
        context = types.CodeActionContext([first])
        asked = types.CodeActionParams(self.document(name), first.range, context)
        actions = await self.client.text_document_code_action_async(asked)
        return {
            each.title: applied(self.texts[name], each.edit.changes[self.uri(name)])
            for each in actions
        }

    async def completions(self):
        asked = types.CompletionParams(*self.cursor)
        items = await self.client.text_document_completion_async(asked)
        return {item.label: item for item in items}

    async def hover(self):
        found = await self.client.text_document_hover_async(
            types.HoverParams(*self.cursor)
        )
        return found and found.contents.value

    async def definition(self):
        asked = types.DefinitionParams(*self.cursor)
        return await self.client.text_document_definition_async(asked)

    async def rename(self, new):
        """The new text of each file that changes."""
        asked = types.RenameParams(*self.cursor, new)
        edit = await self.client.text_document_rename_async(asked)
        names = {
            uri: uri.removeprefix(f"{self.folder.as_uri()}/") for uri in edit.changes
        }
        return {n: applied(self.text(n), edit.changes[uri]) for uri, n in names.items()}


SHARED_SERVER = [
    pytest.mark.asyncio(loop_scope="session"),
    pytest.mark.xdist_group("lsp"),
]
