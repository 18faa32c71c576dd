"""What the actions of Squadron's steps share."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, is_dataclass
from typing import ClassVar

from squadron_gen.common.action_kinds import ActionKind
from squadron_gen.common.errors import UserError
from squadron_gen.common.values import ABSENT, Json, plain
from squadron_gen.lifecycle.records import Review
from squadron_gen.lifecycle.reviews.verdicts import Verdict
from squadron_gen.lifecycle.serialisation import to_json
from squadron_gen.lifecycle.workspace import Workspace
from squadron_gen.runtime.task.agent import Question
from squadron_gen.runtime.task.context import TaskContext
from squadron_gen.runtime.values.environment import UNCOMMITTED
from squadron_gen.runtime.values.fingerprints import Option, record_data
from squadron_gen.runtime.values.result import COMPLETED, FAILED, Result


@dataclass(frozen=True, kw_only=True)
class ProjectAction:
    """An action on a project."""

    kind: ClassVar[ActionKind]

    cwd: str | None = None
    env: Mapping[str, str] = field(default_factory=dict)
    timeout: float = 1800

    def options(self) -> dict[str, Option]:
        """All that decides its result, besides `cwd` and `env`. The keys are stored data."""
        raise NotImplementedError

    def _settings(self) -> dict[str, Option]:
        found: dict[str, Option] = {"cwd": self.cwd, "env": self.env, **self.options()}
        return {name: value for name, value in found.items() if value or value == 0}

    def fingerprint_data(self) -> Json:
        return [self.kind, self._stored_settings()]

    def _stored_settings(self) -> dict[str, Json]:
        return {name: record_data(value) for name, value in self._settings().items()}

    def preview(self, commands: Mapping[str, str]) -> dict[str, Json]:
        # Earlier results are left out: in a dry run they are only stand-ins.
        shown = {
            name: record_data(value)
            for name, value in self._settings().items()
            if value and name != "env" and not is_dataclass(value)
        }
        return {self.kind.value: plain(shown)}

    def workspace(self, context: TaskContext) -> Workspace:
        return context.workspace(self.cwd, self.env)

    def question(self, prompt: str, model: str | None) -> Question:
        """A question whose agent may read, and nothing more."""
        return Question(
            kind=ActionKind.DISPATCH,
            prompt=prompt,
            input=ABSENT,
            model=model,
            permissions="read-only",
            is_reader=True,
            schema=None,
            cwd=self.cwd,
            env=self.env,
            timeout=self.timeout,
        )


def warn(context: TaskContext, warnings: Iterable[str]) -> None:
    for warning in warnings:
        context.warn(warning)


def uncommitted(error: UserError) -> Result:
    return Result(FAILED, error=str(error), notes={UNCOMMITTED: True})


def judged(verdict: Verdict, review: Review | None, **more: Json) -> Result:
    """The result of a step that came to a verdict."""
    data = to_json(review) if review else {}
    assert isinstance(data, dict)
    keys = ("score", "criteria", "summary", "findings", "file")
    output = {key: data[key] for key in keys if data.get(key) is not None} | more
    notes = {"verdict": verdict.value, "review": data or None}
    return Result(COMPLETED, {"verdict": verdict.value, **output}, notes=notes)
