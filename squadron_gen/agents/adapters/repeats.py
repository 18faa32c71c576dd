"""Notice an agent that keeps making the same tool calls with the same results."""

from collections import Counter

from squadron_gen.agents.failures import excerpt
from squadron_gen.agents.protocol import AgentError

ADVICE = (
    "You have made this same call several times, and its result has not changed. "
    "Try something else, or give your final reply. If you go on you will be stopped."
)
# Calls in a row that bring nothing new. A few are fine: an agent may be polling.
_BEFORE_ADVICE = 5
_BEFORE_STOP = 15


class RepeatDetector:
    """The calls of one step. Any new call or new result starts the count again."""

    def __init__(self) -> None:
        self._seen: set[int] = set()
        self._recent: Counter[int] = Counter()

    def add(self, name: str, arguments: str, result: str) -> bool:
        """Whether the agent should be given ADVICE. Raises AgentError to stop it."""
        key = hash((name, arguments, result))
        if key not in self._seen:
            self._seen.add(key)
            self._recent.clear()
            return False
        self._recent[key] += 1
        idle, times = self._recent.total(), self._recent[key]
        if idle >= _BEFORE_STOP and times >= 3:
            raise AgentError(
                f"the agent was stopped after {idle} calls in a row that repeated "
                f"earlier ones with the same results, the last being "
                f"{name} {excerpt(arguments, 200)}"
            )
        return idle >= _BEFORE_ADVICE and times >= 2
