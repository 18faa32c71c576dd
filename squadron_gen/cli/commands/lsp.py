"""`squadron lsp`."""

import click

from squadron_gen.lsp.server import server


@click.command("lsp")
# Some editors add this to every server's command.
@click.option("--stdio", is_flag=True, hidden=True, expose_value=False)
def command() -> None:
    """Run the language server on stdin and stdout. An editor starts this."""
    server.start_io()
