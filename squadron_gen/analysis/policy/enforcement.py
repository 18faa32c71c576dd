"""Hold a pipeline to every policy that covers it."""

import os
from collections.abc import Collection
from pathlib import Path

from squadron_gen.analysis.policy.files import policy_paths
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
    paths = policy_paths(pipeline.path.parent, Path(), folder)
    for path in filter(os.path.lexists, paths):
        # Imported here, since most projects have no policy and `validate` must be quick.
        from squadron_gen.analysis.policy.proofs import Start, prove
        from squadron_gen.analysis.policy.rules import read_policy

        for rule in read_policy(path, report):
            prove(rule, pipeline, Start(folder, model, passed_over), report)
