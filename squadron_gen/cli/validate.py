"""`squadron validate`."""

from collections import Counter
from pathlib import Path

import click

from squadron_gen.cli.checking import files_argument, load_all, strict_option


@click.command("validate")
@files_argument
@strict_option
def command(files: tuple[Path, ...], strict: bool) -> int:
    """Check pipelines and the files they call, and report every mistake."""
    loaded = load_all(files, strict=strict)
    for file, pipeline in loaded.items():
        if not pipeline:
            click.echo(f"Validation failed: {file} has errors.", err=True)
            continue
        declared = [name for name, param in pipeline.params.items() if param.declared]
        kinds = Counter(step.kind for step in pipeline.steps)
        click.echo(f"Pipeline '{pipeline.name}' is valid.")
        click.echo(f"  Steps: {len(pipeline.steps)}")
        click.echo(f"  Args: {', '.join(declared) or 'none'}")
        click.echo(
            f"  Step types: {', '.join(f'{k}({n})' for k, n in kinds.items()) or 'none'}"
        )
    return 0 if all(loaded.values()) else 1
