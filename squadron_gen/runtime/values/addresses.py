"""Name each execution of a step, in a way that does not depend on timing.

`checks@2/lint/fix#3` is the third run of `fix`, in the branch `lint`, in the second
attempt of `checks`. What follows a `!` belongs to the step before it.
"""

import re
from collections.abc import Iterator

_SPECIAL = re.compile(r"[/#@!%]")
_COUNTS = re.compile(r"[#@]\d+")
# Ends the id of a question that comes before a step which ships.
_SHIPPING = re.compile(r" (?:shipping|uncommitted|edits(?: [\d.]+)?)\Z")
_REPORT = re.compile(r"(?<![^/])(?P<loop>(?P<id>[^/#@]+)[#@\d]*)/(?P=id) report\Z")


def segment(name: str) -> str:
    return _SPECIAL.sub(lambda found: f"%{ord(found[0]):02X}", name)


def of_step(scope: str, step_id: str, count: int) -> str:
    return scope + segment(step_id) + (f"#{count}" if count > 1 else "")


def of_attempt(address: str, attempt: int) -> str:
    return f"{address}@{attempt}" if attempt > 1 else address


def without_counts(address: str) -> str:
    """The same for every round and attempt of a step."""
    return _COUNTS.sub("", address)


def for_people(address: str) -> str:
    """Nobody wrote the step that reports on a loop, so it goes by the loop's name."""
    return _REPORT.sub(r"\g<loop> (report)", address)


def counts(address: str) -> tuple[int, int]:
    """How many times its step has run, and the attempt of the nearest retried container."""
    count, attempts = re.search(r"#(\d+)\Z", address), re.findall(r"@(\d+)", address)
    return int(count[1]) if count else 1, int(attempts[-1]) if attempts else 1


def sub_address(address: str, label: str) -> str:
    """For a record about a step, or with no address about the run."""
    return f"{address}!{label}"


def of_start(gate_address: str) -> str:
    """For the start of the tool call that this gate allows."""
    return sub_address(gate_address, "start")


def is_about_shipping(address: str) -> bool:
    return bool(_SHIPPING.search(without_counts(address)))


def shipping_step(step_id: str) -> str:
    """For a question about shipping, the step that it comes before. Else the id itself."""
    return _SHIPPING.sub("", step_id)


def is_sub_address(address: str) -> bool:
    return "!" in address


def scopes_around(address: str) -> Iterator[str]:
    """The path of every scope that holds the address, outermost first."""
    yield ""
    for found in re.finditer("/", address):
        yield address[: found.end()]
