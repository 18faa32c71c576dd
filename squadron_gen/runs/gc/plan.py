"""Work out what `squadron gc` would remove and keep, and then carry that out."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import NamedTuple, TypeAlias
from uuid import UUID

import httpx
from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.objects import TERMINAL_STATES, FlowRun, StateType
from prefect.exceptions import ObjectNotFound

from squadron_gen.common.errors import UserError
from squadron_gen.compiler.emit.module import flow_name
from squadron_gen.runs.gc import folders, prompt_only
from squadron_gen.runs.gc.leftovers import Leftover, RunCheck
from squadron_gen.runs.gc.refs import RemoteRefs
from squadron_gen.runs.gc.removal import (
    RunRemover,
    await_logs,
    folders_of,
    remove_summary,
)
from squadron_gen.runs.lookup import (
    BEING_REMOVED,
    RunHandle,
    listed_runs,
    pipeline_names,
    run_filters,
)
from squadron_gen.runs.projects import ProjectMark, ProjectRuns
from squadron_gen.runs.summaries import RunFolders, RunSummary, read_summaries
from squadron_gen.runtime.journal.drivers import is_claimed_for_removal, look_for_driver
from squadron_gen.runtime.journal.finally_records import owes_finally
from squadron_gen.runtime.journal.journal import Journal
from squadron_gen.runtime.journal.launch import Launch
from squadron_gen.runtime.journal.prefect_store import reaching
from squadron_gen.runtime.journal.records import Records
from squadron_gen.runtime.journal.stores import PrefectUnavailable

_WITH_FOLDERS = (Records.RUN, Records.STEP)
# It says why a run is still needed, if it is.
Objection: TypeAlias = Callable[[FlowRun], str | None]


class Scope(NamedTuple):
    before: datetime
    folder: Path
    pipeline: str | None = None
    all_projects: bool = False
    with_saved_work: bool = False
    with_summaries: bool = False


class OldRun(NamedTuple):
    run: RunHandle
    flow: str
    ended: datetime
    is_the_projects: bool
    folders: RunFolders


class Kept(NamedTuple):
    kind: str
    name: str
    reason: str


@dataclass
class Plan:
    """After `carry_out` it lists what was removed."""

    runs: list[OldRun] = field(default_factory=list)
    leftovers: list[Leftover] = field(default_factory=list)
    summaries: int = 0
    kept: list[Kept] = field(default_factory=list)
    # What was to go, and could not.
    failed: list[Kept] = field(default_factory=list)
    other_projects: int = 0

    def add(self, leftover: Leftover) -> None:
        if leftover.why_kept:
            self.kept.append(Kept(leftover.kind, leftover.name, leftover.why_kept))
        else:
            self.leftovers.append(leftover)


class Collector:
    """Making one changes nothing."""

    def __init__(
        self,
        client: SyncPrefectClient,
        scope: Scope,
        remote: RemoteRefs | None,
        objection: Objection,
    ) -> None:
        self._client, self._scope, self.plan = client, scope, Plan()
        self._project = ProjectRuns(client, scope.folder)
        self._find_runs(objection)
        self._find_leftovers(remote)
        for each in prompt_only.old_runs(scope.before.timestamp(), self._covers):
            self.plan.add(each)

    def _find_runs(self, objection: Objection) -> None:
        plan, name_of = self.plan, pipeline_names(self._client)
        for run, ended in self._ended_runs():
            journal = run.blank_journal()
            journal.lenient = True
            try:
                is_the_projects = self._project.surely_includes(run.flow_run)
                if not (is_the_projects or self._scope.all_projects):
                    plan.other_projects += 1
                    continue
                why = _why_needed(run, journal) or objection(run.flow_run)
                # Only a local run has worktrees of its own, and they are in its steps.
                for kind in () if run.flow_run.deployment_id else _WITH_FOLDERS:
                    journal.refresh(kind)
            except PrefectUnavailable:
                raise
            except UserError as error:
                why = str(error)
            if why:
                plan.kept.append(Kept("run", str(run.id), why))
            else:
                about = name_of(run), ended, is_the_projects, folders_of(journal)
                plan.runs.append(OldRun(run, *about))

    def _ended_runs(self) -> Iterator[tuple[RunHandle, datetime]]:
        """With those that an earlier `gc` has begun on."""
        before = self._scope.before
        old = self._listed(expected_start_time={"before_": before.isoformat()})
        begun = self._listed(tags={"all_": [BEING_REMOVED]})
        for each in reversed((old | begun).values()):
            run = RunHandle(self._client, each)
            if each.state and (each.state.timestamp < before or run.is_being_removed):
                yield run, each.state.timestamp

    def _listed(self, **criteria: object) -> dict[str, FlowRun]:
        ended = {"type": {"any_": sorted(kind.value for kind in TERMINAL_STATES)}}
        wanted = run_filters(self._scope.pipeline, None, state=ended, **criteria)
        found = listed_runs(self._client, wanted)
        return {run["id"]: FlowRun.model_validate(run) for run in found}

    def _find_leftovers(self, remote: RemoteRefs | None) -> None:
        plan, scope = self.plan, self._scope
        stored = {each.id: each for each in read_summaries(self._client)}
        staying = {each.name for each in plan.kept}
        old = [s for s in stored.values() if self._is_old(s) and s.id not in staying]
        going = {str(each.run.id): each.folders for each in plan.runs}
        going |= {each.id: each.folders for each in old}
        if scope.with_summaries:
            own = {each.id for each in old if self._is_in_scope(each)}
            plan.summaries = len(own | {str(each.run.id) for each in plan.runs})
        check = RunCheck(self._client, going, stored, scope.before.timestamp())
        found = [
            *(
                remote.leftovers(check, with_work=scope.with_saved_work)
                if remote
                else ()
            ),
            *folders.clones(check),
            *folders.left_worktrees(going.items()),
            *folders.reports(check),
        ]
        for each in {each.name: each for each in found}.values():
            # Of a run that Prefect has deleted, the pipeline is not known.
            if not scope.pipeline or each.run in going:
                plan.add(each)

    def _is_old(self, summary: RunSummary) -> bool:
        pipeline, before = self._scope.pipeline, self._scope.before.timestamp()
        is_named = not pipeline or summary.flow == flow_name(pipeline)
        return is_named and summary.ended < before

    def _is_in_scope(self, summary: RunSummary) -> bool:
        mark = ProjectMark(summary.project or "", summary.machine, summary.commit)
        return self._scope.all_projects or self._project.is_marked_by(mark)

    def _covers(self, launch: Launch) -> bool:
        """For a prompt-only run, which is this machine's."""
        scope = self._scope
        if scope.pipeline and flow_name(launch.pipeline) != flow_name(scope.pipeline):
            return False
        return scope.all_projects or self._project.has_launch(launch)

    def carry_out(self, on_run: Callable[[], None]) -> None:
        """What cannot be removed is listed, and holds up nothing else."""
        plan, remover, removed = self.plan, RunRemover(self._client), list[OldRun]()
        for old in plan.runs:
            project = self._project.mark if old.is_the_projects else None
            remove = partial(remover.remove, old.run, old.flow, project)
            if self._succeeds("run", str(old.run.id), remove):
                removed.append(old)
            on_run()
        plan.runs, staying = removed, {each.name for each in plan.failed}
        plan.leftovers = [
            each
            for each in plan.leftovers
            if each.run not in staying
            and self._succeeds(each.kind, each.name, each.remove)
        ]
        self._succeeds("folder", "trash", folders.empty_trash)
        if self._scope.with_summaries:
            self._remove_summaries(staying | {each.name for each in plan.kept})
        ids: list[UUID] = [each.run.id for each in removed]
        if not await_logs(self._client, ids):
            why = "Prefect deletes them by itself, and has not yet"
            plan.failed.append(Kept("logs", "of the removed runs", why))

    def _remove_summaries(self, staying: set[str]) -> None:
        """Last, since they tell a later `gc` whose a ref or a folder is."""
        old = filter(self._is_old, read_summaries(self._client))
        own = [s for s in old if self._is_in_scope(s) and s.id not in staying]
        for summary in own:
            remove_summary(self._client, summary)
        self.plan.summaries = len(own)

    def _succeeds(self, kind: str, name: str, remove: Callable[[], None]) -> bool:
        try:
            with reaching(self._client.api_url):
                remove()
        except ObjectNotFound:
            pass  # Someone else was quicker.
        except (UserError, OSError) as error:
            if isinstance(error, PrefectUnavailable) and not _is_too_large(error):
                raise
            self.plan.failed.append(Kept(kind, name, str(error)))
            return False
        return True


def _is_too_large(error: PrefectUnavailable) -> bool:
    """Any other refusal would meet each of the other runs too."""
    cause = error.__cause__
    return (
        isinstance(cause, httpx.HTTPStatusError) and cause.response.status_code == 413
    )


def _why_needed(run: RunHandle, journal: Journal) -> str | None:
    has_driver = look_for_driver(journal)
    if is_claimed_for_removal(journal):
        return None
    if has_driver:
        return "a process is still at work on it"
    is_cut_short = run.flow_run.state_type in (StateType.CANCELLED, StateType.CRASHED)
    if is_cut_short and owes_finally(journal.refresh()):
        return f'its "finally" has yet to run; use `squadron runs cancel {run.id}`'
    return None
