"""Print what a run came to: the envelope for programs, a summary for people."""

import json
import re
import sys
from collections.abc import Sized
from uuid import UUID

import click

from squadron_gen.agents.protocol import Usage
from squadron_gen.cli.output.gate_prompt import describe_gate, pretty
from squadron_gen.cli.output.terminal import mark_of, printable, seconds
from squadron_gen.common.json_pieces import json_pieces
from squadron_gen.common.limits import MIB
from squadron_gen.common.values import ABSENT, Json, as_text, dig, int_at, list_at
from squadron_gen.runs.stuck_steps import waiting_for_limits, ways_to_help
from squadron_gen.runtime.approvals.gate import (
    answer_command,
    approval_command,
    needs_name,
)
from squadron_gen.runtime.approvals.trust import Trust
from squadron_gen.runtime.journal.journal import Journal
from squadron_gen.runtime.journal.launch import Launch
from squadron_gen.runtime.journal.records import Records
from squadron_gen.runtime.session.outcome import (
    LOGS_HINT,
    Outcome,
    pause_note,
    stop_note,
    usage_to_envelope,
)
from squadron_gen.runtime.values.gate import Gate
from squadron_gen.runtime.values.result import COMPLETED, shorten

# JSON leaves these as they are, yet a terminal obeys them or a reader ends a line there.
_UNESCAPED = re.compile("[\x7f-\x9f\u2028\u2029]")
_EXIT_CODES = {"completed": 0, "halted": 2}
# The exit code of a run that has completed with one.
OPEN_PROBLEM = 3
_COLOURS = {"completed": "green", "halted": "yellow"}


def print_json(value: Json, indent: int | None = 2) -> None:
    """In pieces, since a run's output may be very large and stand in it three times."""
    pending = bytearray()
    for piece in json_pieces(
        value, json.JSONEncoder(indent=indent, ensure_ascii=False)
    ):
        pending += _UNESCAPED.sub(_escaped, piece).encode(errors="backslashreplace")
        if len(pending) > MIB:
            click.echo(bytes(pending), nl=False)
            pending.clear()
    click.echo(bytes(pending))


def _escaped(found: re.Match[str]) -> str:
    return f"\\u{ord(found[0]):04x}"


def print_outcome(
    outcome: Outcome,
    as_json: bool,
    journal: Journal | None = None,
    *,
    resumable: bool = False,
) -> int:
    """Returns the exit code."""
    if as_json or not sys.stdout.isatty():
        print_json(outcome.envelope())
        if outcome.error:
            failure = f"{outcome.pipeline} {outcome.status}: {outcome.error}"
            click.echo(printable(failure), err=True)
    else:
        _summarise(outcome)
    if outcome.stopped:
        click.echo(printable(stop_note({"stopped": outcome.stopped})), err=True)
    if outcome.note:
        click.echo(printable(outcome.note), err=True)
    for gate in outcome.waiting:
        how = how_to_answer(gate, journal)
        click.echo(f"\n{describe_gate(gate)}\n{how}", err=True)
    if outcome.wakes_at and journal and (steps := waiting_for_limits(journal)):
        note = f"Waiting for a usage limit to reset: {', '.join(steps)}"
        click.echo(printable(note), err=True)
    is_deployed = not journal or bool(journal.every(Records.DEPLOYED))
    if note := pause_note(outcome.envelope(), is_deployed=is_deployed):
        click.echo(printable(f"{note}."), err=True)
    stays_paused = outcome.stopped_after or (outcome.wakes_at and not is_deployed)
    if resumable and (stays_paused or outcome.status not in _EXIT_CODES):
        click.echo(f"Continue with: squadron resume {outcome.run_id}", err=True)
    has_ended = outcome.status in ("completed", "failed")
    if (
        resumable
        and has_ended
        and any(p["kind"] == "flagged" for p in outcome.problems)
    ):
        again = f"squadron resume {outcome.run_id} --flagged"
        click.echo(f"To try the flagged items again: {again}", err=True)
    if resumable and journal and outcome.status == "failed":
        for line in ways_to_help(journal, outcome.run_id):
            click.echo(printable(line), err=True)
    if outcome.logs:
        click.echo(f"{LOGS_HINT}{outcome.logs}", err=True)
    if outcome.status == "completed" and outcome.problems:
        return OPEN_PROBLEM
    return _EXIT_CODES.get(outcome.status, 1)


def how_to_answer(gate: Gate, journal: Journal | None) -> str:
    signed = bool(journal and Trust.read(journal).guards(gate))
    named = bool(journal and needs_name(gate, Launch.read(journal).initiator))
    yes = approval_command(gate, signed=signed, named=named)
    if gate.on_forge:
        look = f"squadron resume {UUID(gate.token[:32])}"
        return printable(f"  Answer with {yes}\n  To look for the answer now: {look}")
    return printable(f"  {yes}\n  {answer_command(gate)} no")


def describe_usage(usage: Json) -> str:
    tokens_in, tokens_out = int_at(usage, "inputTokens"), int_at(usage, "outputTokens")
    text = f"{tokens_in:,} tokens in, {tokens_out:,} out, ${dig(usage, 'costUsd'):.4f}"
    unpriced = ", ".join(map(as_text, list_at(usage, "unpriced")))
    return f"{text} plus unpriced {unpriced}" if unpriced else text


def marked_status(status: str, problems: Sized, rejected: Sized) -> str:
    if rejected:
        return f"{status} (rejected)"
    count = len(problems)
    return f"{status} ({count} problem{'s' * (count > 1)})" if count else status


def _summarise(outcome: Outcome) -> None:
    word = "is waiting" if outcome.status == "halted" else outcome.status
    colour = _COLOURS.get(outcome.status, "red")
    if outcome.note and outcome.status == "completed":
        word, colour = marked_status(word, outcome.problems, outcome.rejected), "yellow"
    status = click.style(word, fg=colour, bold=True)
    click.echo(
        f"\n{printable(outcome.pipeline)} {status} after {seconds(outcome.duration)} (run {outcome.run_id})"
    )
    for name, result in outcome.steps.items():
        if result.verdict and result.status == COMPLETED:
            mark, colour, word = mark_of(str(result.status), result.verdict)
            click.secho(f"{mark} {printable(name)}: {word}", fg=colour)
    for path, usage in outcome.spent.items():
        click.echo(f"  {printable(path)}: {describe_usage(usage_to_envelope(usage))}")
    if outcome.usage != Usage():
        click.echo(f"Spent: {describe_usage(usage_to_envelope(outcome.usage))}")
    # The message of a `stop` has a line of its own.
    is_message = outcome.stopped and outcome.output == outcome.stopped["message"]
    has_output = outcome.output is not ABSENT and not is_message
    if outcome.error:
        click.echo(printable(outcome.error))
    elif outcome.status == "completed" and has_output:
        click.echo(f"\n{shorten(pretty(outcome.output), 20_000)}")
