"""The actions that need no model: commits, the devlog, and listing what to work on."""

import json
import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from squadron_gen.common.action_kinds import ActionKind
from squadron_gen.common.errors import UserError
from squadron_gen.common.files import write_file
from squadron_gen.common.folders import state_dir
from squadron_gen.common.values import Json
from squadron_gen.lifecycle.documents.devlog import write_devlog
from squadron_gen.lifecycle.documents.layout import file_part
from squadron_gen.lifecycle.documents.sources import list_items
from squadron_gen.lifecycle.git import commits
from squadron_gen.lifecycle.markdown import inline, one_line
from squadron_gen.lifecycle.records import History
from squadron_gen.runtime.task.context import TaskContext
from squadron_gen.runtime.task.output import log
from squadron_gen.runtime.task.project.base import ProjectAction, uncommitted, warn
from squadron_gen.runtime.values.fingerprints import Option
from squadron_gen.runtime.values.result import COMPLETED, Result


@dataclass(frozen=True, kw_only=True)
class CommitWork(ProjectAction):
    kind = ActionKind.COMMIT

    message: str
    # The loop whose round this is. A phase's own commit has none.
    loop: str | None = None

    def options(self) -> dict[str, Option]:
        return {"message": self.message, "loop": self.loop}

    def perform(self, context: TaskContext) -> Result:
        workspace, notes = self.workspace(context), context.notes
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
        warn(context, done.warnings)
        output: dict[str, Json] = {"committed": done.committed, "message": done.message}
        return Result(COMPLETED, output | ({"sha": done.sha} if done.sha else {}))


@dataclass(frozen=True, kw_only=True)
class Devlog(ProjectAction):
    kind = ActionKind.DEVLOG

    history: History
    content: str | None
    title: str | None
    path: str | None
    slice: str | None = None
    commit: bool | None = None

    def options(self) -> dict[str, Option]:
        return {
            "history": self.history,
            "content": self.content,
            "title": self.title,
            "path": self.path,
            "slice": self.slice,
            "commit": self.commit,
        }

    def perform(self, context: TaskContext) -> Result:
        workspace = self.workspace(context)
        about = f" for slice {self.slice}" if self.slice else ""
        file = write_devlog(
            workspace,
            pipeline=context.notes.pipeline,
            step=context.notes.step + about,
            history=self.history,
            key=f"{context.notes.run_id}/{context.address}",
            content=context.mask(self.content),
            title=context.mask(self.title),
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
class ListItems(ProjectAction):
    kind = ActionKind.SOURCE

    name: str
    arguments: Sequence[str]

    def options(self) -> dict[str, Option]:
        return {"name": self.name, "arguments": self.arguments}

    def perform(self, context: TaskContext) -> Result:
        items = list_items(self.workspace(context), self.name, *self.arguments)
        return Result(COMPLETED, items)


@dataclass(frozen=True, kw_only=True)
class ReportItems(ProjectAction):
    """Says what became of each item of an `each`, here and in two files."""

    kind = ActionKind.REPORT

    step: str
    items: Sequence[Mapping[str, str]]

    def options(self) -> dict[str, Option]:
        return {"step": self.step, "items": self.items}

    def perform(self, context: TaskContext) -> Result:
        items, notes = context.mask(list(self.items)), context.notes
        lines = list(map(_report_line, items))
        name = file_part(context.address.rpartition("/")[0])
        stem = state_dir() / "reports" / file_part(notes.run_id) / name
        title = inline(f"{notes.pipeline}: {self.step}")
        listed = "".join(f"- {inline(line)}\n" for line in lines) or "No items.\n"
        write_file(file := stem.with_name(f"{name}.md"), f"# {title}\n\n{listed}")
        write_file(
            stem.with_name(f"{name}.json"), json.dumps({"items": items}, indent=2)
        )
        warn(
            context,
            [line for line, item in zip(lines, items, strict=True) if "reason" in item],
        )
        counts = _counts([item["outcome"] for item in self.items])
        log(logging.INFO, f"{self.step}: {counts}")
        context.link.reporter.note(
            logging.INFO, f"{self.step}: {counts}; the report is in {file}"
        )
        return Result(COMPLETED, {"items": items, "file": str(file)})


def _counts(outcomes: list[str]) -> str:
    shown = ("passed", *["accepted"] * ("accepted" in outcomes), "flagged", "not_run")
    return ", ".join(f"{outcomes.count(o)} {o.replace('_', ' ')}" for o in shown)


def _report_line(item: Mapping[str, str]) -> str:
    line = ": ".join(item[key] for key in ("item", "outcome", "reason") if key in item)
    kept = (
        f' (its changes are on the branch "{item["branch"]}")'
        if "branch" in item
        else ""
    )
    return one_line(line + kept)


@dataclass(frozen=True, kw_only=True)
class DrawModels(ProjectAction):
    kind = ActionKind.DRAW

    pool: str
    count: int

    def options(self) -> dict[str, Option]:
        return {"pool": self.pool, "count": self.count}

    def perform(self, context: TaskContext) -> Result:
        from squadron_gen.agents.models.routing import draw_from_pool

        name = self.pool.removeprefix("pool:")
        return Result(COMPLETED, [draw_from_pool(name) for _ in range(self.count)])
