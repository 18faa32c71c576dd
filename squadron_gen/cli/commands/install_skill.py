"""`squadron install-skill`."""

from importlib import resources
from pathlib import Path

import click

from squadron_gen.common.errors import UserError
from squadron_gen.common.files import read_file, write_file

_NAME = "squadron-pipelines"


@click.command("install-skill")
@click.argument(
    "folder",
    default=".claude/skills",
    type=click.Path(file_okay=False, path_type=Path),
)
@click.option("--force", is_flag=True, help="Replace files that differ.")
def command(folder: Path, force: bool) -> None:
    """Copy the skill for writing pipelines into FOLDER (by default, .claude/skills).

    It is an Agent Skill, with which a coding agent can write pipelines for you. For
    every project, give ~/.claude/skills or ~/.openclaw/skills.
    """
    target = folder.expanduser() / _NAME
    with resources.as_file(resources.files("squadron_gen.skills") / _NAME) as source:
        files = {
            target / path.relative_to(source): read_file(path)
            for path in sorted(source.rglob("*.md"))
        }
    for path, content in files.items():
        if not force and path.exists() and read_file(path) != content:
            raise UserError(f"{path} differs from this release's; --force replaces it")
    for path, content in files.items():
        write_file(path, content)
    click.echo(f"Installed {target}")
