"""Put a gate's question to the person at the terminal."""

import json
import os
import re
import sys
import termios
from collections.abc import Callable, Iterator
from functools import partial

import click

from squadron_gen.cli.output.keyboard import read_reply, would_stop_the_run
from squadron_gen.cli.output.terminal import Progress, printable
from squadron_gen.common.invisible import visible
from squadron_gen.common.values import Json, as_text
from squadron_gen.runtime.approvals import change_text
from squadron_gen.runtime.approvals.gate import Answer
from squadron_gen.runtime.values.gate import Field, Gate
from squadron_gen.runtime.values.result import shorten

_QUESTION = 'Approve? (yes, no or later; or with a comment, "no: why")'
_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
_LISTED_FILES = 50
_DIFF_COLOURS = {"+": "green", "-": "red", "@": "cyan"}
_REPLIES = {"y": True, "yes": True, "n": False, "no": False, "l": None, "later": None}


def terminal_asker(
    progress: Progress, name: str | None
) -> Callable[[Gate, bool], Answer | None] | None:
    """None if nobody is there to ask."""
    at_terminal = sys.stdin is not None and sys.stdin.isatty() and sys.stderr.isatty()
    may_ask = at_terminal and not os.environ.get("SQUADRON_NO_INTERACTIVE")
    return partial(_ask, progress, name) if may_ask else None


def pretty(value: Json) -> str:
    return printable(_text(value)).rstrip()


def to_approve(value: Json) -> str:
    """As `pretty`, but only colours are left out. Other controls are shown as escapes."""
    return printable(visible(_COLOUR.sub("", _text(value)))).rstrip()


def _text(value: Json) -> str:
    if isinstance(value, str):
        return value
    return json.dumps(value, indent=2, ensure_ascii=False)


def describe_gate(gate: Gate) -> str:
    title = click.style(f"{printable(gate.address)} ({gate.short_id})", fg="yellow")
    rows = [title, *(f"{section}\n" for section in _work_shown(gate))]
    # Last, so that a long patch does not push the question off the screen.
    rows.append(to_approve(gate.prompt))
    for title, value in ("Preview", gate.preview), ("Items", gate.items):
        if value is not None:
            rows.append(f"{title}: {shorten(to_approve(value), 10_000)}")
    if names := gate.allowed_names:
        rows.append(f"Approvers: {printable(', '.join(names))}")
    return "\n".join(rows)


def _work_shown(gate: Gate) -> Iterator[str]:
    if gate.differs:
        yield printable(visible(f"It asks again. {gate.differs}".rstrip()))
    if summary := change_text.summary(gate, _LISTED_FILES):
        yield printable(visible(summary))
    if not (change := gate.changes):
        return
    if change.is_cut:
        yield f"This patch is cut. To see all of it: {change_text.diff_command(gate)}"
    if change.excerpt:
        yield coloured_patch(change.excerpt).removesuffix("\n")


def coloured_patch(patch: str) -> str:
    """For a terminal, with all that it would obey or hide as escapes."""
    lines = printable(visible(patch)).split("\n")
    return "\n".join(
        (
            click.style(line, fg=colour)
            if (colour := _DIFF_COLOURS.get(line[:1]))
            else line
        )
        for line in lines
    )


def _ask(
    progress: Progress, name: str | None, gate: Gate, needs_name: bool
) -> Answer | None:
    """None if the person leaves it for later, or presses Ctrl-C."""
    if would_stop_the_run():
        return None
    with progress.asking():
        return _read_answer(name, gate, needs_name)


def _read_answer(name: str | None, gate: Gate, needs_name: bool) -> Answer | None:
    # What was typed before the question is no answer to it.
    termios.tcflush(sys.stdin, termios.TCIFLUSH)
    click.echo(f"\n{describe_gate(gate)}", err=True)
    try:
        # No default: a stray Enter must not decide anything.
        reply = comment = ""
        while reply.strip().lower() not in _REPLIES:
            reply, _, comment = read_reply(_QUESTION).partition(":")
        if (approved := _REPLIES[reply.strip().lower()]) is None:
            return None
        is_unlisted = gate.allowed_names and name not in gate.allowed_names
        if approved and (is_unlisted or (needs_name and not name)):
            name = read_reply("Your name")
        values = {field.name: _field(field) for field in gate.input_fields if approved}
    except click.Abort:
        click.echo(err=True)
        return None
    return Answer(approved, name, values, via="terminal", comment=comment)


def _field(field: Field) -> str:
    if field.description:
        click.echo(click.style(printable(field.description), dim=True), err=True)
    choices = field.options or (("true", "false") if field.type == "boolean" else ())
    question = field.label or field.name
    question += f" ({', '.join(choices)})" if choices else ""
    question += "" if field.default is None else f" [{as_text(field.default)}]"
    while True:
        text = read_reply(printable(question))
        try:
            field.read(text)
        except ValueError as error:
            click.echo(printable(str(error)), err=True)
        else:
            return text
