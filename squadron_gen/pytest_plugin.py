"""Let pytest collect `*.test.yaml`. The runner is imported only once one is found."""

import functools
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

from squadron_gen.common.errors import UserError
from squadron_gen.common.files import is_test_name

if TYPE_CHECKING:
    from squadron_gen.testing.runner import CaseResult


def pytest_collect_file(
    file_path: Path, parent: pytest.Collector
) -> pytest.File | None:
    if is_test_name(file_path.name):
        return PipelineTests.from_parent(parent, path=file_path)
    return None


class PipelineTests(pytest.File):
    def collect(self) -> Iterator[pytest.Item]:
        from squadron_gen.testing.cases import load_suite
        from squadron_gen.testing.runner import run_case

        try:
            suite = load_suite(self.path)
        except UserError as error:
            raise self.CollectError(error.shown()) from None
        for found in suite.warnings:
            message = f"{found.message}; {found.hint}"
            warnings.warn_explicit(
                message, UserWarning, str(self.path), found.span.line
            )
        for case in suite.cases:
            run = functools.partial(run_case, suite.program, case)
            item = PipelineTest.from_parent(self, name=case.name, run=run)
            if case.needs_live:
                item.add_marker(pytest.mark.skip("it needs `squadron test --live`"))
            yield item


class PipelineTest(pytest.Item):
    def __init__(self, *, run: Callable[[], "CaseResult"], **rest: Any) -> None:
        super().__init__(**rest)
        self._run = run
        # Some plugins expect this of every item.
        self.funcargs: dict[str, object] = {}

    def runtest(self) -> None:
        if problems := self._run().problems:
            pytest.fail("\n".join(problems), pytrace=False)

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, self.name
