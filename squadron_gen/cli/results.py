"""Print what a run came to: the envelope for programs, a summary for people."""

import json
import shlex
import sys
from collections.abc import Callable

import click

from squadron_gen.agents.protocol import Usage
from squadron_gen.cli.asking import describe_gate, pretty
from squadron_gen.cli.terminal import harmless, seconds
from squadron_gen.runtime.gates.answers import Gate
from squadron_gen.runtime.outcome import Outcome, usage_to_envelope
from squadron_gen.runtime.result import shorten
from squadron_gen.values import ABSENT, Json

_EXIT_CODES = {"completed": 0, "halted": 2}
_COLOURS = {"completed": "green", "halted": "yellow"}


def print_json(value: Json) -> None:
    click.echo(
        json.dumps(value, indent=2, ensure_ascii=False).encode(
            errors="backslashreplace"
        )
    )


def print_outcome(
    outcome: Outcome,
    *,
    as_json: bool,
    resumable: bool = True,
    signed: Callable[[Gate], bool] = lambda gate: False,
) -> int:
    """Returns the exit code."""
    if as_json or not sys.stdout.isatty():
        print_json(outcome.envelope())
    else:
        _summarise(outcome)
    for gate in outcome.waiting:
        how = how_to_answer(gate, signed=signed(gate))
        click.echo(f"\n{describe_gate(gate)}\n{how}", err=True)
    if resumable and outcome.status not in _EXIT_CODES:
        click.echo(f"Continue with: squadron resume {outcome.run_id}", err=True)
    return _EXIT_CODES.get(outcome.status, 1)


def how_to_answer(gate: Gate, *, signed: bool = False) -> str:
    start = f"squadron resume --token {gate.token} --approve"
    extra = ["--as", gate.required_approvers[0]] if gate.required_approvers else []
    if signed:
        extra = [*(extra or ["--as", "NAME"]), "--key", "FILE"]
    for field in gate.input_fields:
        if field.required and field.default is None:
            example = field.options[0] if field.options else field.type.upper()
            extra += ["--input", f"{field.name}={example}"]
    return harmless(f"  {start} {shlex.join(['yes', *extra])}\n  {start} no")


def describe_usage(usage: Json) -> str:
    text = f"{usage['inputTokens']:,} tokens in, {usage['outputTokens']:,} out, ${usage['costUsd']:.4f}"
    return text + (
        f" plus unpriced {', '.join(usage['unpriced'])}" if usage["unpriced"] else ""
    )


def _summarise(outcome: Outcome) -> None:
    word = "is waiting" if outcome.status == "halted" else outcome.status
    status = click.style(word, fg=_COLOURS.get(outcome.status, "red"), bold=True)
    click.echo(
        f"\n{harmless(outcome.pipeline)} {status} after {seconds(outcome.duration)} (run {outcome.run_id})"
    )
    for name, result in outcome.steps.items():
        if result.usage != Usage():
            click.echo(
                f"  {harmless(name)}: {describe_usage(usage_to_envelope(result.usage))}"
            )
    if outcome.usage != Usage():
        click.echo(f"Spent: {describe_usage(usage_to_envelope(outcome.usage))}")
    if outcome.error:
        click.echo(harmless(outcome.error))
    elif outcome.status == "completed" and outcome.output is not ABSENT:
        click.echo(f"\n{shorten(pretty(outcome.output), 20_000)}")
