"""An MCP server on loopback, for the one program that is given its token."""

import asyncio
import secrets
import socket
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager
from typing import Any

import uvicorn
from mcp import types
from mcp.server import Server, ServerRequestContext
from starlette.datastructures import Headers
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from squadron_gen.agents.protocol import GrantedTool, ToolOutput
from squadron_gen.agents.tools.granted import describe
from squadron_gen.common.surrogates import well_formed
from squadron_gen.common.values import JsonMap, as_map

_GRACE_SECONDS = 2
# Claude Code would put a long result in a file, which the agent may have no tool to read.
_META = {"anthropic/maxResultSizeChars": 500_000}


@contextmanager
def serve(
    name: str,
    tools: Callable[[], Sequence[GrantedTool]],
    submit: Callable[[str, JsonMap], Future[ToolOutput]],
    token: str,
) -> Iterator[str]:
    """Gives the address. `tools` and `submit` are called on the server's thread."""

    async def list_tools(*_: object) -> types.ListToolsResult:
        return types.ListToolsResult(tools=list(map(_described, tools())))

    async def call_tool(
        _: ServerRequestContext[Any], call: types.CallToolRequestParams
    ) -> types.CallToolResult:
        output = await asyncio.wrap_future(submit(call.name, call.arguments or {}))
        content = types.TextContent(text=well_formed(output.text))
        return types.CallToolResult(content=[content], is_error=output.is_error)

    server = Server(name, on_list_tools=list_tools, on_call_tool=call_tool)
    app = server.streamable_http_app(stateless_http=True)

    async def guarded(scope: Scope, receive: Receive, send: Send) -> None:
        is_known = scope["type"] == "lifespan" or secrets.compare_digest(
            Headers(scope=scope).get("authorization", "").encode(),
            f"Bearer {token}".encode(),
        )
        await (app if is_known else Response(status_code=403))(scope, receive, send)

    settings = uvicorn.Config(
        guarded, log_config=None, ws="none", timeout_graceful_shutdown=_GRACE_SECONDS
    )
    http = uvicorn.Server(settings)
    # It listens from here on, so the program need not wait for the thread.
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/mcp"
        thread = threading.Thread(target=http.run, args=([listener],), daemon=True)
        thread.start()
        try:
            yield url
        finally:
            http.should_exit = True
            thread.join()


def _described(tool: GrantedTool) -> types.Tool:
    name, description, schema = describe(tool)
    return types.Tool(
        name=name, description=description, input_schema=as_map(schema), _meta=_META
    )
