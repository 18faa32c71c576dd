"""`squadron watch`."""

import time
from contextlib import suppress
from pathlib import Path

import click

from squadron_gen.cli import options
from squadron_gen.cli.pipeline_files import files_argument, output_option
from squadron_gen.common.durations import describe_duration, parse_duration
from squadron_gen.common.errors import UserError
from squadron_gen.project.discovery import find_pipelines, no_pipelines
from squadron_gen.project.programs import Program

_RULES = """
Run the watcher in the project. It starts a run for each event that a trigger names, and
wakes a run when its CI has ended or its pull request has an answer. It decides no gate:
the run then asks the forge itself. A local run needs no watcher, since `squadron
resume` looks at the forge.

It reads the files as it starts, for the forge's address and the name of the token. The
token comes from the Secret block that runs use, or else from the environment or `.env`.
It needs no public address, writes nothing to the forge, and deletes nothing.

If an issue, a run or a repository gives an error, the others are still handled, and the
next poll tries that one again. After a long rate limit, the repository is left alone
until that has passed.

It records how far it has read in a Prefect variable, named `squadron_watch_` followed
by the deployment's id. A watcher that was stopped catches up from there. If there is no
such record, it takes the events of the last 15 minutes, but none from before the
deployment was made.

When nothing is new, a poll asks the forge once for each repository, however many runs
wait at gates. It asks Prefect three times for each deployment, and once for each
further 200 runs that have not ended.

A run that has just been suspended takes up to about six requests to the forge and about
five to Prefect, once. On Prefect Cloud, 40 such runs are read in a minute. A run that
waits for CI takes one to three requests to the forge in each poll. At most 20 such runs
of a deployment are polled, chosen at random.
"""


@click.command("watch", epilog=_RULES)
@files_argument
@click.option(
    "--once",
    is_flag=True,
    help="Poll the forge once, and exit with 1 if anything failed.",
)
@click.option(
    "--every",
    metavar="DURATION",
    default="30s",
    show_default=True,
    help="How long to wait between polls of the forge.",
)
@output_option
def command(files: tuple[Path, ...], once: bool, every: str, output: Path) -> int:
    """Watch the forge for events, and start, wake or cancel deployed runs.

    With no FILES, this covers the project's pipelines, in each deployed environment.
    """
    seconds, log = parse_duration(every), _Log()
    if not (paths := list(dict.fromkeys(files or find_pipelines(Path(), output)))):
        raise no_pipelines()
    programs = []
    for path in paths:
        try:
            programs.append(Program(path))
        except UserError as error:
            log.fail(f"{path} is not watched", error)

    from squadron_gen.watch.targets import targets_of
    from squadron_gen.watch.tick import Output
    from squadron_gen.watch.watcher import Watcher

    if not (targets := [target for each in programs for target in targets_of(each)]):
        raise UserError("no pipeline has a trigger or a step that uses a forge")
    with options.connected() as connection:
        watcher = Watcher(connection.client, targets, Output(log.say, log.fail))
        if once:
            watcher.tick()
            return int(log.has_failed)
        names = ", ".join(dict.fromkeys(t.program.pipeline.name for t in targets))
        click.echo(
            f"Watching for {names}, every {describe_duration(seconds)}", err=True
        )
        with suppress(KeyboardInterrupt):
            while True:
                watcher.tick()
                log.end_tick()
                time.sleep(seconds)
                connection.keep_up()
    return 0


class _Log:
    """A line that the last tick had too is not printed again."""

    def __init__(self) -> None:
        self.has_failed = False
        self._last: set[str] = set()
        self._present: set[str] = set()

    def say(self, line: str, *, err: bool = False) -> None:
        if line not in self._last:
            click.echo(line, err=err)
        self._present.add(line)

    def fail(self, what: str, error: Exception) -> None:
        self.has_failed = True
        kind = "" if isinstance(error, UserError) else f"{type(error).__name__}: "
        self.say(f"error: {what}: {kind}{error}", err=True)

    def end_tick(self) -> None:
        self._last, self._present = self._present, set()
