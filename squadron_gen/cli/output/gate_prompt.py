"""Put a gate's question to the person at the terminal."""

import json
import os
import sys
import termios

import click

from squadron_gen.cli.output.terminal import Progress, harmless
from squadron_gen.common.values import Json, as_text
from squadron_gen.runtime.gates.answers import Answer, Field, Gate
from squadron_gen.runtime.result import shorten

_REPLIES = {"y": True, "yes": True, "n": False, "no": False, "l": None, "later": None}


def is_interactive() -> bool:
    at_terminal = sys.stdin is not None and sys.stdin.isatty() and sys.stderr.isatty()
    return at_terminal and not os.environ.get("SQUADRON_NO_INTERACTIVE")


def pretty(value: Json) -> str:
    text = (
        value
        if isinstance(value, str)
        else json.dumps(value, indent=2, ensure_ascii=False)
    )
    return harmless(text).rstrip()


def describe_gate(gate: Gate) -> str:
    rows = [
        click.style(f"{harmless(gate.address)} ({gate.short_id})", fg="yellow"),
        pretty(gate.prompt),
    ]
    for title, value in ("Preview", gate.preview), ("Items", gate.items):
        if value is not None:
            rows.append(f"{title}: {shorten(pretty(value), 10_000)}")
    if names := gate.required_approvers or gate.approvers:
        rows.append(f"Approvers: {harmless(', '.join(names))}")
    return "\n".join(rows)


def ask_at_terminal(
    progress: Progress, name: str | None, gate: Gate, needs_name: bool
) -> Answer | None:
    """None if the person leaves it for later, or presses Ctrl-C."""
    progress.clear()
    # What was typed before the question is no answer to it.
    termios.tcflush(sys.stdin, termios.TCIFLUSH)
    click.echo(f"\n{describe_gate(gate)}", err=True)
    try:
        # No default: a stray Enter must not decide anything.
        while (reply := _prompt("Approve? (yes, no or later)").lower()) not in _REPLIES:
            pass
        if (approved := _REPLIES[reply]) is None:
            return None
        is_unlisted = gate.required_approvers and name not in gate.required_approvers
        if approved and (is_unlisted or (needs_name and not name)):
            name = _prompt("Your name")
        values = {field.name: _field(field) for field in gate.input_fields if approved}
    except click.Abort:
        click.echo(err=True)
        return None
    return Answer(approved, name, values, via="terminal")


def _prompt(question: str) -> str:
    return str(click.prompt(question, default="", show_default=False, err=True)).strip()


def _field(field: Field) -> str:
    if field.description:
        click.echo(click.style(harmless(field.description), dim=True), err=True)
    choices = field.options or (("true", "false") if field.type == "boolean" else ())
    question = field.label or field.name
    question += f" ({', '.join(choices)})" if choices else ""
    question += "" if field.default is None else f" [{as_text(field.default)}]"
    while True:
        text = _prompt(harmless(question))
        try:
            field.read(text)
        except ValueError as error:
            click.echo(harmless(str(error)), err=True)
        else:
            return text
