"""Drive a local run or follow a deployed one, with the terminal's display and questions."""

from collections.abc import Callable

import click

from squadron_gen.cli.options import Controls
from squadron_gen.cli.output.gate_prompt import terminal_asker
from squadron_gen.cli.output.results import print_outcome
from squadron_gen.cli.output.terminal import Progress
from squadron_gen.runs.driver import Driver
from squadron_gen.runs.lookup import RunHandle
from squadron_gen.runs.remote import Follower
from squadron_gen.runs.runnables import Runnable
from squadron_gen.runtime.backend.flow_runs import is_cancelled
from squadron_gen.runtime.gates.trust import sign_start
from squadron_gen.runtime.outcome import Outcome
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
) -> int:
    """Returns the exit code."""
    name, key, verbose, as_json, accept, force = controls
    with Progress(verbose=verbose) as progress:
        ask = terminal_asker(progress, name)
        outcome = go(
            Driver(connection, run, runnable, progress, ask, accept, force, key)
        )
    is_over = outcome.status == "cancelled" and is_cancelled(
        run.client.read_flow_run(run.id)
    )
    return print_outcome(outcome, as_json, run.journal, resumable=not is_over)


def follow(
    run: RunHandle, go: Callable[[Follower], Outcome], controls: Controls
) -> int:
    """Returns the exit code."""
    name, key, verbose, as_json, accept, force = controls
    try:
        with Progress(verbose=verbose) as progress:
            ask = terminal_asker(progress, name)
            outcome = go(Follower(run, progress, ask, key, accept, force))
    except KeyboardInterrupt:
        advice = f"To stop it: squadron runs cancel {run.id}"
        click.echo(f"\nRun {run.id} goes on. {advice}", err=True)
        return 1
    is_over = outcome.status == "cancelled"
    return print_outcome(outcome, as_json, run.journal, resumable=not is_over)
