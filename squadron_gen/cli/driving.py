"""Drive a local run or follow a deployed one, with the terminal's display and questions."""

from collections.abc import Callable
from pathlib import Path

import click

from squadron_gen.cli.options import Controls
from squadron_gen.cli.output.gate_prompt import terminal_asker
from squadron_gen.cli.output.results import print_outcome
from squadron_gen.cli.output.terminal import Progress
from squadron_gen.common.errors import UserError
from squadron_gen.runs.driver import Driver
from squadron_gen.runs.lookup import RunHandle
from squadron_gen.runs.remote import Follower
from squadron_gen.runs.runnables import Runnable, from_launch
from squadron_gen.runtime.approvals.trust import sign_start
from squadron_gen.runtime.hosting.worker.consent import record_consent
from squadron_gen.runtime.hosting.worker.wakeups import schedule_last_pass
from squadron_gen.runtime.journal.drivers import Busy
from squadron_gen.runtime.session.outcome import Outcome
from squadron_gen.runtime.session.replay import require_folder
from squadron_gen.server.connection import Connection


def start(
    connection: Connection, run: RunHandle, runnable: Runnable, controls: Controls
) -> int:
    if controls.key and controls.name:
        sign_start(run.journal, str(run.id), controls.name, controls.key)
    return drive(connection, run, runnable, Driver.start, controls)


def drive(
    connection: Connection,
    run: RunHandle,
    runnable: Runnable,
    go: Callable[[Driver], Outcome],
    controls: Controls,
    *,
    flagged: bool = False,
) -> int:
    """Returns the exit code."""
    name, key, verbose, as_json, accept, force = controls
    with Progress(verbose=verbose) as progress:
        ask = terminal_asker(progress, name)
        outcome = go(
            Driver(
                connection, run, runnable, progress, ask, accept, force, key, flagged
            )
        )
    if outcome.status == "cancelled":
        run.flow_run = run.client.read_flow_run(run.id)
    is_over = outcome.status == "cancelled" and run.is_cancelled()
    return print_outcome(outcome, as_json, run.journal, resumable=not is_over)


def follow(
    run: RunHandle,
    go: Callable[[Follower], Outcome],
    controls: Controls,
    *,
    flagged: bool = False,
) -> int:
    """Returns the exit code."""
    name, key, verbose, as_json, accept, force = controls
    try:
        with Progress(verbose=verbose) as progress:
            ask = terminal_asker(progress, name)
            outcome = go(Follower(run, progress, ask, key, accept, force, flagged))
    except KeyboardInterrupt:
        advice = f"To stop it: squadron runs cancel {run.id}"
        click.echo(f"\nRun {run.id} goes on. {advice}", err=True)
        return 1
    is_over = outcome.status == "cancelled"
    return print_outcome(outcome, as_json, run.journal, resumable=not is_over)


def run_finally(connection: Connection, run: RunHandle, *, accept_changes: bool) -> str:
    """For a run that has just been cancelled. Returns what is left to say of it."""
    run.refresh()
    if run.flow_run.deployment_id:
        if accept_changes:
            record_consent(run.journal, accept_changes=True, force=False)
        schedule_last_pass(run.client, run.id, run.journal)
        return 'A worker will run its "finally".'
    try:
        require_folder(Path(run.launch.cwd), str(run.id))
        with Progress(verbose=False) as progress:
            runnable = from_launch(run.launch)
            Driver(
                connection, run, runnable, progress, None, accept_changes
            ).run_finally()
    except Busy:
        return 'The process that drove it is running its "finally".'
    except UserError as error:
        raise UserError(
            f'run {run.id} is cancelled, but its "finally" has not run: {error}\n'
            f"To try again: squadron runs cancel {run.id}"
        ) from None
    return ""
