"""`squadron diff`."""

from pathlib import Path

import click

from squadron_gen.analysis.diff.comparison import compare
from squadron_gen.analysis.diff.summary import summarise
from squadron_gen.cli.pipeline_files import files_argument, output_option
from squadron_gen.common.files import PIPELINE_SUFFIXES


@click.command("diff")
@click.argument("ref", metavar="[GIT_REF]", default="HEAD")
@files_argument
@click.option("--fail-on-risk", is_flag=True, help="Exit with 1 if a change is risky.")
@output_option
def command(ref: str, files: tuple[Path, ...], fail_on_risk: bool, output: Path) -> int:
    """Print, as Markdown, how behaviour has changed since GIT_REF (by default, HEAD).

    `main...` is the commit at which this branch left main. With no FILES, this covers
    the project's pipelines, its review templates and its events.yaml.
    """
    if ref.lower().endswith(PIPELINE_SUFFIXES):
        ref, files = "HEAD", (Path(ref), *files)
    if not (changed := compare(ref, files, output)):
        click.echo("No change in behaviour.", err=True)
    click.echo(summarise(changed).encode(), nl=False)
    return 1 if fail_on_risk and any(file.risks for file in changed) else 0
