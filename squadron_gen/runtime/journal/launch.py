"""How a run was started, which is all that a resume needs to continue it."""

import math
import os
import secrets
from dataclasses import asdict, dataclass, field, fields
from typing import Any

from squadron_gen.common.editions import EDITION, FIRST_EDITION
from squadron_gen.common.errors import UserError
from squadron_gen.common.values import Json
from squadron_gen.runtime.journal.journal import Journal
from squadron_gen.runtime.journal.records import Records


@dataclass(frozen=True)
class Launch:
    pipeline: str = ""
    # The pipeline file; or, for a flow that Python called, its module and function.
    source: str | None = None
    module: str | None = None
    function: str | None = None
    args: dict[str, Json] = field(default_factory=dict)
    cwd: str = field(default_factory=os.getcwd)
    # Whether `cwd` was asked for, and so beats the pipeline's own.
    cwd_is_given: bool = False
    # The folder in which the command was given.
    started_in: str | None = None
    initiator: str | None = None
    # Who git or the system says that was, whatever name they gave.
    identity: str | None = None
    model: str | None = None
    # The top-level steps before the one that the run was told to start from.
    passed_over: list[str] = field(default_factory=list)
    # The step after which the run was told to stop, once.
    until: str | None = None
    forked_from: str | None = None
    # For a fork: the top of its checkout, and the git worktree that stands in for that.
    worktree: list[str] | None = None
    # Of the pipeline files as they were at the start, so that a resume can find edits.
    source_hash: str | None = None
    # That of the release which began the run.
    edition: int = EDITION
    # Marks the run's own references to secrets. A fork keeps it.
    mask_tag: str = field(default_factory=lambda: secrets.token_hex(6), repr=False)

    @property
    def folder(self) -> str:
        """Where the paths of sub-pipelines start from."""
        return os.path.dirname(self.source) if self.source else self.cwd

    def record(self, journal: Journal) -> None:
        journal.put(Records.RUN, 1, **asdict(self))

    @classmethod
    def read(cls, journal: Journal, *, as_of: float = math.inf) -> "Launch":
        """With its paths where they were at that time, should its folder have moved."""
        if not (record := journal.get(Records.RUN, 1)):
            raise UserError(
                "this run has no journal: it ended before it began; start a new one"
            )
        stored: dict[str, Any] = {"edition": FIRST_EDITION, **record}
        stored.setdefault("mask_tag", record["nonce"])
        for move in journal.every(Records.MOVE):
            stored |= move["paths"] if move["at"] <= as_of else {}
        return cls(**{f.name: stored[f.name] for f in fields(cls) if f.name in stored})
