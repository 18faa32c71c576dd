"""`squadron completion`."""

import click
from click.shell_completion import get_completion_class


@click.command("completion")
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
@click.pass_context
def command(ctx: click.Context, shell: str) -> None:
    """Print the script that completes commands and options in SHELL.

    \b
    In ~/.bashrc:   eval "$(squadron completion bash)"
    In ~/.zshrc:    eval "$(squadron completion zsh)"
    In config.fish: squadron completion fish | source
    """
    completer = get_completion_class(shell)
    assert completer
    root = ctx.find_root().command
    click.echo(completer(root, {}, "squadron", "_SQUADRON_COMPLETE").source())
