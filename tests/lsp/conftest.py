"""One language server for all these tests, and a project folder for each."""

import sys

import pytest
import pytest_asyncio
import pytest_lsp
from lsprotocol import types

from tests.support.editor import Editor

COMMAND = [sys.executable, "-m", "squadron_gen", "lsp"]


@pytest_lsp.fixture(
    config=pytest_lsp.ClientServerConfig(server_command=COMMAND),
    scope="session",
    loop_scope="session",
)
async def client(lsp_client: pytest_lsp.LanguageClient):
    capabilities = pytest_lsp.client_capabilities("visual-studio-code")
    await lsp_client.initialize_session(types.InitializeParams(capabilities))
    yield
    await lsp_client.shutdown_session()


@pytest_asyncio.fixture(loop_scope="session")
async def editor(client, tmp_path):
    def change_folders(added, removed):
        event = types.WorkspaceFoldersChangeEvent(added, removed)
        client.workspace_did_change_workspace_folders(
            types.DidChangeWorkspaceFoldersParams(event)
        )

    folders = [types.WorkspaceFolder(tmp_path.as_uri(), "project")]
    change_folders(folders, [])
    editor = Editor(client, tmp_path)
    yield editor
    for name in list(editor.texts):
        await editor.close(name)
    change_folders([], folders)
    if client.messages:
        pytest.fail(f"the server reported {client.messages.pop()}")
