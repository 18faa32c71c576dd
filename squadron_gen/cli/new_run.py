"""Start a new run of a compiled pipeline, for real or as a dry run."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import click

from squadron_gen.cli.options import connected
from squadron_gen.cli.requirements import check_names, check_needs
from squadron_gen.common.errors import UserError
from squadron_gen.common.values import Json
from squadron_gen.compiler.model import Repeat, subtasks_of, walk
from squadron_gen.project.programs import Program

if TYPE_CHECKING:
    from squadron_gen.runtime.journal.launch import Launch


class RunOptions(NamedTuple):
    """What the command line asks of a new run."""

    args: dict[str, Json]
    cwd: str
    cwd_is_given: bool = False
    initiator: str | None = None
    model: str | None = None
    passed_over: Sequence[str] = ()
    key: Path | None = None


def launch_run(
    program: Program,
    run_options: RunOptions,
    *,
    dry_run: bool,
    verbose: bool,
    as_json: bool,
) -> int:
    """Returns the exit code. Prefect is imported only once the checks have passed."""
    if dry_run:
        return _dry_run(program, _launch(program, run_options), verbose, as_json)
    blocks = check_needs(
        program.pipeline, run_options.args, Path(run_options.cwd), run_options.model
    )
    with connected() as connection:
        from squadron_gen.cli.local_run import drive
        from squadron_gen.runs.driver import Driver, create_run
        from squadron_gen.runs.runnables import from_program
        from squadron_gen.runtime.backend.prefect_blocks import load_secret
        from squadron_gen.runtime.gates.trust import sign_start

        for block in blocks:
            load_secret(block)
        runnable = from_program(program, run_options.args, run_options.cwd)
        run = create_run(connection, runnable, _launch(program, run_options))
        if run_options.key and run_options.initiator:
            sign_start(run.journal, str(run.id), run_options.initiator, run_options.key)
        if verbose:
            click.echo(f"Run {run.id}", err=True)
        return drive(
            connection,
            run,
            runnable,
            Driver.start,
            name=run_options.initiator,
            key=run_options.key,
            verbose=verbose,
            as_json=as_json,
        )


def launch_test(
    program: Program, run_options: RunOptions, *, verbose: bool, as_json: bool
) -> int:
    """As a test in integration mode that has no mocks."""
    if "signers" in program.pipeline.hosting:
        raise UserError("--test would run commands past gates that need a signature")
    from squadron_gen.cli.output.results import print_outcome
    from squadron_gen.cli.output.terminal import Progress
    from squadron_gen.testing.case_runner import CaseRunner
    from squadron_gen.testing.cases import Case

    case = Case("", "integration", run_options.args, {}, {})
    launch, progress = _launch(program, run_options), Progress(verbose=verbose)
    with progress.showing():
        outcome = CaseRunner(program, case, launch, progress).run()
    return print_outcome(outcome, as_json=as_json, resumable=False)


def launch_prompt_only(program: Program, run_options: RunOptions) -> int:
    check_names(
        program.pipeline, run_options.args, Path(run_options.cwd), run_options.model
    )
    from squadron_gen.cli.prompt_only import begin

    return begin(program, _launch(program, run_options))


def _launch(program: Program, run_options: RunOptions) -> "Launch":
    from squadron_gen.runtime.journal.launch import Launch

    return Launch(
        pipeline=program.pipeline.name,
        source=str(program.pipeline.path.absolute()),
        args=run_options.args,
        cwd=run_options.cwd,
        cwd_is_given=run_options.cwd_is_given,
        initiator=run_options.initiator,
        model=run_options.model,
        passed_over=list(run_options.passed_over),
    )


def _dry_run(program: Program, launch: "Launch", verbose: bool, as_json: bool) -> int:
    from squadron_gen.cli.output.plans import plan
    from squadron_gen.cli.output.results import print_outcome
    from squadron_gen.cli.output.terminal import Progress, harmless
    from squadron_gen.runs.dry import dry_run

    if any(
        subtasks_of(step.action) or step.rounds or isinstance(step.action, Repeat)
        for step in walk(program.pipeline.steps)
    ):
        click.echo(harmless(plan(program.pipeline, launch.args)), err=True)
    progress = Progress(verbose=verbose, show_results=True)
    with progress.showing():
        outcome = dry_run(program, launch, progress)
    return print_outcome(outcome, as_json=as_json, resumable=False)
