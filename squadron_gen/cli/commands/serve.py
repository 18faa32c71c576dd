"""`squadron serve`."""

from pathlib import Path

import click

from squadron_gen.cli import options
from squadron_gen.cli.pipeline_files import enforce_policy, print_diagnostics
from squadron_gen.deploy.entries import start_command
from squadron_gen.project.programs import Program


@click.command("serve")
@click.argument("file", type=click.Path(path_type=Path))
@options.environment_option
@options.notify_option
def command(file: Path, environment: str | None, notify: str | None) -> None:
    """Deploy FILE with no work pool, and carry out its runs here until Ctrl-C."""
    program = Program(file).in_environment(environment)
    print_diagnostics(program.warnings)
    enforce_policy(program.pipeline)

    from squadron_gen.server.connection import own_api_url

    # Only this user can reach the private server.
    is_shared = bool(own_api_url())
    with options.connected(hands_on_settings=True) as connection:
        from squadron_gen.deploy import (
            automations,
            checks,
            registration,
            shared_automations,
        )
        from squadron_gen.deploy.serve import PipelineServer

        if is_shared:
            checks.check_approvers(program)
        client = connection.client
        registration.check_blocks(client, program)
        receivers = automations.find_receivers(client, notify)
        shared_automations.check_room_to_serve(client, program, receivers)
        registration.set_model_limits(client, checks.model_limits(program))
        server = PipelineServer(program)
        deployment = registration.drop_old_schedules(client, program)
        programs = {deployment: program}
        for warning in shared_automations.set_up(client, programs, receivers):
            click.echo(f"warning: {warning}", err=True)
        start = start_command(program)
        click.echo(f"Serving {program.pipeline.name}. Start a run: {start}", err=True)
        server.serve()
