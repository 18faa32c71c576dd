"""Start a new run of a compiled pipeline, for real or as a dry run."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import click

from squadron_gen.cli.needs import check_names, check_needs
from squadron_gen.cli.options import connected
from squadron_gen.compiler.model import Repeat, chores_of, walk
from squadron_gen.errors import UserError
from squadron_gen.programs import Program
from squadron_gen.values import Json

if TYPE_CHECKING:
    from squadron_gen.runtime.records.launch import Launch


class Wishes(NamedTuple):
    """What the command line asks of a new run."""

    args: dict[str, Json]
    cwd: str
    cwd_is_given: bool = False
    initiator: str | None = None
    model: str | None = None
    passed_over: Sequence[str] = ()
    key: Path | None = None


def launch_run(
    program: Program, wishes: Wishes, *, dry_run: bool, verbose: bool, as_json: bool
) -> int:
    """Returns the exit code. Prefect is imported only once the checks have passed."""
    if dry_run:
        return _dry_run(program, _launch(program, wishes), verbose, as_json)
    blocks = check_needs(program.pipeline, wishes.args, Path(wishes.cwd), wishes.model)
    with connected() as connection:
        from squadron_gen.cli.piloting import fly
        from squadron_gen.runs.pilot import Pilot, create_run
        from squadron_gen.runs.runnables import from_program
        from squadron_gen.runtime.gates.trust import sign_start
        from squadron_gen.runtime.masking import load_block

        for block in blocks:
            load_block(block)
        runnable = from_program(program, wishes.args, wishes.cwd)
        run = create_run(connection, runnable, _launch(program, wishes))
        if wishes.key and wishes.initiator:
            sign_start(run.journal, str(run.id), wishes.initiator, wishes.key)
        if verbose:
            click.echo(f"Run {run.id}", err=True)
        return fly(
            connection,
            run,
            runnable,
            Pilot.start,
            name=wishes.initiator,
            key=wishes.key,
            verbose=verbose,
            as_json=as_json,
        )


def launch_test(
    program: Program, wishes: Wishes, *, verbose: bool, as_json: bool
) -> int:
    """As a test in integration mode that has no mocks."""
    if "signers" in program.pipeline.hosting:
        raise UserError("--test would run commands past gates that need a signature")
    from squadron_gen.cli.results import print_outcome
    from squadron_gen.cli.terminal import Progress
    from squadron_gen.testing.cases import Case
    from squadron_gen.testing.session import MockSession

    case = Case("", "integration", wishes.args, {}, {})
    launch, progress = _launch(program, wishes), Progress(verbose=verbose)
    with progress.showing():
        outcome = MockSession(program, case, launch, progress).run()
    return print_outcome(outcome, as_json=as_json, resumable=False)


def launch_prompt_only(program: Program, wishes: Wishes) -> int:
    check_names(program.pipeline, wishes.args, Path(wishes.cwd), wishes.model)
    from squadron_gen.cli.prompting import begin

    return begin(program, _launch(program, wishes))


def _launch(program: Program, wishes: Wishes) -> "Launch":
    from squadron_gen.runtime.records.launch import Launch

    return Launch(
        pipeline=program.pipeline.name,
        source=str(program.pipeline.path.absolute()),
        args=wishes.args,
        cwd=wishes.cwd,
        cwd_is_given=wishes.cwd_is_given,
        initiator=wishes.initiator,
        model=wishes.model,
        passed_over=list(wishes.passed_over),
    )


def _dry_run(program: Program, launch: "Launch", verbose: bool, as_json: bool) -> int:
    from squadron_gen.cli.plans import plan
    from squadron_gen.cli.results import print_outcome
    from squadron_gen.cli.terminal import Progress, harmless
    from squadron_gen.runs.dry import dry_run

    if any(
        chores_of(step.action) or step.rounds or isinstance(step.action, Repeat)
        for step in walk(program.pipeline.steps)
    ):
        click.echo(harmless(plan(program.pipeline, launch.args)), err=True)
    progress = Progress(verbose=verbose, show_results=True)
    with progress.showing():
        outcome = dry_run(program, launch, progress)
    return print_outcome(outcome, as_json=as_json, resumable=False)
