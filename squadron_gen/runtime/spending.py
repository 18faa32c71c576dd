"""What a run has spent, by step and by model."""

from typing import NamedTuple

from squadron_gen.agents.protocol import Usage
from squadron_gen.runtime import addresses
from squadron_gen.runtime.journal.journal import Journal
from squadron_gen.runtime.journal.records import Records
from squadron_gen.runtime.outcome import usage_by_address

UNKNOWN_MODEL = "(an unfinished step's)"


class Spend(NamedTuple):
    """`step` is its path, the same for every round, attempt and turn."""

    step: str
    model: str
    usage: Usage


def spending_in(journal: Journal) -> list[Spend]:
    """A step's whole cost goes to the model that last answered for it."""
    models = {
        record["address"]: model
        for record in journal.every(Records.STEP)
        if (model := record["result"].get("model"))
    }
    sums: dict[tuple[str, str], Usage] = {}
    for address, usage in usage_by_address(journal).items():
        *around, step = addresses.without_counts(address).split("/")
        path = "/".join([*(part for part in around if not part.isdecimal()), step])
        key = path, models.get(address, UNKNOWN_MODEL)
        sums[key] = sums.get(key, Usage()) + usage
    return [Spend(*key, usage) for key, usage in sums.items()]
