"""`squadron resume`."""

from contextlib import ExitStack
from functools import partial
from itertools import zip_longest
from pathlib import Path
from typing import Any

import click

from squadron_gen.cli import options
from squadron_gen.common.errors import UserError
from squadron_gen.common.files import PIPELINE_SUFFIXES

_YES, _NO = ("yes", "true", "1"), ("no", "false", "0")

_RULES = """
A resume works from any folder. It uses the run's own arguments and working directory,
and your present environment. It reads the pipeline again, so you can fix a step that
has not finished.

A token names one gate of one run, and works once. If only one gate waits, RUN is
enough. If several of the project's runs wait at a gate, an answer needs a run's id or a
token in place of `latest`. An invalid value, a field that the gate lacks or a refused
name is an error, and the gate goes on waiting.

A paused run also has a form in Prefect's UI, for its first waiting gate. For a local
run, the next resume acts on that answer, or brings the form back with the reason why it
cannot. A gate's `timeout` takes effect then too. What counts is the time at which the
answer was given.

If the run failed, the step that ended it runs again, unless you help its agent with
`--continue` or `--done`. A rejection stands, so fork the run to ask anew. If the run
was killed, or stopped with Ctrl-C, the steps that were cut off run again, and some ask
first. If it was cancelled, only a `finally` that has yet to run can be resumed.

If another process is running the flow, the resume is refused, unless `--force` takes
the run over. An answer is recorded all the same. That process acts on it, and this
command waits for the run to end or pause. The run keeps the variables and the steps
that it already has, so a yes is refused if the steps behind the gate have been edited.

`--key` may be a folder here, such as `~/.ssh`. The key in it that the signers file
lists is then used. If the key's `.pub` file is there, you need no `--as`, since the
signers file gives the name.
"""


@click.command("resume", epilog=_RULES)
@click.argument("words", nargs=-1, metavar="[FILE] [RUN]")
@click.option(
    "-t", "--token", help="The gate's resume token, or its 8-character short id."
)
@click.option(
    "--approve",
    type=click.Choice([*_YES, *_NO], case_sensitive=False),
    metavar="yes|no",
    help="Your answer.",
)
@options.comment_option
@options.name_option
@options.key_option
@options.pairs_option("--input", "values", help="One of the gate's fields.")
@click.option(
    "--instructions", metavar="TEXT", help="Short for --input instructions=TEXT."
)
@click.option(
    "--cwd",
    type=click.Path(exists=True, file_okay=False),
    help="The new path of the run's folder, if it has been moved. It is refused"
    " while the old folder exists, or the run has worktrees open.",
)
@click.option(
    "--flagged",
    is_flag=True,
    help="Retry the failed items of a `loop` or an `each`, even if the run has completed.",
)
@click.option(
    "--rerun",
    is_flag=True,
    help="Repeat the steps that were cut off midway, without asking first. This is"
    " a yes, so it may need an approver's name. Where a yes needs a signature"
    " or the forge, the run asks all the same.",
)
@click.option(
    "--continue",
    "message",
    metavar="TEXT",
    help="Continue the conversation of the agent that failed, with this message.",
)
@click.option(
    "--done",
    multiple=True,
    metavar="STEP",
    help="Mark this failed agent step as done, since you have finished it by hand.",
)
@click.option(
    "--output",
    "outputs",
    multiple=True,
    metavar="TEXT",
    help="With --done: the step's output, as JSON or text. Give one for each --done.",
)
@options.events_option
@options.accept_option
@options.force_option
@options.verbose_option
@options.json_option
def command(
    words: tuple[str, ...],
    token: str | None,
    approve: str | None,
    comment: str | None,
    values: dict[str, str] | None,
    instructions: str | None,
    cwd: str | None,
    flagged: bool,
    rerun: bool,
    message: str | None,
    done: tuple[str, ...],
    outputs: tuple[str, ...],
    **shared: Any,
) -> int:
    """Answer a gate, or with no answer continue a waiting, failed or killed run.

    RUN is an id or `latest`. FILE is needed only if the pipeline has moved.
    """
    controls = options.Controls(**shared)
    files = [w for w in words if w.lower().endswith(PIPELINE_SUFFIXES)]
    runs = [word for word in words if word not in files]
    if len(files) > 1 or len(runs) > 1 or not (words or token):
        raise click.UsageError(
            "Name one run: by its id, by `latest`, by its file, or with --token."
        )
    if instructions:
        values = {**(values or {}), "instructions": instructions}
    if values and not approve:
        raise click.UsageError("--input goes with --approve yes.")
    if flagged and approve:
        raise click.UsageError(
            "--flagged redoes work, so an answer has to come after it."
        )
    if comment and not approve:
        raise click.UsageError("--comment goes with --approve yes or no.")
    if message is not None and not message.strip():
        raise click.UsageError("--continue needs a message for the agent.")
    if outputs and len(outputs) != len(done):
        raise click.UsageError("Give one --output for each --done, in the same order.")
    if (message or done) and (approve or flagged):
        raise click.UsageError(
            "--continue and --done are for a run that has failed, so they do not go"
            " with --approve or --flagged."
        )

    from squadron_gen.project.programs import Program

    program = Program(Path(files[0])) if files else None
    with options.connected() as connection, ExitStack() as stack:
        from squadron_gen.cli.driving import drive, follow
        from squadron_gen.runs import resuming
        from squadron_gen.runs.helping import Offer, helping
        from squadron_gen.runs.runnables import from_launch
        from squadron_gen.runtime.approvals.gate import Answer

        name = runs[0] if runs else None
        run = resuming.locate(connection, name, token, program, is_answer=bool(approve))
        answer = (
            Answer(approve in _YES, controls.name, values or {}, comment=comment or "")
            if approve
            else None
        )
        if message or done:
            finished = dict(zip_longest(done, outputs))
            offer = Offer(controls.name, message, finished, controls.key)
            stack.enter_context(helping(run, offer, _say))
        if rerun:
            resuming.approve_reruns(
                run, controls.name, controls.key, force=controls.force
            )
        if run.flow_run.deployment_id:
            if cwd:
                raise UserError(
                    "a deployed run works on its worker, so it takes no --cwd"
                )
            return follow(
                run, lambda each: each.resume(token, answer), controls, flagged=flagged
            )
        resuming.find_folder(run, cwd)
        runnable = from_launch(run.launch, program)
        if program and not controls.accept_changes:
            resuming.check_same_file(run, program)
        go = partial(resuming.resume, token=token, answer=answer)
        return drive(connection, run, runnable, go, controls, flagged=flagged)


def _say(text: str) -> None:
    from squadron_gen.cli.output.terminal import printable

    click.echo(printable(text), err=True)
