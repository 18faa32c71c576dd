"""Drive a local run or follow a deployed one, with the terminal's display and questions."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import click

from squadron_gen.cli.options import Controls
from squadron_gen.cli.output.gate_prompt import describe_gate, terminal_asker
from squadron_gen.cli.output.results import how_to_answer, print_outcome
from squadron_gen.cli.output.terminal import Progress, printable
from squadron_gen.common.errors import UserError
from squadron_gen.runs.driver import Driver
from squadron_gen.runs.lookup import RunHandle
from squadron_gen.runs.remote import Follower
from squadron_gen.runs.runnables import Runnable, from_launch
from squadron_gen.runtime.approvals.trust import sign_start
from squadron_gen.runtime.hosting.worker.consent import record_consent
from squadron_gen.runtime.hosting.worker.wakeups import schedule_last_pass
from squadron_gen.runtime.journal.drivers import Busy
from squadron_gen.runtime.journal.finally_records import owes_finally
from squadron_gen.runtime.session.outcome import Outcome
from squadron_gen.runtime.session.replay import require_folder
from squadron_gen.runtime.values.gate import Gate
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
        ask, show = terminal_asker(progress, name), partial(_show, progress, run)
        options = ask, accept, force, key, flagged, show
        outcome = go(Driver(connection, run, runnable, progress, *options))
    if outcome.status == "cancelled":
        run.flow_run = run.client.read_flow_run(run.id)
    is_over = outcome.status == "cancelled" and run.is_cancelled()
    return print_outcome(outcome, as_json, run.journal, resumable=not is_over)


def _show(progress: Progress, run: RunHandle, gate: Gate) -> None:
    """For a gate that waits while other branches work."""
    progress.show(f"\n{describe_gate(gate)}\n{how_to_answer(gate, run.journal)}\n")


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
            ask, show = terminal_asker(progress, name), partial(_show, progress, run)
            options = ask, key, accept, force, flagged, show
            outcome = go(Follower(run, progress, *options))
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
            driver = Driver(connection, run, runnable, progress, None, accept_changes)
            outcome = driver.run_finally()
    except Busy:
        return 'The process that drove it is running its "finally".'
    except UserError as error:
        raise UserError(
            f'run {run.id} is cancelled, but its "finally" has not run: {error}\n'
            f"To try again: squadron runs cancel {run.id}\n"
            "To do without it, add --skip-finally."
        ) from None
    if owes_finally(run.journal.refresh("cancel")):
        raise UserError(f'run {run.id} is cancelled, but its "finally" is unfinished')
    return f"It had failed: {printable(outcome.error)}" if outcome.error else ""
