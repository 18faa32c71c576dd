"""The messages that an SDK adapter sends: earlier turns, then this step's own."""

import hashlib
import json
from collections.abc import Iterable, Iterator

from squadron_gen.agents.adapters.attachments import split_attachments
from squadron_gen.agents.adapters.model_api import NOTHING, ModelApi
from squadron_gen.agents.protocol import AgentEvent
from squadron_gen.common.values import Json, JsonMap, int_at, maps_at


class Conversation:
    """Signed thinking is valid only after the very messages that it first followed.

    So what is stored has a digest of those, and loses its thinking if that no longer
    matches, as when a secret was masked or a later step has other tools.
    """

    def __init__(self, api: ModelApi) -> None:
        self._api = api
        request = api.request
        self._start = _digest("", [request.model, api.instructions, api.tools])
        self._digest = self._start
        self.earlier: list[JsonMap] = []
        for turn in request.history:
            # One provider's signatures and ids mean nothing to another.
            if turn.state and turn.state["profile"] == request.profile:
                messages = self._restored(turn.state)
            else:
                messages = [
                    {"role": "user", "content": turn.prompt or NOTHING},
                    {"role": "assistant", "content": turn.reply or NOTHING},
                ]
            self.earlier += messages
            self._digest = _digest(self._digest, messages)
        stored: JsonMap = request.progress or {"messages": [self.question()]}
        self.own = self._restored(stored)
        # Whether `own` stands for the earlier turns too, and where the task is in it.
        self._is_whole = bool(stored.get("whole"))
        self.task = int_at(stored, "task") + len(self.earlier)

    @property
    def messages(self) -> list[JsonMap]:
        return self.earlier + self.own

    def question(self, note: str = "") -> JsonMap:
        """The message that puts the task, which goes in the transcript too."""
        request = self._api.request
        text, media = split_attachments(request)
        attached = "".join(f"[{each.name}, {each.mime_type}]\n" for each in media)
        request.record(AgentEvent("prompt", attached + text + note))
        return self._api.question(note)

    def tell(self, message: str) -> None:
        """Add what a person says."""
        self._api.request.record(AgentEvent("prompt", message))
        self.own.append({"role": "user", "content": message})

    def replace(self, messages: list[JsonMap], task: int) -> None:
        """Go on from `messages`, here and in later turns."""
        self.earlier, self._digest, self._is_whole = [], self._start, True
        self.own = list(map(self._api.without_signed_thinking, messages))
        self.task = task

    def stored(self) -> JsonMap:
        whole = {"whole": True, "task": self.task} if self._is_whole else {}
        digest = _digest(self._digest, self.own)
        return {"messages": self.own, "digest": digest, **whole}

    def _restored(self, state: JsonMap) -> list[JsonMap]:
        if state.get("whole"):
            self.earlier, self._digest = [], self._start
        messages = maps_at(state, "messages")
        if state.get("digest") == _digest(self._digest, messages):
            return messages
        return list(map(self._api.without_signed_thinking, messages))


def as_prose(message: JsonMap) -> str:
    """A message of either adapter as text, without its thinking or its images."""
    return f"{message['role']}: " + "\n".join(_texts(message))


def _texts(part: Json) -> Iterator[str]:
    if isinstance(part, str):
        yield part
    elif isinstance(part, list):
        for each in part:
            yield from _texts(each)
    elif isinstance(part, dict):
        if "name" in part:
            arguments = part.get("arguments") or json.dumps(part.get("input"))
            yield f"[calls {part['name']} {arguments}]"
        for key in ("text", "content", "tool_calls", "function"):
            yield from _texts(part.get(key))


def _digest(before: str, parts: Iterable[Json]) -> str:
    for part in parts:
        data = before + json.dumps(part, sort_keys=True)
        before = hashlib.sha256(data.encode()).hexdigest()
    return before
