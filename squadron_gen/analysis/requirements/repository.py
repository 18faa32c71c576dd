"""Check, before a run, the templates, slices and repository that its steps name."""

from collections.abc import Callable, Mapping

from squadron_gen.common.action_kinds import ActionKind, Trait
from squadron_gen.common.errors import UserError
from squadron_gen.common.values import ABSENT, Json, as_text
from squadron_gen.compiler.model import Const, MapOf, RoundLimits, Subtask, Value
from squadron_gen.lifecycle import phases, templates
from squadron_gen.lifecycle.documents import sources
from squadron_gen.lifecycle.git import commits, slice_branches
from squadron_gen.lifecycle.reviews import reviewing, verdicts
from squadron_gen.lifecycle.workspace import Workspace

_PLAN_PHASE = 3


class RepositoryRequirements:
    """Meets the chores of one run in written order.

    Without `documents`, only what the pipeline itself could get wrong is checked.
    """

    def __init__(self, undeclared: Mapping[str, Json], *, documents: bool) -> None:
        self._undeclared = undeclared
        self._plans_stand = self._needs_repository = documents

    def allow_for_new_files(self) -> None:
        """A command may write a plan or make the repository, or a step work elsewhere."""
        self._plans_stand = self._needs_repository = False

    def fault(
        self, subtask: Subtask, workspace: Workspace, value: Callable[[Value], Json]
    ) -> tuple[str, str] | None:
        """What the chore lacks, and why. `value` raises for what only a run knows."""
        what = "a usable template or slice"
        try:
            if subtask.kind is ActionKind.COMMIT and self._needs_repository:
                what = "a git repository"
                commits.require_repository(workspace)
            if (
                subtask.kind.has(Trait.COMMITS)
                and subtask.kind.has(Trait.CHECKS_BRANCH)
                and self._needs_repository
            ):
                what = "a branch to merge slices into"
                slice_branches.target_of(workspace)
            self.check(subtask, workspace, value)
        except UserError as error:
            return what, str(error)
        return None

    def fault_of_rounds(
        self, rounds: RoundLimits, value: Callable[[Value], Json]
    ) -> str | None:
        """Why the params that a loop takes its limits from will not do."""
        most, *conditions = (
            each if isinstance(each, int | str | None) else value(each)
            for each in (rounds.most, rounds.until, rounds.accept_if)
        )
        try:
            if ABSENT not in (most, *conditions):
                verdicts.check_rounds(
                    as_text(most), *(c if c is None else as_text(c) for c in conditions)
                )
        except UserError as error:
            return str(error)
        return None

    def check(
        self, subtask: Subtask, workspace: Workspace, value: Callable[[Value], Json]
    ) -> None:
        options, folder = subtask.options, workspace.folder
        match subtask.kind:
            case "phase":
                number, *named = subtask.arguments
                stands = self._plans_stand
                self._plans_stand &= value(number) != _PLAN_PHASE
                if stands:
                    wanted = as_text(value(named[0])) if named else ""
                    phases.check_phase(workspace, value(number), wanted)
            case "source" if self._plans_stand:
                sources.list_items(
                    workspace, *(as_text(value(a)) for a in subtask.arguments)
                )
            case "summary":
                name = value(options.get("template", Const("default")))
                templates.compaction_template(folder, name)
            case "review":
                name = value(subtask.arguments[0])
                found = templates.review_template(folder, name)
                judge = value(options.get("judge", MapOf({})))
                if found.thresholds:
                    templates.with_floors(found.thresholds, judge)
                if self._plans_stand:
                    apart = ("model", "fallback", "judge")
                    own = {k: v for k, v in options.items() if k not in apart}
                    inputs = value(MapOf(own))
                    inputs = {**self._undeclared, **inputs.pop("inputs", {}), **inputs}
                    reviewing.check_review(workspace, name, inputs, judge)
