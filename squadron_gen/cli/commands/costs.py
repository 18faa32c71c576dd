"""`squadron costs`."""

from datetime import datetime
from typing import TYPE_CHECKING

import click

from squadron_gen.cli import options

if TYPE_CHECKING:
    from squadron_gen.runs.costs import Grouping


@click.command("costs")
@options.since_option
@click.option("--pipeline", metavar="NAME", help="Only runs of this pipeline.")
@click.option(
    "--by",
    type=click.Choice(["pipeline", "model", "step", "day"]),
    default="pipeline",
    show_default=True,
    help="What each row is for.",
)
@options.json_option
def command(
    since: datetime | None, pipeline: str | None, by: "Grouping", as_json: bool
) -> None:
    """Sum what runs have spent on models: local and deployed, failed ones too."""
    with options.connected() as connection:
        from squadron_gen.cli.output.results import print_json
        from squadron_gen.cli.output.run_views import print_costs
        from squadron_gen.runs.costs import deleted_runs_note, sum_costs
        from squadron_gen.runs.lookup import pipeline_names, recent_runs
        from squadron_gen.server.account import Account

        runs = recent_runs(connection.client, pipeline, since=since)
        costs = sum_costs(runs, pipeline_names(connection.client), by)
        note = deleted_runs_note(Account(connection.client), since)
    costs["note"] = note
    costs["since"] = since.isoformat(timespec="seconds") if since else None
    (print_json if as_json else print_costs)(costs)
    if note:
        click.echo(f"warning: {note}", err=True)
