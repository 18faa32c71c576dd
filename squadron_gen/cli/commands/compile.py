"""`squadron compile`."""

from pathlib import Path

import click

from squadron_gen.analysis.policy.enforcement import exposures_in, steered_in
from squadron_gen.cli import pipeline_files
from squadron_gen.cli.modules import orphans, stale, targets_of, write_modules
from squadron_gen.compiler.emit.module import texts_of, write_module

_RULES = """
`compile` writes `generated/a_b.py` for `a-b.yaml`. It writes nothing if any file has an
error, and never overwrites a file that it did not generate. Two pipelines that would
become the same module are refused.

`--check` prints a diff, and exits with 1, if a module is missing, stale, edited by
hand, or orphaned because its pipeline is gone.

To say which pipelines the project has, name their folders in `.squadron.toml`,
separated by commas:

\b
  pipelines = "pipelines, ops/flows"

Every YAML or JSON file with `steps` under those folders counts. Without the setting,
the pipelines are the files that the modules in `generated/` were compiled from, which
are found by name. A new pipeline then counts only once you have compiled it. `validate`
and `diff` find them in the same way.
"""


@click.command("compile", epilog=_RULES)
@pipeline_files.files_argument
@pipeline_files.output_option
@click.option(
    "--stdout", is_flag=True, help="Print the modules instead of writing them."
)
@click.option(
    "--check", is_flag=True, help="Write nothing; fail if a module is not up to date."
)
@pipeline_files.strict_option
@pipeline_files.format_option
def command(
    files: tuple[Path, ...],
    output: Path,
    stdout: bool,
    check: bool,
    strict: bool,
    style: str,
) -> int:
    """Write the Prefect flow module for each pipeline.

    With no FILES, this covers the project's pipelines and reports orphaned modules.
    """
    if stdout and (check or style != "text"):
        raise click.UsageError("--stdout cannot be used with --check or --format.")
    found = pipeline_files.files_or_project(files, output)
    loaded, diagnostics = pipeline_files.check_all(found, strict=strict)
    written = {
        file: write_module(each, exposures=exposures_in(each), steered=steered_in(each))
        for file, each in loaded.items()
        if each
    }
    texts = dict(zip(written, texts_of(list(written.values())), strict=True))
    if stdout or len(texts) < len(loaded):
        pipeline_files.print_diagnostics(diagnostics, style)
        if len(texts) < len(loaded):
            return 1
        click.echo("".join(texts.values()).encode(), nl=False)
        return 0
    modules = {path: texts[file] for path, file in targets_of(texts, output).items()}
    if check:
        diagnostics += stale(modules, show_diff=style != "json")
    for orphan in () if files else orphans(output, modules):
        diagnostics.append(
            orphan._replace(severity="error") if check or strict else orphan
        )
    pipeline_files.print_diagnostics(diagnostics, style)
    if not check:
        write_modules(modules)
    return 1 if any(each.severity == "error" for each in diagnostics) else 0
