"""Connect a sandbox to the hosts that its `network` lists, and to no others.

A sandbox has only a loopback of its own. Its one way out is this Unix socket, on which
it writes `HOST:PORT` and a newline.
"""

import os
import socket
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from ipaddress import IPv4Address, IPv6Address, IPv6Network
from pathlib import Path
from typing import Self

from squadron_gen.agents.tools.sandbox_relay import (
    CONNECTED,
    FAILED,
    REFUSED,
    Peer,
    splice,
)
from squadron_gen.common.network import Address, Destination, address_of, parse_entry

# More wait their turn, so that a command cannot use up this process's files.
_MOST_CONNECTIONS = 128
_MOST_NOTES = 20
_CONNECT_SECONDS = 30
_NAT64 = IPv6Network("64:ff9b::/96")
# Azure serves each machine its own settings and keys here, in a public range.
_AZURE_HOST = IPv4Address("168.63.129.16")


class Refused(Exception):
    """The text says which host, and why."""


def is_public(address: Address) -> bool:
    if isinstance(address, IPv6Address):
        if address in _NAT64:
            return is_public(IPv4Address(address.packed[-4:]))
        if address.sixtofour or address.is_site_local:
            return False
    is_special = address.is_multicast or address.is_reserved or address == _AZURE_HOST
    return address.is_global and not is_special


def allowed_addresses(wanted: Destination, listed: Sequence[Destination]) -> list[str]:
    """Raises Refused, or OSError. A name that is not listed is not even looked up."""
    if not any(each.covers(wanted) for each in listed):
        raise Refused(f'{wanted}, which "network" does not list')
    found = socket.getaddrinfo(wanted.host, wanted.port, type=socket.SOCK_STREAM)
    addresses = [*filter(None, (address_of(str(each[4][0])) for each in found))]
    allowed = [
        str(address)
        for address in addresses
        if is_public(address) or wanted._replace(host=str(address)) in listed
    ]
    if not allowed:
        private = wanted._replace(host=str(addresses[0]))
        raise Refused(f'{wanted}, whose private address {private} is not in "network"')
    return allowed


def _connect(wanted: Destination, listed: Sequence[Destination]) -> socket.socket:
    """To an address that was checked, so a second answer from DNS changes nothing."""
    *others, last = allowed_addresses(wanted, listed)
    for address in others:
        with suppress(OSError):
            return socket.create_connection((address, wanted.port), _CONNECT_SECONDS)
    return socket.create_connection((last, wanted.port), _CONNECT_SECONDS)


def _destination(line: bytes) -> Destination:
    with suppress(ValueError):
        (wanted,) = parse_entry(line.decode().strip())
        if "*" not in wanted.host:
            return wanted
    raise Refused("a host whose name is not valid")


class Gateway:
    """It serves until the `with` block ends. `notes` tell what was not reached."""

    def __init__(self, path: Path, listed: Sequence[Destination]) -> None:
        self._path, self._listed = path, listed
        self.notes: list[str] = []
        self._peers: set[Peer] = set()
        self._lock, self._is_closed = threading.Lock(), False
        self._room = threading.Semaphore(_MOST_CONNECTIONS)

    def __enter__(self) -> Self:
        self._listener = socket.socket(socket.AF_UNIX)
        # A socket's path may have only 107 bytes, and TMPDIR may be long.
        folder = os.open(self._path.parent, os.O_RDONLY)
        try:
            self._listener.bind(f"/proc/self/fd/{folder}/{self._path.name}")
        finally:
            os.close(folder)
        self._listener.listen(socket.SOMAXCONN)
        self._accepting = threading.Thread(target=self._accept, daemon=True)
        self._accepting.start()
        return self

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._is_closed = True
            for peer in self._peers:
                peer.cut()
        self._listener.shutdown(socket.SHUT_RDWR)
        self._room.release()
        self._accepting.join()
        self._listener.close()

    def _accept(self) -> None:
        with suppress(OSError):
            while self._room.acquire() and not self._is_closed:
                client, _ = self._listener.accept()
                threading.Thread(target=self._serve, args=[client], daemon=True).start()

    def _serve(self, connection: socket.socket) -> None:
        with suppress(OSError), self._held(connection) as client:
            if (line := client.line()) and (reached := self._reach(line, client)):
                reached.settimeout(None)
                with self._held(reached) as server:
                    client.socket.sendall(CONNECTED + b"\n")
                    splice(client, server)
        self._room.release()

    def _reach(self, line: bytes, client: Peer) -> socket.socket | None:
        try:
            wanted = _destination(line)
            return _connect(wanted, self._listed)
        except Refused as refusal:
            outcome, note = REFUSED, f"the sandbox refused {refusal}"
        except OSError as error:
            cause = error.strerror or error
            outcome, note = FAILED, f"the sandbox could not reach {wanted} ({cause})"
        with self._lock:
            if note not in self.notes and len(self.notes) <= _MOST_NOTES:
                is_last = len(self.notes) == _MOST_NOTES
                self.notes.append("more hosts were not reached" if is_last else note)
        client.socket.sendall(outcome + f" {note}\n".encode())
        return None

    @contextmanager
    def _held(self, connection: socket.socket) -> Iterator[Peer]:
        with Peer(connection) as peer:
            with self._lock:
                if self._is_closed:
                    raise ConnectionAbortedError
                self._peers.add(peer)
            try:
                yield peer
            finally:
                with self._lock:
                    self._peers.remove(peer)
