"""The first process of a sandbox that has a network: SOCKET FORWARD... -- COMMAND...

It is the command's HTTP proxy, and listens on each FORWARD, `ADDRESS PORT HOST:PORT`.
It decides nothing, since the command could replace it: every connection is asked of
the gateway at SOCKET. It imports nothing of ours, which would slow every command.
"""

import os
import re
import selectors
import signal
import socket
import struct
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from io import BufferedReader
from typing import Self

# The gateway answers with one line, which starts with one of these.
CONNECTED, REFUSED, FAILED = b"connected", b"refused", b"failed"
_PROXY_VARIABLES = (b"HTTP_PROXY", b"HTTPS_PROXY", b"http_proxy", b"https_proxy")
_REQUEST = re.compile(
    rb"CONNECT (?P<tunnel>\S+) HTTP/1\.\d\s*"
    rb"|(?P<method>\S+) http://(?:[^/?\s]*@)?(?P<host>[^/?\s]+)/?(?P<rest>\S* \S+\s*)"
)
_LOOPBACK = re.compile(r"(localhost|127(?:\.\d+){3}|\[::1\]):(\d{1,5})")
_ABOUT_CONNECTION = (b"connection:", b"keep-alive:", b"proxy-")
_LONGEST_LINE = 65536
# How long what the command sent last may take to leave.
_DRAIN_SECONDS = 2.0


class Peer:
    """One end of a connection, with what has been read ahead from it."""

    def __init__(self, connection: socket.socket) -> None:
        self.socket = connection
        self.reader: BufferedReader = connection.makefile("rb")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.reader.close()
        self.socket.close()

    def line(self) -> bytes:
        return self.reader.readline(_LONGEST_LINE)

    def cut(self) -> None:
        """Any thread that waits on it goes on."""
        with suppress(OSError):
            self.socket.shutdown(socket.SHUT_RDWR)


def splice(client: Peer, server: Peer, first: Callable[[], None] | None = None) -> None:
    """Pass bytes both ways until both have ended. `first` begins the server's way."""
    upload = threading.Thread(target=_copy, args=[client, server, None], daemon=True)
    upload.start()
    _copy(server, client, first)
    upload.join()


def _copy(source: Peer, target: Peer, first: Callable[[], None] | None) -> None:
    try:
        if first:
            first()
        while data := source.reader.read1(65536):
            target.socket.sendall(data)
        target.socket.shutdown(socket.SHUT_WR)
    except OSError:
        # What the target has sent so far is still to be read, and passed on.
        target.cut()


class _NotConnected(OSError):
    """Its text is the gateway's answer."""


def _ask(gateway: str, destination: str) -> Peer:
    server = Peer(socket.socket(socket.AF_UNIX))
    server.socket.connect(gateway)
    server.socket.sendall(f"{destination}\n".encode())
    if (answer := server.line().strip()) != CONNECTED:
        with server:
            raise _NotConnected(answer.decode())
    return server


def _reach(gateway: str, destination: str) -> Peer:
    """A server that the command has started itself comes first."""
    if local := _LOOPBACK.fullmatch(destination):
        with suppress(OSError, OverflowError):
            return Peer(socket.create_connection((local[1].strip("[]"), int(local[2]))))
    return _ask(gateway, destination)


def _forward(gateway: str, destination: str, client: Peer) -> None:
    try:
        server = _ask(gateway, destination)
    except OSError:
        # A reset, so that the client does not take it for an empty answer.
        at_once = struct.pack("ii", 1, 0)
        client.socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, at_once)
        return
    with server:
        splice(client, server)


def _proxy(gateway: str, client: Peer) -> None:
    request, headers = _REQUEST.fullmatch(client.line()), _headers(client)
    if not request:
        return _answer(client, "400 Bad Request", "this is the sandbox's HTTP proxy")
    destination = (request["tunnel"] or request["host"]).decode(errors="replace")
    if not re.search(r":\d+\Z", destination):
        destination += ":80"
    try:
        server = _reach(gateway, destination)
    except _NotConnected as error:
        outcome, _, why = str(error).partition(" ")
        is_refused = outcome.encode() == REFUSED
        return _answer(
            client, "403 Forbidden" if is_refused else "502 Bad Gateway", why
        )
    with server:
        if request["tunnel"]:
            client.socket.sendall(b"HTTP/1.1 200 Connection established\r\n\r\n")
            return splice(client, server)
        start = b"%s /%s" % (request["method"], request["rest"])
        server.socket.sendall(start + _closing(headers))
        splice(client, server, partial(_pass_response_head, server, client))


def _pass_response_head(server: Peer, client: Peer) -> None:
    while status := server.line():
        headers = _headers(server)
        if not re.match(rb"\S+ 10[023]", status):
            return client.socket.sendall(status + _closing(headers))
        client.socket.sendall(b"".join([status, *headers, b"\r\n"]))


def _headers(peer: Peer) -> list[bytes]:
    lines = []
    while (line := peer.line()).strip():
        lines.append(line)
    return lines


def _closing(headers: list[bytes]) -> bytes:
    """A connection serves one request, as the next may be for another host."""
    kept = [each for each in headers if not each.lower().startswith(_ABOUT_CONNECTION)]
    is_upgrade = any(each.lower().startswith(b"upgrade: websocket") for each in kept)
    ending = b"upgrade" if is_upgrade else b"close"
    return b"".join([*kept, b"Connection: %s\r\n\r\n" % ending])


def _answer(client: Peer, status: str, text: str) -> None:
    body = f"{text}\n".encode()
    head = f"HTTP/1.1 {status}\r\nContent-Length: {len(body)}\r\nConnection: close"
    client.socket.sendall(f"{head}\r\n\r\n".encode() + body)
    # To close with a request's body unread would reset the connection.
    client.socket.shutdown(socket.SHUT_WR)
    while client.reader.read1(65536):
        pass


class _Listeners:
    def __init__(self) -> None:
        self._selector = selectors.DefaultSelector()
        self._threads: list[threading.Thread] = []

    def add(self, address: str, port: int, serve: Callable[[Peer], None]) -> int:
        family = socket.AF_INET6 if ":" in address else socket.AF_INET
        listener = socket.create_server((address, port), family=family)
        self._selector.register(listener, selectors.EVENT_READ, (listener, serve))
        return int(listener.getsockname()[1])

    def serve_until(self, is_over: threading.Event) -> None:
        while self._accept(0.02) or not is_over.is_set():
            pass
        self._accept(0)
        deadline = time.monotonic() + _DRAIN_SECONDS
        for thread in self._threads:
            thread.join(max(0, deadline - time.monotonic()))

    def _accept(self, seconds: float) -> bool:
        ready = self._selector.select(seconds)
        for listener, serve in (key.data for key, _ in ready):
            with suppress(OSError):
                client = Peer(listener.accept()[0])
                thread = threading.Thread(target=_serve, args=[serve, client])
                thread.start()
                self._threads = [
                    *filter(threading.Thread.is_alive, self._threads),
                    thread,
                ]
        return bool(ready)


def _serve(serve: Callable[[Peer], None], client: Peer) -> None:
    with suppress(OSError), client:
        serve(client)


def _environment(proxy_port: int) -> dict[bytes, bytes]:
    # As it was given: Python adds a locale to its own.
    with open("/proc/self/environ", "rb") as file:
        pairs = [each.partition(b"=") for each in file.read().split(b"\0") if each]
    env = {name: value for name, _, value in pairs if name.lower() != b"no_proxy"}
    env |= dict.fromkeys(_PROXY_VARIABLES, b"http://127.0.0.1:%d" % proxy_port)
    return env | {b"NODE_USE_ENV_PROXY": b"1"}


def main(gateway: str, *words: str) -> int:
    forwards, command = words[: words.index("--")], words[words.index("--") + 1 :]
    listeners = _Listeners()
    for address, port, destination in map(str.split, forwards):
        # A machine with no IPv6 has no ::1. The proxy still leads there.
        with suppress(OSError):
            listeners.add(address, int(port), partial(_forward, gateway, destination))
    env = _environment(listeners.add("127.0.0.1", 0, partial(_proxy, gateway)))
    ignored = signal.SIGPIPE, signal.SIGXFSZ
    child = os.posix_spawn(command[0], command, env, setsigdef=ignored)
    is_over = threading.Event()
    serving = threading.Thread(target=listeners.serve_until, args=[is_over])
    serving.start()
    # Every orphan in the sandbox becomes this process's child.
    while (ended := os.wait())[0] != child:
        pass
    is_over.set()
    serving.join(2 * _DRAIN_SECONDS)
    code = os.waitstatus_to_exitcode(ended[1])
    return code if code >= 0 else 128 - code


if __name__ == "__main__":
    os._exit(main(*sys.argv[1:]))
