"""A call that waits for a person, and what it came to. Journals hold both."""

from typing import TypedDict

from squadron_gen.common.values import JsonMap

# The keys that a paused step's progress has beside the agent's own: the calls whose
# results the agent has yet to get, and the call to make in place of asking the agent.
ANSWERED, APPROVED = "answered", "approved"


class PendingCall(TypedDict):
    # The name of the tool's declaration, and the name that the agent called.
    source: str
    tool: str
    arguments: JsonMap


class AnsweredCall(PendingCall):
    text: str
    is_error: bool
