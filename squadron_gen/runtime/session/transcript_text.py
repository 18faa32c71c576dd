"""Lay a transcript out as text, for a terminal and for Prefect's page of the run."""

from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import NamedTuple

from squadron_gen.agents.protocol import Usage
from squadron_gen.runtime.journal.records import Entry, usage_from_json
from squadron_gen.runtime.session.executions import ExecutionLog
from squadron_gen.runtime.values.result import shorten

_STREAMS = ("stdout", "stderr")
# What a step was told and what it answered are always whole.
_MAY_BE_CUT = (*_STREAMS, "call", "result")
_MOST_LINES, _MOST_CHARACTERS = 20, 2_000
_TITLES = {"system": "system prompt", "session": "to open its session"}


class Block(NamedTuple):
    title: str
    body: str = ""
    is_error: bool = False
    is_cut: bool = False


def blocks(execution: ExecutionLog, start: int = 0, *, full: bool) -> Iterator[Block]:
    """For its entries from the number `start` on."""
    said = execution.last("message").get("text", "").strip()
    entries = sorted(execution.entries[start:], key=lambda entry: entry["at"])
    for entry in _joined(entries):
        kind = entry["kind"]
        if kind == "end" and (reply := entry.get("reply", "").strip()) not in (
            "",
            said,
        ):
            yield Block("reply" if "usage" in entry else "output", reply)
        block = _block(entry)
        if kind in _MAY_BE_CUT and not full and (cut := _cut(block.body)) != block.body:
            block = block._replace(body=cut, is_cut=True)
        yield block


def _joined(entries: Iterable[Entry]) -> Iterator[Entry]:
    """Each stream of a command in one piece, however the two took turns."""
    for is_output, group in groupby(entries, lambda entry: entry["kind"] in _STREAMS):
        if not is_output:
            yield from group
            continue
        pieces = list(group)
        for stream in _STREAMS:
            if own := [entry for entry in pieces if entry["kind"] == stream]:
                yield {**own[-1], "text": "".join(entry["text"] for entry in own)}


def _block(entry: Entry) -> Block:
    kind, text = entry["kind"], entry.get("text", "").rstrip("\n")
    match kind:
        case "command":
            given = [f"{n} = {value}" for n, value in entry.get("values", {}).items()]
            given += [f"input = {entry['input']}"] if "input" in entry else []
            return Block(kind, "\n".join([text, *(f"where {each}" for each in given)]))
        case "agent":
            through = f" through {entry['adapter']}" if "adapter" in entry else ""
            return Block(f"asking {entry.get('model') or 'the default model'}{through}")
        case "attempt":
            return Block(f"attempt {entry['number']}")
        case "call" | "result":
            is_error = entry.get("is_error", False)
            title = f"{'error' if is_error else kind} {entry.get('tool', '')}"
            return Block(title.strip(), text, is_error)
        case "end":
            usage = usage_from_json(entry.get("usage", {}))
            title = entry["status"] + (f", {spent(usage)}" if usage != Usage() else "")
            return Block(title, entry.get("error", ""), entry["status"] == "failed")
    rest = " (the rest was not kept)" if entry.get("is_cut") else ""
    return Block(_TITLES.get(kind, kind) + rest, text)


def _cut(text: str) -> str:
    lines, kept = text.split("\n"), _MOST_LINES // 2
    if len(lines) > _MOST_LINES + 1:
        gap = f"[... {len(lines) - _MOST_LINES:,} lines left out ...]"
        brief = "\n".join([*lines[:kept], gap, *lines[-kept:]])
        if len(brief) <= _MOST_CHARACTERS:
            return brief
    return shorten(text, _MOST_CHARACTERS)


def spent(usage: Usage) -> str:
    tokens = f"{usage.input_tokens:,} tokens in, {usage.output_tokens:,} out"
    unpriced = f" plus unpriced {', '.join(usage.unpriced)}" if usage.unpriced else ""
    return f"{tokens}, ${usage.cost_usd:.4f}{unpriced}"


def indented(body: str) -> str:
    """Deeper than any title, so that an agent's text cannot pass for one."""
    return "    " + body.replace("\n", "\n    ")
