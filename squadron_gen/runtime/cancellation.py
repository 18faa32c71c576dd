"""Stop a container's steps from starting, the same way each time it is replayed."""

import math
import time
from collections.abc import Iterator

from squadron_gen.runtime.journal.records import ContainerRecord


class Cancellation:
    """Stands around one attempt of a container.

    Which steps a failure or a timeout keeps from starting depends on timing, so the
    attempt's record lists them, and a replay of a finished attempt follows the list.
    So it does with the steps that were left waiting when the attempt ended.
    """

    def __init__(
        self,
        address: str,
        outer: "Cancellation | None",
        record: ContainerRecord | None,
        timeout: float | None,
    ) -> None:
        self.address, self.outer, self.record = address, outer, record
        self.deadline = time.time() + timeout if timeout else math.inf
        self.failing = False
        self.refused: set[str] = set(record["refused"]) if record else set()
        self.waited: set[str] = set(record["waited"]) if record else set()

    @property
    def timed_out(self) -> bool:
        return (
            bool(self.record["timed_out"])
            if self.record
            else time.time() >= self.deadline
        )

    def outwards(self) -> Iterator["Cancellation"]:
        cancellation: Cancellation | None = self
        while cancellation:
            yield cancellation
            cancellation = cancellation.outer

    def refusing(self, address: str, *, has_records: bool) -> "Cancellation | None":
        """The fence, this or one around it, that keeps a step from starting."""
        # What was journaled did start, whatever has happened since.
        settled = has_records
        for cancellation in self.outwards():
            if cancellation.record:
                settled = True
                if address in cancellation.refused:
                    return cancellation
            elif not settled and (cancellation.failing or cancellation.timed_out):
                cancellation.refused.add(address)
                return cancellation
        return None
