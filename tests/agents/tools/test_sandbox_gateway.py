"""Which addresses a sandbox may be connected to. Nothing here connects to one."""

import socket

import pytest

from squadron_gen.agents.tools.sandbox_gateway import Refused, allowed_addresses
from squadron_gen.common.network import Destination, destinations, parse_entry

PUBLIC = ["93.184.216.34", "2606:2800:220:1::1", "64:ff9b::5db8:d822"]
PRIVATE = [
    *("127.0.0.1", "0.0.0.0", "10.1.2.3", "192.168.0.9", "169.254.1.1", "100.64.0.1"),
    *("224.0.0.1", "::1", "::", "fd00::1", "fe80::1", "fec0::1", "::ffff:10.1.2.3"),
    *("64:ff9b::a01:203", "2002:a01:203::1", "::127.0.0.1", "168.63.129.16"),
]
WANTED = Destination("a.test", 443)


def resolving_to(monkeypatch, addresses):
    found = [(0, 0, 0, "", (address, 443)) for address in addresses]
    monkeypatch.setattr(socket, "getaddrinfo", lambda *_, **__: found)


def test_only_public_and_listed_addresses_are_used(monkeypatch):
    resolving_to(monkeypatch, [*PRIVATE, *PUBLIC])
    assert allowed_addresses(WANTED, destinations(["a.test"])) == PUBLIC
    listed = destinations(["a.test", "192.168.0.9", "127.0.0.1:5432"])
    assert allowed_addresses(WANTED, listed) == ["192.168.0.9", *PUBLIC]


@pytest.mark.parametrize(
    "entry", ["b.test", "*.a.test", "a.test:8443", "93.184.216.34"]
)
def test_a_name_has_to_be_listed_with_its_port(monkeypatch, entry):
    resolving_to(monkeypatch, PUBLIC)
    with pytest.raises(Refused, match="does not list"):
        allowed_addresses(WANTED, destinations([entry]))


@pytest.mark.parametrize(
    "entry",
    [
        "127.1",
        "0x7f000001",
        "2130706433",
        "a.test:0",
        "a.*.test",
        "*",
        "[a]",
        "a b",
        "",
    ],
)
def test_what_is_no_host(entry):
    with pytest.raises(ValueError):
        parse_entry(entry)
