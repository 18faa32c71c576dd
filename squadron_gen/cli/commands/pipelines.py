"""`squadron pipelines`, which is also `run --list`."""

import json
from pathlib import Path

import click

from squadron_gen.cli.output.tables import print_table
from squadron_gen.compiler.loading import load_pipeline
from squadron_gen.project.library import pipelines
from squadron_gen.syntax.diagnostics import Report

_RULES = """
`squadron run slice 102` runs the pipeline called slice. The word after the name is its
first required param, and --param NAME=VALUE sets any param.

A name is a file's name without its suffix, in any letter case. It is looked for in this
order:

\b
1. project-documents/user/pipelines/
2. ~/.config/squadron/pipelines/
3. The built-in pipelines
4. project-documents/user/pipelines/ in each folder above, up to the
   repository's root

If no file has that name, a pipeline with that `name:` is used.
"""


@click.command("pipelines", epilog=_RULES)
@click.option("--json", "as_json", is_flag=True, help="Print the list as JSON.")
def command(as_json: bool, cwd: str = ".") -> int:
    """List the pipelines that can be run by name: the project's, yours and built-in."""
    rows = []
    for path, source in pipelines(Path(cwd).absolute()).values():
        if pipeline := load_pipeline(path, Report()):
            rows.append([path.stem, " ".join(pipeline.description.split()), source])
        else:
            advice = "`squadron validate` shows its errors"
            click.echo(f"warning: {path} is left out; {advice}", err=True)
    if as_json:
        keys = ("name", "description", "source")
        listed = [dict(zip(keys, row, strict=True)) for row in rows]
        click.echo(json.dumps(listed, indent=2))
    else:
        print_table(["Name", "Description", "Source"], rows)
    return 0
