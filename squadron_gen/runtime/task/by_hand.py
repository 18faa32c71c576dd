"""Take what a person has finished as the work of an agent's step, if it is within bounds."""

import base64
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from squadron_gen.agents.protocol import AgentEvent
from squadron_gen.common.errors import UserError
from squadron_gen.common.folders import root_of
from squadron_gen.common.values import WHOLE, Json, json_or_text, map_at
from squadron_gen.common.write_bounds import WriteBounds
from squadron_gen.lifecycle import git
from squadron_gen.lifecycle.git import handover
from squadron_gen.runtime.task.context import Action, TaskContext
from squadron_gen.runtime.task.writes.bounds import bounds_of
from squadron_gen.runtime.values.environment import StepEnvironment, Writes

_BY_HAND = "by_hand"
_MOST_NAMED = 20


@dataclass(frozen=True)
class WorkByHand:
    """It reaches the task as the step's progress."""

    by: str | None
    output: str | None
    # From the top of the checkout. None if there is a patch, or no snapshot to tell.
    edited: list[str] | None
    # In base64.
    patch: str | None
    # As `writes_of` gives them, for the other steps that share this work.
    shared_with: list[Any]

    @classmethod
    def in_progress(cls, progress: Json) -> "WorkByHand | None":
        stored: dict[str, Any] = map_at(progress, _BY_HAND)
        return cls(**stored) if stored else None

    def as_progress(self) -> Json:
        return {_BY_HAND: asdict(self)}

    @property
    def summary(self) -> str:
        return f"{self.by or 'A person'} finished this step by hand."

    def accept(self, action: Action, context: TaskContext) -> None:
        """Raises UserError, and then no file has been touched."""
        context.calling()
        context.record(AgentEvent("note", self.summary))
        self._check_output(action)
        workspace = context.workspace(action.cwd, {})
        if self.patch is None:
            self._check_bounds(action, context.step_env, self.edited)
        elif patch := base64.b64decode(self.patch):
            top = git.at_root(workspace)
            self._check_bounds(action, context.step_env, handover.paths_in(top, patch))
            handover.apply(top, patch)

    def _check_output(self, action: Action) -> None:
        # Imported here, so that a pipeline of commands does not pay for the agents.
        from squadron_gen.agents.calls import faults_of_output

        schema, needs = getattr(action, "schema", None), getattr(action, "needs", ())
        read = [*needs, *getattr(action, "reads", ())]
        if self.output is not None:
            if faults := faults_of_output(json_or_text(self.output), schema, needs):
                raise UserError(f"the text of --output is not valid: {faults}")
        elif read:
            names = ", ".join("all of it" if each == WHOLE else each for each in read)
            raise UserError(
                f"later steps act on this step's output ({names}), so give that as"
                " JSON with --output"
            )
        elif schema is not None:
            raise UserError("this step has a schema, so give its JSON with --output")

    def _check_bounds(
        self, action: Action, step_env: StepEnvironment, paths: Sequence[str] | None
    ) -> None:
        own = bounds_of(step_env, action.cwd, getattr(action, "writes", None))
        root = root_of(step_env.folder(action.cwd))
        if paths is None or not root:
            if own.bounds:
                raise UserError(
                    "`writes` cannot be checked for work done by hand, since git has no"
                    " snapshot of the files before it. Remove `writes` to go on"
                )
            return
        every = [own, *(_bounds_from(each, step_env) for each in self.shared_with)]
        if self.patch is None:
            paths = [p for p in paths if not _is_pipeline(root / p, own, step_env)]
        refused = [p for p in paths if all(each.refusal(root / p) for each in every)]
        if not refused:
            return
        lines = [f"  {p} {own.refusal(root / p)}" for p in refused[:_MOST_NAMED]]
        if more := refused[_MOST_NAMED:]:
            lines.append(f"  and {len(more)} more")
        title = "the work done by hand changes files that this step may not write:"
        advice = (
            "They are left as they are. Undo those changes, or add them to `writes`"
        )
        raise UserError("\n".join([title, *lines, advice]))


def writes_of(action: Action, step_env: StepEnvironment) -> Json:
    """The folder and the patterns of each `writes` that holds for the step."""
    every = step_env.writes_with(getattr(action, "writes", None), action.cwd or None)
    return [[each.cwd, list(each.patterns)] for each in every]


def _bounds_from(stored: Any, step_env: StepEnvironment) -> WriteBounds:
    writes = tuple(Writes(cwd, tuple(patterns)) for cwd, patterns in stored)
    return bounds_of(replace(step_env, writes=writes), None, None)


def _is_pipeline(path: Path, bounds: WriteBounds, step_env: StepEnvironment) -> bool:
    """An edit of it, or of its module, is no work of the step. A resume reviews those."""
    is_source = any(path == each.path.resolve() for each in step_env.run_files)
    is_built = any(path.is_relative_to(top / "generated") for top in bounds.projects)
    return is_source or (is_built and path.suffix == ".py")
