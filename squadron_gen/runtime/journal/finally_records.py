"""What a journal says of a run's `finally` lists, and of a cancellation that needs them.

A list has a `due` mark from the start of its pipeline, an `ended` mark from the end of
that, and a container's record once it has run itself. The marks are the run's, so that
they outlast a void of that record.
"""

from squadron_gen.runtime.journal.journal import Journal
from squadron_gen.runtime.journal.records import Records
from squadron_gen.runtime.values import addresses

FINALLY = "finally"
# The numbers of the two `cancel` records.
REQUESTED, SETTLED = 1, 2


def due_mark(address: str) -> str:
    return addresses.aside("", f"due {address}")


def ended_mark(address: str) -> str:
    return addresses.aside("", f"ended {address}")


def records_of(journal: Journal, address: str) -> list[str]:
    """What to void for the list to run again."""
    return [address, ended_mark(address), *journal.work_within(address)]


def finally_addresses(journal: Journal) -> list[str]:
    """Those of the pipelines that have begun."""
    mark = due_mark("")
    found = (record["address"] for record in journal.current(Records.CHOICE).values())
    return [address.removeprefix(mark) for address in found if address.startswith(mark)]


def owes_finally(journal: Journal) -> bool:
    """Whether cancelling the run would leave it something to do."""
    return not journal.get(Records.CANCEL, SETTLED) and any(
        not journal.get(Records.CONTAINER, address)
        for address in finally_addresses(journal)
    )
