"""`squadron pipelines`."""

from pathlib import Path

import click

from squadron_gen.cli.listing import list_pipelines


@click.command("pipelines")
@click.option("--json", "as_json", is_flag=True, help="Print the list as JSON.")
def command(as_json: bool) -> int:
    """List the pipelines that can be run by name: the project's, yours and built-in."""
    return list_pipelines(Path.cwd(), as_json=as_json)
