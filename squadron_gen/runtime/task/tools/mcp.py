"""Talk to an MCP server, from its start to its end, for code that is not asynchronous."""

import logging
import os
import secrets
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import ExitStack, asynccontextmanager, contextmanager
from pathlib import Path
from typing import Any

import anyio
import httpx2
from anyio.from_thread import start_blocking_portal
from mcp import Client, StdioServerParameters, types
from mcp.client.stdio import DEFAULT_INHERITED_ENV_VARS, stdio_client
from mcp.client.streamable_http import streamable_http_client

from squadron_gen.agents.deadlines import POLL_SECONDS
from squadron_gen.agents.protocol import ToolOutput
from squadron_gen.common import descendants
from squadron_gen.common.credentials import credentials_in
from squadron_gen.common.errors import UserError, suggest
from squadron_gen.common.masking import Masker
from squadron_gen.common.values import JsonMap, compact_json
from squadron_gen.runtime.task.shell import end_of
from squadron_gen.runtime.task.tools.declarations import McpServer

# They quote what a server printed, which has not been masked.
for _name in ("mcp.client", "client"):
    logging.getLogger(_name).setLevel(logging.CRITICAL)

_STDERR_BYTES = 1_000_000
# Only the caller can write to its input, so end of file means that the caller died.
_WATCHDOG = 'read -r _ || exec "$0" -E -P "$1" "$2"'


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
        self._listed: Future[list[types.Tool]] = Future()
        self._serving = self._portal.start_task_soon(self._serve)
        stack.callback(self._serving.cancel)
        if fault := self._wait_for(self._listed):
            raise UserError(f'the MCP server "{server.name}" did not start: {fault}')

    def granted(self, only: str | None) -> list[types.Tool]:
        """The tool called `only`, or with none all that the server has."""
        listed = {each.name: each for each in self._listed.result()}
        if only and only not in listed:
            raise UserError(
                f'the MCP server "{self._server.name}" has no tool "{only}";'
                f" {suggest(only, listed)}"
            )
        return [listed[only]] if only else list(listed.values())

    def call(self, name: str, arguments: JsonMap) -> ToolOutput:
        pending = self._portal.start_task_soon(self._client.call_tool, name, arguments)
        try:
            if fault := self._wait_for(pending):
                return ToolOutput(f"The call failed: {fault}", is_error=True)
        finally:
            pending.cancel()
        result = pending.result()
        text = "\n".join(map(_text_of, result.content))
        if not text and result.structured_content is not None:
            text = compact_json(result.structured_content)
        return ToolOutput(text or "The tool returned nothing.", bool(result.is_error))

    def _wait_for(self, pending: Future[Any]) -> str | None:
        """Why it has no result, if it has none."""
        deadline = time.monotonic() + self._server.timeout
        while not wait([pending, self._serving], POLL_SECONDS, FIRST_COMPLETED).done:
            self._check()
            if time.monotonic() > deadline:
                late = f"no answer within {self._server.timeout:g} s (timeout)"
                return self._with_stderr(late)
        error = (pending if pending.done() else self._serving).exception()
        return self._with_stderr(_cause(error)) if error else None

    def _with_stderr(self, fault: str) -> str:
        file = self._stderr.fileno()
        start = max(0, os.fstat(file).st_size - _STDERR_BYTES)
        printed = os.pread(file, _STDERR_BYTES, start).decode(errors="replace")
        # Masked first, or the cut could leave a part of a secret.
        end = end_of(self._mask(printed).strip())
        return f"{fault}. Its stderr:\n{end}" if end else fault

    async def _serve(self) -> None:
        async with Client(self._transport()) as self._client:
            tools, cursor = [], None
            while True:
                page = await self._client.list_tools(cursor=cursor)
                tools += page.tools
                if not (cursor := page.next_cursor):
                    break
            self._listed.set_result(tools)
            await anyio.sleep_forever()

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
            httpx2.AsyncClient(headers=server.headers, timeout=server.timeout) as http,
            streamable_http_client(server.url or "", http_client=http) as pair,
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


def _text_of(block: types.ContentBlock) -> str:
    match block:
        case types.TextContent(text=text):
            return text
        case types.EmbeddedResource(resource=types.TextResourceContents(text=text)):
            return text
        case types.ResourceLink(uri=uri):
            return f"A link to {uri}"
    return f"[The {block.type} in this result is left out: only text is passed on.]"
