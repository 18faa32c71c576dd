"""Options that several commands share."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, TypeVar

import click

if TYPE_CHECKING:
    from squadron_gen.server.connection import Connection

F = TypeVar("F", bound=Callable[..., object])

json_option = click.option(
    "--json", "as_json", is_flag=True, help="Print JSON, even on a terminal."
)
verbose_option = click.option(
    "-v", "--verbose", count=True, help="Show each step's start and output."
)
name_option = click.option(
    "--as", "name", metavar="NAME", help="Who you are, for the gates' records."
)
model_option = click.option(
    "-m", "--model", metavar="ALIAS", help="Use this model for every agent step."
)
accept_option = click.option(
    "--accept-changes",
    is_flag=True,
    help="Run finished steps again where the pipeline has changed.",
)
force_option = click.option(
    "--force",
    is_flag=True,
    help="Take the run over from a process that still holds it.",
)


def argument_options(function: F) -> F:
    function = click.option(
        "-p",
        "--param",
        "params",
        multiple=True,
        metavar="NAME=VALUE",
        callback=pairs,
        help="One argument.",
    )(function)
    return click.option(
        "--args-json", metavar="JSON", help="Arguments, as a JSON object."
    )(function)


def pairs(
    ctx: click.Context, option: click.Parameter, given: tuple[str, ...]
) -> dict[str, str]:
    split = [each.partition("=") for each in given]
    if not all(name for name, _, _ in split):
        raise click.BadParameter('write NAME=VALUE, with a name before the "="')
    return {name: value for name, _, value in split}


def connected() -> AbstractContextManager["Connection"]:
    from squadron_gen.server.connection import connect

    return connect(lambda: click.echo("Starting a local Prefect server...", err=True))
