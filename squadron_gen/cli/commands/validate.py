"""`squadron validate`."""

from collections import Counter
from pathlib import Path

import click

from squadron_gen.cli import pipeline_files

_RULES = """
Here and in `compile`, `--format github` prints annotations for a pull request, and
`--format json` prints a list of these:

\b
  {file, line, column, endLine, endColumn, severity, message, hint}
"""


@click.command("validate", epilog=_RULES)
@pipeline_files.files_argument
@pipeline_files.strict_option
@pipeline_files.format_option
def command(files: tuple[Path, ...], strict: bool, style: str) -> int:
    """Check pipelines and the files they call, and report every mistake.

    With no FILES, this covers the project's pipelines.
    """
    found = pipeline_files.files_or_project(files, pipeline_files.GENERATED)
    loaded = pipeline_files.load_all(found, strict=strict, style=style)
    for file, pipeline in loaded.items() if style == "text" else ():
        if not pipeline:
            click.echo(f"Validation failed: {file} has errors.", err=True)
            continue
        declared = [name for name, param in pipeline.params.items() if param.declared]
        steps = [step for step in pipeline.main_steps if step.kind != "outputs"]
        kinds = Counter(step.kind for step in steps)
        click.echo(f"Pipeline '{pipeline.name}' is valid.")
        click.echo(f"  Steps: {len(steps)}")
        click.echo(f"  Args: {', '.join(declared) or 'none'}")
        click.echo(
            f"  Step types: {', '.join(f'{k}({n})' for k, n in kinds.items()) or 'none'}"
        )
    return 0 if all(loaded.values()) else 1
