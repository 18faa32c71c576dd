"""`squadron schema`."""

import click

from squadron_gen.syntax.schema import schema_text


@click.command("schema")
@click.argument(
    "kind", type=click.Choice(["pipeline", "test", "policy"]), default="pipeline"
)
def command(kind: str) -> None:
    """Print the JSON Schema of pipelines, of test files or of the policy."""
    click.echo(schema_text(kind).encode(), nl=False)
