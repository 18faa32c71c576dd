"""What a person has done for an agent's step that failed: a message, or the work itself."""

from typing import NamedTuple, cast

from squadron_gen.common.values import Json, JsonMap, as_map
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


def record_help(journal: Journal, step: str, given: Help) -> str:
    """Returns the address of its record."""
    return choices.add_help(journal, step, cast(JsonMap, given._asdict()))


def last_help(journal: Journal, step: str) -> Help | None:
    stored = as_map(choices.last_help(journal, step))
    return Help(**stored) if stored else None  # type: ignore[arg-type]


def agents_failure(journal: Journal, step: str) -> StepRecord | None:
    """The step's last record, voided or not, apart from attempts to finish it by hand."""
    own = (each for each in journal.every(Records.STEP) if each["address"] == step)
    return next(reversed([each for each in own if "by_hand" not in each]), None)
