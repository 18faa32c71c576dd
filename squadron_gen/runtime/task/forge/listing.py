"""The `issue` step with a `label`, which lists issues and reads none of their text."""

from dataclasses import dataclass

from squadron_gen.common.action_kinds import ActionKind
from squadron_gen.common.errors import UserError
from squadron_gen.runtime.task.context import TaskContext
from squadron_gen.runtime.task.forge.base import ForgeAction
from squadron_gen.runtime.values.fingerprints import Option
from squadron_gen.runtime.values.result import COMPLETED, Result


@dataclass(frozen=True, kw_only=True)
class ListIssues(ForgeAction):
    kind = ActionKind.ISSUE

    label: str

    def options(self) -> dict[str, Option]:
        return {"label": self.label}

    def perform(self, context: TaskContext) -> Result:
        if not (label := self.label.strip()):
            raise UserError("the label is empty, so no issue has it")
        with self.connect(context) as client:
            issues = client.open_issues(label)
        return Result(COMPLETED, sorted({issue.number for issue in issues}))
