"""Find the rules that name a tag or an id which no step has, and so guard nothing."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from pathlib import Path

from squadron_gen.analysis.policy.matching import is_among
from squadron_gen.analysis.policy.rules import read_policy
from squadron_gen.analysis.step_paths import every_step
from squadron_gen.common.files import is_pipeline_name
from squadron_gen.compiler.loading import load_pipeline
from squadron_gen.compiler.model import Pipeline
from squadron_gen.syntax.diagnostics import Report


def report_idle_rules(
    policy: Path, loaded: Sequence[Pipeline], files: Iterable[Path], report: Report
) -> None:
    """The other `files` that it covers are read only while some rule is still idle."""
    idle = [
        (rule.name, key, label)
        for rule in read_policy(policy, Report())
        for key, label in rule.labels
    ]
    found: dict[str, set[str]] = {"id": set(), "tags": set()}
    pipelines = chain(loaded, _pipelines_among(files))
    while idle and (pipeline := next(pipelines, None)):
        for _, step in every_step(pipeline):
            found["id"].add(step.id)
            found["tags"].update(step.tags)
        idle = [
            (name, key, label)
            for name, key, label in idle
            if not any(is_among(each, [label.text]) for each in found[key])
        ]
    for name, key, label in idle:
        what = "id" if key == "id" else "tag"
        message = f'policy "{name}": no step has the {what} "{label.text}"'
        report.warn(label.span, message, report.suggest(label.text, sorted(found[key])))


def _pipelines_among(files: Iterable[Path]) -> Iterator[Pipeline]:
    for path in files:
        # Most of a project's YAML and JSON is something else, and some of it is large.
        is_candidate = is_pipeline_name(path.name) and path.is_file()
        is_likely = is_candidate and b"steps" in path.read_bytes()
        if is_likely and (pipeline := load_pipeline(path, Report())):
            yield pipeline
