"""`squadron serve`."""

import shlex
from pathlib import Path

import click

from squadron_gen.cli import options
from squadron_gen.cli.pipeline_files import print_diagnostics
from squadron_gen.project.programs import Program


@click.command("serve")
@click.argument("file", type=click.Path(path_type=Path))
@options.notify_option
def command(file: Path, notify: str | None) -> None:
    """Deploy FILE with no work pool, and carry out its runs here until Ctrl-C."""
    program = Program(file)
    print_diagnostics(program.warnings)
    with options.connected() as connection:
        from squadron_gen.deploy import (
            entries,
            notifications,
            portability,
            registration,
        )
        from squadron_gen.deploy.serve import Server

        client = connection.client
        registration.check_blocks(client, program)
        action = notifications.find_action(client, notify) if notify else None
        registration.set_model_limits(client, portability.model_limits(program))
        server = Server(program)
        deployment = registration.settle(client, program)
        if action:
            name = entries.deployment_name(program)
            notifications.notify_of_gates(client, deployment, name, action)
        start = f"squadron run {shlex.quote(str(file))} --deployment"
        click.echo(f"Serving {program.pipeline.name}. Start a run: {start}", err=True)
        server.serve()
