"""Options that several commands share."""

import json
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, TypeVar

import click

from squadron_gen.common.durations import parse_duration
from squadron_gen.common.errors import UserError

if TYPE_CHECKING:
    from squadron_gen.server.connection import Connection

F = TypeVar("F", bound=Callable[..., object])


class Controls(NamedTuple):
    """The options that say who drives a run, and how it is shown."""

    name: str | None = None
    key: Path | None = None
    verbose: int = 0
    as_json: bool = False
    accept_changes: bool = False
    force: bool = False


json_option = click.option(
    "--json", "as_json", is_flag=True, help="Print JSON, even on a terminal."
)
verbose_option = click.option(
    "-v", "--verbose", count=True, help="Show each step's start and output."
)
cwd_option = click.option(
    "--cwd", type=click.Path(exists=True, file_okay=False), help="The folder to run in."
)
name_option = click.option(
    "--as",
    "name",
    metavar="NAME",
    is_eager=True,
    help="Your name, for gates. The default is git's user.name or user.email, or"
    " else your login.",
)
comment_option = click.option(
    "--comment",
    metavar="TEXT",
    help="With --approve: the reason for your answer. It becomes $id.comment.",
)
environment_option = click.option(
    "--env", "environment", metavar="NAME", help="One of deploy.environments."
)
notify_option = click.option(
    "--notify",
    metavar="BLOCK",
    help="Short for deploy.notify with one block for all alerts: a Slack Webhook block, or any TYPE/NAME. `none` turns them off.",
)
model_option = click.option(
    "-m", "--model", metavar="ALIAS", help="Use this model for every agent step."
)
accept_option = click.option(
    "--accept-changes",
    is_flag=True,
    help="Go on although the pipeline or the checkout has changed. Finished steps"
    " that differ run again.",
)
force_option = click.option(
    "--force",
    is_flag=True,
    help="Take the run over from a process that still holds it.",
)


def _write_events(
    ctx: click.Context, option: click.Parameter, path: Path | None
) -> None:
    if path and not ctx.resilient_parsing:
        from squadron_gen import events

        file = ctx.with_resource(path.open("ab", buffering=0))

        def write(event: events.Event) -> None:
            # One write for each line, so that those of several threads never mix.
            file.write(f"{json.dumps(event.to_json())}\n".encode())

        ctx.with_resource(events.listening(write))


events_option = click.option(
    "--events",
    type=click.Path(dir_okay=False, path_type=Path),
    callback=_write_events,
    expose_value=False,
    help="Append each lifecycle event to this file, as a line of JSON.",
)


def _with_name(
    ctx: click.Context, option: click.Parameter, key: Path | None
) -> Path | None:
    # An answer can take its name from the run's signers.
    if key and not ctx.params.get("name") and ctx.command.name != "resume":
        raise click.UsageError("--key goes with --as NAME.")
    return key


key_option = click.option(
    "--key",
    type=click.Path(exists=True, path_type=Path),
    callback=_with_name,
    help="The SSH key that proves your name, for a pipeline with signers. It may"
    " be the public half of a key in your SSH agent.",
)


def _pairs(
    ctx: click.Context, option: click.Parameter, given: tuple[str, ...]
) -> dict[str, str]:
    split = [each.partition("=") for each in given]
    if not all(name and sign for name, sign, _ in split):
        raise click.BadParameter('write NAME=VALUE, with a name before the "="')
    return {name: value for name, _, value in split}


def pairs_option(*names: str, help: str) -> Callable[[F], F]:
    return click.option(
        *names, multiple=True, metavar="NAME=VALUE", callback=_pairs, help=help
    )


def argument_options(function: F) -> F:
    one = pairs_option("-p", "--param", "params", help="One argument.")
    all_ = click.option(
        "--args-json", metavar="JSON", help="Arguments, as a JSON object."
    )
    return all_(one(function))


def connected(
    *, hands_on_settings: bool = False
) -> AbstractContextManager["Connection"]:
    from squadron_gen.server.connection import connect

    return connect(_say_starting, hands_on_settings=hands_on_settings)


def _say_starting() -> None:
    from squadron_gen.server.files import ServerFiles

    if damage := ServerFiles().damage():
        click.echo(f"warning: {damage}", err=True)
    click.echo("Starting a local Prefect server...", err=True)


def read_moment(
    ctx: click.Context, param: click.Parameter, text: str | None
) -> datetime | None:
    if text is None:
        return None
    with suppress(UserError):
        # A bare number, such as 2026, is not meant as seconds.
        if text.strip()[-1:].isalpha():
            return datetime.now(UTC) - timedelta(seconds=parse_duration(text))
    try:
        return datetime.fromisoformat(text).astimezone(UTC)
    except (ValueError, OverflowError):
        raise click.BadParameter(
            "give a length of time such as 7d, or a date such as 2026-01-31"
        ) from None


since_option = click.option(
    "--since",
    metavar="7d|DATE",
    callback=read_moment,
    help="Only runs that began within this length of time, or since this date.",
)
