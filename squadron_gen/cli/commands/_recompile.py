"""`squadron _recompile`, which a worker calls for a run that an earlier release began."""

from pathlib import Path

import click

from squadron_gen.project.recompiling import recompile


@click.command("_recompile")
@click.argument("module", type=click.Path(path_type=Path))
@click.option("--pipeline", required=True, help="The name of the run's pipeline.")
@click.option("--edition", type=int, required=True, help="The run's edition.")
def command(module: Path, pipeline: str, edition: int) -> int:
    """Generate MODULE again, from the pipeline files under this folder."""
    recompile(module, pipeline, edition)
    return 0
