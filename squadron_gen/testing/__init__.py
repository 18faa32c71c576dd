"""Test a pipeline from Python, with the mocks and assertions of a test file."""

from squadron_gen.testing.api import MockedRun, run_mocked

__all__ = ["MockedRun", "run_mocked"]
