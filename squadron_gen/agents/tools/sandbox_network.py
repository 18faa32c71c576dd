"""Give one sandboxed command its network: a gateway outside, and a relay inside.

The sandbox has only a loopback of its own, from which there are two ways out:

- HTTP and HTTPS go through a proxy, which `HTTP_PROXY` and `HTTPS_PROXY` name. pip,
  npm, curl and Git read those. The proxy does not decrypt anything, and it does not
  pass through another proxy.
- Plain TCP, such as a database's, works for an entry of `network` with a port of 1024
  or above, if its host is a loopback address or a name without `*`. The connection is
  accepted before the server is tried, so wait for a database with `pg_isready` rather
  than `nc -z`.

Any other connection fails at once, and is not in the logs. There is no UDP. Servers
that the command starts itself work as usual.
"""

import os
import socket
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from ipaddress import IPv4Address
from pathlib import Path
from typing import NamedTuple

from squadron_gen.agents.tools import sandbox_relay
from squadron_gen.agents.tools.sandbox_gateway import Gateway
from squadron_gen.common.network import Destination, address_of, destinations

_INSIDE = Path("/.network")
_HOSTS = "/etc/hosts"
# Each name gets a loopback address from here on.
_FIRST_ADDRESS = IPv4Address("127.77.0.1")
# Nothing in a sandbox may listen on a lower one.
_LOWEST_PORT = 1024


class Network(NamedTuple):
    # For bubblewrap, before the layout's mounts and after them.
    first_mounts: list[str]
    last_mounts: list[str]
    # What starts the command, whose words follow.
    starter: list[str]
    # What was not reached. It is complete once the command has ended.
    notes: list[str]


@contextmanager
def network_of(entries: Sequence[str], scratch: Path) -> Iterator[Network]:
    if not entries:
        # Process 1 is deaf to signals, so the command is not to be that one.
        yield Network([], [], ["/bin/sh", "-c", '"$@"; exit', "sh"], [])
        return
    listed = destinations(entries)
    direct = [each for each in listed if each.port >= _LOWEST_PORT]
    names = _addresses_of_names(direct)
    forwards = [
        f"{names.get(each.host, each.host)} {each.port} {each}"
        for each in direct
        if each.host in names or _is_loopback(each.host)
    ]
    relay = [sys.executable, "-I", "-S", sandbox_relay.__file__]
    starter = [*relay, str(_INSIDE / "gateway"), *forwards, "--"]
    with (
        tempfile.TemporaryDirectory(dir=scratch) as folder,
        Gateway(Path(folder, "gateway"), listed) as gateway,
    ):
        hosts = _hosts_mount(Path(folder, "hosts"), names)
        yield Network(
            ["--ro-bind", folder, str(_INSIDE)], hosts, starter, gateway.notes
        )


def _is_loopback(host: str) -> bool:
    address = address_of(host)
    return bool(address and address.is_loopback)


def _addresses_of_names(listed: Sequence[Destination]) -> dict[str, str]:
    """Where a program that knows nothing of proxies finds each name."""
    hosts = dict.fromkeys(each.host for each in listed)
    names = [h for h in hosts if not (address_of(h) or "*" in h or h == "localhost")]
    return {name: str(_FIRST_ADDRESS + n) for n, name in enumerate(names)}


def _hosts_mount(file: Path, names: dict[str, str]) -> list[str]:
    if not (names and os.path.isfile(_HOSTS)):
        return []
    own = {"localhost": "127.0.0.1", socket.gethostname(): "127.0.0.1"}
    lines = (f"{address} {name}\n" for name, address in (own | names).items())
    file.write_text("".join(lines), "utf-8")
    return ["--ro-bind", str(file), os.path.realpath(_HOSTS)]
