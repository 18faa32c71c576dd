"""`squadron costs`."""

from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import click

from squadron_gen.cli import options

if TYPE_CHECKING:
    from squadron_gen.runs.costs import Grouping

_RULES = """
`costs` counts every run that Prefect still has, killed ones too, and those that
`squadron gc` has removed. Its figures are the same as those of the envelope, `runs` and
`runs show`.

Without --since, it covers all time. A run counts on the day that it began, in UTC. A
step that used a fallback counts in full towards the model that answered.

With --by outcome, the rows are `merged`, `closed`, `open`, and `none` for runs that
opened no pull request. Each row has its pull requests, runs and cost. A second table
lists each merged pull request, and --json lists every one under `pullRequests`. To find
them, the command reads the steps of each run.

A pull request costs what all the runs that pushed to it have spent, within the time that
--since covers. If a run opened several, each has the cost of its own item or branch, and
an equal share of the rest.

Unless a run merged the pull request, the forge is asked what became of it. So run the
command in the project, with the token set. The token is sent only to a forge that is
named by a pipeline in the project, or by the pipeline of one of the listed local runs.
If the forge cannot be asked, the outcome is `unknown`.

--json has `costUsd`, `inputTokens`, `outputTokens`, `unpriced` and `runs`, in all and
for each of `rows`. Prefect Cloud deletes old runs. If some are missing for that reason,
a warning says so, and so does `note`.

A run keeps its spending in a Prefect label, so its journal need not be read. If a run
has no such label, its journal is read once. The figures of ended runs are kept under
costs/ in the state folder, so that only new and resumed runs are read again. You may
delete that folder at any time.
"""


@click.command("costs", epilog=_RULES)
@options.since_option
@click.option("--pipeline", metavar="NAME", help="Only runs of this pipeline.")
@click.option(
    "--by",
    type=click.Choice(["pipeline", "model", "step", "day", "outcome"]),
    default="pipeline",
    show_default=True,
    help="What each row is for.",
)
@options.json_option
def command(
    since: datetime | None,
    pipeline: str | None,
    by: "Grouping | Literal['outcome']",
    as_json: bool,
) -> None:
    """Add up what runs have spent on models: local and deployed, failed ones too."""
    with options.connected() as connection:
        from squadron_gen.cli.output.results import print_json
        from squadron_gen.cli.output.run_views import print_costs, print_outcomes
        from squadron_gen.runs.costs import (
            costs_of_runs,
            deleted_runs_note,
            outcomes_of_runs,
            sum_costs,
        )
        from squadron_gen.server.account import Account

        notes = [deleted_runs_note(Account(connection.client), since)]
        if by == "outcome":
            outcomes = outcomes_of_runs(connection.client, pipeline, since)
        else:
            costs = sum_costs(costs_of_runs(connection.client, pipeline, since), by)
    if by == "outcome":
        from squadron_gen.cli.pull_request_states import find_outcomes

        notes.append(find_outcomes(outcomes, Path.cwd()))
        costs = outcomes.to_json()
    note = "; ".join(filter(None, notes)) or None
    costs["note"] = note
    costs["since"] = since.isoformat(timespec="seconds") if since else None
    for_people = print_outcomes if by == "outcome" else print_costs
    (print_json if as_json else for_people)(costs)
    if note:
        click.echo(f"warning: {note}", err=True)
