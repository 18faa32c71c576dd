"""A call that waits for a person, and what it came to. Journals hold both."""

from typing import Any, TypedDict

from squadron_gen.common.values import JsonMap

# The keys that a paused step's progress has beside the agent's own: the calls whose
# results the agent has yet to get, and the call to make in place of asking the agent.
_ANSWERED, _APPROVED = "answered", "approved"


class PendingCall(TypedDict):
    # The name of the tool's declaration, and the name that the agent called.
    source: str
    tool: str
    arguments: JsonMap


class AnsweredCall(PendingCall):
    text: str
    is_error: bool


def answered_in(progress: Any) -> list[AnsweredCall]:
    return list((progress or {}).get(_ANSWERED, ()))


def with_answered(progress: Any, calls: list[AnsweredCall]) -> Any:
    return {**(progress or {}), _ANSWERED: calls} if calls else progress


def approved_in(progress: Any) -> PendingCall | None:
    call: PendingCall | None = (progress or {}).get(_APPROVED)
    return call


def approving(call: PendingCall) -> Any:
    """The progress with which a task makes this call, and does nothing else."""
    return {_APPROVED: call}
