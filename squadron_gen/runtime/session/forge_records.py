"""The records by which a run and whoever watches its forge tell each other things.

All of this is stored data.
"""

from typing import Literal, NamedTuple

from squadron_gen.forge.settings import ForgeKind, Location
from squadron_gen.forge.values import Trigger, User
from squadron_gen.runtime.journal.journal import Journal
from squadron_gen.runtime.journal.records import Addressed, Kind, Numbered, Records
from squadron_gen.runtime.values import addresses

Awaited = Literal["checks", "answer"]


class TriggerRecord(Numbered):
    event: str
    number: int
    # By the forge's clock.
    happened: float
    user_id: int
    login: str
    body_digest: str


class AwaitRecord(Addressed):
    step: str
    awaits: Awaited
    forge: ForgeKind
    url: str
    repository: str
    number: int
    commit: str


# The event on the forge that started the run.
TRIGGER = Kind[TriggerRecord]("trigger")
# The pull request and commit that a step waits on.
AWAIT = Kind[AwaitRecord]("await")


def record_trigger(journal: Journal, trigger: Trigger) -> None:
    """Call before the run's first pass can begin."""
    journal.put(
        TRIGGER,
        1,
        event=trigger.event,
        number=trigger.number,
        happened=trigger.at,
        user_id=trigger.by.id,
        login=trigger.by.login,
        body_digest=trigger.body_digest,
    )


def trigger_of(journal: Journal) -> Trigger | None:
    """None for a run that nothing on the forge started."""
    if not (record := journal.get(TRIGGER, 1)):
        return None
    by = User(record["user_id"], record["login"])
    return Trigger(
        record["event"], record["number"], record["happened"], by, record["body_digest"]
    )


class ForgeWait(NamedTuple):
    """A step that cannot go on until something happens to a pull request or an issue."""

    # Its address.
    step: str
    awaits: Awaited
    location: Location
    number: int
    # Empty for a question of the run's own, which only a comment answers.
    commit: str


def record_wait(journal: Journal, wait: ForgeWait) -> None:
    journal.put(
        AWAIT,
        addresses.sub_address(wait.step, f"await-{wait.commit or wait.number}"),
        step=wait.step,
        awaits=wait.awaits,
        forge=wait.location.kind,
        url=wait.location.url,
        repository=wait.location.repository,
        number=wait.number,
        commit=wait.commit,
    )


def open_waits(journal: Journal) -> list[ForgeWait]:
    """Those of steps that have neither a result nor a decision yet."""
    latest = {record["step"]: record for record in journal.current(AWAIT).values()}
    return [
        ForgeWait(
            step,
            record["awaits"],
            Location(record["forge"], record["url"], record["repository"]),
            record["number"],
            record["commit"],
        )
        for step, record in latest.items()
        if not (journal.get(Records.STEP, step) or journal.get(Records.DECISION, step))
    ]
