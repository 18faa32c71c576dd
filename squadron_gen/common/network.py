"""Read the entries of a `network` list, and say which connections they allow."""

import re
from collections.abc import Iterable
from ipaddress import IPv4Address, IPv6Address, ip_address
from typing import NamedTuple, TypeAlias

Address: TypeAlias = IPv4Address | IPv6Address

# What an entry with no port allows.
WEB_PORTS = (80, 443)
_ENTRY = re.compile(
    r"(?:\[(?P<six>[^]%]+)\]|(?P<host>[^:]+))(?::(?P<port>[0-9]{1,5}))?"
)
# The last label starts with a letter, or `127.1` and `0x7f000001` would pass for names.
_NAME = re.compile(r"(?:[a-z0-9_][a-z0-9_-]{0,62}\.)*[a-z][a-z0-9_-]{0,62}")
_LONGEST_NAME = 253


class Destination(NamedTuple):
    """One host and port. In a list, a host that starts with `*.` is all below a name."""

    host: str
    port: int

    def __str__(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"{host}:{self.port}"

    def covers(self, other: "Destination") -> bool:
        is_below = self.host.startswith("*.") and other.host.endswith(self.host[1:])
        return self.port == other.port and (is_below or self.host == other.host)


def address_of(host: str) -> Address | None:
    """None for a name. An IPv4 address that is written as IPv6 is the IPv4 one."""
    try:
        address = ip_address(host)
    except ValueError:
        return None
    return getattr(address, "ipv4_mapped", None) or address


def parse_entry(entry: str) -> list[Destination]:
    """Each has one spelling. Raises ValueError if the text is no HOST or HOST:PORT."""
    if not (found := _ENTRY.fullmatch(entry)) or not entry.isascii():
        raise ValueError(entry)
    host = (found["six"] or found["host"]).lower().removesuffix(".")
    ports = [int(found["port"])] if found["port"] else WEB_PORTS
    is_name = len(host) <= _LONGEST_NAME and _NAME.fullmatch(host.removeprefix("*."))
    if address := address_of(host):
        host = str(address)
    elif found["six"] or not is_name:
        raise ValueError(entry)
    if not 0 < ports[0] < 2**16:
        raise ValueError(entry)
    return [Destination(host, port) for port in ports]


def destinations(entries: Iterable[str]) -> list[Destination]:
    return list(dict.fromkeys(each for text in entries for each in parse_entry(text)))


def beyond(entries: Iterable[str], allowed: Iterable[str]) -> list[str]:
    """Those of the entries that reach something which `allowed` does not."""
    known = destinations(allowed)

    def is_allowed(wanted: Destination) -> bool:
        return any(each.covers(wanted) for each in known)

    return [entry for entry in entries if not all(map(is_allowed, parse_entry(entry)))]
