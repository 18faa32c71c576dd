"""The marks of a test that uses the shared server."""

import pytest

SHARED_SERVER = [
    pytest.mark.asyncio(loop_scope="session"),
    pytest.mark.xdist_group("lsp"),
]
