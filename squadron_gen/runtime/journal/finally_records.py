"""What a journal says of a run's `finally` lists, and of a cancellation that needs them.

A list is due from the start of its pipeline, knows how that ended from its end on, and
has a container's record once it has run itself. `choices.py` keeps the first two.
"""

from squadron_gen.runtime.journal import choices
from squadron_gen.runtime.journal.journal import Journal
from squadron_gen.runtime.journal.records import Records

FINALLY = "finally"
# The numbers of the two `cancel` records.
REQUESTED, SETTLED = 1, 2


def records_of(journal: Journal, address: str) -> list[str]:
    """What to void for the list to run again."""
    end = choices.pipeline_end_address(address)
    return [address, end, *journal.work_within(address)]


def owes_finally(journal: Journal) -> bool:
    """Whether cancelling the run would leave it something to do."""
    return not journal.get(Records.CANCEL, SETTLED) and any(
        not journal.get(Records.CONTAINER, address)
        for address in choices.finally_addresses(journal)
    )
