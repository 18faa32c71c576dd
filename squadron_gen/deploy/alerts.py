"""Work out a deployment's alerts, from its `deploy.notify` and `--notify`."""

from collections.abc import Collection, Iterator
from math import ceil
from typing import NamedTuple

from prefect.client.orchestration import SyncPrefectClient

from squadron_gen.common.durations import describe_duration
from squadron_gen.common.values import JsonMap, as_text
from squadron_gen.deploy.automations import (
    FAILURE,
    LATE,
    NEEDS_PERSON,
    NOBODY,
    WITHOUT_GATES,
    Rule,
    find_receiver,
)
from squadron_gen.deploy.tags import ALERTS_IN_FILE, names_receiver
from squadron_gen.project.programs import Program

_LATE_SECONDS = 600
# Prefect looks for a missing event no sooner.
_LEAST_SECONDS = 10


class Alerts(NamedTuple):
    """Each block is as the user wrote it."""

    gates: str | None = None
    failures: str | None = None
    # In seconds. With 0, a late run makes no alert.
    late: int = 0

    def rules(self, client: SyncPrefectClient) -> set[Rule]:
        """Raises UserError unless each block can be sent to."""
        gates = find_receiver(client, self.gates)
        failures = find_receiver(client, self.failures)
        rules = {Rule(NEEDS_PERSON, gates)} if gates else set()
        if failures:
            rules.add(Rule(FAILURE, failures))
        if failures and not gates:
            rules.add(Rule(WITHOUT_GATES, failures))
        if self.late and (receiver := failures or gates):
            rules.add(Rule(LATE, receiver, self.late))
        return rules

    def describe(self, name: str) -> Iterator[str]:
        """For the plan of the deployment with this name."""
        subjects: dict[str, list[str]] = {}
        for block, subject in (self.gates, "gates"), (self.failures, "failures"):
            if block:
                subjects.setdefault(block, []).append(subject)
        for block, own in subjects.items():
            line = f'alert   "{block}" of the {" and ".join(own)} of {name}'
            if self.late and block == (self.failures or self.gates):
                line += f", and of a run that is {describe_duration(self.late)} late"
            yield line
        if not subjects:
            yield f"alert   nobody of the gates and failures of {name}"


def alerts_of(
    program: Program, option: str | None, earlier_tags: Collection[object]
) -> Alerts | None:
    """`option` is that of `--notify`. With None, the deployment keeps what it has."""
    stated: JsonMap = dict(program.deploy.get("notify", {}))
    if option:
        stated |= {"gates": option, "failures": option}
    elif not names_receiver(program):
        # Alerts that the file gave go when they are taken out of it.
        return Alerts() if ALERTS_IN_FILE in earlier_tags else None
    blocks = (as_text(stated.get(key, NOBODY)) for key in ("gates", "failures"))
    gates, failures = (None if block == NOBODY else block for block in blocks)
    late = stated.get("late", _LATE_SECONDS)
    seconds = max(_LEAST_SECONDS, ceil(late)) if isinstance(late, int | float) else 0
    return Alerts(gates, failures, seconds)
