"""`squadron run`."""

import os
from pathlib import Path
from typing import Any

import click

from squadron_gen.cli import options
from squadron_gen.common.errors import UserError

_RULES = """
Before its first step, a run checks the programs, keys, aliases, tools, templates and
slices that it needs, and says which accounts will pay. It also checks that a pipeline
which commits is in a repository. A command might create a slice or the repository, so
those two are not checked for the steps after one. `squadron doctor FILE` checks the
programs, keys, aliases and tools by itself.

`--param` gives text, unless the argument's `type` or default says otherwise, or the
value is `true` or `false`. An argument that nothing declares or reads is an error, so
`-p dryrun=true` cannot pass for `dry_run`. A review or summary template counts as a
reader. Where a `prompt_builder` or a post-action check could read any name, only a
likely misspelling is refused. `--cwd` overrides the pipeline's `cwd`.

`--from` is refused if a gate that it would pass over is nested, or if any gate depends
on a skipped step. For Squadron's steps, `--dry-run` prints every step and its actions,
and then walks the flow as if each review passed.

Progress, warnings and the stderr of commands go to stderr. A review is marked by its
verdict, and the summary adds up each step's cost over its rounds. While an agent works,
a terminal shows its cost so far and its present tool call. When stdout is not a
terminal, or with `--json`, the run prints one JSON object there, which is called the
envelope. `squadron --help` lists the exit codes.

On a terminal, a gate asks there, and drops whatever was typed before the question
appeared. Elsewhere, or with `SQUADRON_NO_INTERACTIVE` set, it prints the command to
answer with. The run pauses in Prefect when nothing else is left to do.

A terminal asks one question at a time, and holds back the output of other steps until
you reply. The reply `later` prints the commands for the gates that wait. A question is
withdrawn when it is answered elsewhere, or when its deadline passes. Ctrl-C stops the
run, as it does at any other time.
"""


@click.command("run", epilog=_RULES)
@click.argument("file", required=False)
@click.argument("target", required=False)
@options.argument_options
@options.cwd_option
@options.model_option
@options.name_option
@options.key_option
@click.option(
    "--deployment",
    is_flag=True,
    help="Start a run of FILE's deployment on a worker, and follow it.",
)
@options.environment_option
@click.option(
    "--from",
    "start",
    metavar="STEP",
    help="Start at this top-level step. Gates and checkpoints before it still ask.",
)
@click.option(
    "--until",
    metavar="STEP",
    help="Pause when this step of the file first ends, at any depth. `squadron"
    " resume` goes on.",
)
@click.option(
    "--dry-run",
    is_flag=True,
    help="Show each command and prompt, approve the gates, and run nothing. It"
    " needs no server.",
)
@click.option(
    "--test",
    is_flag=True,
    help="Run the commands, mock the agents, approve the gates, and print the"
    " envelope. It fails at a step that ships behind a gate.",
)
@click.option(
    "--explain",
    is_flag=True,
    help="Show each agent step's adapter, model and account, and run nothing.",
)
@click.option(
    "-r",
    "--resume",
    metavar="RUN",
    help="Continue a run, as `squadron resume RUN` does.",
)
@click.option(
    "--status",
    metavar="RUN",
    is_flag=False,
    flag_value="latest",
    help="Show a run, as `squadron runs show` does.",
)
@click.option(
    "-l", "--list", "listing", is_flag=True, help="List the pipelines that have names."
)
@click.option(
    "--validate",
    is_flag=True,
    help="Check the pipeline, with its aliases and templates. It needs no TARGET or key.",
)
@click.option("--strict", is_flag=True, hidden=True, expose_value=False)
@click.option(
    "--prompt-only",
    is_flag=True,
    help="Print the first step as JSON, for the caller to do.",
)
@click.option(
    "--next",
    "next_step",
    is_flag=True,
    help="With --prompt-only --resume RUN: print its next step.",
)
@click.option(
    "--step-done", metavar="RUN", help="Mark a prompt-only run's step as done."
)
@click.option(
    "--verdict",
    type=click.Choice(["PASS", "CONCERNS", "FAIL"], case_sensitive=False),
    metavar="PASS|CONCERNS|FAIL",
    help="With --step-done: the verdict of a review that the caller made.",
)
@click.option(
    "--approve",
    type=click.Choice(["yes", "no"], case_sensitive=False),
    help="With --resume or --step-done: the answer to the gate or checkpoint.",
)
@click.option(
    "--instructions",
    metavar="TEXT",
    help="With --approve yes: instructions for the agents of later dispatches.",
)
@options.comment_option
@options.events_option
@options.accept_option
@options.force_option
@options.verbose_option
@options.json_option
@click.pass_context
def command(
    ctx: click.Context,
    /,
    file: str | None,
    target: str | None,
    args_json: str | None,
    params: dict[str, str],
    cwd: str | None,
    model: str | None,
    deployment: bool,
    environment: str | None,
    start: str | None,
    until: str | None,
    dry_run: bool,
    test: bool,
    explain: bool,
    resume: str | None,
    status: str | None,
    listing: bool,
    validate: bool,
    prompt_only: bool,
    next_step: bool,
    step_done: str | None,
    verdict: str | None,
    approve: str | None,
    instructions: str | None,
    comment: str | None,
    **shared: Any,
) -> int:
    """Compile FILE and run it on Prefect. TARGET is its first required argument.

    FILE may be a name that --list shows.
    """
    controls = options.Controls(**shared)
    modes = {
        "--list": listing,
        "--validate": validate,
        "--dry-run": dry_run,
        "--test": test,
        "--explain": explain,
        "--deployment": deployment,
        "--status": status,
        "--prompt-only": prompt_only,
        "--step-done": step_done,
        "--resume": resume and not prompt_only,
    }
    if len(chosen := [flag for flag, given in modes.items() if given]) > 1:
        raise click.UsageError(f"{' and '.join(chosen)} cannot be used together.")
    if next_step and not (prompt_only and resume):
        raise click.UsageError("--next goes with --prompt-only --resume RUN.")
    if deployment and (cwd or start):
        raise click.UsageError("--cwd and --from do not go with --deployment.")
    if environment and not deployment:
        raise click.UsageError("--env goes with --deployment.")
    if until and prompt_only:
        raise click.UsageError("--until does not go with --prompt-only.")
    if verdict and not step_done:
        raise click.UsageError("--verdict goes with --step-done RUN.")
    if approve and not (step_done or modes["--resume"]):
        raise click.UsageError("--approve goes with --resume RUN or --step-done RUN.")
    if comment and not modes["--resume"]:
        raise click.UsageError("--comment goes with --resume RUN --approve yes or no.")
    if instructions and approve != "yes":
        raise click.UsageError("--instructions goes with --approve yes.")
    folder = os.path.abspath(cwd or ".")
    if listing:
        from squadron_gen.cli.commands.pipelines import command as list_pipelines

        return int(ctx.invoke(list_pipelines, as_json=controls.as_json, cwd=folder))
    for_new_run = (
        target
        or args_json
        or params
        or cwd
        or model
        or start
        or until
        or dry_run
        or explain
    )
    if (resume or status or step_done) and for_new_run:
        raise click.UsageError(
            f"{chosen[0]} cannot change a run. To run again from a step, or"
            " with other arguments, use `squadron runs fork RUN --from STEP`."
        )
    if step_done or (prompt_only and resume):
        from squadron_gen.cli.prompt_only import mark_done, print_next

        if step_done:
            return mark_done(step_done, verdict, approve, instructions)
        return print_next(resume or "")
    if status:
        from squadron_gen.cli.commands.runs import show

        return int(ctx.invoke(show, run=status, as_json=controls.as_json))
    if resume:
        from squadron_gen.cli.commands.resume import command as resume_command

        # A run knows its own pipeline, so only a file that has moved needs naming.
        words = (file, resume) if file and Path(file).suffix else (resume,)
        answer = {"approve": approve, "instructions": instructions, "comment": comment}
        return int(ctx.invoke(resume_command, words=words, **answer, **shared))
    if not file:
        raise click.UsageError(
            "Name the pipeline to run; --list shows those with names."
        )

    from squadron_gen.cli import new_run
    from squadron_gen.cli.arguments import read_arguments
    from squadron_gen.cli.pipeline_files import enforce_policy, print_diagnostics
    from squadron_gen.project.library import find_pipeline
    from squadron_gen.project.programs import Program
    from squadron_gen.runs.start_step import check_until, steps_before

    program = Program(find_pipeline(file, Path(folder))).in_environment(environment)
    print_diagnostics(program.warnings)
    args = read_arguments(
        program.pipeline,
        args_json,
        params,
        target=target,
        model=model,
        cwd=Path(folder),
    )
    if not deployment:
        folder = new_run.folder_to_run_in(program.pipeline, args, folder)
    passed = steps_before(program.pipeline, start) if start else []
    enforce_policy(program.pipeline, Path(folder), model, passed)
    if validate:
        from squadron_gen.cli.requirements import check_names

        check_names(program.pipeline, args, Path(folder), model, documents=False)
        click.echo(f"Pipeline '{program.pipeline.name}' is valid.")
        return 0
    if explain:
        from squadron_gen.cli.requirements import explain_models

        return explain_models(
            program.pipeline, args, Path(folder), model, as_json=controls.as_json
        )
    if not (dry_run or prompt_only or test):
        new_run.check_key(program.pipeline, controls)

    if until:
        check_until(program.pipeline, until, passed)
    run = new_run.NewRun(
        program, args, folder, controls, bool(cwd), model, passed, until
    )
    if deployment:
        return run.start_deployed()
    program.bind(args)
    if controls.accept_changes or controls.force:
        raise UserError("--accept-changes and --force go with --resume")
    if prompt_only:
        return run.start_prompt_only()
    return run.test() if test else run.dry_run() if dry_run else run.start()
