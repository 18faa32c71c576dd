"""`squadron logs`."""

import click

from squadron_gen.cli import options


@click.command("logs")
@click.argument("run", default="latest")
@click.argument("step", required=False)
@click.option(
    "-f", "--follow", is_flag=True, help="Keep printing until the run ends or waits."
)
@click.option("--full", is_flag=True, help="Do not cut long results and output.")
@options.json_option
def command(
    run: str, step: str | None, follow: bool, full: bool, as_json: bool
) -> None:
    """Show what a run's steps did: commands, prompts, tool calls and replies.

    STEP is a step's id or address. A container shows the steps in it.
    """
    with options.connected() as connection:
        from squadron_gen.cli.output.log_views import LogLines, LogText
        from squadron_gen.cli.output.results import print_json
        from squadron_gen.runs.logs import RunLog, execution_to_json
        from squadron_gen.runs.lookup import find_run

        log = RunLog(find_run(connection.client, run), step)
        if as_json and not follow:
            found = [execution_to_json(each) for each in log.read()]
            print_json({**log.summary(), "executions": found})
            return
        view = LogLines() if as_json else LogText(full=full, follows=follow)
        for executions in log.follow() if follow else [log.read()]:
            view.show(executions)
        view.finish(log.summary())
