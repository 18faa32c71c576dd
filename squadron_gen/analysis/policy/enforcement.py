"""Hold a pipeline to every policy that covers it, and to the rules for untrusted text."""

from collections.abc import Collection
from pathlib import Path

from squadron_gen.analysis.policy.files import policies_of
from squadron_gen.common.exposure import Exposure
from squadron_gen.compiler.model import Pipeline
from squadron_gen.compiler.untrusted import has_sources
from squadron_gen.syntax.diagnostics import Report


def check_policy(
    pipeline: Pipeline,
    report: Report,
    folder: Path = Path(),
    model: str | None = None,
    passed_over: Collection[str] = (),
) -> None:
    """For a run, `model` is its `--model`, and `passed_over` what its `--from` skips."""
    if passed_over:
        # A condition on one of those can open a path that no whole run has.
        check_untrusted(pipeline, report, passed_over)
    for path in policies_of(pipeline.path, folder):
        # Imported here, since most projects have no policy and `validate` must be quick.
        from squadron_gen.analysis.policy.proofs import Start, prove
        from squadron_gen.analysis.policy.rules import read_policy

        for rule in read_policy(path, report):
            prove(rule, pipeline, Start(folder, model, passed_over), report)


def check_untrusted(
    pipeline: Pipeline, report: Report, passed_over: Collection[str] = ()
) -> None:
    if has_sources(pipeline):
        # Imported here, so that other pipelines do not pay for it.
        from squadron_gen.analysis.untrusted.proof import prove

        prove(pipeline, report, passed_over)


def exposures_in(pipeline: Pipeline) -> list[Exposure]:
    """What its module has to tell the runtime, for the proof to hold."""
    if not has_sources(pipeline):
        return []
    from squadron_gen.analysis.untrusted.proof import exposures

    return exposures(pipeline)


def steered_in(pipeline: Pipeline) -> dict[str, dict[str, list[str]]]:
    """Its module's `steered_agents` and `steered_writers`, as `Hosting` takes them."""
    if not has_sources(pipeline):
        return {}
    from squadron_gen.analysis.untrusted.proof import steered_steps

    return steered_steps(pipeline)
