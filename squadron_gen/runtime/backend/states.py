"""Give Prefect's Completed state a message, for a run that did not all go well."""

from typing import Any, cast

from prefect.client.schemas.objects import State, StateType
from pydantic import PrivateAttr

from squadron_gen.runtime.outcome import Outcome


class _CompletedOutcome(State[Outcome]):
    """Prefect takes a message only from a state that the flow returns.

    Whoever calls the flow gets the outcome out of it. Code in the flow's own body gets
    this, so it has the outcome's attributes too.
    """

    _outcome: Outcome = PrivateAttr()

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            return super().__getattr__(name)  # type: ignore[misc]
        return getattr(self._outcome, name)


def completed_with_message(outcome: Outcome) -> Outcome:
    state = _CompletedOutcome(
        type=StateType.COMPLETED,
        message=outcome.note,
        data=outcome,
    )
    state._outcome = outcome
    return cast(Outcome, state)
