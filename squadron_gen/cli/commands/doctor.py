"""`squadron doctor`."""

import os
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING

import click

from squadron_gen.cli import options
from squadron_gen.common.errors import UserError

if TYPE_CHECKING:
    from squadron_gen.analysis.requirements.machine import ModelUse

_LIVE_SECONDS = 180


@click.command("doctor")
@click.argument("file", required=False, type=click.Path(path_type=Path))
@options.argument_options
@options.model_option
@click.option(
    "--live", is_flag=True, help="Also make one tiny call through each agent and model."
)
def command(
    file: Path | None,
    args_json: str | None,
    params: dict[str, str],
    model: str | None,
    live: bool,
) -> int:
    """Check the programs, keys, aliases and tools that FILE needs, and say how to get them.

    With no file, show which agents this machine can use.
    """
    from squadron_gen.analysis.requirements.machine import (
        find_requirements,
        machine_requirements,
    )
    from squadron_gen.cli.arguments import read_arguments
    from squadron_gen.cli.requirements import print_uses
    from squadron_gen.project.library import find_pipeline
    from squadron_gen.project.programs import Program

    if file:
        pipeline = Program(find_pipeline(str(file), Path.cwd())).pipeline
        args = read_arguments(pipeline, args_json, params, model=model)
        found = find_requirements(pipeline, args, Path.cwd(), model)
    else:
        found = machine_requirements(Path.cwd())
    print_uses(found, "Step" if file else "Agent")
    needs = dict.fromkeys(
        [
            *found.secrets,
            *(need for use in found.uses for need in use.needs),
            *(need for _, need in found.equipment),
        ]
    )
    for need in needs:
        click.echo(
            f"✓ {need.what}" if need.present else f"✗ {need.what}: {need.remedy}"
        )
    sound = [_block_exists(block) for block in found.blocks]
    if live:
        ready = {
            use.route: use
            for use in found.uses
            if use.route and not any(need.blocks for need in use.needs)
            # A cloud has no default model to call.
            and (use.route.model or not use.route.profile)
        }
        sound += [_answers(use) for use in ready.values()]
    if not (found.uses or needs):
        click.echo("This pipeline needs no agent, key or secret.")
    return 0 if all(sound) and not (file and found.missing()) else 1


def _block_exists(name: str) -> bool:
    with options.connected():
        from squadron_gen.runtime.backend.prefect_blocks import load_secret

        try:
            load_secret(name)
        except UserError:
            click.echo(
                f"✗ the Secret block {name}: create it under Blocks in `squadron ui`"
            )
            return False
    click.echo(f"✓ the Secret block {name}")
    return True


def _answers(use: "ModelUse") -> bool:
    from squadron_gen.agents import AgentError, Request
    from squadron_gen.agents.calls import ask_agent
    from squadron_gen.agents.models.dotenv_guard import check_dotenv
    from squadron_gen.analysis.static_values import LATER

    assert use.route
    what = f"a call through {use.route.adapter} to {use.route.model or 'its default model'}"
    env = {
        name: os.environ.get(name, "") if value is LATER else value
        for name, value in use.env.items()
    }
    with tempfile.TemporaryDirectory() as folder:
        prompt = "Reply with the one word: ready"
        request = Request(
            prompt=prompt,
            cwd=Path(folder),
            env=env,
            timeout=_LIVE_SECONDS,
            permissions="read-only",
        )
        try:
            check_dotenv([Path.cwd()])
            ask_agent(use.route, request)
        except (AgentError, UserError) as error:
            click.echo(f"✗ {what}: {error}")
            return False
    click.echo(f"✓ {what}")
    return True
