"""Warn of a policy's rules that guard nothing in the whole project."""

from collections.abc import Sequence
from pathlib import Path

from squadron_gen.analysis.policy.files import policies_of
from squadron_gen.compiler.model import Pipeline
from squadron_gen.syntax.diagnostics import Report


def check_idle_rules(
    pipelines: Sequence[Pipeline], report: Report, folder: Path = Path()
) -> None:
    paths = (path for each in pipelines for path in policies_of(each.path, folder))
    for path in dict.fromkeys(paths):
        # Imported here, since most projects have no policy and `validate` must be quick.
        from squadron_gen.analysis.policy.idle_rules import report_idle_rules
        from squadron_gen.project.discovery import files_under

        report_idle_rules(path, pipelines, files_under(path.parent), report)
