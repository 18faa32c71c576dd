"""A small MCP server. With a port as its argument it speaks HTTP on loopback, else stdio."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import anyio
from mcp.server.mcpserver import Context, Image, MCPServer

server = MCPServer("notes", log_level="ERROR")


@server.tool()
def note(text: str) -> str:
    """Add a line to the log."""
    with Path("log").open("a") as log:
        print(text, file=log)
    return f"noted {text}"


@server.tool()
def variable(name: str) -> str:
    return f"{name}={os.environ.get(name)}"


@server.tool()
def header(name: str, context: Context) -> str:
    return f"{name}: {context.request_context.request.headers.get(name)}"


@server.tool(name="draw.picture")
def picture() -> Image:
    return Image(data=b"picture", format="png")


@server.tool()
async def stall() -> str:
    await anyio.sleep(600)


@server.tool()
def crash() -> str:
    print("out of ink", file=sys.stderr, flush=True)
    os._exit(3)


if __name__ == "__main__":
    if sys.argv[1:]:
        server.run("streamable-http", host="127.0.0.1", port=int(sys.argv[1]))
    elif "STUBBORN" in os.environ:
        # It outlasts the end of its input, and has a child in another session.
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        child = subprocess.Popen(
            ["sleep", "600"], stdout=subprocess.DEVNULL, start_new_session=True
        )
        Path("pids").write_text(f"{os.getpid()}\n{child.pid}\n")
        server.run()
        time.sleep(600)
    else:
        server.run()
