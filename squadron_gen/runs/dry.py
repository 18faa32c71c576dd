"""Walk a flow with no server, showing what each step would do and doing none of it."""

import uuid
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from squadron_gen.common.action_kinds import ActionKind, Trait
from squadron_gen.common.errors import UserError
from squadron_gen.common.masking import MASK
from squadron_gen.common.values import ABSENT, Json
from squadron_gen.lifecycle.reviews.verdicts import Verdict
from squadron_gen.project.programs import Program
from squadron_gen.runtime.journal.journal import Journal
from squadron_gen.runtime.journal.launch import Launch
from squadron_gen.runtime.session.mode import (
    DryRunValues,
    Leaf,
    Mode,
    Values,
    default_approval,
    with_retries,
)
from squadron_gen.runtime.session.outcome import Outcome
from squadron_gen.runtime.session.session import Session
from squadron_gen.runtime.task.context import TaskContext
from squadron_gen.runtime.task.output import Reporter
from squadron_gen.runtime.task.step import action_of
from squadron_gen.runtime.values.result import COMPLETED, Result


def dry_run(program: Program, launch: Launch, reporter: Reporter) -> Outcome:
    # A loop's list would have come from a step that did not run: show one turn.
    dry_values = DryRunValues(
        partial(_preview_child, program), [ABSENT], Verdict.PASS, made_up="all"
    )
    mode = Mode(
        name="dry-run",
        reporter=reporter,
        performer=with_retries(partial(_preview, program)),
        approver=default_approval,
        dry_values=dry_values,
        # Every field of a step that did not run is missing.
        warn=lambda _: None,
    )
    parameters = program.bind(launch.args)
    session = Session(str(uuid.uuid4()), Journal(), launch, parameters, mode)
    return session.play(program.entry.fn)


def _preview(
    program: Program, task: Leaf, context: TaskContext, values: Values
) -> Result:
    # A dry run shows no secret, so it needs none.
    context.secret_values = dict.fromkeys(context.step_env.secrets, MASK)
    action = action_of(task.fn, context, values, reveal=True)
    if action.kind is ActionKind.SOURCE:
        # It only reads, and shows which slices the run would work on.
        with suppress(UserError):
            return action.perform(context)
    preview = context.mask(action.preview(program.module.commands))
    if budgets := {
        c.address: str(c.budget) for c in context.step_env.caps if c.address
    }:
        preview["budgets"] = budgets
    passed = {"verdict": "PASS"} if action.kind.has(Trait.JUDGES) else {}
    return Result(COMPLETED, {**preview, **passed, "dryRun": True}, notes=passed)


def _preview_child(program: Program, child: Callable[..., None], args: Values) -> Json:
    for pipeline, function in program.module.functions.items():
        if program.namespace[function.name] is child:
            given = {n: args[p] for n, p in function.params.items() if p in args}
            path = str(pipeline.path.absolute())
            return {"pipeline": path, "args": given, "dryRun": True}
    return {"pipeline": child.__name__, "args": dict(args), "dryRun": True}
