"""Keep track of what an outsider's text has left in a run, for when its pipeline is edited.

The proof sees only the pipeline as it is now. A conversation or a file from before the
edit is safe only while the proof still follows the text through the step that made it.
"""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple, cast

from squadron_gen.common.hashing import fingerprint
from squadron_gen.common.values import JsonMap
from squadron_gen.runtime.approvals.versions import Version
from squadron_gen.runtime.journal import choices
from squadron_gen.runtime.journal.journal import Journal
from squadron_gen.runtime.task.unshown_files import is_among
from squadron_gen.runtime.values.environment import StepEnvironment


class _Writer(NamedTuple):
    """Stored data, about a step that may have written files of the text's choosing."""

    sources: list[str]
    # The numbers of the exposures for which its files were listed.
    watched: list[int]
    # A hash of the module that it began in.
    module: str


def agents_sources(step_env: StepEnvironment, address: str) -> list[str]:
    """Those whose text the proof has followed to this agent."""
    return _sources_at(address, step_env.steered_agents)


def why_not_continued(
    step_env: StepEnvironment, address: str, had: Iterable[str]
) -> str | None:
    """For a conversation that holds the text of these sources."""
    followed = agents_sources(step_env, address)
    if not (lost := [source for source in had if source not in followed]):
        return None
    return (
        f'the conversation of "{address}" holds text from "{lost[0]}", and the proof no'
        " longer follows that to it, so the step starts again from its task alone"
    )


def note_writer(
    journal: Journal, step_env: StepEnvironment, address: str, version: Version
) -> None:
    """Call before a step begins, since it may be killed."""
    writer = _writer_at(address, step_env, version)
    if writer.sources:
        choices.note_steered_writer(journal, address, cast(JsonMap, writer._asdict()))


def overlooked_writers(
    journal: Journal,
    step_env: StepEnvironment,
    version: Version,
    reached: Collection[str],
) -> Iterator[tuple[str, str]]:
    """Each step whose files the proof of this version does not allow for, and why.

    `reached` has the steps that a replay comes to, before any new work is done.
    """
    for address, stored in choices.steered_writers(journal).items():
        then = _Writer(**stored)  # type: ignore[arg-type]
        now = _writer_at(address, step_env, version)
        if now.module == then.module:
            continue
        if lost := [source for source in then.sources if source not in now.sources]:
            why = "no longer follows that text into the files"
        elif address not in reached:
            why = "has a step that comes before it, and would now run on them"
        elif not set(now.watched) <= set(then.watched):
            why = "now relies on a gate, but cannot move those that no gate shows"
        else:
            continue
        source = (lost or then.sources)[0]
        wrote = f'"{address}" had text from "{source}" and may have written files'
        yield address, f"{wrote}. The edited pipeline {why}"


def _writer_at(address: str, step_env: StepEnvironment, version: Version) -> _Writer:
    exposures = enumerate(step_env.exposures)
    return _Writer(
        _sources_at(address, step_env.steered_writers),
        [number for number, each in exposures if is_among(address, each.writers)],
        fingerprint(version.module),
    )


def _sources_at(address: str, steps: Mapping[str, Sequence[str]]) -> list[str]:
    return [source for source, paths in steps.items() if is_among(address, paths)]
