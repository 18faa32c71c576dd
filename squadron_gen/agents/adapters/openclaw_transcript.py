"""Read what OpenClaw did from its own record of a session. It prints only the end."""

import json
import sqlite3
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import zstandard

from squadron_gen.agents.adapters.program import content_text
from squadron_gen.agents.protocol import AgentEvent
from squadron_gen.common.values import JsonMap, map_at, maps_at, text_at

_NEW_ROWS = (
    "SELECT rowid, event_json, event_zstd FROM transcript_events "
    "WHERE rowid > ? ORDER BY rowid"
)


class SessionStore:
    """The messages that have been added to a state folder since it was last read."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._last_rows: dict[Path, int] = {}

    def read(self) -> Iterator[JsonMap]:
        for path in self._folder.glob("agents/*/agent/openclaw-agent.sqlite"):
            address = f"{path.as_uri()}?mode=ro"
            try:
                with closing(sqlite3.connect(address, uri=True, timeout=0)) as store:
                    last = self._last_rows.get(path, 0)
                    rows = store.execute(_NEW_ROWS, [last]).fetchall()
            except sqlite3.OperationalError:
                # It is being set up or written, and will be read next time.
                continue
            for row, plain, packed in rows:
                self._last_rows[path] = row
                text = plain or zstandard.decompress(packed)
                if message := map_at(json.loads(text), "message"):
                    yield message


def events_of(message: JsonMap) -> Iterator[AgentEvent]:
    if message.get("role") == "toolResult":
        yield AgentEvent(
            "result",
            content_text(message.get("content")),
            text_at(message, "toolName"),
            text_at(message, "toolCallId"),
            bool(message.get("isError")),
        )
    elif message.get("role") == "assistant":
        for part in maps_at(message, "content"):
            if part.get("type") == "toolCall":
                arguments = json.dumps(part.get("arguments"), ensure_ascii=False)
                tool, key = text_at(part, "name"), text_at(part, "id")
                yield AgentEvent("call", arguments, tool, key)
            elif text := text_at(part, "text"):
                yield AgentEvent("message", text)
