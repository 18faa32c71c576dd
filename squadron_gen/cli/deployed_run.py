"""Follow a deployed run with the terminal's progress display and questions."""

from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path

import click

from squadron_gen.cli.options import connected
from squadron_gen.cli.output.gate_prompt import ask_at_terminal, is_interactive
from squadron_gen.cli.output.results import print_outcome
from squadron_gen.cli.output.terminal import Progress
from squadron_gen.common.values import Json
from squadron_gen.deploy.registration import find_deployment
from squadron_gen.project.programs import Program
from squadron_gen.runs.lookup import RunHandle
from squadron_gen.runs.remote import Follower, create_deployed_run
from squadron_gen.runtime.journal.launch import Launch
from squadron_gen.runtime.outcome import Outcome


def start_deployed(
    program: Program,
    args: Mapping[str, Json],
    *,
    name: str | None,
    key: Path | None,
    model: str | None,
    verbose: bool,
    as_json: bool,
) -> int:
    """Returns the exit code."""
    shared = program.pipeline.hosting.get("deploy", {}).get("args", {})
    given = {**shared, **args}
    parameters = program.bind(given)
    launch = Launch(
        program.pipeline.name,
        source=str(program.pipeline.path.absolute()),
        args=given,
        cwd="",
        initiator=name,
        model=model,
    )
    with connected() as connection:
        deployment = find_deployment(connection.client, program).id
        run = create_deployed_run(
            connection.client, deployment, parameters, launch, key
        )
        return follow(
            run, Follower.follow, name=name, key=key, verbose=verbose, as_json=as_json
        )


def follow(
    run: RunHandle,
    go: Callable[[Follower], Outcome],
    *,
    name: str | None,
    key: Path | None,
    verbose: bool,
    as_json: bool,
    accept_changes: bool = False,
    force: bool = False,
) -> int:
    """Returns the exit code."""
    progress = Progress(verbose=verbose)
    ask = partial(ask_at_terminal, progress, name) if is_interactive() else None
    try:
        with progress.showing():
            outcome = go(Follower(run, progress, ask, key, accept_changes, force))
    except KeyboardInterrupt:
        click.echo(
            f"\nRun {run.id} goes on. To stop it: squadron runs cancel {run.id}",
            err=True,
        )
        return 1
    return print_outcome(
        outcome,
        as_json=as_json,
        resumable=outcome.status != "cancelled",
        journal=run.journal,
    )
