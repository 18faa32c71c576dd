"""`squadron server status` and `stop`."""

import json

import click

from squadron_gen.cli.options import json_option
from squadron_gen.common.errors import UserError
from squadron_gen.server.files import ServerFiles
from squadron_gen.server.private import stop_server


@click.group("server")
def command() -> None:
    """See or stop the private Prefect server. It starts by itself when needed."""


@command.command()
@json_option
def status(as_json: bool) -> None:
    """Say whether the private server is running, and where."""
    files = ServerFiles()
    server = files.running()
    _warn_of_damage(files)
    if as_json:
        found = {"url": server.url, "pid": server.process.pid} if server else {}
        about = {
            "running": bool(server),
            **found,
            "passwordFile": str(files.password_file),
        }
        click.echo(json.dumps(about, indent=2))
    elif server:
        click.echo(f"Running at {server.url} as process {server.process.pid}")
        click.echo(f"Data: {files.folder}")
    else:
        click.echo("Not running.")


@command.command()
@click.option("--force", is_flag=True, help="Stop it even while a command is using it.")
def stop(force: bool) -> None:
    """Stop the private server. Its runs are kept."""
    files = ServerFiles()
    _warn_of_damage(files)
    with files.locked():
        if files.running() and not force and (users := files.live_users()):
            raise UserError(
                f"process {users[0]} is using the server; wait for it, or add --force"
            )
        click.echo("Stopped." if stop_server(files) else "Not running.")


def _warn_of_damage(files: ServerFiles) -> None:
    if damage := files.damage():
        click.echo(f"warning: {damage}", err=True)
