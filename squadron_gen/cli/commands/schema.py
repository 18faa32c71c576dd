"""`squadron schema`."""

import click

from squadron_gen.syntax.schema import schema_text


@click.command("schema")
@click.argument("kind", type=click.Choice(["pipeline", "test"]), default="pipeline")
def command(kind: str) -> None:
    """Print the JSON Schema of pipelines, or of test files."""
    click.echo(schema_text(kind).encode(), nl=False)
