"""The Python face of the test runner. Its arguments pass the same checks as a file."""

import json
import os
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

from squadron_gen.common.errors import UserError
from squadron_gen.common.values import Json
from squadron_gen.project.programs import Program
from squadron_gen.syntax.diagnostics import Report, Source
from squadron_gen.syntax.document import Document
from squadron_gen.syntax.yaml12 import compose, json_events
from squadron_gen.testing.assertions import asserts_ending
from squadron_gen.testing.case_runner import CaseRunner
from squadron_gen.testing.cases import Suite, read_suite
from squadron_gen.testing.runner import problems_of


class MockedRun:
    """A test run that has ended.

    It has `status`, `output`, `error`, `problems` and `steps`, as `squadron run --json`
    prints them.
    """

    def __init__(self, session: CaseRunner) -> None:
        self._session = session
        # Users' code reads into these freely.
        envelope: Any = session.run().envelope()
        if session.refusals:
            raise UserError(session.refusals[0])
        self._has_asserted_ending = False
        self.status: str = envelope["status"]
        self.output: Any = envelope.get("output")
        self.error: str | None = envelope.get("error")
        self.problems: list[dict[str, Any]] = envelope["problems"]
        self.steps: dict[str, dict[str, Any]] = envelope["steps"]

    def given(self, step: str) -> list[str]:
        """Return the command or prompt that a step was given, for each time that it ran."""
        _read(self._session.program, {"assert": {"steps": {step: {"runs": 0}}}})
        return [text for c in self._session.calls(step) for text in c.given.values()]

    def expect(self, **expected: Json) -> None:
        """Raise AssertionError unless all of this is true.

        The keywords are the keys of `assert` in a test file.
        """
        __tracebackhide__ = True
        (case,) = _read(self._session.program, {"assert": expected}).cases
        assert case.expected is not None
        implies_status = not self._has_asserted_ending
        found = problems_of(self._session, case.expected, implies_status=implies_status)
        if found:
            raise AssertionError("\n".join(found))
        self._has_asserted_ending |= asserts_ending(case.expected)


def run_mocked(
    pipeline: str | os.PathLike[str],
    *,
    args: Mapping[str, Json] | None = None,
    env: Mapping[str, str] | None = None,
    mocks: Mapping[str, Mapping[str, Json]] | None = None,
    gates: Mapping[str, Json] | None = None,
    mode: Literal["sandbox", "integration"] = "sandbox",
) -> MockedRun:
    """Run a pipeline file with mocks, as one test in a `.test.yaml` file would."""
    program = Program(Path(pipeline))
    test = {"args": args, "env": env, "mocks": mocks, "gates": gates, "mode": mode}
    suite = _read(program, test)
    for found in suite.warnings:
        warnings.warn(f"{found.message}; {found.hint}", stacklevel=2)
    return MockedRun(CaseRunner(program, suite.cases[0]))


def _read(program: Program, test: Mapping[str, Json]) -> Suite:
    whole = {"name": "test", "assert": {"status": "completed"}, **test}
    data = {"pipeline": str(program.pipeline.path), "tests": [whole]}
    text = json.dumps(data, indent=2, ensure_ascii=False, allow_nan=False, default=dict)
    node, flaws = compose(text, json_events(text))
    if not node:
        raise ValueError(flaws[0].message)
    document = Document(Source(Path("<arguments>"), text), node)
    return read_suite(document, Report(), lambda _: program)
