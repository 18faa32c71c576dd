"""Remove one run from Prefect. If that is cut off at any point, it can be done again."""

import os
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from uuid import UUID

from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.filters import LogFilter
from prefect.client.schemas.sorting import LogSort
from prefect.exceptions import ObjectNotFound

from squadron_gen.common.action_kinds import ActionKind
from squadron_gen.common.errors import UserError
from squadron_gen.common.masking import REFERENCE
from squadron_gen.common.values import as_map, compact_json, text_at
from squadron_gen.lifecycle.git import kept_trees
from squadron_gen.lifecycle.workspace import Workspace
from squadron_gen.runs import summaries
from squadron_gen.runs.audit.report import record_of, without_texts
from squadron_gen.runs.gc.stored_results import stored_results
from squadron_gen.runs.lookup import BEING_REMOVED, RunHandle, recent_runs
from squadron_gen.runs.outcomes import RunProposals
from squadron_gen.runs.projects import ProjectMark
from squadron_gen.runs.summaries import RunFolders, RunSummary, find_artifacts
from squadron_gen.runtime.hosting.audit_index import MADE, SEEN
from squadron_gen.runtime.journal.drivers import (
    claim_for_removal,
    is_claimed_for_removal,
)
from squadron_gen.runtime.journal.journal import Journal
from squadron_gen.runtime.journal.launch import Launch
from squadron_gen.runtime.journal.records import Records
from squadron_gen.runtime.session.outcome import spending_in
from squadron_gen.runtime.task.masking import ARGUMENT_BLOCK

_LOG_SECONDS = 60
_RUNS_AT_ONCE = 200


def folders_of(journal: Journal) -> RunFolders:
    made = (
        text_at(step["result"].get("output"), "added.folder")
        for step in journal.every(Records.STEP)
        if step["type"] == ActionKind.WORKTREE
    )
    fork = Launch.read(journal).worktree if journal.get(Records.RUN, 1) else None
    own = sorted({folder for folder in made if os.path.isabs(folder)})
    return RunFolders(own, fork[1] if fork else None)


class RunRemover:
    def __init__(self, client: SyncPrefectClient) -> None:
        self._client = client
        self._blocks_by_run = cache(self._read_blocks_by_run)

    def remove(self, run: RunHandle, flow: str, project: ProjectMark | None) -> None:
        """The flow run goes last, since it leads to all the rest."""
        client, journal = self._client, run.blank_journal()
        journal.lenient = True
        inputs = journal.store.read("")
        results = list(stored_results(inputs))
        for result in {each.block: each for each in results}.values():
            result.require_reach()
        journal.take(inputs)
        self._claim(run, journal)
        artifacts = list(find_artifacts(client, flow_run_id={"any_": [run.id]}))
        keys = {str(artifact.key) for artifact in artifacts}
        self._summarise(run, journal, flow, project, keys)
        for result in results:
            result.remove()
        for artifact in artifacts:
            _delete(client.delete_artifact, artifact.id)
        # Each has a copy of the run's arguments.
        for alarm in journal.every(Records.ALARM):
            _delete(client.delete_flow_run, UUID(alarm["id"]))
        self._delete_argument_blocks(run, journal, flow)
        _release_snapshots(run, journal)
        _delete(client.delete_flow_run, run.id)

    def _claim(self, run: RunHandle, journal: Journal) -> None:
        now = self._client.read_flow_run(run.id)
        is_begun = is_claimed_for_removal(journal)
        if now.state_id != run.flow_run.state_id and not is_begun:
            raise UserError("it has just been resumed")
        claim_for_removal(journal)
        if BEING_REMOVED not in now.tags:
            self._client.update_flow_run(run.id, tags=[*now.tags, BEING_REMOVED])

    def _summarise(
        self,
        run: RunHandle,
        journal: Journal,
        flow: str,
        project: ProjectMark | None,
        artifact_keys: set[str],
    ) -> None:
        state, began = run.flow_run.state, run.flow_run.expected_start_time
        assert state
        summary = RunSummary(
            id=str(run.id),
            flow=flow,
            began=(began or state.timestamp).timestamp(),
            ended=state.timestamp.timestamp(),
            project=None,
            spending=spending_in(journal),
            proposals=RunProposals.read(journal),
            audit_keys=sorted(k for k in artifact_keys if k.startswith((MADE, SEEN))),
            folders=folders_of(journal),
        )
        if project:
            summary = summary._replace(
                project=project.folder, machine=project.machine, commit=project.commit
            )
        record = record_of(run, journal) if journal.get(Records.RUN, 1) else {}
        summaries.store(self._client, summary, as_map(without_texts(record)))

    def _delete_argument_blocks(
        self, run: RunHandle, journal: Journal, flow: str
    ) -> None:
        """A fork shares them with the run that it came from."""
        if not (own := _argument_blocks(journal)):
            return
        others = self._blocks_by_run(flow)
        others.pop(run.id, None)
        for name in own.difference(*others.values()):
            with suppress(ObjectNotFound):
                block = self._client.read_block_document_by_name(
                    name, "secret", include_secrets=False
                )
                self._client.delete_block_document(block.id)

    def _read_blocks_by_run(self, flow: str) -> dict[UUID, set[str]]:
        return {
            run.id: _argument_blocks(run.blank_journal().refresh(Records.RUN))
            for run in recent_runs(self._client, flow)
        }


def _argument_blocks(journal: Journal) -> set[str]:
    if not journal.get(Records.RUN, 1):
        return set()
    launch = Launch.read(journal)
    return {
        name
        for tag, name, _ in REFERENCE.findall(compact_json(launch.args))
        if tag == launch.mask_tag and name.startswith(ARGUMENT_BLOCK)
    }


def _release_snapshots(run: RunHandle, journal: Journal) -> None:
    """Those that a run which was cancelled while it waited has kept from `git gc`."""
    for root in {each["root"] for each in journal.every(Records.SNAPSHOT)}:
        folder = Path(Launch.read(journal).cwd, root)
        if (folder / ".git").exists():
            with suppress(UserError):
                kept_trees.release(Workspace(folder, os.environ), str(run.id))


def remove_summary(client: SyncPrefectClient, summary: RunSummary) -> None:
    for artifact in summaries.artifacts_of(client, summary):
        _delete(client.delete_artifact, artifact.id)


def _delete(delete: Callable[[UUID], object], id: UUID) -> None:
    with suppress(ObjectNotFound):
        delete(id)


def await_logs(client: SyncPrefectClient, runs: Sequence[UUID]) -> bool:
    """Prefect deletes a run's logs a moment after the run. False if some are still there."""
    give_up = time.monotonic() + _LOG_SECONDS
    for start in range(0, len(runs), _RUNS_AT_ONCE):
        wanted = {"flow_run_id": {"any_": runs[start : start + _RUNS_AT_ONCE]}}
        theirs, pause = LogFilter.model_validate(wanted), 0.1
        while client.read_logs(theirs, limit=1, offset=0, sort=LogSort.TIMESTAMP_ASC):
            if time.monotonic() > give_up:
                return False
            time.sleep(pause := min(pause * 2, 5))
    return True
