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

_SHOW_RULES = """
`--json` prints the run's envelope. It adds `decisions`, `isDeployed`, and `tree`, which
has every execution of every step. For a run that was deployed from git it also adds
`commit`.
"""

_DIFF_RULES = """
The patch may be up to 20 MiB, and has its secrets masked. This works for deployed runs
too, and `--gate` works for a gate in a worktree.

On a terminal, characters that cannot be seen are shown as escapes. When the output is
piped, the text is unchanged, so that `git apply` takes it. A warning then tells of such
characters.
"""

_CANCEL_RULES = """
After this command, only the steps under `finally` start. For a local run they run in
this terminal, or in the process that was running the flow. For a deployed run, a worker
runs them. If `finally` has already begun, it goes on with the status that it had, and a
run that had failed keeps its error.

Nobody is asked anything. At a gate that you wrote, `finally` ends with a warning. A
step that would have to ask, as at a spent budget or before it ships, is skipped, and
the list goes on.

If you stop it with Ctrl-C, the command names the step that was cut off and exits with
1. Cancel again to finish. If `finally` cannot start, as after an edit to a finished
step, the run stays cancelled. Deal with the cause that it names, and cancel again. If
the pipeline's file or the run's folder has moved, `squadron resume FILE RUN` or
`squadron resume RUN --cwd DIR` runs it. Use `--skip-finally` if it is not wanted, or
hangs.

After a cancel in Prefect's UI, `finally` runs if the run was running, or when a wait or
a gate's deadline next wakes the run. Otherwise Prefect calls none of the run's code, so
use this command as well.
"""

_FORK_RULES = """
You may give the new run other arguments or another model. A deployed run cannot be
forked, since its files are on its worker.

A fork starts from the files as they were before STEP. If no later step changed a file,
it works in the same folder. Otherwise it works in a new git worktree with the earlier
files, and prints its path. Your checkout stays as it is. The worktree lacks what git
ignores, and stays until you `git worktree remove` it. If the run worked outside git,
the files stay as they are now, and the fork warns of that.

If the earlier files are not known, the fork is refused, and names an earlier step to
fork from. They are not known if STEP ran inside `isolate`. Nor are they known if the
run last wrote one of its changed files after STEP began, and no snapshot separates the
commands before STEP from those after it.
"""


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


@command.command(epilog=_SHOW_RULES)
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


@command.command(epilog=_DIFF_RULES)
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


@command.command(epilog=_CANCEL_RULES)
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


@command.command(epilog=_FORK_RULES)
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
