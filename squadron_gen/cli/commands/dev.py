"""`squadron dev`."""

import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

import click

from squadron_gen.cli import options, pipeline_files
from squadron_gen.common.errors import UserError
from squadron_gen.compiler.model import files_of

_Contents = dict[Path, bytes | None]
_POLL_MS = 1000

_RULES = """
`dev` writes the pipeline's module each time, and carries on after an error. It calls no
agent and starts no server. A required argument that you leave out gets a made-up value.
"""


@click.command("dev", epilog=_RULES)
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@options.argument_options
@options.cwd_option
@pipeline_files.output_option
@options.verbose_option
def command(
    file: Path,
    args_json: str | None,
    params: dict[str, str],
    cwd: str | None,
    output: Path,
    verbose: int,
) -> None:
    """Check, compile and dry-run FILE whenever it, a sub-pipeline or a prompt is saved."""
    known, said = {file}, None
    with suppress(KeyboardInterrupt):
        while True:
            contents = _read(known)
            loaded, diagnostics = pipeline_files.check_all([file], strict=False)
            if pipeline := loaded[file]:
                known = set(files_of(pipeline))
            known |= {found.span.source.path for found in diagnostics}
            contents = _read(known) | {p: c for p, c in contents.items() if p in known}
            state = contents, [found.render() for found in diagnostics]
            if state != said:
                said = state
                pipeline_files.print_diagnostics(diagnostics)
                if pipeline:
                    _compile_and_dry_run(file, args_json, params, output, cwd, verbose)
                click.echo(f"Watching {file}. Ctrl-C stops.", err=True)
            # An error may be a file that is not there yet, which cannot be watched.
            for _ in _ticks(known):
                if not pipeline or _read(known) != contents:
                    break


def _read(paths: Iterable[Path]) -> _Contents:
    contents: _Contents = dict.fromkeys(paths)
    for path in contents:
        with suppress(OSError):
            contents[path] = path.read_bytes()
    return contents


def _ticks(paths: Iterable[Path]) -> Iterator[object]:
    """Folders are watched, since editors save by putting a new file in place."""
    import watchfiles

    folders = {path.resolve().parent for path in paths}
    return watchfiles.watch(
        *[folder for folder in folders if folder.is_dir()] or [Path()],
        recursive=False,
        watch_filter=None,
        debounce=300,
        rust_timeout=_POLL_MS,
        yield_on_timeout=True,
    )


def _compile_and_dry_run(
    file: Path,
    args_json: str | None,
    params: dict[str, str],
    output: Path,
    cwd: str | None,
    verbose: int,
) -> None:
    from squadron_gen.cli.arguments import read_arguments
    from squadron_gen.cli.modules import targets_of, write_modules
    from squadron_gen.cli.new_run import NewRun
    from squadron_gen.project.programs import Program, placeholders

    try:
        program = Program(file)
        write_modules(dict.fromkeys(targets_of([file], output), program.module.text))
        args = read_arguments(program.pipeline, args_json, params)
        args |= placeholders(program.pipeline, args)
        folder, controls = os.path.abspath(cwd or "."), options.Controls(
            verbose=verbose
        )
        NewRun(program, args, folder, controls, bool(cwd)).dry_run()
    except UserError as error:
        click.echo(error.shown(), err=True)
    except OSError as error:
        click.echo(f"error: {error}", err=True)
    sys.stdout.flush()
