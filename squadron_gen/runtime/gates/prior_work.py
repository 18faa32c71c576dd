"""Sum up the work that comes before a point in a run, which is what a yes there covers."""

from dataclasses import dataclass

from squadron_gen.common.values import Json
from squadron_gen.runtime.fingerprints import fingerprint
from squadron_gen.runtime.journal.records import GateRecord, StepRecord


@dataclass
class PriorWork:
    """A sum of hashes, so that the order in which branches end makes no difference.

    Gates' records hold it, so what goes into it is stored data.
    """

    total: int = 0
    # When its newest record was written.
    latest: float = 0
    # The ids of the Prefect task runs that whatever comes next follows, or has read.
    task_runs: frozenset[str] = frozenset()

    def add(self, address: str, value: Json) -> None:
        self.total += int(fingerprint([address, value]), 16)

    def add_step(self, record: StepRecord) -> None:
        # By its nonce: a step that is done again is new work, whatever it printed.
        self.add(record["address"], record["nonce"])
        self.latest = max(self.latest, record["at"])
        if task_run := record.get("task_run"):
            self.task_runs = frozenset([task_run])

    def join(self, branch: "PriorWork") -> None:
        self.total += branch.total
        self.latest = max(self.latest, branch.latest)

    def since(self, earlier: "PriorWork") -> "PriorWork":
        return PriorWork(self.total - earlier.total, self.latest)

    @property
    def digest(self) -> str:
        return f"{self.total:x}"

    def is_covered_by(self, gate: GateRecord) -> bool:
        """Whether this is the work that came before the gate when it asked."""
        if "covers" in gate:
            return gate["covers"] == self.digest
        # An earlier release's record has only its time to go by.
        return self.latest <= gate["at"]
