"""`squadron lsp`."""

from importlib.util import find_spec

import click

from squadron_gen.common.errors import UserError


@click.command("lsp")
# Some editors add this to every server's command.
@click.option("--stdio", is_flag=True, hidden=True, expose_value=False)
def command() -> None:
    """Run the language server on stdin and stdout. An editor starts this."""
    if not find_spec("pygls"):
        raise UserError(
            'the language server needs the "lsp" extra: pip install "pygls>=3,<4"'
        )
    from squadron_gen.lsp.server import server

    server.start_io()
