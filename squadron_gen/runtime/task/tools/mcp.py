"""Talk to an MCP server, from its start to its end, for code that is not asynchronous."""

import logging
import os
import secrets
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import ExitStack, asynccontextmanager, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import anyio
import httpx2
from anyio.from_thread import start_blocking_portal
from mcp import Client, StdioServerParameters, types
from mcp.client.stdio import DEFAULT_INHERITED_ENV_VARS, stdio_client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.exceptions import ConnectionClosedError, MCPError, SessionNotFoundError

from squadron_gen.agents.deadlines import POLL_SECONDS
from squadron_gen.agents.protocol import ToolOutput
from squadron_gen.common import descendants
from squadron_gen.common.credentials import credentials_in
from squadron_gen.common.errors import UserError, suggest
from squadron_gen.common.masking import Masker
from squadron_gen.common.values import JsonMap
from squadron_gen.runtime.task.shell import end_of
from squadron_gen.runtime.task.tools.declarations import McpServer
from squadron_gen.runtime.task.tools.mcp_results import output_of

# They quote what a server printed, which has not been masked.
for _name in ("mcp.client", "client"):
    logging.getLogger(_name).setLevel(logging.CRITICAL)

_STDERR_BYTES = 1_000_000
# Only the caller can write to its input, so end of file means that the caller died.
_WATCHDOG = 'read -r _ || exec "$0" -E -P "$1" "$2"'
_MOST_PAGES = 1000
_CHECK_URL = 'check "url", which must speak Streamable HTTP and not the older HTTP+SSE'
_HINTS = {
    401: 'check the token in the server\'s "headers"; a sign-in by OAuth is not supported',
    403: 'check what the token in the server\'s "headers" is allowed to do',
    404: _CHECK_URL,
    405: _CHECK_URL,
}
_NEW_SESSION = "[The server had lost its session, and with it any state.]"


class _Failed(Exception):
    """A request has no result. The text says why."""


class _SessionLost(_Failed):
    """The server did not know the session, and so did nothing."""


class _Session(NamedTuple):
    client: Client
    # It is done once the session has ended.
    serving: Future[None]


class McpConnection:
    """Open until `stack` closes. `check` raises once the step has to end."""

    def __init__(
        self,
        server: McpServer,
        env: Mapping[str, str],
        folder: Path,
        mask: Masker,
        check: Callable[[], None],
        stack: ExitStack,
    ) -> None:
        self._server, self._env, self._mask, self._check = server, env, mask, check
        self._folder, self._mark = folder, secrets.token_hex(8)
        self._stderr = stack.enter_context(tempfile.TemporaryFile("a+"))  # noqa: SIM115
        if server.command:
            stack.enter_context(_ending(self._mark))
        self._portal = stack.enter_context(start_blocking_portal())
        self._stack, self._lock = stack, threading.Lock()
        # The HTTP status with which the server refused the latest request, if it did.
        self._refusal: int | None = None
        try:
            self._session, self._tools = self._open()
        except _Failed as fault:
            message = f'the MCP server "{server.name}" did not start: {fault}'
            raise UserError(message) from None

    def granted(self, only: str | None) -> list[types.Tool]:
        """The tool called `only`, or with none all that the server has."""
        listed = self._tools
        if only and only not in listed:
            raise UserError(
                f'the MCP server "{self._server.name}" has no tool "{only}";'
                f" {suggest(only, listed)}"
            )
        return [listed[only]] if only else list(listed.values())

    def call(self, name: str, arguments: JsonMap) -> ToolOutput:
        session = self._session
        try:
            try:
                return self._call(session, name, arguments)
            except _SessionLost:
                output = self._call(self._in_place_of(session), name, arguments)
                return ToolOutput(f"{output.text}\n{_NEW_SESSION}", output.is_error)
        except _Failed as fault:
            return ToolOutput(f"The call failed: {fault}", is_error=True)

    def _call(self, session: _Session, name: str, arguments: JsonMap) -> ToolOutput:
        if self._server.url and session.serving.done():
            raise _SessionLost("the connection has closed")
        pending = self._portal.start_task_soon(
            session.client.call_tool, name, arguments
        )
        try:
            self._wait_for(pending, session.serving)
        finally:
            pending.cancel()
        return output_of(pending.result())

    def _in_place_of(self, lost: _Session) -> _Session:
        with self._lock:
            if self._session is lost:
                self._session, _ = self._open()
            return self._session

    def _open(self) -> tuple[_Session, dict[str, types.Tool]]:
        ready: Future[tuple[Client, dict[str, types.Tool]]] = Future()
        serving = self._portal.start_task_soon(self._serve, ready)
        self._stack.callback(serving.cancel)
        self._wait_for(ready, serving)
        client, tools = ready.result()
        return _Session(client, serving), tools

    def _wait_for(self, pending: Future[Any], serving: Future[None]) -> None:
        """Raises _Failed unless it comes to a result."""
        deadline = time.monotonic() + self._server.timeout
        while not wait([pending, serving], POLL_SECONDS, FIRST_COMPLETED).done:
            self._check()
            if time.monotonic() > deadline:
                late = f"no answer within {self._server.timeout:g} s (timeout)"
                raise _Failed(self._with_stderr(late))
        if error := (pending if pending.done() else serving).exception():
            kind = _SessionLost if isinstance(error, SessionNotFoundError) else _Failed
            raise kind(self._with_stderr(self._with_status(_cause(error))))

    def _with_status(self, fault: str) -> str:
        if not (status := self._refusal):
            return fault
        hint = f"; {_HINTS[status]}" if status in _HINTS else ""
        return f"{fault} (HTTP {status}){hint}"

    def _with_stderr(self, fault: str) -> str:
        file = self._stderr.fileno()
        start = max(0, os.fstat(file).st_size - _STDERR_BYTES)
        printed = os.pread(file, _STDERR_BYTES, start).decode(errors="replace")
        # Masked first, or the cut could leave a part of a secret.
        end = end_of(self._mask(printed).strip())
        return f"{fault}. Its stderr:\n{end}" if end else fault

    async def _serve(self, ready: Future[tuple[Client, dict[str, types.Tool]]]) -> None:
        # The call has been made by then, so a result that misses its schema is passed on.
        async with Client(self._transport(), validate_tool_results=False) as client:
            ready.set_result((client, await _all_tools(client)))
            await anyio.sleep_forever()

    async def _on_request(self, request: httpx2.Request) -> None:
        if request.method == "POST":
            self._refusal = None

    async def _on_response(self, response: httpx2.Response) -> None:
        request = response.request
        if request.method != "POST" or not response.is_error:
            return
        self._refusal = response.status_code
        # Many servers answer 400 for a session that they have lost, where 404 is specified.
        may_be_lost = (
            response.status_code == 400 and "mcp-session-id" in request.headers
        )
        if may_be_lost and b"session" in (await response.aread()).lower():
            response.status_code = 404

    @asynccontextmanager
    async def _transport(self) -> AsyncIterator[Any]:
        server = self._server
        if server.command:
            async with stdio_client(
                self._program(server.command), self._stderr
            ) as pair:
                yield pair
            return
        async with (
            httpx2.AsyncClient(
                headers=server.headers,
                timeout=server.timeout,
                event_hooks={
                    "request": [self._on_request],
                    "response": [self._on_response],
                },
            ) as http,
            streamable_http_client(
                server.url or "", http_client=http, keep_open_on_network_error=True
            ) as pair,
        ):
            yield pair

    def _program(self, command: str) -> StdioServerParameters:
        around = self._env
        marks = filter(None, [around.get(descendants.MARKS), self._mark])
        # Somebody else's program gets no key that it has not been given.
        env = {n: around[n] for n in DEFAULT_INHERITED_ENV_VARS if n in around}
        env |= {**self._server.env, descendants.MARKS: " ".join(marks)}
        name = str(self._folder / command) if os.sep in command else command
        if not shutil.which(name, path=env.get("PATH")):
            raise UserError(f'there is no program "{command}"')
        args = list(self._server.args)
        return StdioServerParameters(command=name, args=args, env=env, cwd=self._folder)


def list_tools(server: McpServer, env: Mapping[str, str], folder: Path) -> list[str]:
    """Start a server outside any run. Raises UserError if it does not start."""
    keys = credentials_in(env).values()
    mask = Masker([*server.env.values(), *server.headers.values(), *keys])
    with ExitStack() as stack:
        connection = McpConnection(server, env, folder, mask, lambda: None, stack)
        return [tool.name for tool in connection.granted(server.only)]


async def _all_tools(client: Client) -> dict[str, types.Tool]:
    """By name. Only a cursor that is absent or has been seen ends the list."""
    tools: dict[str, types.Tool] = {}
    seen: set[str | None] = set()
    cursor: str | None = None
    while cursor not in seen:
        if len(seen) == _MOST_PAGES:
            raise UserError(f"its list of tools goes on past {_MOST_PAGES} pages")
        seen.add(cursor)
        try:
            page = await client.list_tools(cursor=cursor)
        except MCPError as error:
            # Some servers mean an empty cursor as the end, and refuse to be given it.
            if cursor == "" and not isinstance(error, ConnectionClosedError):
                break
            raise
        listed = {tool.name: tool for tool in page.tools}
        if listed and listed.keys() <= tools.keys():
            break
        tools |= listed
        cursor = page.next_cursor
    return tools


@contextmanager
def _ending(mark: str) -> Iterator[None]:
    """End all that has the mark when the block ends, or this process, even by kill -9."""
    with subprocess.Popen(
        ["/bin/sh", "-c", _WATCHDOG, sys.executable, descendants.__file__, mark],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    ) as watchdog:
        try:
            yield
        finally:
            descendants.kill(lambda: descendants.find(mark))
            watchdog.communicate(b"\n")


def _cause(error: BaseException) -> str:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return str(error).rstrip(".") or type(error).__name__
