"""Run one test and say how it went; and list the steps that tests never reached."""

import time
from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple

from squadron_gen.analysis.step_paths import every_step, find_step_path
from squadron_gen.common.errors import UserError
from squadron_gen.compiler.model import Pipeline
from squadron_gen.project.programs import Program
from squadron_gen.syntax.document import Item
from squadron_gen.testing.assertions import (
    asserts_ending,
    mismatches,
    unasserted_ending,
)
from squadron_gen.testing.case_runner import CaseRunner
from squadron_gen.testing.cases import Case
from squadron_gen.testing.tries import TriedCase

_MOST_NOTES = 5


class CaseResult(NamedTuple):
    """A test that has been run. It passed if it has no `problems`."""

    name: str
    problems: list[str]
    seconds: float = 0
    # The addresses of the steps that ran.
    reached: frozenset[str] = frozenset()
    # Of a live test: the tries of each case.
    cases: Sequence[TriedCase] = ()
    is_skipped: bool = False

    @property
    def status(self) -> Literal["passed", "failed", "skipped"]:
        if self.is_skipped:
            return "skipped"
        return "failed" if self.problems else "passed"


def run_case(program: Program, case: Case) -> CaseResult:
    try:
        return judge(CaseRunner(program, case))
    except UserError as error:
        return CaseResult(case.name, [str(error)])


def judge(session: CaseRunner) -> CaseResult:
    """Run a case, and hold it to its assertions."""
    case, began = session.case, time.perf_counter()
    try:
        session.run()
    except UserError as error:
        return CaseResult(case.name, [str(error)])
    first, *others = case.assertions
    implies_status = not any(map(asserts_ending, case.assertions))
    problems = problems_of(session, first, implies_status=implies_status)
    for expected in others:
        more = problems_of(session, expected, implies_status=False)
        problems += [problem for problem in more if problem not in problems]
    if problems:
        notes = list(dict.fromkeys(session.warnings))[:_MOST_NOTES]
        problems += [f"note: {note}" for note in notes]
    reached = frozenset(at for at, row in session.rows.items() if row.kind != "skip")
    return CaseResult(case.name, problems, time.perf_counter() - began, reached)


def problems_of(
    session: CaseRunner, expected: Item, *, implies_status: bool = True
) -> list[str]:
    """Why a test whose run has ended does not pass."""
    if session.refusals:
        return list(dict.fromkeys(session.refusals))
    found = list(mismatches(session, expected))
    if implies_status:
        found[:0] = unasserted_ending(session, expected)
    return [each.render() for each in found] + [
        f'the mock "{key}" is for a turn that its loop does not have; the first is 0'
        for key in session.missing_turns()
    ]


def unreached(runs: Iterable[tuple[Pipeline, set[str]]]) -> dict[str, list[str]]:
    """By file, the ids of steps that are at none of these addresses."""
    known, reached = {}, set()
    for pipeline, addresses in runs:
        # A sub-pipeline with tests of its own is compiled twice, so steps go by place.
        places = {}
        for owner, step in every_step(pipeline):
            places[step] = (owner.path.resolve(), step.number)
            known[places[step]] = (str(owner.path), step.id)
        routes = (find_step_path(pipeline, address) for address in addresses)
        reached |= {places[route.steps[-1]] for route in routes if route}
    missed: dict[str, list[str]] = {}
    for place, (file, step_id) in known.items():
        if place not in reached:
            missed.setdefault(file, []).append(step_id)
    return missed
