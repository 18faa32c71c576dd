"""`squadron doctor`."""

from pathlib import Path

import click

from squadron_gen.cli import options
from squadron_gen.common.errors import UserError

_RULES = """
--cloud deploys a pipeline of three steps, carries out its run on this machine, and then
removes both. It calls no model, and takes a minute or two. It works on an open-source
server too. It prints a line for each check:

\b
- A deployment can be made, with automations for lost workers and an alert.
- A run starts, and suspends at a gate with a form.
- A record of 600,000 bytes is stored in parts, and reads back whole.
- No record can be written twice, and a read can skip records read before.
- The gate schedules a wake-up for its deadline, and sets off one alert.
- An answer in the form resumes the run, and calls the wake-up off.
- A finished step is not run again. The run keeps its labels and summary.
- All that was made can be removed.

A check that fails is followed by its cause, and the exit code is 1. The checks that
depend on it are listed as `not tried`. Whatever could not be removed is named. Prefect
keeps the run's events, and the lock that all deploys share.

The alert goes nowhere, unless you add --notify. The trial needs room for one deployment
and up to three automations. It uses your own key and no work pool, so it does not test a
worker's key or a managed pool's image.
"""


@click.command("doctor", epilog=_RULES)
@click.argument("file", required=False, type=click.Path(path_type=Path))
@options.argument_options
@options.model_option
@click.option(
    "--live",
    is_flag=True,
    help="Also make one tiny call through each agent and model, and start each MCP server.",
)
@click.option(
    "--cloud",
    is_flag=True,
    help="Try a small deployed run on your Prefect Cloud or server, and then remove it.",
)
@click.option(
    "--notify",
    metavar="BLOCK",
    help="With --cloud: send that run's alert through this block.",
)
def command(
    file: Path | None,
    args_json: str | None,
    params: dict[str, str],
    model: str | None,
    live: bool,
    cloud: bool,
    notify: str | None,
) -> int:
    """Check the programs, keys, aliases and tools that FILE needs, and say how to get them.

    With no file, show which agents this machine can use.
    """
    if notify and not cloud:
        raise click.UsageError("--notify goes with --cloud.")
    if cloud and (file or args_json or params or model or live):
        raise click.UsageError("--cloud takes no pipeline, and no option but --notify.")
    if cloud:
        return _try_workspace(notify)

    from squadron_gen.analysis.requirements.machine import (
        find_requirements,
        machine_requirements,
    )
    from squadron_gen.analysis.requirements.versions import with_versions
    from squadron_gen.cli.arguments import read_arguments
    from squadron_gen.cli.requirements import print_uses
    from squadron_gen.project.library import find_pipeline
    from squadron_gen.project.programs import Program

    if file:
        pipeline = Program(find_pipeline(str(file), Path.cwd())).pipeline
        args = read_arguments(pipeline, args_json, params, model=model)
        found = find_requirements(pipeline, args, Path.cwd(), model)
        found = with_versions(found, pipeline, Path.cwd())
    else:
        found = with_versions(machine_requirements(Path.cwd()), None, Path.cwd())
    print_uses(found, "Step" if file else "Agent")
    needs = dict.fromkeys(
        [
            *found.secrets,
            *(need for use in found.uses for need in use.needs),
            *(need for _, need in found.step_tools),
        ]
    )
    for need in needs:
        click.echo(
            f"✓ {need.what}" if need.present else f"✗ {need.what}: {need.remedy}"
        )
    sound = [_block_exists(block) for block in found.blocks]
    if file and all(sound):
        from squadron_gen.cli.forge_check import check_forge

        sound += check_forge(pipeline, args, Path.cwd())
    if live:
        from squadron_gen.cli.live_checks import check_live

        sound += check_live(found)
    if not (found.uses or needs):
        click.echo("This pipeline needs no agent, key or secret.")
    return 0 if all(sound) and not (file and found.missing()) else 1


def _try_workspace(notify: str | None) -> int:
    from squadron_gen.server.connection import own_api_url

    if not own_api_url():
        raise UserError(
            "there is no Prefect to try: run `prefect cloud login`, or set PREFECT_API_URL"
        )
    with options.connected() as connection:
        from squadron_gen.cli.cloud_trial import try_workspace

        click.echo(f"Trying a small deployed run on {own_api_url()}", err=True)
        return 0 if try_workspace(connection.client, notify, click.echo) else 1


def _block_exists(name: str) -> bool:
    with options.connected():
        from squadron_gen.runtime.journal.prefect_blocks import load_secret

        try:
            load_secret(name)
        except UserError:
            click.echo(
                f"✗ the Secret block {name}: create it under Blocks in `squadron ui`"
            )
            return False
    click.echo(f"✓ the Secret block {name}")
    return True
