"""`squadron init`."""

import json
import re
import shlex
from importlib import resources
from pathlib import Path

import click
from click.core import ParameterSource

from squadron_gen.common.errors import UserError
from squadron_gen.common.files import write_file
from squadron_gen.syntax.schema import schema_text

_ON_A_FORGE = ("issue", "pr-review")
TEMPLATES = ("basic", "agent", "parallel", "full", "review-loop", *_ON_A_FORGE)
_WORKFLOW = Path(".github/workflows/squadron-watch.yml")
_SCHEMAS = ".squadron"
_PLAIN = re.compile(r"(?!(true|false|null)$)[a-z][\w./-]*", re.IGNORECASE)

_RULES = """
`init` writes `NAME.yaml`, its tests in `NAME.test.yaml`, and two schemas in
`.squadron/`. The first line of each file points an editor with the YAML language server
at its schema. These are the templates:

\b
  basic        Two commands, with a gate between them.
  agent        One agent plans, a person agrees, another makes the change.
  parallel     Two checks at once.
  full         Retries, a loop, a branch and a gate with a form.
  review-loop  Work that is scored and redone, up to three times.
  issue        A labelled issue is fixed, checked by CI, approved on its
               pull request and merged.
  pr-review    Each new head of a pull request is reviewed, and the findings
               are posted once.

They use Claude Code. The pipeline's `agent:` key chooses another agent.
"""


@click.command("init", epilog=_RULES)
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
@click.option(
    "--workflow",
    is_flag=True,
    help="Write only the GitHub Actions workflow that runs `squadron watch`.",
)
def command(template: str, name: str, output: Path | None, workflow: bool) -> None:
    """Write a pipeline, its tests, and the schemas that editors check them by."""
    if workflow:
        _write_workflow()
        return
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
    given = " -p number=1" if template in _ON_A_FORGE else ""
    click.echo(f"  squadron test {shlex.quote(str(tests))}")
    click.echo(f"  squadron run --dry-run {shlex.quote(str(output))}{given}")
    click.echo(f"  squadron compile {shlex.quote(str(output))}")


def _write_workflow() -> None:
    source = click.get_current_context().get_parameter_source
    for option in ("template", "name", "output"):
        if source(option) is ParameterSource.COMMANDLINE:
            raise click.UsageError(f"--workflow cannot be used with --{option}.")
    if _WORKFLOW.exists():
        raise UserError(f"{_WORKFLOW} exists already")
    write_file(_WORKFLOW, _starter("watch-workflow.yml"))
    click.echo(f"Created {_WORKFLOW}\n\nNext:")
    click.echo(
        '  On GitHub, make the environment "squadron", for the default branch only'
    )
    click.echo("  Give it the secrets that the workflow names")
    click.echo(
        "  In the workflow, name your CI's workflows, and how to install squadron-gen"
    )


def _starter(name: str) -> str:
    return (resources.files("squadron_gen") / "starters" / name).read_text("utf-8")


def _write(path: Path, kind: str, starter: str, key: str, value: str) -> None:
    schema = f"{_SCHEMAS}/{kind}.schema.json"
    write_file(path.parent / schema, schema_text(kind))
    scalar = value if _PLAIN.fullmatch(value) else json.dumps(value, ensure_ascii=False)
    # The first line of a starter is the one that names it or its pipeline.
    rest = _starter(starter).partition("\n")[2]
    header = f"# yaml-language-server: $schema=./{schema}\n{key}: {scalar}\n"
    write_file(path, header + rest)
