"""The actions on a conversation: summarise it, compact it, and restore a summary."""

import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from squadron_gen.common.action_kinds import ActionKind
from squadron_gen.common.errors import UserError
from squadron_gen.common.values import Json
from squadron_gen.lifecycle import summaries
from squadron_gen.lifecycle.markdown import sections
from squadron_gen.lifecycle.records import History
from squadron_gen.runtime.task.context import TaskContext
from squadron_gen.runtime.task.project.base import ProjectAction, warn
from squadron_gen.runtime.values.fingerprints import Option
from squadron_gen.runtime.values.result import COMPLETED, Result


@dataclass(frozen=True, kw_only=True)
class _Condensing(ProjectAction):

    history: History
    model: str | None
    inputs: Mapping[str, Json] = field(default_factory=dict)

    def options(self) -> dict[str, Option]:
        return {"history": self.history, "model": self.model}

    def values(self, context: TaskContext) -> dict[str, Json]:
        """What the template's placeholders stand for."""
        project = context.folder(self.cwd).name
        return {"_project": project, **context.notes.undeclared, **self.inputs}

    def _ask(
        self, context: TaskContext, prompt: Callable[[History | None], str]
    ) -> str:
        """Ask the conversation itself, or another agent about the run's record."""
        notes, turns = context.notes, context.history
        question = self.question(
            "", self.model or context.step_env.model or notes.model
        )
        route = question.route(context)
        live = bool(turns) and turns[-1].adapter == route.adapter
        seeds = map(summaries.restore_text, notes.seeds)
        text = sections(*seeds, prompt(None if live else self.history))
        answer = replace(question, prompt=text).answer(context, route, converses=live)
        return str(context.mask(answer.text))


@dataclass(frozen=True, kw_only=True)
class Summarise(_Condensing):
    kind = ActionKind.SUMMARY

    template: str
    emit: Sequence[Json]

    def options(self) -> dict[str, Option]:
        return {
            **super().options(),
            "template": self.template,
            "inputs": self.inputs,
            "emit": self.emit,
        }

    def perform(self, context: TaskContext) -> Result:
        if self.template == "item-reset" and not (
            context.history or context.notes.seeds
        ):
            # An item starts with a conversation of its own, so there is none to forget.
            return Result(COMPLETED, "")
        workspace, values = self.workspace(context), self.values(context)
        reply = self._ask(
            context,
            lambda record: summaries.prepare_summary(
                workspace, self.template, values, record
            ),
        )
        done = summaries.finish_summary(
            workspace, reply, self.emit, context.notes.pipeline
        )
        warn(context, done.warnings)
        if done.show:
            context.link.reporter.note(logging.INFO, done.text)
        notes = _starting_from(done.text) if done.rotate else {}
        return Result(COMPLETED, done.text, notes={"text": done.text, **notes})


@dataclass(frozen=True, kw_only=True)
class Compact(_Condensing):
    kind = ActionKind.COMPACT

    instructions: str | None

    def options(self) -> dict[str, Option]:
        # Stored fingerprints were made without the inputs, which a run cannot change.
        return {**super().options(), "instructions": self.instructions}

    def perform(self, context: TaskContext) -> Result:
        if not context.history:
            return Result(COMPLETED, {"compacted": False})
        workspace = self.workspace(context)
        reply = self._ask(
            context,
            lambda record: summaries.prepare_compact(
                workspace, self.instructions, self.values(context), record
            ),
        )
        if not reply.strip():
            raise UserError("the model gave an empty summary")
        return Result(COMPLETED, {"compacted": True}, notes=_starting_from(reply))


@dataclass(frozen=True, kw_only=True)
class Restore(ProjectAction):
    kind = ActionKind.RESTORE

    history: History

    def options(self) -> dict[str, Option]:
        return {"history": self.history}

    def perform(self, context: TaskContext) -> Result:
        text = summaries.last_summary(self.history)
        seeds = list(dict.fromkeys([*context.notes.seeds, text]))
        return Result(COMPLETED, text, notes={"seeds": seeds})


def _starting_from(summary: str) -> dict[str, Json]:
    return {"rotate": True, "seeds": [summary.strip()]}
