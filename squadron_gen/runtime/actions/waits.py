"""The actions of a `wait` step. The time passes before their task, in `waiting.py`."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar

from squadron_gen.common.action_kinds import ActionKind
from squadron_gen.common.durations import parse_duration
from squadron_gen.common.values import Json, as_text
from squadron_gen.runtime.actions.commands import Command
from squadron_gen.runtime.result import COMPLETED, Result
from squadron_gen.runtime.task_context import TaskContext


@dataclass(frozen=True)
class Wait:
    kind: ClassVar[ActionKind] = ActionKind.WAIT
    cwd: ClassVar[None] = None

    duration: Json

    @property
    def seconds(self) -> float:
        """It may be 0, so that an argument can switch a wait off."""
        is_off = as_text(self.duration).strip().rstrip("smhd") == "0"
        return 0 if is_off else parse_duration(self.duration)

    def fingerprint_data(self) -> Json:
        return [self.kind, as_text(self.duration)]

    def preview(self, commands: Mapping[str, str]) -> dict[str, Json]:
        return {"wait": as_text(self.duration)}

    def perform(self, context: TaskContext) -> Result:
        return Result(COMPLETED, {"seconds": self.seconds})


@dataclass(frozen=True, kw_only=True)
class Poll(Command):
    """`timeout` is for all the tries together. Carried out alone, it tries once."""

    kind = ActionKind.WAIT

    every: Json

    @property
    def seconds(self) -> float:
        return parse_duration(self.every)

    def fingerprint_data(self) -> Json:
        return [self.kind, super().fingerprint_data()]

    def preview(self, commands: Mapping[str, str]) -> dict[str, Json]:
        return {**super().preview(commands), "every": as_text(self.every)}

    def perform(self, context: TaskContext) -> Result:
        if not context.last_poll:
            return super().perform(context)
        context.running(self.script, self._texts(), as_text(self.stdin))
        return context.last_poll
