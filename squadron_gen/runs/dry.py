"""Walk a flow with no server, showing what each step would do and doing none of it."""

import uuid
from collections.abc import Callable, Mapping

from squadron_gen.programs import Program
from squadron_gen.runtime.answers import Gate
from squadron_gen.runtime.bench import Bench
from squadron_gen.runtime.journal import Journal, Record
from squadron_gen.runtime.launch import Launch
from squadron_gen.runtime.masking import MASK
from squadron_gen.runtime.offline import OfflineSession
from squadron_gen.runtime.outcome import Outcome
from squadron_gen.runtime.reporting import Reporter
from squadron_gen.runtime.result import COMPLETED, Result
from squadron_gen.runtime.session import Leaf
from squadron_gen.runtime.step import action_of
from squadron_gen.values import ABSENT, Json


class DrySession(OfflineSession):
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
        self, task: Leaf, bench: Bench, arguments: Mapping[str, Json]
    ) -> Result:
        # A dry run shows no secret, so it needs none.
        bench.secret_values = dict.fromkeys(bench.place.secrets, MASK)
        action = action_of(task.fn, bench, arguments, reveal=True)
        preview = bench.mask(action.preview(self._program.module.commands))
        return Result(COMPLETED, {**preview, "dryRun": True})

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

    def warn(self, message: str) -> None:
        """Every field of a step that did not run is missing."""


def dry_run(program: Program, launch: Launch, reporter: Reporter) -> Outcome:
    return DrySession(program, launch, reporter).play(program.entry.fn)
