"""`squadron resume`."""

from pathlib import Path

import click

from squadron_gen.cli import options
from squadron_gen.common.errors import UserError
from squadron_gen.common.files import PIPELINE_SUFFIXES

_ANSWERS = {
    "yes": True,
    "true": True,
    "1": True,
    "no": False,
    "false": False,
    "0": False,
}


@click.command("resume")
@click.argument("words", nargs=-1, metavar="[FILE] [RUN]")
@click.option("-t", "--token", help="The gate's resume token, or its short id.")
@click.option(
    "--approve",
    type=click.Choice(list(_ANSWERS), case_sensitive=False),
    metavar="yes|no",
    help="Your answer.",
)
@options.name_option
@options.key_option
@click.option(
    "--input",
    "values",
    multiple=True,
    metavar="NAME=VALUE",
    callback=options.pairs,
    help="One of the gate's fields.",
)
@click.option(
    "--instructions", metavar="TEXT", help="Short for --input instructions=TEXT."
)
@click.option(
    "--cwd",
    type=click.Path(exists=True, file_okay=False),
    help="The new place of the run's folder, if it has been moved.",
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
    name: str | None,
    key: Path | None,
    values: dict[str, str] | None,
    instructions: str | None,
    cwd: str | None,
    accept_changes: bool,
    force: bool,
    verbose: int,
    as_json: bool,
) -> int:
    """Answer a gate, or with no answer continue a waiting, failed or killed run.

    RUN is an id or `latest`. FILE is needed only if the pipeline has moved.
    """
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

    from squadron_gen.project.programs import Program

    program = Program(Path(files[0])) if files else None
    with options.connected() as connection:
        from squadron_gen.cli.local_run import drive
        from squadron_gen.runs import resuming
        from squadron_gen.runs.runnables import from_launch
        from squadron_gen.runtime.gates.answers import Answer

        run = resuming.locate(connection, runs[0] if runs else None, token, program)
        answer = Answer(_ANSWERS[approve], name, values or {}) if approve else None
        if run.flow_run.deployment_id:
            from squadron_gen.cli.deployed_run import follow

            if cwd:
                raise UserError("a deployed run works on its worker, so takes no --cwd")
            return follow(
                run,
                lambda follower: follower.resume(token, answer),
                name=name,
                key=key,
                verbose=bool(verbose),
                as_json=as_json,
                accept_changes=accept_changes,
                force=force,
            )
        resuming.find_folder(run, cwd)
        runnable = from_launch(run.launch, program)
        if program and not accept_changes:
            resuming.check_same_file(run, program)
        return drive(
            connection,
            run,
            runnable,
            lambda driver: resuming.resume(driver, token, answer),
            name=name,
            verbose=bool(verbose),
            as_json=as_json,
            accept_changes=accept_changes,
            force=force,
            key=key,
        )
