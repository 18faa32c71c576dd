"""`squadron viz`."""

from pathlib import Path

import click

from squadron_gen.analysis.mermaid import draw
from squadron_gen.cli.pipeline_files import load_all
from squadron_gen.common.errors import UserError
from squadron_gen.common.values import maps_at

_RULES = """
GitHub draws the chart inside a `mermaid` code block. Sub-pipelines and containers are
boxes. Dotted edges carry conditions, restarts and the way back in a loop. A gate's
`rejected` edges lead to the steps that still run after a no, and to where the run or
the item ends. A step's label names its tools, its budget, its sandbox, its `network`
and its `writes`.

With `--run`, each step has the colour of its last status: green for completed, red for
failed, yellow for waiting, grey for skipped, and white if it was not reached.
"""


@click.command("viz", epilog=_RULES)
@click.argument("file", required=False, type=click.Path(path_type=Path))
@click.option(
    "--run", metavar="RUN", help="Colour the steps by their status in this run."
)
def command(file: Path | None, run: str | None) -> int:
    """Print a Mermaid flowchart of FILE, or of the pipeline that RUN ran."""
    if not (file or run):
        raise click.UsageError("Name the pipeline file to draw.")
    pipeline = load_all([file], strict=False, policy=False)[file] if file else None
    if file and not pipeline:
        return 1
    statuses = None
    if run:
        source, statuses = _read_run(run, pipeline.name if pipeline else None)
        pipeline = (
            pipeline
            or load_all([_file(source)], strict=False, policy=False).popitem()[1]
        )
    if not pipeline:
        return 1
    click.echo(draw(pipeline, statuses).encode(errors="replace"), nl=False)
    return 0


def _file(source: str | None) -> Path:
    if not source:
        raise UserError("this run was started from Python; name its pipeline file too")
    return Path(source)


def _read_run(name: str, pipeline: str | None) -> tuple[str | None, dict[str, str]]:
    from squadron_gen.cli.options import connected

    with connected() as connection:
        from squadron_gen.runs.history import describe
        from squadron_gen.runs.lookup import find_run

        run = find_run(connection.client, name, pipeline)
        if pipeline and run.launch.pipeline != pipeline:
            raise UserError(
                f'this is a run of "{run.launch.pipeline}", not "{pipeline}"'
            )
        rows = maps_at(describe(run), "tree")
        return run.launch.source, {str(r["address"]): str(r["status"]) for r in rows}
