"""Find the changes that an agent may not make, and word the failure of its step."""

import enum
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from squadron_gen.common.write_bounds import WriteBounds
from squadron_gen.lifecycle.git.snapshots import SUBMODULE_MODE, Difference, Entry
from squadron_gen.runtime.task.writes.authors import Author, Authors
from squadron_gen.runtime.task.writes.changes import (
    Change,
    Version,
    WatchedCheckout,
    is_same,
)
from squadron_gen.runtime.task.writes.file_states import FileState
from squadron_gen.runtime.task.writes.putting_back import Keeper, can_put_back
from squadron_gen.runtime.values.result import Result

_MOST_NAMED = 20


class OutOfBounds(Exception):
    """`result` is the step's, whatever else its agent came to."""

    def __init__(self, result: Result) -> None:
        super().__init__(result)
        self.result = result


class Fate(enum.Enum):
    """What became of a change, as the heading that it is listed under."""

    UNKNOWN = (
        "Left as they are, since a person or another step may have changed them."
        " Undo any that this step made, and resume"
    )
    RECORDED = "Still in a commit or in git's index. Take them out, and resume"
    NO_COPY = "Left as they are, since they cannot be put back. Undo them, and resume"
    PUT_BACK = "Put back"


class Breach(NamedTuple):
    path: Path
    fate: Fate
    # As it was before anything was put back.
    reason: str | None


def changes_out_of_bounds(
    checkout: WatchedCheckout, bounds: WriteBounds, authors: Authors
) -> dict[str, tuple[Change, Fate]]:
    """Each file that may be the agent's doing, with all that has happened to it."""
    found = {}
    for path, changes in checkout.changes.items():
        whole, last = checkout.root / path, changes[-1].new
        if is_same(changes[0].old, last) or not bounds.refusal(whole):
            continue
        by = [authors.of(whole, change.when) for change in changes]
        # What somebody else did first is where the file goes back to.
        start = next((n for n, who in enumerate(by) if who is not Author.OTHER), None)
        if start is None or is_same(changes[start].old, last):
            continue
        if not isinstance(last, FileState) and _is_merged(checkout, bounds, path, last):
            continue
        change = changes[-1]._replace(old=changes[start].old)
        if set(by[start:]) != {Author.AGENT}:
            found[path] = change, Fate.UNKNOWN
        else:
            fate = Fate.PUT_BACK if can_put_back(change) else Fate.NO_COPY
            found[path] = change, fate
    return found


def recorded_out_of_bounds(
    checkout: WatchedCheckout, bounds: WriteBounds, changed: Sequence[str]
) -> Iterator[Breach]:
    """What a commit or the index would ship, whatever the working files hold.

    `changed` are those that were out of bounds there. Their staging has been undone.
    """
    history = checkout.history
    staged = {
        path: each for path, each in history.staged.items() if path not in changed
    }
    suspects = [
        (path, difference)
        for path, difference in (*history.committed.items(), *staged.items())
        if bounds.refusal(checkout.root / path) and not _is_submodule(difference)
    ]
    for path, (_, entry) in suspects:
        # Staging or committing what was there already, or what a person wrote, is fine.
        innocent: list[Version] = [
            checkout.first_entries.get(path),
            history.entry_at_start(path),
        ]
        if path not in changed:
            if checkout.is_outside_snapshots(path):
                continue
            innocent += [change.new for change in checkout.changes.get(path, [])[-1:]]
        if entry not in innocent and not _is_merged(checkout, bounds, path, entry):
            whole = checkout.root / path
            yield Breach(whole, Fate.RECORDED, bounds.refusal(whole))


def _is_merged(
    checkout: WatchedCheckout, bounds: WriteBounds, path: str, entry: Entry | None
) -> bool:
    """With no `writes`, an agent may merge a branch that has another CI workflow."""
    return not bounds.bounds and checkout.history.is_brought_in(path, entry)


def _is_submodule(difference: Difference) -> bool:
    return any(entry and entry.mode == SUBMODULE_MODE for entry in difference)


def describe(breaches: Sequence[Breach], keeper: Keeper, top: Path) -> str:
    lines = ["files changed that this step may not write."]
    for fate in Fate:
        reasons = {each.path: each.reason for each in breaches if each.fate is fate}
        paths = sorted(reasons)
        lines += [f"{fate.value}:"] if paths else []
        for path in paths[:_MOST_NAMED]:
            lines.append(f"  {_shown(path.relative_to(top))} {reasons[path]}")
        if len(paths) > _MOST_NAMED:
            lines.append(f"  and {len(paths) - _MOST_NAMED} more")
    if keeper.patch.exists():
        lines.append(f"The changes are kept in {keeper.patch}")
    if keeper.folder.exists():
        lines.append(f"Files that no patch can hold are kept in {keeper.folder}")
    return "\n".join(lines)


def _shown(path: Path) -> str:
    return str(path) if str(path).isprintable() else ascii(str(path))
