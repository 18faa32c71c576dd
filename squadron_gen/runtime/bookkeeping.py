"""The actions that need no model: commits, the devlog, and listing what to work on."""

from dataclasses import dataclass

from squadron_gen.lifecycle import commits
from squadron_gen.lifecycle.devlog import write_devlog
from squadron_gen.lifecycle.records import History
from squadron_gen.lifecycle.slices import unfinished_slices
from squadron_gen.runtime.bench import Bench
from squadron_gen.runtime.chores import Chore, warn
from squadron_gen.runtime.result import COMPLETED, Result


@dataclass(frozen=True, kw_only=True)
class Commit(Chore):
    kind = "commit"

    message: str
    # The loop whose round this is. A phase's own commit has none.
    loop: str | None = None

    def perform(self, bench: Bench) -> Result:
        workspace = self.workspace(bench)
        if self.loop:
            done = commits.commit_round(workspace, self.loop, bench.notes.iteration)
        else:
            done = commits.commit_all(workspace, self.message)
        warn(bench, done.warnings)
        output = {"committed": done.committed, "message": done.message}
        return Result(COMPLETED, output | ({"sha": done.sha} if done.sha else {}))


@dataclass(frozen=True, kw_only=True)
class Devlog(Chore):
    kind = "devlog"

    history: History
    content: str | None
    title: str | None
    path: str | None

    def perform(self, bench: Bench) -> Result:
        file = write_devlog(
            self.workspace(bench),
            pipeline=bench.notes.pipeline,
            step=bench.notes.step,
            history=self.history,
            key=f"{bench.notes.run_id}/{bench.address}",
            content=bench.mask(self.content),
            title=bench.mask(self.title),
            path=self.path,
        )
        return Result(COMPLETED, {"file": file})


@dataclass(frozen=True, kw_only=True)
class UnfinishedSlices(Chore):
    kind = "source"

    plan: str

    def perform(self, bench: Bench) -> Result:
        return Result(COMPLETED, unfinished_slices(self.workspace(bench), self.plan))


@dataclass(frozen=True, kw_only=True)
class Draw(Chore):
    kind = "draw"

    pool: str
    count: int

    def perform(self, bench: Bench) -> Result:
        from squadron_gen.agents.pools import draw

        name = self.pool.removeprefix("pool:")
        return Result(COMPLETED, [draw(name) for _ in range(self.count)])
