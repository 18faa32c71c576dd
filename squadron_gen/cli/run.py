"""`squadron run`."""

import os
from pathlib import Path

import click

from squadron_gen.cli import options
from squadron_gen.errors import UserError


@click.command("run")
@click.argument("file", required=False)
@click.argument("target", required=False)
@options.argument_options
@click.option(
    "--cwd", type=click.Path(exists=True, file_okay=False), help="The folder to run in."
)
@options.model_option
@options.name_option
@click.option(
    "--from",
    "start",
    metavar="STEP",
    help="Start at this top-level step. Gates before it still ask.",
)
@click.option(
    "--dry-run", is_flag=True, help="Show what each step would do, and do none of it."
)
@click.option(
    "--explain", is_flag=True, help="Show each agent step's adapter, model and account."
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
@options.accept_option
@options.force_option
@options.verbose_option
@options.json_option
@click.pass_context
def command(
    ctx: click.Context,
    file: str | None,
    target: str | None,
    args_json: str | None,
    params: dict[str, str],
    cwd: str | None,
    model: str | None,
    name: str | None,
    start: str | None,
    dry_run: bool,
    explain: bool,
    resume: str | None,
    status: str | None,
    accept_changes: bool,
    force: bool,
    verbose: int,
    as_json: bool,
) -> int:
    """Compile FILE and run it on Prefect. TARGET is its first required argument."""
    for_new_run = (
        target or args_json or params or cwd or model or start or dry_run or explain
    )
    if (resume or status) and (for_new_run or (resume and status)):
        raise click.UsageError(
            "--resume and --status take a run as it is. To run again from a step, or"
            " with other arguments, use `squadron runs fork RUN --from STEP`."
        )
    if status:
        from squadron_gen.cli.runs import show

        return int(ctx.invoke(show, run=status, as_json=as_json))
    if resume:
        from squadron_gen.cli.resume import command as resume_command

        common = {"name": name, "verbose": verbose, "as_json": as_json, "force": force}
        words = (file, resume) if file else (resume,)
        return int(
            ctx.invoke(
                resume_command, words=words, accept_changes=accept_changes, **common
            )
        )
    if not file:
        raise click.UsageError("Name the pipeline file to run.")

    from squadron_gen.cli.arguments import gather
    from squadron_gen.cli.checking import print_diagnostics
    from squadron_gen.programs import Program

    program = Program(Path(file))
    print_diagnostics(program.warnings)
    args = gather(program.pipeline, args_json, params, target=target, model=model)
    folder = os.path.abspath(cwd or ".")
    if explain:
        from squadron_gen.cli.doctor import explain_models

        return explain_models(
            program.pipeline, args, Path(folder), model, as_json=as_json
        )
    program.bind(args)

    from squadron_gen.cli.launching import Wishes, launch_run

    if accept_changes or force:
        raise UserError("--accept-changes and --force go with --resume")
    wishes = Wishes(args, folder, bool(cwd), name, model, start)
    return launch_run(
        program, wishes, dry_run=dry_run, verbose=bool(verbose), as_json=as_json
    )
