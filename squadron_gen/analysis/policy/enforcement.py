"""Hold a pipeline to every policy that covers it."""

from collections.abc import Collection, Sequence
from pathlib import Path

from squadron_gen.analysis.policy.files import policies_of
from squadron_gen.compiler.model import Pipeline
from squadron_gen.syntax.diagnostics import Report


def check_policy(
    pipeline: Pipeline,
    report: Report,
    folder: Path = Path(),
    model: str | None = None,
    passed_over: Collection[str] = (),
) -> None:
    """For a run, `model` is its `--model`, and `passed_over` what its `--from` skips."""
    for path in policies_of(pipeline.path, folder):
        # Imported here, since most projects have no policy and `validate` must be quick.
        from squadron_gen.analysis.policy.proofs import Start, prove
        from squadron_gen.analysis.policy.rules import read_policy

        for rule in read_policy(path, report):
            prove(rule, pipeline, Start(folder, model, passed_over), report)


def check_idle_rules(
    pipelines: Sequence[Pipeline], report: Report, folder: Path = Path()
) -> None:
    paths = (path for each in pipelines for path in policies_of(each.path, folder))
    for path in dict.fromkeys(paths):
        from squadron_gen.analysis.policy.idle_rules import report_idle_rules

        report_idle_rules(path, pipelines, report)
