"""`squadron schema`."""

import click

from squadron_gen.syntax.schema import schema_text

_RULES = """
After an upgrade, renew the copies that `squadron init` wrote:

\b
  squadron schema pipeline > .squadron/pipeline.schema.json
  squadron schema test > .squadron/test.schema.json
"""


@click.command("schema", epilog=_RULES)
@click.argument(
    "kind", type=click.Choice(["pipeline", "test", "policy"]), default="pipeline"
)
def command(kind: str) -> None:
    """Print the JSON Schema of pipelines, of test files or of the policy."""
    click.echo(schema_text(kind).encode(), nl=False)
