"""What a step came to."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TypedDict

from squadron_gen.agents.protocol import Turn, Usage
from squadron_gen.common.values import (
    ABSENT,
    Absent,
    Json,
    Piped,
    as_parsed,
    dig,
)
from squadron_gen.lifecycle.records import Review
from squadron_gen.lifecycle.reviews.verdicts import Verdict
from squadron_gen.lifecycle.serialisation import from_json

COMPLETED = "completed"
FAILED = "failed"
SKIPPED = "skipped"
WAITING = "waiting_approval"
# The note on a command whose stdout was not UTF-8.
LOSSY = "lossy"
# The note on the failure of a `fail` step, and of the containers that it ends.
DELIBERATE = "deliberate"


def schema_advice(path: str) -> str:
    schema = json.dumps(_holding(path.split(".")), ensure_ascii=False)
    return f"to require it of the agent, give that step `schema: {schema}`"


def _holding(keys: list[str]) -> Json:
    if not keys:
        return {}
    key, inner = keys[0], _holding(keys[1:])
    if key.isdecimal():
        return {"type": "array", "minItems": int(key) + 1, "items": inner}
    if keys == ["length"]:
        return {"type": "array"}
    return {"type": "object", "required": [key], "properties": {key: inner}}


class CommandData(TypedDict, total=False):
    text: str
    # The shell variables that the text reads.
    values: dict[str, str]
    input: str


class Observer:
    """Is told what is wrong with a result, when a step reads it."""

    def warn(self, fault: str) -> None:
        """The step can go on."""

    def fail(self, fault: str) -> None:
        """The step must not run."""

    def lacks(self, path: str) -> None:
        """The step needs a field that the output does not have."""


@dataclass(frozen=True)
class Result:
    """A step's result. Everything is ABSENT for a step that has not been reached.

    It has `output`, `stdout`, `stderr`, `exit_code`, `status`, `error`, `approved`,
    `verdict` and so on. `get("a.b")` reads into the output.
    """

    status: str | Absent = ABSENT
    output: Json = ABSENT
    stdout: str | Absent = ABSENT
    stderr: str | Absent = ABSENT
    exit_code: int | Absent = ABSENT
    error: str | Absent = ABSENT
    # In milliseconds.
    duration: int | Absent = ABSENT
    child_session_key: str | Absent = ABSENT
    # The id of the model that answered.
    model: str | Absent = ABSENT
    usage: Usage = field(default_factory=Usage)
    # A dispatch's exchange, for the next one to continue from.
    turn: Turn | None = None
    # What later steps are to know of it: a verdict, a review, a summary and so on.
    notes: Mapping[str, Json] = field(default_factory=dict)
    is_approval: bool = False
    # A person said to stop, which no retry or error policy overrides.
    stops_run: bool = False
    # It failed because a gate was rejected, which only a written `onError` overrides.
    is_rejection: bool = False
    address: str = ""
    # In a result that `Run` hands out: the output, with its numbers as they were printed.
    printed: Json = field(default=ABSENT, compare=False, repr=False)
    # The white space that was trimmed from each end of stdout.
    margins: tuple[str, str] = ("", "")
    # It is an agent's reply that no schema has shaped.
    lacks_schema: bool = False
    # On its way to the journal: a command that was too quick to need a transcript.
    command: CommandData | None = None
    # Of a loop: `{item, reason, output}` for each item. Every pass works them out anew.
    passed: Json = field(default=ABSENT, compare=False, repr=False)
    flagged: Json = field(default=ABSENT, compare=False, repr=False)
    observer: Observer = field(default=Observer(), compare=False, repr=False)

    # Without this, `__getitem__` would make it look like an endless sequence.
    __iter__ = None

    def for_reading(self, observer: Observer) -> "Result":
        parsed = self._parsed
        return replace(self, output=parsed, printed=self.output, observer=observer)

    @cached_property
    def _parsed(self) -> Json:
        return as_parsed(self.output)

    @property
    def raw_stdout(self) -> str | Absent:
        """Stdout as it was printed."""
        if self.stdout is ABSENT:
            return ABSENT
        if self.notes.get(LOSSY):
            self.observer.fail("is not UTF-8 text; pass such data through a file")
        return self.stdout.join(self.margins)

    @property
    def piped_stdout(self) -> str | Absent:
        """Stdout exactly as it was printed, for use as the stdin of another command."""
        return ABSENT if (whole := self.raw_stdout) is ABSENT else Piped(whole)

    @property
    def piped(self) -> Json:
        """The output, for use as the stdin of another command. Plain text is unchanged."""
        is_text = isinstance(self.output, str) and self.output == self.stdout
        return self.piped_stdout if is_text else self.printed

    @property
    def approved(self) -> bool | Absent:
        return ABSENT if self.status is ABSENT else self.is_approval

    @property
    def comment(self) -> Json:
        """What a person said with their answer to a gate, or ABSENT."""
        return dig(self.output, "comment")

    @property
    def completed(self) -> bool:
        return self.status == COMPLETED

    @property
    def failed(self) -> bool:
        return self.status == FAILED

    @property
    def skipped(self) -> bool | Absent:
        return ABSENT if self.status is ABSENT else self.status == SKIPPED

    @property
    def verdict(self) -> Verdict | None:
        return Verdict(str(name)) if (name := self.notes.get("verdict")) else None

    @property
    def review(self) -> Review | None:
        return from_json(Review, data) if (data := self.notes.get("review")) else None

    @property
    def judgment(self) -> Review | Verdict | None:
        """The step's verdict, together with the review that it came from, if there is one."""
        review, verdict = self.review, self.verdict
        return replace(review, verdict=verdict) if review and verdict else verdict

    def __getitem__(self, path: str) -> Json:
        """As `get`, but a step that reads a field which a completed one lacks fails."""
        value = dig(self.output, path)
        if value is ABSENT and self.status == COMPLETED:
            self.observer.lacks(path)
        return value

    def get(self, path: str, *, warn: bool = False) -> Json:
        """Return the value at a dotted path in the output, or ABSENT if there is none."""
        value = dig(self.output, path)
        if warn and value is ABSENT and self.status == COMPLETED:
            advice = f"; {schema_advice(path)}" if self.lacks_schema else ""
            self.observer.warn(f'has no field "{path}"{advice}')
        return value


# The result of a step that has not been reached. Every field is absent.
NOT_RUN = Result()


def shorten(text: str, most: int) -> str:
    """Both ends of a long text, since a cause is usually at one of them."""
    if len(text) <= most:
        return text
    gap = f" [... {len(text) - most:,} characters left out ...] "
    return text[: most // 2] + gap + text[-(most // 2) :]
