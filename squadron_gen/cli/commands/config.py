"""`squadron config`: read and change settings."""

from pathlib import Path

import click

from squadron_gen.common import settings as config
from squadron_gen.common.errors import UserError


@click.group("config")
def command() -> None:
    """Read and change settings."""


@command.command("get")
@click.argument("key")
def get(key: str) -> None:
    """Print a setting's value."""
    value = config.get_setting(key, Path.cwd())
    if value is None:
        raise UserError(f"{key} is not set; run `squadron config set {key} VALUE`")
    click.echo(value)


@command.command("set")
@click.argument("key")
@click.argument("value")
@click.option("--project", is_flag=True, help=f"Write to ./{config.PROJECT_FILE}.")
def set_(key: str, value: str, project: bool) -> None:
    """Change a setting, for you or for this project."""
    cwd, name = Path.cwd(), config.known_key(key)
    if name == "model.default":
        # Imported here to keep the other commands quick.
        from squadron_gen.agents.models.routing import possible_routes

        possible_routes(value, {}, cwd)
    path = config.set_setting(name, value, cwd if project else None)
    click.echo(f"Set {name} in {path}", err=True)
    if (source := config.load_settings(cwd)[name].source) != path:
        click.echo(f"In this folder, {source} overrides it", err=True)


@command.command("list")
def list_() -> None:
    """Print every setting, and the file that gives it."""
    settings = config.load_settings(Path.cwd())
    for name, key in config.KEYS.items():
        found = settings.get(name)
        state = f"= {found.value} (from {found.source})" if found else "is not set"
        click.echo(f"{name} {state}\n    {key.meaning}")
