"""`squadron serve`."""

from contextlib import suppress
from pathlib import Path

import click

from squadron_gen.cli import options
from squadron_gen.cli.pipeline_files import enforce_policy, print_diagnostics
from squadron_gen.common.errors import UserError
from squadron_gen.deploy.entries import deployment_name, start_command
from squadron_gen.project.programs import Program


@click.command("serve")
@click.argument("file", type=click.Path(path_type=Path))
@options.environment_option
@options.notify_option
def command(file: Path, environment: str | None, notify: str | None) -> None:
    """Deploy FILE with no work pool, and carry out its runs here until Ctrl-C.

    The runs work in this folder. It installs no `packages`, and takes no `jobVariables`.
    """
    program = Program(file).in_environment(environment)
    print_diagnostics(program.warnings)
    enforce_policy(program.pipeline)

    from squadron_gen.server.connection import own_api_url

    # Only this user can reach the private server.
    is_shared = bool(own_api_url())
    with options.connected(hands_on_settings=True) as connection:
        from squadron_gen.deploy import caps, checks, registration, shared_automations
        from squadron_gen.deploy.alerts import alerts_of
        from squadron_gen.deploy.serve import PipelineServer

        if is_shared:
            checks.check_approvers(program)
        client = connection.client
        registration.check_blocks(client, program)
        before = None
        with suppress(UserError):
            before = registration.find_deployment(client, program)
        alerts = alerts_of(program, notify, before.tags if before else ())
        needs = shared_automations.Needs(
            program, alerts.rules(client) if alerts else None
        )
        shared_automations.check_room_to_serve(
            client, before.id if before else None, needs
        )
        registration.set_model_limits(client, checks.model_limits(program))
        server = PipelineServer(program)
        deployment = registration.drop_old_schedules(client, program)
        caps.wake_if_affordable(client, deployment, program)
        for warning in shared_automations.set_up(client, {deployment: needs}):
            click.echo(f"warning: {warning}", err=True)
        told = alerts.describe(deployment_name(program)) if alerts else ()
        for line in *caps.describe_caps(program, None), *told:
            click.echo(line, err=True)
        start = start_command(program)
        click.echo(f"Serving {program.pipeline.name}. Start a run: {start}", err=True)
        server.serve()
