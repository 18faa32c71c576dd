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
        from squadron_gen.deploy import checks, entries, registration
        from squadron_gen.deploy.serve import PipelineServer

        client = connection.client
        registration.check_blocks(client, program)
        action = registration.find_action(client, notify) if notify else None
        registration.set_model_limits(client, checks.model_limits(program))
        server = PipelineServer(program)
        deployment = registration.drop_old_schedules(client, program)
        if action:
            name = entries.deployment_name(program)
            registration.notify_of_gates(client, deployment, name, action)
        start = f"squadron run {shlex.quote(str(file))} --deployment"
        click.echo(f"Serving {program.pipeline.name}. Start a run: {start}", err=True)
        server.serve()
