"""Tell a project's runs from the others on its Prefect server."""

import os
import re
import socket
from functools import cache, cached_property
from pathlib import Path
from typing import NamedTuple
from uuid import UUID

from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.filters import FlowRunFilter
from prefect.client.schemas.objects import FlowRun
from prefect.client.schemas.sorting import FlowRunSort
from prefect.exceptions import ObjectNotFound

from squadron_gen.common.machine import machine_id
from squadron_gen.common.settings import PROJECT_FILE
from squadron_gen.compiler.emit.literals import literal
from squadron_gen.lifecycle import git
from squadron_gen.lifecycle.workspace import Workspace
from squadron_gen.runtime.hosting.worker.pinning import clone_step
from squadron_gen.runtime.journal.journal import Journal
from squadron_gen.runtime.journal.launch import Launch
from squadron_gen.runtime.journal.prefect_store import InputStore
from squadron_gen.runtime.journal.records import DriverRecord, Records

_SAMPLED_RUNS = 5
_AROUND_AN_ADDRESS = re.compile(r"\A\w+://([^/@]*@)?|(\.git)?/?\Z")


class ProjectMark(NamedTuple):
    """What tells a project from another at the same path. It is stored data."""

    folder: str
    machine: str | None
    commit: str | None


def project_root(folder: str | Path) -> Path:
    """The nearest folder with a repository or settings of its own, or else this one."""
    real = Path(os.path.realpath(folder))
    for each in real, *real.parents:
        if os.path.exists(each / ".git") or os.path.exists(each / PROJECT_FILE):
            return each
    return real


def _address(url: str) -> str:
    """Of a repository, without its scheme, a login or ".git"."""
    return _AROUND_AN_ADDRESS.sub("", url)


class ProjectRuns:
    def __init__(self, client: SyncPrefectClient, folder: Path) -> None:
        self._client, self._folder = client, folder
        self.root = project_root(folder)
        self._checkout = Workspace(self.root, os.environ)
        self._has_deployment = cache(self._has_module_of)
        self._owns_deployment = cache(self._is_own_deployment)
        self._has_commit = cache(self._find_commit)

    def includes(self, run: FlowRun) -> bool:
        """Whether it was started here, works here, or has its pipeline here."""
        return self._is_deployed_from_here(run) or self._has_paths(self._journal(run))

    def surely_includes(self, run: FlowRun) -> bool:
        """Another project may have the same path and names, such as /app/main.yaml."""
        journal = self._journal(run)
        if self._is_deployed_from_here(run):
            assert run.deployment_id
            return self._owns_deployment(run.deployment_id) or self._is_own(journal)
        return self._has_paths(journal) and self._is_own(journal)

    def has_launch(self, launch: Launch) -> bool:
        """By its paths alone."""
        folders = launch.started_in, launch.cwd, launch.folder
        return any(project_root(each) == self.root for each in folders if each)

    @cached_property
    def mark(self) -> ProjectMark:
        return ProjectMark(str(self.root), machine_id(), git.head(self._checkout))

    def is_marked_by(self, mark: ProjectMark) -> bool:
        if mark.folder != self.mark.folder:
            return False
        is_here = bool(mark.machine) and mark.machine == self.mark.machine
        return is_here or self._has_commit(mark.commit)

    def _is_own(self, journal: Journal) -> bool:
        """Whether it ran on this machine, or began from a commit of this repository."""
        if any(
            map(self._ran_here, journal.refresh(Records.DRIVER).every(Records.DRIVER))
        ):
            return True
        pins = journal.refresh(Records.COMMIT).every(Records.COMMIT)
        snapshots = journal.refresh(Records.SNAPSHOT).every(Records.SNAPSHOT)
        commits = [*(p["commit"] for p in pins), *(s.get("commit") for s in snapshots)]
        return any(map(self._has_commit, commits))

    def _ran_here(self, driver: DriverRecord) -> bool:
        if driver.get("removes"):
            return False
        if machine := driver.get("machine"):
            return machine == self.mark.machine
        # All that the runs of earlier releases say of it.
        return driver["host"] == socket.gethostname()

    def _find_commit(self, commit: str | None) -> bool:
        return bool(commit and git.resolve(self._checkout, commit))

    def _is_own_deployment(self, deployment_id: UUID) -> bool:
        """It answers for the runs that no worker took up, which have recorded nothing."""
        if clone := clone_step(self._client.read_deployment(deployment_id)):
            rows = (git.query(self._checkout, "remote", "--verbose") or "").splitlines()
            remotes = {
                _address(row.partition("\t")[2].rpartition(" (")[0]) for row in rows
            }
            is_remote = _address(clone.get("repository", "")) in remotes
            return is_remote or self._has_commit(clone.get("commit_sha"))
        wanted = {
            "deployment_id": {"any_": [deployment_id]},
            "state": {"type": {"any_": ["COMPLETED", "FAILED", "PAUSED"]}},
        }
        latest = self._client.read_flow_runs(
            flow_run_filter=FlowRunFilter.model_validate(wanted),
            sort=FlowRunSort.START_TIME_DESC,
            limit=_SAMPLED_RUNS,
        )
        return any(self._is_own(self._journal(run)) for run in latest)

    def _journal(self, run: FlowRun) -> Journal:
        journal = Journal(InputStore(self._client, run.id))
        journal.lenient = True
        return journal

    def _is_deployed_from_here(self, run: FlowRun) -> bool:
        return bool(run.deployment_id and self._has_deployment(run.deployment_id))

    def _has_paths(self, journal: Journal) -> bool:
        if not journal.fetch(Records.RUN, 1):
            return False
        return self.has_launch(Launch.read(journal.refresh("move")))

    def _has_module_of(self, deployment_id: UUID) -> bool:
        try:
            deployment = self._client.read_deployment(deployment_id)
        except ObjectNotFound:
            return False
        module = Path((deployment.entrypoint or "").rpartition(":")[0])
        if module.is_absolute():
            return False
        # Many projects have a generated/main.py, so the flow's name has to agree too.
        name = literal(self._client.read_flow(deployment.flow_id).name)
        return any(
            file.is_file() and f"@flow(name={name})" in file.read_text(errors="replace")
            for file in (self._folder / module, self.root / module)
        )
