"""`squadron ui`."""

import sys

import click

from squadron_gen.cli.options import connected
from squadron_gen.server.connection import own_api_url
from squadron_gen.server.files import ServerFiles


@click.command("ui")
@click.option("--no-browser", is_flag=True, help="Only print the address.")
def command(no_browser: bool) -> None:
    """Open Prefect's UI, starting the private server if that is the one in use."""
    is_private = not own_api_url()
    with connected():
        from prefect.settings import get_current_settings

        url = str(get_current_settings().ui_url)
    click.echo(url)
    at_terminal = sys.stdout.isatty()
    if is_private:
        files = ServerFiles()
        # Not into a log or a pipe.
        password = (
            files.password() if at_terminal else f"the text in {files.password_file}"
        )
        click.echo(f"Sign in with {password}", err=True)
    if at_terminal and not no_browser:
        click.launch(url)
