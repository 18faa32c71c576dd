"""What a person has done for an agent's step that failed: a message, or the work itself."""

from typing import Any, NamedTuple, cast

from squadron_gen.common.hashing import fingerprint
from squadron_gen.common.values import Json, JsonMap
from squadron_gen.runtime.journal import choices
from squadron_gen.runtime.journal.journal import Journal
from squadron_gen.runtime.journal.records import Records, StepRecord

# In the notes of a failed result: the progress from which its agent can go on.
CONVERSATION = "conversation"


class Help(NamedTuple):
    """Stored data. With no `message`, the person has finished the step."""

    # That of the step's address when it failed. The help is for the next one.
    generation: int
    by: str | None
    message: str | None = None
    output: str | None = None
    # For a run with a clone of its own: the person's work, as a patch in base64.
    patch: str | None = None
    # The `writes` of each other step that was finished in the same files.
    shared_with: list[Json] | None = None
    # Of `Trust.help_statement`.
    signature: str | None = None

    @property
    def kind(self) -> str:
        return "continue" if self.message else "done"

    @property
    def digest(self) -> str:
        """Of all that it says. Signatures and addresses hold it, so it is stored data."""
        said: list[Json] = [self.generation, self.by, self.message, self.output]
        return fingerprint([*said, self.patch, self.shared_with])


class TakenHelp(NamedTuple):
    """Stored data, for `audit`: help that a run has used, and on whose word."""

    step: str
    kind: str
    by: str | None
    # Where the pipeline limits who may approve. An approver's own help needs no other.
    approved_by: str | None = None
    # "signature" or "forge", if one of them proves `approved_by`.
    verified_by: str | None = None


def record_help(journal: Journal, step: str, given: Help) -> str:
    """Returns the address of its record."""
    return choices.add_help(journal, step, cast(JsonMap, given._asdict()))


def helps_for(journal: Journal, step: str) -> list[Help]:
    """Latest first."""
    stored: list[Any] = choices.helps_for(journal, step)
    return [Help(**each) for each in reversed(stored)]


def record_taken(journal: Journal, given: Help, taken: TakenHelp) -> None:
    choices.take_help(journal, taken.step, given.digest, cast(JsonMap, taken._asdict()))


def taken_helps(journal: Journal) -> list[tuple[float, TakenHelp]]:
    """Each with its time, oldest first."""
    stored: list[tuple[float, Any]] = choices.taken_helps(journal)
    return [(at, TakenHelp(**each)) for at, each in stored]


def agents_failure(journal: Journal, step: str) -> StepRecord | None:
    """The step's last record, voided or not, of those in which its agent was at work."""
    own = [
        each
        for each in journal.every(Records.STEP)
        if each["address"] == step and not each.keys() & {"by_hand", "help_refused"}
    ]
    return own[-1] if own else None
