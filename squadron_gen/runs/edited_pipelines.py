"""Hold a run to the policy again if its pipeline has been edited since it began."""

from pathlib import Path

from squadron_gen.analysis.policy.enforcement import check_policy
from squadron_gen.common.hashing import fingerprint
from squadron_gen.compiler import model
from squadron_gen.project.programs import Invalid
from squadron_gen.runtime.journal.journal import Journal
from squadron_gen.runtime.journal.launch import Launch
from squadron_gen.runtime.journal.records import Records
from squadron_gen.syntax.diagnostics import Report


def source_hash(pipeline: model.Pipeline) -> str:
    """Of the texts that a policy reads. Their paths are left out, since files may move."""
    return fingerprint([member.text for member in model.family(pipeline)])


def check_edits(pipeline: model.Pipeline, journal: Journal) -> None:
    """Raises Invalid. With no edit nothing is checked, so a new rule strands no run."""
    if _is_edited(pipeline, journal):
        launch, report = Launch.read(journal), Report()
        folder = Path(launch.cwd)
        check_policy(pipeline, report, folder, launch.model, launch.passed_over)
        if report.failed:
            raise Invalid(report.sorted())


def _is_edited(pipeline: model.Pipeline, journal: Journal) -> bool:
    if began_with := Launch.read(journal).source_hash:
        return began_with != source_hash(pipeline)
    # Earlier releases stored no hash.
    start = journal.get(Records.RUN, 1)
    saved_at = max(member.path.stat().st_mtime for member in model.family(pipeline))
    return not start or saved_at > start["at"]
