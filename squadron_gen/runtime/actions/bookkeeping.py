"""The actions that need no model: commits, the devlog, and listing what to work on."""

import json
import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from squadron_gen.errors import UserError
from squadron_gen.files import write_file
from squadron_gen.folders import state_dir
from squadron_gen.lifecycle import commits
from squadron_gen.lifecycle.devlog import write_devlog
from squadron_gen.lifecycle.layout import file_part
from squadron_gen.lifecycle.markdown import inline, one_line
from squadron_gen.lifecycle.records import History
from squadron_gen.lifecycle.sources import list_items
from squadron_gen.runtime.actions.chores import Chore, uncommitted, warn
from squadron_gen.runtime.bench import Bench
from squadron_gen.runtime.result import COMPLETED, Result
from squadron_gen.values import Json


@dataclass(frozen=True, kw_only=True)
class Commit(Chore):
    kind = "commit"

    message: str
    # The loop whose round this is. A phase's own commit has none.
    loop: str | None = None

    def options(self) -> dict[str, Json]:
        return {"message": self.message, "loop": self.loop}

    def perform(self, bench: Bench) -> Result:
        workspace, notes = self.workspace(bench), bench.notes
        try:
            if self.loop:
                done = commits.commit_round(
                    workspace, self.loop, notes.iteration, notes.subjects
                )
            else:
                message = commits.renumbered(self.message, notes.subjects)
                done = commits.commit_all(workspace, message)
        except UserError as error:
            return uncommitted(error)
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
    slice: str | None = None
    commit: bool | None = None

    def options(self) -> dict[str, Json]:
        return {
            "history": self.history,
            "content": self.content,
            "title": self.title,
            "path": self.path,
            "slice": self.slice,
            "commit": self.commit,
        }

    def perform(self, bench: Bench) -> Result:
        workspace = self.workspace(bench)
        about = f" for slice {self.slice}" if self.slice else ""
        file = write_devlog(
            workspace,
            pipeline=bench.notes.pipeline,
            step=bench.notes.step + about,
            history=self.history,
            key=f"{bench.notes.run_id}/{bench.address}",
            content=bench.mask(self.content),
            title=bench.mask(self.title),
            path=self.path,
        )
        if self.commit:
            message = one_line(f"docs: add DEVLOG entry{about}")
            try:
                commits.commit_file(workspace, file, message)
            except UserError as error:
                return uncommitted(error)
        return Result(COMPLETED, {"file": file})


@dataclass(frozen=True, kw_only=True)
class Source(Chore):
    kind = "source"

    name: str
    arguments: Sequence[str]

    def options(self) -> dict[str, Json]:
        return {"name": self.name, "arguments": self.arguments}

    def perform(self, bench: Bench) -> Result:
        items = list_items(self.workspace(bench), self.name, *self.arguments)
        return Result(COMPLETED, items)


@dataclass(frozen=True, kw_only=True)
class ReportItems(Chore):
    """Says what became of each item of an `each`, here and in two files."""

    kind = "report"

    step: str
    items: Sequence[Mapping[str, str]]

    def options(self) -> dict[str, Json]:
        return {"step": self.step, "items": self.items}

    def perform(self, bench: Bench) -> Result:
        items, notes = bench.mask(list(self.items)), bench.notes
        lines = list(map(_report_line, items))
        name = file_part(bench.address.rpartition("/")[0])
        stem = state_dir() / "reports" / file_part(notes.run_id) / name
        title = inline(f"{notes.pipeline}: {self.step}")
        listed = "".join(f"- {inline(line)}\n" for line in lines) or "No items.\n"
        write_file(file := stem.with_name(f"{name}.md"), f"# {title}\n\n{listed}")
        write_file(
            stem.with_name(f"{name}.json"), json.dumps({"items": items}, indent=2)
        )
        warn(
            bench,
            [line for line, item in zip(lines, items, strict=True) if "reason" in item],
        )
        bench.link.reporter.note(logging.INFO, f"{self.step}: the report is in {file}")
        return Result(COMPLETED, {"items": items, "file": str(file)})


def _report_line(item: Mapping[str, str]) -> str:
    line = ": ".join(item[key] for key in ("item", "outcome", "reason") if key in item)
    kept = (
        f' (its changes are on the branch "{item["branch"]}")'
        if "branch" in item
        else ""
    )
    return one_line(line + kept)


@dataclass(frozen=True, kw_only=True)
class Draw(Chore):
    kind = "draw"

    pool: str
    count: int

    def options(self) -> dict[str, Json]:
        return {"pool": self.pool, "count": self.count}

    def perform(self, bench: Bench) -> Result:
        from squadron_gen.agents.pools import draw

        name = self.pool.removeprefix("pool:")
        return Result(COMPLETED, [draw(name) for _ in range(self.count)])
