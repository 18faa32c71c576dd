"""The exceptions that unwind a run."""

from collections.abc import Sequence

from squadron_gen.runtime.values.gate import Gate
from squadron_gen.runtime.values.result import FAILED, Result


class StepFailed(Exception):
    """A step failed. `redo` are the addresses that a resume has to run again."""

    def __init__(self, result: Result, redo: Sequence[str] = ()) -> None:
        super().__init__(result, redo)
        self.result, self.redo = result, redo

    @classmethod
    def because(cls, error: str) -> "StepFailed":
        return cls(Result(FAILED, error=error))

    def __str__(self) -> str:
        return str(self.result.error)

    def __repr__(self) -> str:
        return str(self)


class Waiting(Exception):
    """A branch can go no further for now. In a replay it may have no gate."""

    def __init__(
        self, gates: Sequence[Gate] = (), result: Result | None = None
    ) -> None:
        super().__init__()
        self.gates, self.result = gates, result


class Stopped(Exception):
    """A container lets no more steps start. `by` is its Cancellation."""

    def __init__(self, by: object) -> None:
        super().__init__()
        self.by = by


class Interrupted(Exception):
    """The whole run is being stopped from outside."""
