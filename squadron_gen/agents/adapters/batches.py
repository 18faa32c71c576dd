"""The tool calls of one model message, which a wait for a person can interrupt."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import astuple, dataclass, field

from squadron_gen.agents.adapters.model_api import ToolCall
from squadron_gen.agents.tools.built_in import ToolResult
from squadron_gen.common.values import JsonMap, maps_at, text_at

ALTERED = ToolResult(
    "This call was not made. Its arguments held a secret, which was not kept while "
    "the step waited for a person.",
    failed=True,
)


@dataclass
class ToolCallBatch:
    """`results` are those of the first calls. The rest are yet to be made."""

    calls: Sequence[ToolCall] = ()
    results: list[ToolResult] = field(default_factory=list)
    # Those that were masked when they were stored, and are not what the model sent.
    altered: list[ToolCall] = field(default_factory=list)

    @classmethod
    def restored(cls, state: JsonMap) -> "ToolCallBatch":
        calls, altered = [], []
        for each in maps_at(state, "calls"):
            call = ToolCall(*(text_at(each, k) for k in ("id", "name", "arguments")))
            calls.append(call)
            altered += [call] if each["digest"] != _digest(call) else []
        results = [
            ToolResult(text_at(each, "text"), bool(each["failed"]))
            for each in maps_at(state, "results")
        ]
        return cls(calls, results, altered)

    def stored(self) -> JsonMap:
        calls = [
            {**vars(call), "digest": "" if call in self.altered else _digest(call)}
            for call in self.calls
        ]
        results: list[JsonMap] = [
            {"text": r.text, "failed": r.failed} for r in self.results
        ]
        return {"calls": calls, "results": results}


def _digest(call: ToolCall) -> str:
    return hashlib.sha256(json.dumps(astuple(call)).encode()).hexdigest()
