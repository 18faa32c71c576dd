"""Keep a waiting run's snapshots from `git gc`, in a pack that is marked as kept.

A ref would do too, but `git push --mirror` would then publish untracked files.
"""

from collections.abc import Iterable
from pathlib import Path

from squadron_gen.lifecycle.git.snapshots import Snapshots, taking_snapshots
from squadron_gen.lifecycle.workspace import Workspace


def keep(workspace: Workspace, run: str, label: str, trees: Iterable[str]) -> None:
    """They take the place of those kept under this label. What HEAD has is not copied."""
    with taking_snapshots(workspace) as snapshots:
        head = _present(snapshots, ["HEAD^{tree}"])
        wanted = [tree for tree in _present(snapshots, trees) if tree not in head]
        folder, name = snapshots.git_path("objects/pack"), f"squadron-{run}-{label}"
        earlier = set(folder.glob(f"{name}-*.keep"))
        if wanted:
            asked = "".join(f"{line}\n" for line in [*wanted, *(f"^{t}" for t in head)])
            options = ("--quiet", "--revs", str(folder / name))
            pack = snapshots.text("pack-objects", *options, stdin=asked.encode())
            (mark := folder / f"{name}-{pack}.keep").write_text(f"squadron run {run}\n")
            earlier.discard(mark)
    _unmark(earlier)


def _present(snapshots: Snapshots, names: Iterable[str]) -> list[str]:
    asked = "".join(f"{name}\n" for name in sorted(set(names)))
    rows = snapshots.text("cat-file", "--batch-check", stdin=asked.encode()).split("\n")
    return [row.split()[0] for row in rows if " tree " in row]


def release(workspace: Workspace, run: str) -> None:
    """Leave the run's snapshots to git, which removes them in its own time."""
    with taking_snapshots(workspace) as snapshots:
        _unmark(snapshots.git_path("objects/pack").glob(f"squadron-{run}-*.keep"))


def _unmark(marks: Iterable[Path]) -> None:
    for mark in marks:
        mark.unlink(missing_ok=True)
