"""Read `network`, the hosts that a sandbox may reach."""

from urllib.parse import urlsplit

from squadron_gen.common.network import Destination, address_of, parse_entry
from squadron_gen.compiler.frontend.context import Context
from squadron_gen.compiler.model import Const, ListOf, Value
from squadron_gen.syntax.diagnostics import Report
from squadron_gen.syntax.document import Item

_FORMS = 'write example.com, "*.example.org" or "127.0.0.1:5432"'


def stated_network(context: Context) -> Item:
    """The key may stand among the step's own fields, or beside them."""
    return context.config["network"] or context.entry.item["network"]


def entries_of(item: Item) -> tuple[str, ...]:
    """Less those that `check_entries` refuses."""
    texts = (each.text for each in _listed(item))
    return tuple(text for text in texts if _parsed(text))


def network_option(item: Item) -> dict[str, Value]:
    entries = entries_of(item)
    return {"network": ListOf(tuple(map(Const, entries)))} if entries else {}


def check_entries(item: Item, report: Report) -> None:
    listed = [each for text in entries_of(item) for each in _parsed(text)]
    loopback_ports = {each.port for each in listed if _is_loopback(each)}
    for each in _listed(item):
        if not (parsed := _parsed(each.text)):
            report.error(each.span, *_fault(each.text))
        elif parsed[0].host == "localhost" and parsed[0].port not in loopback_ports:
            message = (
                '"localhost" is refused, since its address is private and not listed'
            )
            address = each.text.lower().replace("localhost", "127.0.0.1")
            report.warn(each.span, message, f'write "{address}"')


def _is_loopback(destination: Destination) -> bool:
    address = address_of(destination.host)
    return bool(address and address.is_loopback)


def _listed(item: Item) -> list[Item]:
    return [item] if item.is_text else [each for each in item.items() if each]


def _parsed(entry: str) -> list[Destination]:
    try:
        return parse_entry(entry)
    except ValueError:
        return []


def _fault(entry: str) -> tuple[str, str]:
    """Why the entry cannot be read, and the remedy."""
    if "{" in entry:
        hint = "write the host out, so that a reviewer sees where data may go"
        return 'an entry of "network" cannot hold a placeholder', hint
    if "://" in entry and "[" not in entry:
        host = urlsplit(entry).netloc.rpartition("@")[2]
        hint = f'write "{host}"' if _parsed(host) else _FORMS
        return '"network" lists hosts, and this is a URL', hint
    if entry == "*":
        return '"network" cannot allow every host', "list the hosts that the step needs"
    if not entry.isascii():
        return f'"{entry}" is not in ASCII', "write the name in its xn-- form"
    if address_of(entry):
        return "an IPv6 address needs brackets", f'write "[{entry}]:PORT"'
    return f'"{entry}" is not a host, or a host and a port', _FORMS
