"""`squadron review`."""

import os
from pathlib import Path
from typing import TYPE_CHECKING

import click

from squadron_gen.cli import options
from squadron_gen.common.errors import UserError
from squadron_gen.common.values import Json, JsonMap

if TYPE_CHECKING:
    from squadron_gen.runtime.values.result import Result


@click.command("review")
@click.argument("template")
@click.argument("slice", required=False)
@click.option("--input", metavar="FILE", help="The document to review.")
@click.option("--against", metavar="FILE", help="The document to check it against.")
@click.option(
    "--diff", metavar="RANGE", help="A git range, or a commit to compare with."
)
@click.option("--files", metavar="GLOB", multiple=True, help="Files to review.")
@options.pairs_option("-p", "--param", "params", help="Another input of the template.")
@click.option("-m", "--model", metavar="ALIAS", help="The reviewer.")
@click.option(
    "--run",
    metavar="RUN",
    help="Do the review that this prompt-only run is waiting for.",
)
@options.verbose_option
@options.json_option
def command(
    template: str,
    params: dict[str, str],
    model: str | None,
    run: str | None,
    verbose: int,
    as_json: bool,
    **subject: Json,
) -> int:
    """Review SLICE, or the latest changes, with TEMPLATE.

    In a project with Squadron's documents it writes the review file. It needs no
    server. The exit code is 3 for FAIL or UNKNOWN, and 1 if there is no review.
    """
    from squadron_gen.cli.output.results import OPEN_PROBLEM, print_json
    from squadron_gen.cli.output.terminal import printable
    from squadron_gen.lifecycle.reviews.review_files import finding_section
    from squadron_gen.lifecycle.reviews.verdicts import should_pause

    if run:
        from squadron_gen.cli.prompt_only import StderrReporter
        from squadron_gen.runs.prompt_only.protocol import PromptedRun

        result = PromptedRun(run, StderrReporter()).perform(review=True)
    else:
        inputs: JsonMap = {
            **params,
            **{name: value for name, value in subject.items() if value},
        }
        result = _review(template, inputs, model, verbose=verbose)
    review = result.review
    assert review
    # A prompt-only run acts on the verdict itself.
    code = OPEN_PROBLEM if should_pause("on-fail", review.verdict) and not run else 0
    if as_json:
        print_json(result.output)
        return code
    score = "" if review.score is None else f" (score {review.score:g})"
    parts = [
        f"Verdict: {review.verdict}{score}",
        review.summary,
        *map(finding_section, review.findings),
        review.unread_reply and f"The reply was:\n{review.unread_reply}",
        review.file and f"The review is in {review.file}",
    ]
    click.echo(printable("\n\n".join(filter(None, parts))))
    return code


def _review(
    template: str, inputs: JsonMap, model: str | None, *, verbose: int
) -> "Result":
    from squadron_gen.cli.new_run import announce_folder
    from squadron_gen.cli.output.terminal import Progress
    from squadron_gen.lifecycle.documents.project import project_folder
    from squadron_gen.lifecycle.reviews.reviewing import check_review
    from squadron_gen.lifecycle.workspace import Workspace
    from squadron_gen.runtime.task.context import RunChannel, TaskContext
    from squadron_gen.runtime.task.step import Step
    from squadron_gen.runtime.values.control_flow import StepFailed
    from squadron_gen.runtime.values.environment import Notes, StepEnvironment

    progress = Progress(verbose=verbose)
    link, notes = RunChannel(reporter=progress), Notes(step="review")
    folder = project_folder(
        Path.cwd(), lambda at: check_review(Workspace(at, os.environ), template, inputs)
    )
    step_env = StepEnvironment(announce_folder(folder, os.getcwd()))
    context = TaskContext(template, step_env, link, notes=notes)
    try:
        with progress:
            return Step(context).review(template, inputs=inputs, model=model)
    except StepFailed as failure:
        raise UserError(str(failure)) from None
