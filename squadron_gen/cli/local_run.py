"""Drive a run with the terminal's progress display and questions."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from squadron_gen.cli.output.gate_prompt import ask_at_terminal, is_interactive
from squadron_gen.cli.output.results import print_outcome
from squadron_gen.cli.output.terminal import Progress
from squadron_gen.runs.driver import Driver
from squadron_gen.runs.lookup import RunHandle
from squadron_gen.runs.runnables import Runnable
from squadron_gen.runtime.backend.flow_runs import is_cancelled
from squadron_gen.runtime.outcome import Outcome
from squadron_gen.server.connection import Connection


def drive(
    connection: Connection,
    run: RunHandle,
    runnable: Runnable,
    go: Callable[[Driver], Outcome],
    *,
    name: str | None,
    verbose: bool,
    as_json: bool,
    accept_changes: bool = False,
    force: bool = False,
    key: Path | None = None,
) -> int:
    """Returns the exit code."""
    progress = Progress(verbose=verbose)
    ask = partial(ask_at_terminal, progress, name) if is_interactive() else None
    with progress.showing():
        outcome = go(
            Driver(connection, run, runnable, progress, ask, accept_changes, force, key)
        )
    for_good = outcome.status == "cancelled" and is_cancelled(
        run.client.read_flow_run(run.id)
    )
    return print_outcome(
        outcome, as_json=as_json, resumable=not for_good, journal=run.journal
    )
