"""`squadron gc`."""

import os
import sys
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import click

from squadron_gen.cli import options
from squadron_gen.common.errors import UserError, suggest

if TYPE_CHECKING:
    from squadron_gen.runs.gc.refs import RemoteRefs

_RULES = """
Run `gc` in the project's folder. It covers the runs that were started in this project,
or whose deployment's module is here. Another project may have the same paths and names.
So a run must also have run on this machine, have begun from a commit of this
repository, or belong to a deployment of this repository. The id of a machine is kept in
its state folder.

It removes only runs that completed, failed, crashed, were interrupted or were
cancelled. A killed local run counts as under way until you cancel it. A run also stays
if its `finally` has yet to run, if `squadron watch` may still read its event, or if its
`results:` storage is out of reach.

Prefect can delete logs and the messages of states only together with their run, so `gc`
deletes the whole flow run. Its arguments, journal, transcripts, patches and task runs
go with it. So do its artifacts, its files in the `results:` storage, and the short runs
that woke it. If its arguments had keys, their Secret blocks go too.

A removed run cannot be resumed or forked, and `runs` no longer lists it. `resume`,
`runs fork`, `logs` and `test --from-run` say that `gc` has removed it.

`costs` gives the same figures as before, and `audit` the same answer. Both read the
summaries, which are stored in Prefect as artifacts whose keys start with
`squadron-removed-`. They hold the names of steps, files and approvers, the comments of
approvers, and the input of a signed approval. A deployment's budget is counted apart
from its runs, so `gc` does not change it.

It looks for refs on one remote. If a pipeline has `repository.url`, run `gc` in a clone
of that repository too. It removes folders only on this machine, so run it on each
worker that keeps its disk.

`--json` prints `runs`, `leftovers`, `summaries`, `kept`, `failed` and `isRemoved`. The
exit code is 1 if something in the plan could not be removed. If `gc` is stopped half
way, run it again.
"""


@click.command("gc", epilog=_RULES)
@click.option(
    "--older-than",
    "before",
    metavar="90d|DATE",
    required=True,
    callback=options.read_moment,
    help="Only runs that ended longer ago than this, or before this date.",
)
@click.option("--yes", is_flag=True, help="Remove them without asking.")
@click.option("--pipeline", metavar="NAME", help="Only runs of this pipeline.")
@click.option("--all-projects", is_flag=True, help="Cover every project on the server.")
@click.option(
    "--remote",
    metavar="NAME",
    help="The git remote that runs save their work to. The default is origin.",
)
@click.option(
    "--saved-work",
    "with_saved_work",
    is_flag=True,
    help="Remove a run's ref even if it holds the only copy of failed or rejected"
    " work.",
)
@click.option(
    "--summaries",
    "with_summaries",
    is_flag=True,
    help="Also remove the summaries that `audit` and `costs` read, including those"
    " that an earlier `gc` kept.",
)
@options.json_option
def command(
    before: datetime,
    yes: bool,
    pipeline: str | None,
    remote: str | None,
    as_json: bool,
    **switches: bool,
) -> int:
    """Show, and then remove, this project's old runs and what they have left behind.

    A summary of each stays, for `audit` and `costs`. A run that waits or is under way
    is never touched. Without --yes it asks on a terminal, and otherwise only shows.
    """
    with options.connected() as connection:
        from squadron_gen.cli.output.gc_views import plan_to_json, print_end, print_plan
        from squadron_gen.cli.output.results import print_json
        from squadron_gen.runs.gc.plan import Collector, Scope
        from squadron_gen.watch.history import why_watcher_needs

        client = connection.client
        scope = Scope(before, Path.cwd(), pipeline, **switches)
        objection = partial(why_watcher_needs, client)
        collector = Collector(client, scope, _remote_refs(remote), objection)
        plan = collector.plan
        if not as_json:
            print_plan(plan, scope)
        has_any = bool(plan.runs or plan.leftovers or plan.summaries)
        if has_any and not yes and not as_json and sys.stdin.isatty():
            yes = click.confirm("Remove these for good?", err=True)
        if yes:
            with click.progressbar(
                length=len(plan.runs), file=sys.stderr, hidden=not sys.stderr.isatty()
            ) as progress:
                collector.carry_out(partial(progress.update, 1))
    if as_json:
        print_json(plan_to_json(plan, scope, is_done=yes))
    elif has_any or plan.failed:
        print_end(plan, is_done=yes)
    return 1 if plan.failed else 0


def _remote_refs(name: str | None) -> "RemoteRefs | None":
    from squadron_gen.lifecycle.git import query
    from squadron_gen.lifecycle.workspace import Workspace
    from squadron_gen.runs.gc.refs import RemoteRefs

    here = Workspace(Path.cwd(), {**os.environ, "GIT_TERMINAL_PROMPT": "0"})
    remotes = (query(here, "remote") or "").split()
    if name and name not in remotes:
        raise UserError(f'no git remote is called "{name}"; {suggest(name, remotes)}')
    if not name and "origin" not in remotes:
        return None
    try:
        return RemoteRefs(here, name or "origin")
    except UserError as error:
        if name:
            raise
        # A later `gc` finds the refs by the runs' summaries.
        click.echo(f"warning: the refs on origin are left, since {error}", err=True)
        return None
