"""`squadron runs`, with `show`, `diff`, `cancel` and `fork`."""

import os
import sys
from dataclasses import replace
from datetime import datetime
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import click

from squadron_gen.cli import options
from squadron_gen.cli.pipeline_files import enforce_policy
from squadron_gen.common.errors import UserError
from squadron_gen.common.identity import user_identity

_STATUSES = [
    "running",
    "halted",
    "completed",
    "failed",
    "cancelled",
    "interrupted",
    "scheduled",
]
_SYNONYMS = {"waiting": "halted", "paused": "halted", "killed": "interrupted"}


def _list_options(function: options.F) -> options.F:
    for option in (
        options.json_option,
        options.since_option,
        click.option(
            "-n",
            "--limit",
            type=click.IntRange(1, 1_000_000),
            default=20,
            show_default=True,
            help="How many to list.",
        ),
        click.option(
            "--status",
            type=click.Choice([*_STATUSES, *_SYNONYMS]),
            help="Only runs with this status.",
        ),
        click.option("--pipeline", metavar="NAME", help="Only runs of this pipeline."),
    ):
        function = option(function)
    return function


@click.group("runs", invoke_without_command=True)
@_list_options
@click.pass_context
def command(ctx: click.Context, /, **chosen: object) -> None:
    """List runs, newest first."""
    if not ctx.invoked_subcommand:
        ctx.invoke(list_runs, **chosen)


@command.command("list")
@_list_options
def list_runs(
    pipeline: str | None,
    status: str | None,
    limit: int,
    since: datetime | None,
    as_json: bool,
) -> None:
    """List runs, newest first."""
    wanted = _SYNONYMS.get(status or "", status)
    with options.connected() as connection:
        from squadron_gen.cli.output.results import print_json
        from squadron_gen.cli.output.run_views import print_runs
        from squadron_gen.runs.costs import spending_of, total
        from squadron_gen.runs.history import open_problems, rejected_gates, summary
        from squadron_gen.runs.lookup import (
            gates_beside_work,
            pipeline_names,
            recent_runs,
        )
        from squadron_gen.runtime.session.outcome import (
            gate_to_envelope,
            usage_to_envelope,
        )

        name_of = pipeline_names(connection.client)
        runs = recent_runs(connection.client, pipeline, since=since)
        standing = (
            (run, now, gates_beside_work(run) if now == "running" else [])
            for run in runs
            if (now := run.status())
        )
        chosen = (
            (run, now, gates)
            for run, now, gates in standing
            if wanted in (None, now) or (gates and wanted == "halted")
        )
        rows = [
            summary(run, name_of(run), now)
            | {"rejected": rejected_gates(run), "problems": open_problems(run)}
            | {"usage": usage_to_envelope(total(spending_of(run)))}
            | {"waiting": [gate_to_envelope(gate) for gate in gates]}
            for run, now, gates in islice(chosen, limit)
        ]
    (print_json if as_json else print_runs)(rows)


@command.command()
@click.argument("run", default="latest")
@options.json_option
def show(run: str, as_json: bool) -> int:
    """Show a run's steps, outputs, waiting gates and decisions."""
    with options.connected() as connection:
        from squadron_gen.cli.output.results import print_json
        from squadron_gen.cli.output.run_views import print_run
        from squadron_gen.runs.history import describe
        from squadron_gen.runs.lookup import find_run

        described = describe(find_run(connection.client, run))
    (print_json if as_json else print_run)(described)
    return 0


@command.command()
@click.argument("run", default="latest")
@click.option(
    "--gate", metavar="ID", help="Only what this gate showed: its token or short id."
)
def diff(run: str, gate: str | None) -> None:
    """Print the patch of all that a run had changed when it last stopped."""
    with options.connected() as connection:
        from squadron_gen.cli.output.gate_prompt import coloured_patch
        from squadron_gen.cli.output.terminal import printable, warn
        from squadron_gen.common.invisible import visible
        from squadron_gen.runs import diffs
        from squadron_gen.runs.lookup import find_run
        from squadron_gen.runtime.approvals.change_text import diff_command

        found = find_run(connection.client, run)
        journal = found.journal
        patch = (
            diffs.patch_of_gate(journal, gate) if gate else diffs.patch_of_run(journal)
        )
        if not gate and found.status() in ("running", "interrupted"):
            warn("the run has not come to a stop, so its latest changes may be missing")
    for each in () if gate else diffs.gates_in_worktrees(journal):
        where = printable(f'"{each.address}" waits in a worktree, with its own change')
        click.echo(f"{where}: {diff_command(each)}", err=True)
    if sys.stdout.isatty():
        click.echo(coloured_patch(patch), nl=False)
        return
    # A program gets the very bytes, so that `git apply` takes them.
    if visible(patch) != patch:
        warn(
            "the patch holds characters that cannot be seen; a terminal shows them as escapes"
        )
    click.echo(patch.encode(errors="surrogateescape"), nl=False)


@command.command()
@click.argument("run")
@click.option(
    "--skip-finally",
    is_flag=True,
    help="Do not run its `finally`. If that is running, stop it too.",
)
@options.accept_option
@options.json_option
def cancel(run: str, skip_finally: bool, accept_changes: bool, as_json: bool) -> None:
    """Stop a run for good, end its commands, and run its `finally`."""
    with options.connected() as connection:
        from squadron_gen.cli.output.results import print_json
        from squadron_gen.runs import cancellation
        from squadron_gen.runs.lookup import find_run

        found = find_run(connection.client, run)
        say = partial(click.echo, err=True)
        if cancellation.cancel(found, say, skip_finally=skip_finally):
            from squadron_gen.cli.driving import run_finally

            if note := run_finally(connection, found, accept_changes=accept_changes):
                say(note)
    if as_json:
        print_json({"runId": str(found.id), "status": "cancelled"})
    else:
        click.echo(f"Cancelled run {found.id}")


@command.command()
@click.argument("run")
@click.option(
    "--from",
    "start",
    metavar="STEP",
    required=True,
    help="The first step to run again.",
)
@options.argument_options
@options.model_option
@options.name_option
@options.key_option
@options.accept_option
@options.verbose_option
@options.json_option
def fork(
    run: str,
    start: str,
    args_json: str | None,
    params: dict[str, str],
    model: str | None,
    **shared: Any,
) -> int:
    """Start a new run that reuses RUN's results before STEP. Gates ask again."""
    controls = options.Controls(**shared)
    with options.connected() as connection:
        from squadron_gen.cli.arguments import read_arguments
        from squadron_gen.cli.driving import start as start_run
        from squadron_gen.cli.new_run import check_key
        from squadron_gen.cli.output.terminal import warn
        from squadron_gen.project.programs import Program
        from squadron_gen.runs import forks
        from squadron_gen.runs.lookup import find_run
        from squadron_gen.runs.runnables import from_launch
        from squadron_gen.runtime.session.replay import require_folder
        from squadron_gen.runtime.task.masking import with_stored_arguments

        old = find_run(connection.client, run)
        if old.flow_run.deployment_id:
            raise UserError(
                "a deployed run's files are on its worker, so it cannot be forked"
            )
        require_folder(Path(old.launch.cwd), str(old.id))
        launch = replace(
            old.launch,
            started_in=os.getcwd(),
            initiator=controls.name or user_identity(),
            identity=user_identity(),
            model=model or old.launch.model,
        )
        program = Program(Path(launch.source)) if launch.source else None
        if program:
            check_key(program.pipeline, controls)
            folder = Path(launch.cwd)
            enforce_policy(program.pipeline, folder, launch.model, launch.passed_over)
            launch = replace(
                launch,
                args=launch.args
                | read_arguments(program.pipeline, args_json, params, cwd=folder),
            )
        elif args_json or params:
            raise click.UsageError("A run that Python started keeps its arguments.")
        launch = with_stored_arguments(launch) if args_json or params else launch
        runnable = from_launch(launch, program)
        new = forks.fork(
            connection,
            old,
            runnable,
            launch,
            start,
            accept_changes=controls.accept_changes,
            warn=warn,
        )
        controls = controls._replace(accept_changes=False)
        return start_run(connection, new, runnable, controls)
