"""`squadron deploy`."""

from contextlib import nullcontext
from pathlib import Path

import click

from squadron_gen.cli import options
from squadron_gen.cli.modules import stale, targets_of
from squadron_gen.cli.pipeline_files import (
    enforce_policy,
    files_argument,
    output_option,
    print_diagnostics,
)
from squadron_gen.common.errors import UserError, suggest
from squadron_gen.deploy import checks, entries, sources
from squadron_gen.project.discovery import find_pipelines, no_pipelines
from squadron_gen.project.programs import Program

_RULES = """
`deploy` checks that the generated modules are current, and prints a plan on stderr. It
then writes an entry for each pipeline into prefect.yaml, and runs `prefect deploy` on
those entries. A deployment has its pipeline's name.

Workers clone the git remote at the present commit, which must be pushed. With no
remote, they use this folder, as with --directory.

It refuses a pool or a block that does not exist. It also refuses a model alias, a
default model or a template from ~/.config/squadron, since a worker has no such folder.

The plan shows what changes in each deployment, with its caps and alerts, and notes a
deployment that stays paused. Steps, secrets and `resumeOnCrash` are in the module, so
the plan counts them as code. Under --directory they change as soon as the folder does.

Other entries and comments in prefect.yaml stay. So do keys that you add to an entry,
such as `version` or `work_queue_name`. The pipeline's schedules, triggers, tags and
arguments replace whatever the deployment had.

An entry names the commit that workers clone, and only this command moves it. So once
any committed file but prefect.yaml has changed, a plain `prefect deploy` is refused. A
`build` step in the entry makes that check, and needs squadron-gen. Your own `build`
steps run after it.

--prune removes each deployment whose pipeline or environment has been renamed or
removed, in every environment. Its schedules, triggers, alerts and entry go too. Its
ended runs stay listed, but a failed one can no longer be resumed. If a run waits or is
under way, the deployment is only paused and loses its triggers. That run can still be
approved, if its code comes from git. Prune again afterwards.

--prune never touches a deployment from another repository or folder, or one that a
person made or copied. If a deployment may belong to a pipeline that has errors, the
command refuses and changes nothing. It goes by what is checked out, so prune from the
branch that you deploy from. Under --directory, only the deployments that prefect.yaml
lists belong to the project.
"""


@click.command("deploy", epilog=_RULES)
@files_argument
@click.option(
    "--pool", metavar="NAME", help="The work pool to run on, in place of the file's."
)
@options.environment_option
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
@click.option(
    "--prune",
    is_flag=True,
    help="Remove this project's deployments that have no pipeline.",
)
@click.option(
    "--dockerfile",
    is_flag=True,
    help="Deploy nothing. Write Dockerfile.squadron, for the workers' image, unless you"
    " have edited it. With --dry-run, print it instead.",
)
@click.option(
    "--dry-run",
    is_flag=True,
    help="Print the plan, and prefect.yaml on stdout, and change nothing. With no"
    " Prefect to ask, the plan is worked out from that file.",
)
def command(
    files: tuple[Path, ...],
    pool: str | None,
    environment: str | None,
    remote: str | None,
    directory: str | None,
    notify: str | None,
    output: Path,
    prune: bool,
    dockerfile: bool,
    dry_run: bool,
) -> None:
    """Write each pipeline into prefect.yaml, and register it with Prefect.

    With no FILES, this covers the project's pipelines.
    """
    if remote and directory:
        raise click.UsageError("--remote and --directory cannot be used together.")
    if dockerfile and (prune or notify):
        raise click.UsageError("--dockerfile takes neither --prune nor --notify.")
    programs = _programs(files, output, environment)
    if not (programs or prune):
        raise no_pipelines()
    if dockerfile:
        _write_dockerfile(programs, dry_run=dry_run)
        return
    pools = [_pool(program, pool) for program in programs]
    modules = [_current_module(program, output) for program in programs]
    source = sources.find_source(directory, remote)
    for program, module in zip(programs, modules, strict=True):
        for warning in checks.check(program, module, source):
            _warn(warning)
        if lost := checks.unpushed_commits(program, source):
            _warn(lost)
    limits = {m: n for each in programs for m, n in checks.model_limits(each).items()}

    from squadron_gen.server.connection import own_api_url

    if not own_api_url() and not dry_run:
        raise UserError(
            "workers need a Prefect that they can reach: set PREFECT_API_URL, or run"
            " `prefect cloud login`. `squadron serve` needs neither"
        )
    with options.connected() if own_api_url() else nullcontext() as connection:
        from squadron_gen.deploy.containers import check_pool
        from squadron_gen.deploy.release import Release, Target
        from squadron_gen.deploy.waiting_runs import describe_waiting

        client = connection.client if connection else None
        targets = [Target(*each) for each in zip(programs, modules, pools, strict=True)]
        if client:
            for target in targets:
                check_pool(client, target.pool, target.program, source)
        release = Release(client, targets, source, output, prunes=prune, notify=notify)
        click.echo("\n  ".join(["Plan:", *release.plan()]), err=True)
        if client:
            release.check_room(client, may_try=not dry_run)
        else:
            _warn(
                "there is no Prefect to ask, so this has not checked that the work pool"
                " and the blocks exist, or what is deployed already; set PREFECT_API_URL"
            )
        if dry_run or not client:
            click.echo(release.text, nl=False)
            return
        ids = release.carry_out(client, limits, _warn)
        for target, id in zip(targets, ids, strict=True):
            _report(target.program, source, target.pool)
            if woken := release.woken[id]:
                click.echo(f"  Runs that waited for its budget, and now go on: {woken}")
            for line in describe_waiting(client, id, target.program, source):
                click.echo(f"  {line}")


def _write_dockerfile(programs: list[Program], *, dry_run: bool) -> None:
    from squadron_gen.deploy import dockerfile

    # With no --env, the one image serves every environment.
    environments = [
        program.in_environment(name)
        for program in programs
        if not program.environment
        for name in program.deploy.get("environments", ())
    ]
    text, notes = dockerfile.dockerfile_for([*programs, *environments])
    if dry_run:
        click.echo(text, nl=False)
        return
    dockerfile.write(text)
    click.echo("\n  ".join([f"Wrote {dockerfile.FILE}", *notes]))


def _programs(
    files: tuple[Path, ...], generated: Path, environment: str | None
) -> list[Program]:
    """Of the project's pipelines, `--env` means those that have it."""
    found = [
        Program(file)
        for file in dict.fromkeys(files or find_pipelines(Path(), generated))
    ]
    if environment and found and not files:
        known = {p: p.pipeline.deploy.get("environments", {}) for p in found}
        if not (found := [p for p, names in known.items() if environment in names]):
            names = sorted({name for each in known.values() for name in each})
            hint = suggest(environment, names) if names else "add deploy.environments"
            raise UserError(f'no pipeline has the environment "{environment}"; {hint}')
        for program in known.keys() - set(found):
            _warn(
                f'{program.pipeline.path} has no environment "{environment}", so it is left out'
            )
    for program in found:
        enforce_policy(program.pipeline)
    programs = [program.in_environment(environment) for program in found]
    names = [entries.deployment_name(program) for program in programs]
    if twice := [name for name in names if names.count(name) > 1]:
        raise UserError(f'two of these pipelines are called "{twice[0]}"; rename one')
    return programs


def _pool(program: Program, given: str | None) -> str:
    if pool := given or program.deploy.get("pool"):
        return pool
    others = ", ".join(program.deploy.get("environments", ()))
    raise UserError(
        f'{entries.deployment_name(program)} needs a work pool: give --pool, or set "pool"'
        f" in the deploy block of {program.pipeline.path}"
        + f", or give --env one of: {others}" * bool(others)
    )


def _warn(warning: str) -> None:
    click.echo(f"warning: {warning}", err=True)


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
    name = program.pipeline.name + f"-{program.environment}" * bool(program.environment)
    click.echo(f'Deployed {name} to "{pool}", from {origin}')
    needs = checks.unsupplied_keys(program)
    needs += [] if entries.installs_runtime(program) else ["squadron-gen installed"]
    if needs:
        click.echo(f"  Its workers must have: {', '.join(needs)}")
    click.echo(f"  Start a run: {entries.start_command(program)}")
