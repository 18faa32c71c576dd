"""Print a run's transcripts, each part once: as text for people, or as lines of JSON."""

from collections.abc import Iterable

import click

from squadron_gen.agents.protocol import Usage
from squadron_gen.cli.output.results import describe_usage, print_json
from squadron_gen.cli.output.terminal import printable
from squadron_gen.common.values import JsonMap, int_at, text_at
from squadron_gen.runs.logs import entry_to_json
from squadron_gen.runtime.session.executions import KILLED, RUNNING, ExecutionLog
from squadron_gen.runtime.session.outcome import moment
from squadron_gen.runtime.session.transcript_text import blocks, indented, spent


class LogLines:
    """One line of JSON for each entry, and a last one for the run."""

    def __init__(self) -> None:
        self._printed: dict[str, int] = {}

    def show(self, executions: Iterable[ExecutionLog]) -> None:
        for each in executions:
            if (start := self._printed.get(each.key, 0)) < len(each.entries):
                self._printed[each.key] = len(each.entries)
                self._show(each, start)

    def _show(self, execution: ExecutionLog, start: int) -> None:
        about = {"address": execution.address, "execution": execution.key}
        for entry in execution.entries[start:]:
            print_json(about | entry_to_json(entry), indent=None)

    def finish(self, run: JsonMap) -> None:
        print_json({"kind": "run", **run}, indent=None)


class LogText(LogLines):
    def __init__(self, *, full: bool, follows: bool) -> None:
        super().__init__()
        self._full, self._follows = full, follows
        self._has_cut, self._latest = False, ""
        self._closed: set[str] = set()

    def show(self, executions: Iterable[ExecutionLog]) -> None:
        # These have no entry for their end.
        open_ended = (KILLED,) if self._follows else (KILLED, RUNNING)
        for each in executions:
            super().show([each])
            if each.status in open_ended and each.key not in self._closed:
                self._closed.add(each.key)
                cost = f", {spent(each.usage)}" if each.usage != Usage() else ""
                self._head(each)
                click.secho(f"  {each.status}{printable(cost)}", fg="yellow")

    def _head(self, execution: ExecutionLog) -> None:
        if self._latest != execution.key:
            address = click.style(_one_line(execution.address), bold=True)
            gap, self._latest = "\n" if self._latest else "", execution.key
            click.echo(f"{gap}{address}  {execution.kind}, {moment(execution.began)}")

    def _show(self, execution: ExecutionLog, start: int) -> None:
        self._head(execution)
        lines = []
        for block in blocks(execution, start, full=self._full):
            colour = "red" if block.is_error else "cyan"
            lines.append(click.style(f"  {_one_line(block.title)}", fg=colour))
            lines += [printable(indented(block.body))] if block.body else []
            self._has_cut |= block.is_cut
        click.echo("\n".join(lines))

    def finish(self, run: JsonMap) -> None:
        status, usage = text_at(run, "status"), run["usage"]
        cost = f", {describe_usage(usage)}" if int_at(usage, "inputTokens") else ""
        lines = ["" if self._latest else "No step has anything to show."]
        lines.append(f"Run {run['runId']}: {status}{cost}")
        lines += [indented(error)] if (error := text_at(run, "error")) else []
        if self._has_cut:
            lines.append("Long text is cut. Add --full to see all of it.")
        click.echo(printable("\n".join(lines)))


def _one_line(text: str) -> str:
    return " ".join(printable(text).split())
