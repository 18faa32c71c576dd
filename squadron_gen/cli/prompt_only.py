"""The prompt-only side of `squadron run`: JSON on stdout, and the rest on stderr."""

import logging

import click

from squadron_gen.cli.output.results import print_json
from squadron_gen.cli.output.terminal import printable
from squadron_gen.lifecycle.reviews.verdicts import Verdict
from squadron_gen.project.programs import Program
from squadron_gen.runs.prompt_only import protocol
from squadron_gen.runtime.journal.launch import Launch
from squadron_gen.runtime.task.output import Reporter


class StderrReporter(Reporter):
    """Says nothing of steps, which a pass may only be looking ahead to."""

    def output(self, address: str, stream: str, line: str) -> None:
        if stream != "agent":
            click.echo(printable(line), err=True)

    def note(self, level: int, message: str) -> None:
        if level >= logging.WARNING:
            click.echo(f"warning: {printable(message)}", err=True)


def begin(program: Program, launch: Launch) -> int:
    run_id = protocol.start(program, launch)
    click.echo(f"run_id={run_id}", err=True)
    return print_next(run_id)


def print_next(run_id: str) -> int:
    step = protocol.PromptedRun(run_id, StderrReporter()).next_step()
    print_json(step)
    return 0 if step.get("status", "completed") == "completed" else 1


def mark_done(
    run_id: str, verdict: str | None, approve: str | None, instructions: str | None
) -> int:
    run = protocol.PromptedRun(run_id, StderrReporter())
    try:
        name = run.step_done(
            Verdict(verdict) if verdict else None,
            approve=approve == "yes" if approve else None,
            instructions=instructions,
        )
    except protocol.Unanswered as question:
        click.echo(printable(str(question)), err=True)
        return 2
    click.echo(
        printable(f'"{name}" is done.') if name else "No step is left.", err=True
    )
    return 0
