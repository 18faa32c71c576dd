"""`squadron test`."""

import functools
import os
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

from squadron_gen.cli.pipeline_files import files_argument, print_diagnostics
from squadron_gen.common.errors import UserError
from squadron_gen.common.files import write_file

if TYPE_CHECKING:
    from squadron_gen.project.programs import Program
    from squadron_gen.testing.cases import Case
    from squadron_gen.testing.live import LiveTests
    from squadron_gen.testing.runner import CaseResult

_RULES = """
Discovery leaves out what git ignores, hidden folders, `node_modules`, virtual
environments and nested repositories. The report goes to stderr. It lists the steps that
no test reached, and ends with the counts. The exit code is 1 if a test fails, a file
has errors, or there is no file.

`--from-run` writes a test in which every step and gate answers as in that run, and then
runs it. The test asserts what happened, so edit it to say what should have. The run
must have completed, failed or halted. Some things are not reproduced: a container's
timeout, `--from`, a budget's gate, an agent's tool calls, and steps that ran beside a
failed branch. Secrets are masked, but outputs are copied whole, so read the file before
you commit it.

`--budget` is checked before each model call, so the last call can overshoot. A model
with no price is charged a dollar for 800,000 tokens. Tests that the budget cuts short
fail. A pipeline's own budget is never raised.

`--against` runs today's tests and cases on both versions. The earlier one is the whole
repository as that commit has it, with its prompts, scripts and `AGENTS.md`. It also
gets your `.env`, and any newer file that a case's arguments name. `main...` is where
your branch left `main`. The exit code is also 1 if the verdict is `worse`, or if no
case could be compared.

`--json` prints `passed`, `failed`, `skipped`, `usage` and `tests`, with each case's
tries and transcripts. With `--against` it adds the counts as `against: {better, worse,
same}`. It also adds `comparison`, with the `verdict`, the `pValue`, and the `passRate`,
`interval` and `usage` of `now` and `before`.
"""


@click.command("test", epilog=_RULES)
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
    help="With --live: how often to try each test or case.  [default: 1]",
)
@click.option(
    "--budget",
    type=click.FloatRange(min=0, min_open=True),
    metavar="USD",
    help="With --live: the most that all the tests may spend.  [default: 1]",
)
@click.option(
    "--against",
    metavar="REV",
    help="With --live: also run the version at this commit, and compare the two.",
)
@click.option(
    "-m",
    "--model",
    metavar="ALIAS",
    help="With --live: use this model for every agent step.",
)
@click.option(
    "-k",
    "keywords",
    metavar="TEXT",
    multiple=True,
    help="Run only the tests and cases with this in their name. May be repeated.",
)
@click.option("--json", "as_json", is_flag=True, help="Print the results as JSON too.")
def command(
    files: tuple[Path, ...],
    junit: Path | None,
    run: str | None,
    live: bool,
    repeat: int | None,
    budget: float | None,
    against: str | None,
    model: str | None,
    keywords: tuple[str, ...],
    as_json: bool,
) -> int:
    """Run the tests in FILES, or in every *.test.yaml under this folder.

    Without --live no test calls an agent, and in sandbox mode nothing executes. With
    --from-run, FILES is the one file to write.
    """
    if not live and any(each is not None for each in (repeat, budget, against, model)):
        raise click.UsageError(
            "--repeat, --budget, --against and --model go with --live."
        )
    if run:
        if files[1:]:
            raise click.UsageError("--from-run writes one file.")
        files = (_write_from_run(run, files[0] if files else None),)
    found = _test_files(files)
    if not live:
        return _conclude(_run_files(found, keywords), None, junit, as_json)
    from squadron_gen.testing.live import LiveOptions, live_tests

    with live_tests(LiveOptions(repeat or 1, budget or 1, model, against)) as tests:
        suites = _run_files(found, keywords, tests)
    return _conclude(suites, tests, junit, as_json)


def _test_files(named: Sequence[Path]) -> list[Path]:
    from squadron_gen.project.discovery import find_tests

    found = [
        path
        for each in named or [Path()]
        for path in (find_tests(each) if each.is_dir() else [each])
    ]
    if not found:
        raise UserError("no *.test.yaml file was found; `squadron init` writes one")
    return list(dict.fromkeys(found))


def _run_files(
    files: list[Path], keywords: Sequence[str], live: "LiveTests | None" = None
) -> dict[Path, list["CaseResult"]]:
    from squadron_gen.cli.output.suite_reports import say, show_result
    from squadron_gen.project.programs import Program
    from squadron_gen.testing.cases import load_suite
    from squadron_gen.testing.runner import CaseResult, unreached

    compile_once, runs = functools.cache(Program), []
    suites: dict[Path, list[CaseResult]] = {}
    for file in files:
        try:
            suite = load_suite(file, compile_once)
        except UserError as error:
            say(str(file))
            suites[file] = [CaseResult("the file has errors", [error.shown()])]
            show_result(suites[file][0])
            continue
        if not (tests := suite.chosen(keywords)):
            continue
        say(str(file))
        print_diagnostics(suite.warnings)
        for cases in tests:
            for result in _run_test(suite.program, cases, live):
                show_result(result)
                suites.setdefault(file, []).append(result)
        reached = {address for result in suites[file] for address in result.reached}
        runs.append((suite.program.pipeline, reached))
    if not suites:
        words = " or ".join(f'"{each}"' for each in keywords)
        raise UserError(f"no test or case has {words} in its name")
    if not keywords and (missed := unreached(runs)):
        say("\nSteps that no test reached:")
        for name, steps in missed.items():
            say(f"  {name}: {', '.join(steps)}")
    return suites


def _run_test(
    program: "Program", cases: list["Case"], live: "LiveTests | None"
) -> Iterator["CaseResult"]:
    """A live test has one result, from its pass rate. Any other has one for each case."""
    from squadron_gen.testing.runner import CaseResult, run_case

    if live:
        is_hidden = len(cases) == 1 or not sys.stderr.isatty()
        with click.progressbar(
            length=len(cases), label=" ", file=sys.stderr, hidden=is_hidden
        ) as bar:
            result = live.run(program, cases, lambda: bar.update(1))
        yield result
    elif cases[0].needs_live:
        yield CaseResult(cases[0].test, [], is_skipped=True)
    else:
        yield from (run_case(program, case) for case in cases)


def _conclude(
    suites: dict[Path, list["CaseResult"]],
    live: "LiveTests | None",
    junit: Path | None,
    as_json: bool,
) -> int:
    from squadron_gen.cli.output import suite_reports as reports
    from squadron_gen.cli.output.results import print_json
    from squadron_gen.testing.junit import write_junit
    from squadron_gen.testing.tries import Comparison

    results = [result for results in suites.values() for result in results]
    data, fails_comparison = reports.results_to_json(suites), False
    if live and (earlier := live.earlier):
        comparison = Comparison([case for result in results for case in result.cases])
        reports.show_comparison(comparison, earlier.revision)
        data |= reports.comparison_to_json(comparison, earlier.revision, earlier.commit)
        fails_comparison = comparison.verdict == "worse" or not comparison.cases
    if live:
        reports.say(f"\nSpent ${live.spent:.4f} of ${live.options.budget:g}")
    reports.say(f"\n{len(suites)} suite(s), {len(results)} test(s)")
    others = (f"{data[each]} {each}, " for each in ("failed", "skipped") if data[each])
    summary = f"{''.join(others)}{data['passed']} passed"
    reports.say(summary, "red" if data["failed"] else "green")
    if junit:
        write_junit(junit, suites)
    if as_json:
        print_json(data)
    return 1 if data["failed"] or fails_comparison else 0


def _write_from_run(name: str, target: Path | None) -> Path:
    from squadron_gen.cli.options import connected

    with connected() as connection:
        from squadron_gen.cli.output.suite_reports import say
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
    say(f"Wrote {target}")
    return target
