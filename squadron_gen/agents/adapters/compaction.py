"""Keep a conversation within its model's context window.

When a conversation reaches 85% of its model's context window, or the provider says that
it has overflowed, the SDK adapters make room. They drop old tool results, then shorten
the latest ones, and then replace the conversation with the model's summary. The step's
task is always kept, and the log says what was done. A task that cannot fit by itself
fails the step. Claude Code, Codex and OpenClaw manage their own context.
"""

import json
from collections.abc import Callable
from dataclasses import replace

from squadron_gen.agents.adapters.conversation import Conversation, as_prose
from squadron_gen.agents.adapters.model_api import ModelApi
from squadron_gen.agents.extraction import without_reasoning
from squadron_gen.agents.failures import ContextOverflow, Truncated, excerpt
from squadron_gen.agents.protocol import AgentError

_DROPPED = "[This result was dropped to make room. Call again if you need it.]"
_SHORTENED = "\n[The middle of this result was left out to make room.]"
_SUMMARISE = (
    "Above is part of the record of a task that you are in the middle of. It is about "
    "to be discarded. Write the notes that you will need to carry on: what was asked "
    "and agreed, what is done, which files were changed, what you learnt and what is "
    "left. Take in any earlier notes. Reply with the notes alone."
)
_CARRY_ON = (
    "\n\nThe conversation so far was replaced by your notes on it, which follow. "
    "Carry on with the task above, without redoing what is done.\n<notes>\n{}\n</notes>"
)
# Shares of the window. Room is made in large steps, since each one empties the cache.
_NEARLY_FULL, _TARGET = 0.85, 0.6
_LATEST_RESULTS, _WORTH_A_SUMMARY, _PIECE, _NOTES = 0.25, 0.1, 0.5, 0.1


class Compactor:
    """Drops old tool results, shortens the latest, and then summarises."""

    def __init__(
        self, api: ModelApi, conversation: Conversation, ask: Callable[[str], str]
    ) -> None:
        self._api, self._conversation, self._ask = api, conversation, ask
        self._fixed = len(api.instructions) + len(json.dumps(api.tools))
        self._tokens_per_character = 0.25

    def measured(self, tokens: int) -> None:
        """Learn from the server's count for the messages as they stand."""
        self._tokens_per_character = min(max(tokens / self._size(), 0.15), 1)

    def before_call(self) -> None:
        if (window := self._api.window) and self._tokens() > window * _NEARLY_FULL:
            self._shrink(window, "is nearly full", must=False)

    def after(self, overflow: ContextOverflow) -> None:
        """Make room, or raise AgentError."""
        window = overflow.window or min(self._api.window or 10**9, self._tokens())
        self._api.window = window
        # OpenRouter counts the output that is asked for.
        if (asked := self._api.request.max_output_tokens or 0) > window // 2:
            self._api.request = replace(self._api.request, max_output_tokens=asked // 2)
            self._api.request.log(
                f"The context window has overflowed, so at most {asked // 2} tokens of output are asked for"
            )
            return
        before = self._size()
        self._tokens_per_character = max(self._tokens_per_character, window / before)
        self._shrink(window, "has overflowed", must=True)
        if self._size() >= before:
            raise AgentError(
                f"the task itself does not fit the model's context window: {overflow}"
            )

    def _size(self) -> int:
        return self._fixed + sum(len(as_prose(m)) for m in self._conversation.messages)

    def _tokens(self) -> int:
        return int(self._size() * self._tokens_per_character)

    def _shrink(self, window: int, state: str, *, must: bool) -> None:
        conversation = self._conversation
        characters = window / self._tokens_per_character
        messages, before = conversation.messages, self._size()
        replies = [n for n, each in enumerate(messages) if each["role"] == "assistant"]
        latest = max(replies, default=0)

        def report(what: str) -> None:
            self._api.request.log(f"The context window {state}, so {what}")

        if count := self._cut_results(range(latest), len(_DROPPED), lambda _: _DROPPED):
            report(f"{count} old tool results were dropped")
        if self._size() > characters * _TARGET:
            calls = as_prose(messages[latest]).count("[calls ") or 1
            most = max(int(characters * _LATEST_RESULTS / calls), 200)
            if self._cut_results(
                range(latest, len(messages)),
                most + 2 * len(_SHORTENED),
                lambda text: excerpt(text, most) + _SHORTENED,
            ):
                report("the latest tool results were shortened")
        rest = self._size() - self._fixed - len(as_prose(messages[conversation.task]))
        is_last_resort = must and self._size() >= before and len(messages) > 1
        if is_last_resort or (
            self._size() > characters * _TARGET and rest > characters * _WORTH_A_SUMMARY
        ):
            report("the conversation is being summarised")
            notes = self._summary(characters)
            conversation.replace([conversation.question(_CARRY_ON.format(notes))], 0)

    def _cut_results(self, places: range, over: int, cut: Callable[[str], str]) -> int:
        """Returns how many results were longer than `over`."""
        count = 0

        def change(text: str) -> str:
            nonlocal count
            count += len(text) > over
            return cut(text) if len(text) > over else text

        messages = [
            self._api.change_results(message, change) if place in places else message
            for place, message in enumerate(self._conversation.messages)
        ]
        if count:
            self._conversation.replace(messages, self._conversation.task)
        return count

    def _summary(self, characters: float) -> str:
        """Made piece by piece, since the whole is more than the model can read."""
        record = "\n\n".join(map(as_prose, self._conversation.messages))
        notes, length = "", int(characters * _PIECE)
        while record:
            earlier = f"<earlier-notes>\n{notes}\n</earlier-notes>\n" if notes else ""
            piece = f"<record>\n{record[:length]}\n</record>\n\n"
            try:
                written = self._ask(earlier + piece + _SUMMARISE)
            except Truncated as long:
                written = long.text
            except ContextOverflow as overflow:
                if (length := length // 2) < len(_SUMMARISE):
                    message = (
                        f"the context window has no room for a summary: {overflow}"
                    )
                    raise AgentError(message) from None
                continue
            if not (written := without_reasoning(written).strip()):
                raise AgentError("the context window is full, and the summary is empty")
            notes, record = excerpt(written, int(characters * _NOTES)), record[length:]
        return notes
