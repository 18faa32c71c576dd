"""Load pipeline files for a command, and print what is wrong with them."""

import json
from collections.abc import Iterable, Sequence
from pathlib import Path

import click

from squadron_gen.analysis.policy.enforcement import check_policy, check_untrusted
from squadron_gen.common.values import JsonMap
from squadron_gen.compiler.loading import load_pipeline
from squadron_gen.compiler.model import Pipeline, family
from squadron_gen.project.idle_rules import check_idle_rules
from squadron_gen.syntax.diagnostics import Diagnostic, Invalid, Report, Span

GENERATED = Path("generated")

files_argument = click.argument("files", nargs=-1, type=click.Path(path_type=Path))
strict_option = click.option("--strict", is_flag=True, help="Treat warnings as errors.")
output_option = click.option(
    "-o",
    "--output",
    default=GENERATED,
    type=click.Path(file_okay=False, path_type=Path),
    help="The folder of generated modules.",
    show_default=True,
)
format_option = click.option(
    "--format",
    "style",
    type=click.Choice(["text", "json", "github"]),
    default="text",
    help="How to print diagnostics. Text goes to stderr, and the others to stdout.",
)


def print_diagnostics(diagnostics: Iterable[Diagnostic], style: str = "text") -> None:
    if style == "json":
        click.echo(json.dumps(list(map(_as_json, diagnostics)), indent=2))
        return
    for found in diagnostics:
        if style == "github":
            click.echo(_annotation(found))
        colour = "red" if found.severity == "error" else "yellow"
        word = f" {found.severity}:"
        click.echo(
            found.render().replace(word, click.style(word, fg=colour, bold=True), 1),
            err=True,
        )


def _as_json(found: Diagnostic) -> JsonMap:
    source, _, end = found.span
    last = Span(source, end, end)
    return {
        "file": source.path.as_posix(),
        "line": found.span.line,
        "column": found.span.column,
        "endLine": last.line,
        "endColumn": last.column,
        "severity": found.severity,
        "message": found.message,
        "hint": found.hint,
        **({"detail": found.detail} if found.detail else {}),
    }


def _annotation(found: Diagnostic) -> str:
    """A workflow command, which GitHub shows on the line in the pull request."""

    def escaped(text: str, special: str) -> str:
        return text.translate({ord(char): f"%{ord(char):02X}" for char in special})

    file = escaped(found.span.source.path.as_posix(), "%\r\n:,")
    text = escaped(found.text, "%\r\n")
    place = f"file={file},line={found.span.line},col={found.span.column}"
    return f"::{found.severity} {place}::{text}"


def files_or_project(files: Sequence[Path], generated: Path) -> list[Path]:
    if files:
        return list(files)
    # Imported here, since a command on named files has no use for git or settings.
    from squadron_gen.project.discovery import (
        find_pipelines,
        generated_modules,
        no_pipelines,
    )

    found = find_pipelines(Path(), generated)
    if not found and not generated_modules(generated):
        raise no_pipelines()
    return found


def check_all(
    files: Iterable[Path], *, strict: bool, policy: bool = True
) -> tuple[dict[Path, Pipeline | None], list[Diagnostic]]:
    """Each file's pipeline, or None for one that has errors; and all that is wrong."""
    reports = {file: Report() for file in files}
    loaded = {file: load_pipeline(file, report) for file, report in reports.items()}
    # A sub-pipeline is held to the policy where it is called, behind its callers' gates.
    callees = (each for top in loaded.values() if top for each in family(top)[:-1])
    called = {each.path.resolve() for each in callees}
    idle = Report()
    if policy:
        check_idle_rules([each for each in loaded.values() if each], idle)
    diagnostics: dict[str, Diagnostic] = {}
    for file, report in reports.items():
        if (pipeline := loaded[file]) and policy:
            check_untrusted(pipeline, report)
            if file.resolve() not in called:
                check_policy(pipeline, report)
        found = [*report.sorted(), *idle.sorted()]
        found = [d._replace(severity="error") if strict else d for d in found]
        # Several files may call the same sub-pipeline.
        diagnostics |= {each.render(): each for each in found}
        loaded[file] = None if report.failed or (strict and found) else pipeline
    return loaded, list(diagnostics.values())


def load_all(
    files: Iterable[Path], *, strict: bool, style: str = "text", policy: bool = True
) -> dict[Path, Pipeline | None]:
    """As `check_all`, printing the diagnostics."""
    loaded, diagnostics = check_all(files, strict=strict, policy=policy)
    print_diagnostics(diagnostics, style)
    return loaded


def enforce_policy(
    pipeline: Pipeline,
    folder: Path = Path(),
    model: str | None = None,
    passed_over: Sequence[str] = (),
) -> None:
    """As `check_policy`, for a command that goes no further after a violation."""
    check_policy(pipeline, report := Report(), folder, model, passed_over)
    check_idle_rules([pipeline], report, folder)
    if report.failed:
        raise Invalid(report.sorted())
    print_diagnostics(report.sorted())
