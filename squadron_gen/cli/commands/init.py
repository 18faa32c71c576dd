"""`squadron init`."""

import json
import re
import shlex
from importlib import resources
from pathlib import Path

import click

from squadron_gen.common.errors import UserError
from squadron_gen.common.files import write_file
from squadron_gen.syntax.schema import schema_text

TEMPLATES = ("basic", "agent", "parallel", "full", "review-loop")
_SCHEMAS = ".squadron"
_PLAIN = re.compile(r"(?!(true|false|null)$)[a-z][\w./-]*", re.IGNORECASE)


@click.command("init")
@click.option(
    "-t",
    "--template",
    type=click.Choice(TEMPLATES),
    default="basic",
    show_default=True,
    help="What to start from.",
)
@click.option(
    "-n", "--name", default="my-pipeline", show_default=True, help="Its name."
)
@click.option(
    "-o",
    "--output",
    type=click.Path(dir_okay=False, path_type=Path),
    help="The file to write.  [default: NAME.yaml]",
)
def command(template: str, name: str, output: Path | None) -> None:
    """Write a pipeline, its tests, and the schemas that editors check them by."""
    if not name.strip() or not name.isprintable():
        raise UserError("the name must be one line of text")
    output = output or Path(re.sub(r"[/\\]", "-", name) + ".yaml")
    if output.suffix not in (".yaml", ".yml") or output.stem.endswith(".test"):
        raise UserError(f"{output} must end in .yaml or .yml, with no .test before it")
    tests = output.with_name(f"{output.stem}.test.yaml")
    for path in (output, tests):
        if path.exists():
            raise UserError(f"{path} exists already; choose another --name or --output")
    _write(output, "pipeline", f"{template}.yaml", "name", name)
    _write(tests, "test", f"{template}.test.yaml", "pipeline", output.name)
    click.echo(f"Created {output} (template: {template})")
    click.echo(f"Created {tests}\n\nNext:")
    for verb, path in ("test", tests), ("run --dry-run", output), ("compile", output):
        click.echo(f"  squadron {verb} {shlex.quote(str(path))}")


def _write(path: Path, kind: str, starter: str, key: str, value: str) -> None:
    schema = f"{_SCHEMAS}/{kind}.schema.json"
    write_file(path.parent / schema, schema_text(kind))
    text = (resources.files("squadron_gen") / "starters" / starter).read_text("utf-8")
    scalar = value if _PLAIN.fullmatch(value) else json.dumps(value, ensure_ascii=False)
    # The first line of a starter is the one that names it or its pipeline.
    rest = text.partition("\n")[2]
    header = f"# yaml-language-server: $schema=./{schema}\n{key}: {scalar}\n"
    write_file(path, header + rest)
