"""What a run's change to one checkout is measured from."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class RunStart:
    """Paths start from `root`, the top of the checkout."""

    root: str
    # The first snapshot, and HEAD at that time.
    tree: str
    commit: str | None
    began: float
    # There were too many untracked files to copy, so only those written since count.
    is_crowded: bool = False
    # The files whose staged version was neither HEAD's nor the working tree's.
    only_staged: frozenset[str] = frozenset()
    # What Squadron's own steps have written, such as reviews.
    own_files: frozenset[str] = frozenset()
    # The files that Squadron's own output is redirected to.
    output_files: frozenset[str] = frozenset()
    # For a worktree that the run has made: the start of the run's own checkout.
    outer: "RunStart | None" = None
