"""How the items of each `each` came out, and what trying the flagged ones again involves."""

from collections.abc import Collection
from dataclasses import dataclass, field

from squadron_gen.common.values import JsonMap, text_at
from squadron_gen.runtime.journal import choices
from squadron_gen.runtime.journal.journal import Journal
from squadron_gen.runtime.values import addresses

NONE_FLAGGED = "this run has no flagged item to try again"


@dataclass
class ItemBatch:
    """One `each` in one pass. Its items go by their addresses."""

    # The digest of the work that came before it.
    work: str
    flagged: list[str] = field(default_factory=list)
    # Those of them at which a person said no.
    rejected: list[str] = field(default_factory=list)
    # For each item that passed, the digest of the work that came before that.
    passed: dict[str, str] = field(default_factory=dict)
    is_over_limit: bool = False


class Batches:
    """An item that had passed when others were tried again is kept as it was.

    An edit to its steps is then no change, and their new work does not reopen its gates.
    """

    def __init__(self, journal: Journal) -> None:
        self.by_address: dict[str, ItemBatch] = {}
        self._kept = choices.kept_items(journal)

    def keeps(self, address: str) -> bool:
        around = addresses.scopes_around(address) if self._kept else ()
        return any(scope[:-1] in self._kept for scope in around)

    def work_before(self, batch: ItemBatch, item: str) -> str | None:
        """The digest that a kept item's gates were asked on, unless more has changed."""
        kept = self._kept.get(item)
        return text_at(kept, "item") if text_at(kept, "each") == batch.work else None

    def to_try_again(
        self, journal: Journal, failed: Collection[str], *, is_asked: bool
    ) -> tuple[list[str], JsonMap]:
        """The addresses to void, and the items to keep. `failed` ended the run.

        Unasked, it is only for an `each` that `max_flagged` stopped, and would stop again.
        """
        again: list[str] = []
        kept: JsonMap = {}
        for each, batch in self.by_address.items():
            items = [i for i in batch.flagged if is_asked or i not in batch.rejected]
            if items and (is_asked or (batch.is_over_limit and each in failed)):
                inside = tuple(f"{item}/" for item in items)
                again += [
                    address
                    for address in journal.work_within(each)
                    # With the tasks of the `each` itself: its bases and its report.
                    if address.startswith(inside) or "/" not in address[len(each) + 1 :]
                ]
                kept |= {
                    item: {"each": batch.work, "item": work}
                    for item, work in batch.passed.items()
                    # Unless it holds items that are tried again.
                    if not any(
                        other.flagged and inner.startswith(f"{item}/")
                        for inner, other in self.by_address.items()
                    )
                }
        return again, kept
