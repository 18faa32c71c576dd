"""List the items that an `each` works on."""

import glob
import heapq
import re
from collections.abc import Sequence
from contextlib import suppress
from graphlib import CycleError, TopologicalSorter

from squadron_gen.common.errors import UserError, require_known
from squadron_gen.common.values import Json, as_map, as_text, dig
from squadron_gen.lifecycle import git
from squadron_gen.lifecycle.documents import layout, project, slices
from squadron_gen.lifecycle.git.slice_branches import has_unmerged_work, was_merged
from squadron_gen.lifecycle.records import Slice
from squadron_gen.lifecycle.reviews.verdicts import (
    CONDITIONS,
    Verdict,
    most_severe,
    until_met,
)
from squadron_gen.lifecycle.workspace import Workspace

# The key under which a source says why an item must not be run.
NOT_READY = "not_ready"
_CLOSED = ("complete", "deferred", "deprecated")
_THRESHOLDS = CONDITIONS[:2]


def list_items(
    workspace: Workspace, source: str, subject: str = "", accept: str = _THRESHOLDS[1]
) -> Sequence[Json]:
    """`subject` is a plan, or the pattern of a glob."""
    if source == "glob":
        names = glob.glob(subject, root_dir=workspace.folder, recursive=True)
        return sorted(set(names) - git.ignored(workspace, names))
    require_known("threshold", accept, _THRESHOLDS)
    known = [
        each
        for each in slices.of_plan(workspace, subject)
        if _is_open(workspace, each, source)
    ]
    if source == "unfinished_slices":
        return [_item(workspace, each) for each in known]
    if source == "undesigned_slices":
        return [_item(workspace, each) for each in known if not each.design_file]
    items, undesigned = [], {s.index for s in known if not s.design_file}
    for each in (each for each in known if each.design_file):
        design = _shortfall(workspace, each, "slice", accept)
        tasks = _shortfall(workspace, each, "tasks", accept)
        if source == "slices_needing_tasks":
            is_wanted, fault = bool(tasks), design
        else:
            is_wanted = not was_merged(workspace, each)
            fault = design or tasks or _too_early(workspace, each, undesigned)
        if is_wanted:
            items.append(_item(workspace, each) | ({NOT_READY: fault} if fault else {}))
    return [items[position] for position in dependency_order(items)]


def key_of(item: Json) -> str:
    """What reports call an item, and what other items' `dependencies` name it by."""
    fields = as_map(item)
    keys = (key for key in ("index", "id", "name") if key in fields)
    return as_text(next((fields[key] for key in keys), item))


def dependencies(items: Sequence[Json]) -> list[list[int]]:
    """For each item, the positions of those that it names. Others count as done."""
    positions = {
        as_text(item[key]): position
        for key in ("name", "id", "index")
        for position, item in enumerate(items)
        if isinstance(item, dict) and key in item
    } | {key_of(item): position for position, item in enumerate(items)}
    named = (dig(item, "dependencies") for item in items)
    lists = (map(as_text, each if isinstance(each, list) else [each]) for each in named)
    return [
        [positions[key] for key in keys if key and key in positions] for keys in lists
    ]


def dependency_order(items: Sequence[Json]) -> list[int]:
    """The positions, as written except that each follows those it depends on."""
    sorter = TopologicalSorter(dict(enumerate(dependencies(items))))
    try:
        sorter.prepare()
    except CycleError as error:
        cycle = " -> ".join(key_of(items[position]) for position in error.args[1])
        raise UserError(f"the dependencies form a cycle: {cycle}") from None
    ready: list[int] = []
    order: list[int] = []
    while sorter.is_active():
        for position in sorter.get_ready():
            heapq.heappush(ready, position)
        order.append(heapq.heappop(ready))
        sorter.done(order[-1])
    return order


def _is_open(workspace: Workspace, found: Slice, source: str) -> bool:
    if found.status == "complete" and source == "slices_ready_to_implement":
        # A run may have stopped on the slice's branch, where its boxes are ticked.
        return has_unmerged_work(workspace, found)
    return found.status not in _CLOSED


def _item(workspace: Workspace, found: Slice) -> dict[str, Json]:
    needed: list[int] = []
    # Only building a slice needs them, and that is refused where they cannot be read.
    with suppress(UserError):
        needed = slices.dependencies_of(workspace, found)
    return {
        "index": str(found.index),
        "name": found.name,
        "title": found.name,
        "status": found.status,
        "design_file": found.design_file or "",
        "dependencies": list(map(str, needed)),
    }


def _too_early(workspace: Workspace, found: Slice, undesigned: set[int]) -> str | None:
    try:
        lacking = undesigned.intersection(slices.dependencies_of(workspace, found))
    except UserError as error:
        return str(error)
    return f"it depends on {min(lacking)}, which has no design" if lacking else None


def _shortfall(
    workspace: Workspace, found: Slice, template: str, accept: str
) -> str | None:
    """Why the slice's design or tasks are not good enough to go on from."""
    if template == "tasks" and not found.task_files:
        return "it has no tasks"
    if until_met(accept, verdict := _verdict(workspace, found, template), ()):
        return None
    return f"its {template} review is {verdict or 'missing'}"


def _verdict(workspace: Workspace, found: Slice, template: str) -> Verdict | None:
    """That of the slice's review. Split task files need one each, and the worst counts."""
    pattern = re.compile(rf"0*{found.index}-review\.{template}\..*?(\.part-\d+)?\.md")
    paths = sorted((workspace.folder / layout.REVIEWS).glob("*.md"))
    latest = {name[1]: path for path in paths if (name := pattern.fullmatch(path.name))}
    count = len(found.task_files) if template == "tasks" else 0
    parts = [latest.get(f".part-{number}") for number in range(1, count + 1)]
    chosen = parts if count > 1 and any(parts) else [latest.get(None)]
    words = [as_text(project.fields_of(path).get("verdict")) for path in chosen if path]
    if len(words) < len(chosen):
        return None
    return most_severe(Verdict.__members__.get(word.upper()) for word in words)
