"""Walk a flow with no server, showing what each step would do and doing none of it."""

import uuid
from collections.abc import Callable, Mapping
from contextlib import suppress

from squadron_gen.common.action_kinds import ActionKind, Trait
from squadron_gen.common.errors import UserError
from squadron_gen.common.values import ABSENT, Json
from squadron_gen.lifecycle.reviews.verdicts import Verdict
from squadron_gen.project.programs import Program
from squadron_gen.runtime.gates.answers import Gate
from squadron_gen.runtime.journal.journal import Journal
from squadron_gen.runtime.journal.launch import Launch
from squadron_gen.runtime.journal.records import Record
from squadron_gen.runtime.masking import MASK
from squadron_gen.runtime.offline import OfflineSession
from squadron_gen.runtime.outcome import Outcome
from squadron_gen.runtime.probing import action_of
from squadron_gen.runtime.reporting import Reporter
from squadron_gen.runtime.result import COMPLETED, Result
from squadron_gen.runtime.session import Leaf
from squadron_gen.runtime.task_context import TaskContext


class DrySession(OfflineSession):
    mode = "dry-run"

    def __init__(self, program: Program, launch: Launch, reporter: Reporter) -> None:
        super().__init__(
            str(uuid.uuid4()), Journal(), launch, program.bind(launch.args), reporter
        )
        self._program = program
        self._children = {
            program.namespace[function.name]: (pipeline, function)
            for pipeline, function in program.module.functions.items()
        }

    def attempt(
        self, task: Leaf, context: TaskContext, arguments: Mapping[str, Json]
    ) -> Result:
        # A dry run shows no secret, so it needs none.
        context.secret_values = dict.fromkeys(context.place.secrets, MASK)
        action = action_of(task.fn, context, arguments, reveal=True)
        if action.kind is ActionKind.SOURCE:
            # It only reads, and shows which slices the run would work on.
            with suppress(UserError):
                return action.perform(context)
        preview = context.mask(action.preview(self._program.module.commands))
        passed = {"verdict": "PASS"} if action.kind.has(Trait.JUDGES) else {}
        return Result(COMPLETED, {**preview, **passed, "dryRun": True}, notes=passed)

    def decision(self, gate: Gate) -> Record | None:
        defaults = {
            f.name: f.default for f in gate.input_fields if f.default is not None
        }
        return {"approved": True, "by": None, "at": 0, "input": defaults or None}

    def stand_in_for(
        self, child: Callable[..., None], args: Mapping[str, Json]
    ) -> Json:
        if child not in self._children:
            return {"pipeline": child.__name__, "args": dict(args), "dryRun": True}
        pipeline, function = self._children[child]
        written = {
            name: args[python]
            for name, python in function.params.items()
            if python in args
        }
        return {
            "pipeline": str(pipeline.path.absolute()),
            "args": written,
            "dryRun": True,
        }

    def stand_in_for_list(self) -> list[Json] | None:
        """The list would have come from a step that did not run: show one turn."""
        return [ABSENT]

    def stand_in_for_verdict(self) -> Verdict | None:
        return Verdict.PASS

    def warn(self, message: str) -> None:
        """Every field of a step that did not run is missing."""


def dry_run(program: Program, launch: Launch, reporter: Reporter) -> Outcome:
    return DrySession(program, launch, reporter).play(program.entry.fn)
