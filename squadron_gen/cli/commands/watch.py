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


@click.command("watch")
@files_argument
@click.option("--once", is_flag=True, help="Poll the forge once, and exit.")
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
