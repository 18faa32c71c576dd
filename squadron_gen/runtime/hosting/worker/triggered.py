"""The label by which a run is told of the event on the forge that started it.

A label is made in the same request as its run, so no crash can leave a run without it.
"""

import json
from typing import NamedTuple

from prefect.client.schemas.objects import FlowRun

from squadron_gen.forge.values import Trigger, User

# Starts the idempotency key of such a run. A subflow inherits its labels, but not that.
STARTED_BY_FORGE = "squadron-forge-"
_LABEL = "squadron.trigger"


class Cause(NamedTuple):
    # Tells the event from all others of its issue.
    key: str
    trigger: Trigger

    @property
    def labels(self) -> dict[str, str]:
        by = {"id": self.trigger.by.id, "login": self.trigger.by.login}
        fields = {"key": self.key, **self.trigger._asdict(), "by": by}
        return {_LABEL: json.dumps(fields)}


def cause_of(run: FlowRun) -> Cause | None:
    """None for a run that nothing on the forge started."""
    if not (run.idempotency_key or "").startswith(STARTED_BY_FORGE):
        return None
    data = json.loads(str(run.labels[_LABEL]))
    trigger = Trigger(
        data["event"],
        data["number"],
        data["at"],
        User(data["by"]["id"], data["by"]["login"]),
        data["body_digest"],
    )
    return Cause(data["key"], trigger)
