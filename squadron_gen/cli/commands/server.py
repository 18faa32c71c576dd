"""`squadron server status` and `stop`."""

import json

import click

from squadron_gen.cli.options import json_option
from squadron_gen.common.errors import UserError
from squadron_gen.server.files import ServerFiles
from squadron_gen.server.private import stop_server

_RULES = """
If `PREFECT_API_URL` or your Prefect profile names an API, runs go there. Otherwise the
first command that needs one starts a private server, which later commands share.

The private server listens on loopback only, sends no analytics, and stops 30 minutes
after its last use. Its password is generated, and is kept in a file that only you can
read. `squadron ui` names that file.

Its data is in the state folder, so waiting runs outlive it. That folder is
`SQUADRON_STATE_DIR`, or by default your platform's folder for state.

Anyone who can use a Prefect server can read what a run stores there. That includes its
arguments, step outputs, conversations and transcripts.
"""


@click.group("server", epilog=_RULES)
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
