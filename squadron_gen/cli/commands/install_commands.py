"""`squadron install-commands`."""

from importlib import resources
from pathlib import Path

import click

from squadron_gen.common.errors import UserError
from squadron_gen.common.files import read_file, write_file


@click.command("install-commands")
@click.option(
    "--target",
    default="~/.claude/commands",
    type=click.Path(file_okay=False, path_type=Path),
    show_default=True,
    help="Claude Code's folder of commands.",
)
@click.option("--force", is_flag=True, help="Replace a command that differs.")
def command(target: Path, force: bool) -> int:
    """Add /sq:run to Claude Code. It runs a pipeline inside a session."""
    text = (resources.files("squadron_gen") / "commands/run.md").read_text("utf-8")
    path = target.expanduser() / "sq" / "run.md"
    if path.exists() and not force and read_file(path) != text:
        raise UserError(f"{path} holds another command; add --force to replace it")
    write_file(path, text)
    click.echo(f"Installed /sq:run in {path}")
    return 0
