"""`squadron deploy`."""

import shlex
from contextlib import nullcontext
from pathlib import Path

import click

from squadron_gen.cli import options
from squadron_gen.cli.modules import stale, targets_of
from squadron_gen.cli.pipeline_files import (
    files_argument,
    output_option,
    print_diagnostics,
)
from squadron_gen.common.errors import UserError
from squadron_gen.common.files import read_file, write_file
from squadron_gen.deploy import checks, entries, project_file, sources
from squadron_gen.deploy.required_files import files_read
from squadron_gen.project.programs import Program


@click.command("deploy")
@files_argument
@click.option("--pool", required=True, metavar="NAME", help="The work pool to run on.")
@click.option(
    "--remote",
    metavar="NAME",
    help="The git remote that workers clone, at this commit. The default is origin.",
)
@click.option(
    "--directory",
    metavar="PATH",
    help="Clone nothing: workers have this project at PATH.",
)
@options.notify_option
@output_option
@click.option("--dry-run", is_flag=True, help="Print prefect.yaml, and change nothing.")
def command(
    files: tuple[Path, ...],
    pool: str,
    remote: str | None,
    directory: str | None,
    notify: str | None,
    output: Path,
    dry_run: bool,
) -> None:
    """Write each pipeline into prefect.yaml, and register it with Prefect."""
    if remote and directory:
        raise click.UsageError("--remote and --directory cannot be used together.")
    programs = [Program(file) for file in dict.fromkeys(files)]
    names = [entries.deployment_name(program) for program in programs]
    if twice := [name for name in names if names.count(name) > 1]:
        raise UserError(f'two of these pipelines are called "{twice[0]}"; rename one')
    modules = [_current_module(program, output) for program in programs]
    source = sources.find_source(directory, remote)
    for program, module in zip(programs, modules, strict=True):
        for warning in checks.check(program, module, source):
            click.echo(f"warning: {warning}", err=True)
    limits = {m: n for each in programs for m, n in checks.model_limits(each).items()}

    from squadron_gen.server.connection import own_api_url

    if not own_api_url() and not dry_run:
        raise UserError(
            "workers need a Prefect that they can reach: set PREFECT_API_URL, or run"
            " `prefect cloud login`. `squadron serve` needs neither"
        )
    with options.connected() if own_api_url() else nullcontext() as connection:
        from squadron_gen.deploy import registration
        from squadron_gen.deploy.waiting_runs import describe_waiting

        client = connection.client if connection else None
        found = (
            registration.find_pool(client, pool)
            if client
            else entries.WorkPool(pool, None)
        )
        file = project_file.FILE
        text = project_file.updated(
            read_file(file) if file.exists() else "",
            [
                entries.entry(p, m, source, found, files_read(p))
                for p, m in zip(programs, modules, strict=True)
            ],
        )
        if dry_run or not client:
            click.echo(text, nl=False)
            return
        for program in programs:
            registration.check_blocks(client, program)
        action = registration.find_action(client, notify) if notify else None
        write_file(file, text)
        registration.set_model_limits(client, limits)
        ids = registration.register(client, programs)
        for program, name, id in zip(programs, names, ids, strict=True):
            if action:
                registration.notify_of_gates(client, id, name, action)
            _report(program, source, pool)
            for line in describe_waiting(client, id, program, source):
                click.echo(f"  {line}")


def _current_module(program: Program, folder: Path) -> Path:
    print_diagnostics(program.warnings)
    (module,) = targets_of([program.pipeline.path], folder)
    if found := next(stale({module: program.module.text}, show_diff=False), None):
        raise UserError(f"{found.message}; {found.hint}")
    return module


def _report(program: Program, source: sources.CodeSource, pool: str) -> None:
    origin = (
        f"{source.url} at {source.commit[:12]}"
        if isinstance(source, sources.GitSource)
        else f"the folder {source.path}"
    )
    click.echo(f'Deployed {program.pipeline.name} to "{pool}", from {origin}')
    needs = checks.unsupplied_keys(program)
    needs += [] if entries.installs_runtime(program) else ["squadron-gen installed"]
    if needs:
        click.echo(f"  Its workers must have: {', '.join(needs)}")
    file = shlex.quote(str(program.pipeline.path))
    click.echo(f"  Start a run: squadron run {file} --deployment")
