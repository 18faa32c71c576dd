"""Read slice plans, task lists and the status that they add up to."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from squadron_gen.lifecycle.documents import front_matter
from squadron_gen.lifecycle.markdown import headings, own_lines

_SKIPPED = re.compile(
    "[*_]*(future work|implementation order|notes|parent document)", re.IGNORECASE
)
_ENTRY = re.compile(r"\s*\d+[.)]\s+\[([^\]]?)\]\s*(.*)")
# With no index, a bullet is more likely a checklist's item than a slice.
_BULLET = re.compile(r"\s*[-*+]\s+\[([^\]]?)\]\s*([*_]*\s*\((\d+)\).*)")
_INDEXED = re.compile(r"\*\*\s*\((\d+)\)\s*((?!\*\*)\S.*?)\*\*(.*)")
_UNINDEXED = re.compile(r"\*\*(.+?)\*\*(.*)")
# An index in parentheses that begins a list item, a heading, a table's row or a line.
_LIKE_ENTRY = re.compile(r"\W*(?:\d+[.)]\W+)?(?:[xX]\]\W*)?\((\d+)\)")
_TASK = re.compile(r"\s*(?:[-*+]|\d+[.)])\s+\[([\sxX/-]?)\](\s|$)")

_BOXES = {"": "not_started", "x": "complete", "~": "deprecated"}
_SPELLINGS = {
    "complete": ("complete", "completed", "done"),
    "in_progress": ("in_progress", "active"),
    "not_started": ("not_started", "ready", "pending", "planned"),
    "deferred": ("deferred",),
    "deprecated": ("deprecated",),
}


@dataclass(frozen=True)
class PlanEntry:
    """A line of a slice plan. `status` is what its box says."""

    index: int
    name: str
    description: str
    status: str


def read_plan(text: str) -> list[PlanEntry]:
    """A plan's entries by index. ValueError for a line that only looks like one."""
    entries: list[PlanEntry] = []
    unindexed = 0
    for number, item in _entry_lines(text):
        if found := _INDEXED.search(item[2]):
            index, name, rest = int(found[1]), found[2], found[3]
        elif re.match(r"\W*\(\d+\)", item[2]):
            raise ValueError(
                f"line {number}: write the index and name together in bold, as in "
                "`1. [ ] **(142) Name**`"
            )
        elif found := _UNINDEXED.match(item[2]):
            unindexed += 1
            index, name, rest = unindexed, found[1], found[2]
        else:
            continue
        description = re.sub(r"^\s*[—–:-]+", "", rest).strip()
        if not (status := _BOXES.get(item[1].strip().lower())):
            raise ValueError(f"line {number}: write [ ], [x] or [~], not [{item[1]}]")
        entries.append(PlanEntry(index, " ".join(name.split()), description, status))
    return sorted(entries, key=lambda entry: entry.index)


def _entry_lines(text: str) -> Iterator[tuple[int, re.Match[str]]]:
    """A bullet that repeats a slice's index only refers to that slice."""
    lines = list(_slice_lines(text))
    numbered = (item for _, line in lines if (item := _ENTRY.match(line)))
    taken = {int(found[1]) for item in numbered if (found := _INDEXED.search(item[2]))}
    for number, line in lines:
        if item := _ENTRY.match(line):
            yield number, item
        elif (item := _BULLET.match(line)) and int(item[3]) not in taken:
            taken.add(int(item[3]))
            yield number, item


def unread_lines(text: str) -> dict[int, str]:
    """By number, the lines that look like a slice which `read_plan` does not have."""
    known = {entry.index for entry in read_plan(text)}
    unread = {}
    for number, line in _slice_lines(text):
        if item := _ENTRY.match(line):
            is_lost = not (_INDEXED.search(item[2]) or _UNINDEXED.match(item[2]))
        elif like := _LIKE_ENTRY.match(line):
            is_lost = int(like[1]) not in known
        else:
            is_lost = False
        if is_lost:
            unread[number] = line.strip()
    return unread


def _slice_lines(text: str) -> Iterator[tuple[int, str]]:
    """The numbered lines of the sections that may list slices."""
    body = front_matter.body(text)
    first = text.count("\n") - body.count("\n") + 1
    lines = own_lines(body)
    titles = headings("\n".join(lines), deepest=3)
    skipping = False
    for number, line in enumerate(lines, first):
        if title := titles.get(number - first):
            skipping = bool(_SKIPPED.match(title))
        if not skipping:
            yield number, line


def status_named(word: str) -> str:
    """The status that a document's spelling means, or `degraded`."""
    word = re.sub(r"[\s-]+", "_", word.strip().lower())
    return next((name for name, ways in _SPELLINGS.items() if word in ways), "degraded")


def status_of_tasks(texts: Iterable[str]) -> str:
    ticks = [
        item[1].lower() == "x"
        for text in texts
        for line in own_lines(front_matter.body(text))
        if (item := _TASK.match(line))
    ]
    if not any(ticks):
        return "not_started"
    return "complete" if all(ticks) else "in_progress"


def slice_status(box: str, design: str | None, tasks: str | None) -> str:
    """One status from the plan's, the design's and the task files', where they exist."""
    if box == "deprecated":
        return box
    if design in ("deprecated", "deferred"):
        return design
    return tasks or design or box
