"""`squadron diff`."""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import click

from squadron_gen.analysis.diff.comparison import ProjectDiff
from squadron_gen.analysis.diff.summary import summarise
from squadron_gen.cli.pipeline_files import files_argument, output_option
from squadron_gen.common.files import PIPELINE_SUFFIXES
from squadron_gen.compiler.model import family
from squadron_gen.project.comparing import comparing

_RULES = """
`diff` compares what the two versions compile to, so comments, descriptions, quoting and
key order are no change. It follows sub-pipelines, prompt files, and a file or a step
that was renamed. It shows a tool's description, since the model reads that. If nothing
changed, stdout is empty.

It does not read the scripts that commands call, the Python of a plugin or a step, or a
sub-pipeline whose `file` is known only at run time.

`--runs` adds a backtest, in which steps give their recorded results and gates their
recorded answers. Nothing runs, and no model is called. Runs are found by the pipeline's
name, in the Prefect that `squadron runs` uses. Those that completed, failed or wait are
taken. Budgets, timeouts and agents' tool calls are not replayed. The backtest does not
change the exit code.

Its report names the runs that would have gone differently, which `squadron runs show`
opens. It also says where it cannot tell.

A replay ends at a step or a gate that the run never came to, since it has no result for
that. A step with another command, prompt or model keeps its recorded result, and each
later line of the report says that it depends on that assumption. A judge's score is
held to the new floors. A run is listed apart if even the earlier version does not
reproduce it, as when the run is older than that version.
"""


@click.command("diff", epilog=_RULES)
@click.argument("ref", metavar="[GIT_REF]", default="HEAD")
@files_argument
@click.option("--fail-on-risk", is_flag=True, help="Exit with 1 if a change is risky.")
@click.option(
    "--runs",
    type=click.IntRange(1, 1_000_000),
    metavar="N",
    help="Also replay the last N runs of each changed pipeline on the new version.",
)
@output_option
def command(
    ref: str,
    files: tuple[Path, ...],
    fail_on_risk: bool,
    runs: int | None,
    output: Path,
) -> int:
    """Print, as Markdown, how behaviour has changed since GIT_REF (by default, HEAD).

    `main...` is the commit at which this branch left main. With no FILES, this covers
    the project's pipelines, .squadron.toml, review and summary templates, and
    events.yaml.
    """
    if ref.lower().endswith(PIPELINE_SUFFIXES):
        ref, files = "HEAD", (Path(ref), *files)
    with comparing(ref, files, output) as found:
        if not found.files:
            click.echo("No change in behaviour.", err=True)
        click.echo(summarise(found.files).encode(), nl=False)
        for section in _backtests(found, runs) if runs and found.versions else ():
            click.echo(f"\n{section}".encode(), nl=False)
    return 1 if fail_on_risk and any(file.risks for file in found.files) else 0


def _backtests(found: ProjectDiff, most: int) -> Iterator[str]:
    from squadron_gen.cli.options import connected

    with connected() as connection:
        from squadron_gen.analysis.diff.renames import renamed_steps
        from squadron_gen.project.programs import Program
        from squadron_gen.runs.lookup import recent_runs
        from squadron_gen.testing.backtest import Backtest
        from squadron_gen.testing.replay import RecordedRun

        renames = {
            new.pipeline.path: renamed_steps(old, new) for old, new in found.versions
        }
        for old, new in found.versions:
            own = (renames.get(each.path, {}) for each in family(new.pipeline))
            former_ids = {now: was for ids in own for was, now in ids.items()}
            ended = (
                RecordedRun(str(run.id), run.journal)
                for run in recent_runs(connection.client, old.pipeline.name)
                if run.status() in ("completed", "failed", "halted")
            )
            programs = Program(old.pipeline.path), Program(new.pipeline.path)
            backtest = Backtest(*programs, found.then, former_ids)
            yield backtest.summarise(list(islice(ended, most)))
