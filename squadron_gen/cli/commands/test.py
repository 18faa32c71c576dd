"""`squadron test`."""

import functools
import os
import textwrap
from pathlib import Path
from typing import TYPE_CHECKING

import click

from squadron_gen.cli.pipeline_files import files_argument, print_diagnostics
from squadron_gen.common.errors import UserError
from squadron_gen.common.files import write_file

if TYPE_CHECKING:
    from squadron_gen.testing.live import LiveTests
    from squadron_gen.testing.runner import CaseResult


@click.command("test")
@files_argument
@click.option(
    "--junit",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Also write the results to this file, as JUnit XML.",
)
@click.option(
    "--from-run",
    "run",
    metavar="RUN",
    help="Write a test file in which the steps answer as they did in this run.",
)
@click.option(
    "--live",
    is_flag=True,
    help="Let agent steps that have no mock reach their model, in a copy of the project.",
)
@click.option(
    "--repeat",
    type=click.IntRange(min=1),
    metavar="N",
    help="With --live: how often to try each test.  [default: 1]",
)
@click.option(
    "--budget",
    type=click.FloatRange(min=0, min_open=True),
    metavar="USD",
    help="With --live: the most that all the tests may spend.  [default: 1]",
)
def command(
    files: tuple[Path, ...],
    junit: Path | None,
    run: str | None,
    live: bool,
    repeat: int | None,
    budget: float | None,
) -> int:
    """Run the tests in FILES, or in every *.test.yaml under this folder.

    Without --live no test calls an agent, and in sandbox mode nothing executes. With
    --from-run, FILES is the one file to write.
    """
    from squadron_gen.project.discovery import find_tests

    if (repeat or budget) and not live:
        raise click.UsageError("--repeat and --budget go with --live.")
    if run:
        if files[1:]:
            raise click.UsageError("--from-run writes one file.")
        files = (_write_from_run(run, files[0] if files else None),)
    found = [
        path
        for each in files or [Path()]
        for path in (find_tests(each) if each.is_dir() else [each])
    ]
    if not found:
        raise UserError("no *.test.yaml file was found; `squadron init` writes one")
    found = list(dict.fromkeys(found))
    suites = _run_live(found, repeat or 1, budget or 1) if live else _run_files(found)
    results = [result for results in suites.values() for result in results]
    failed = sum(bool(result.problems) for result in results)
    _say(f"\n{len(suites)} suite(s), {len(results)} test(s)")
    summary = f"{failed} failed, " * bool(failed) + f"{len(results) - failed} passed"
    _say(summary, "red" if failed else "green")
    if junit:
        from squadron_gen.testing.junit import write_junit

        write_junit(junit, suites)
    return 1 if failed else 0


def _say(text: str, colour: str | None = None) -> None:
    from squadron_gen.cli.output.terminal import printable

    click.secho(printable(text), fg=colour, err=True)


def _run_live(
    files: list[Path], repeat: int, budget: float
) -> dict[Path, list["CaseResult"]]:
    from squadron_gen.testing.live import LiveTests

    tests = LiveTests(repeat, budget)
    suites = _run_files(files, tests)
    _say(f"\nSpent ${tests.spent:.4f} of ${budget:g}")
    return suites


def _run_files(
    files: list[Path], live: "LiveTests | None" = None
) -> dict[Path, list["CaseResult"]]:
    from squadron_gen.project.programs import Program
    from squadron_gen.testing.cases import load_suite
    from squadron_gen.testing.runner import CaseResult, run_case, unreached

    compile_once, suites, runs = functools.cache(Program), {}, []
    run = live.run if live else run_case
    for file in files:
        _say(str(file))
        try:
            suite = load_suite(file, compile_once)
        except UserError as error:
            suites[file] = [_shown(CaseResult("the file has errors", [error.shown()]))]
            continue
        print_diagnostics(suite.warnings)
        suites[file] = [_shown(run(suite.program, case)) for case in suite.cases]
        reached = {address for result in suites[file] for address in result.reached}
        runs.append((suite.program.pipeline, reached))
    if missed := unreached(runs):
        _say("\nSteps that no test reached:")
        for name, steps in missed.items():
            _say(f"  {name}: {', '.join(steps)}")
    return suites


def _shown(result: "CaseResult") -> "CaseResult":
    mark, colour = ("✗", "red") if result.problems else ("✓", "green")
    _say(f"  {mark} {result.name}{result.figures and f': {result.figures}'}", colour)
    for problem in result.problems:
        _say(textwrap.indent(problem, " " * 6))
    return result


def _write_from_run(name: str, target: Path | None) -> Path:
    from squadron_gen.cli.options import connected

    with connected() as connection:
        from squadron_gen.project.programs import Program
        from squadron_gen.runs.lookup import find_run
        from squadron_gen.testing.recording import record_test

        run = find_run(connection.client, name)
        launch, journal, status = run.launch, run.journal, run.status()
    if status not in ("completed", "failed", "halted"):
        raise UserError(f"this run is {status}, so it has no ending to test for")
    if not launch.source:
        raise UserError("this run was started from Python, not from a pipeline file")
    source = Path(os.path.relpath(launch.source))
    target = target or source.with_name(f"{source.stem}.{run.id.hex[-8:]}.test.yaml")
    if target.exists():
        raise UserError(f"{target} exists already; name another file to write")
    pipeline = Path(os.path.relpath(source, target.parent)).as_posix()
    text = record_test(Program(source), journal, f"as in run {run.id}", pipeline)
    write_file(target, text)
    _say(f"Wrote {target}")
    return target
