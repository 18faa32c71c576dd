"""Load pipeline files for a command, and print what is wrong with them."""

from collections.abc import Iterable
from pathlib import Path

import click

from squadron_gen.compiler.loading import load_pipeline
from squadron_gen.compiler.model import Pipeline
from squadron_gen.syntax.diagnostics import Diagnostic, Report

files_argument = click.argument(
    "files", nargs=-1, required=True, type=click.Path(path_type=Path)
)
strict_option = click.option("--strict", is_flag=True, help="Treat warnings as errors.")


def print_diagnostics(diagnostics: Iterable[Diagnostic]) -> None:
    for found in diagnostics:
        colour = "red" if found.severity == "error" else "yellow"
        word = f" {found.severity}:"
        click.echo(
            found.render().replace(word, click.style(word, fg=colour, bold=True), 1),
            err=True,
        )


def load_all(files: Iterable[Path], *, strict: bool) -> dict[Path, Pipeline | None]:
    """Each file's pipeline, or None for one that has errors."""
    loaded, shown = {}, set[str]()
    for file in files:
        report = Report()
        pipeline = load_pipeline(file, report)
        found = [d._replace(severity="error") if strict else d for d in report.sorted()]
        # Several files may call the same sub-pipeline.
        fresh = {text: d for d in found if (text := d.render()) not in shown}
        print_diagnostics(fresh.values())
        shown |= fresh.keys()
        loaded[file] = None if strict and found else pipeline
    return loaded
