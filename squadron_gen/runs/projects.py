"""Tell a project's runs from the others on its Prefect server."""

import os
import socket
from functools import cache
from pathlib import Path
from uuid import UUID

from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.objects import FlowRun
from prefect.exceptions import ObjectNotFound

from squadron_gen.common.settings import PROJECT_FILE
from squadron_gen.compiler.emit.literals import literal
from squadron_gen.runtime.journal.journal import Journal
from squadron_gen.runtime.journal.launch import Launch
from squadron_gen.runtime.journal.prefect_store import InputStore
from squadron_gen.runtime.journal.records import Records


def project_root(folder: str | Path) -> Path:
    """The nearest folder with a repository or settings of its own, or else this one."""
    real = Path(os.path.realpath(folder))
    for each in real, *real.parents:
        if os.path.exists(each / ".git") or os.path.exists(each / PROJECT_FILE):
            return each
    return real


class ProjectRuns:
    def __init__(self, client: SyncPrefectClient, folder: Path) -> None:
        self._client, self._folder = client, folder
        self.root = project_root(folder)
        self._has_deployment = cache(self._has_module_of)

    def includes(self, run: FlowRun) -> bool:
        """Whether it was started here, works here, or has its pipeline here."""
        return self._is_deployed_from_here(run) or self._has_paths(self._journal(run))

    def surely_includes(self, run: FlowRun) -> bool:
        """Another machine may have another project at the same path, such as /app."""
        if self._is_deployed_from_here(run):
            return True
        if not self._has_paths(journal := self._journal(run)):
            return False
        if (source := Launch.read(journal).source) and os.path.exists(source):
            return True
        passes = journal.refresh(Records.DRIVER).every(Records.DRIVER)
        return any(each["host"] == socket.gethostname() for each in passes)

    def _journal(self, run: FlowRun) -> Journal:
        journal = Journal(InputStore(self._client, run.id))
        journal.lenient = True
        return journal

    def _is_deployed_from_here(self, run: FlowRun) -> bool:
        return bool(run.deployment_id and self._has_deployment(run.deployment_id))

    def _has_paths(self, journal: Journal) -> bool:
        if not journal.fetch(Records.RUN, 1):
            return False
        launch = Launch.read(journal.refresh("move"))
        folders = launch.started_in, launch.cwd, launch.folder
        return any(project_root(each) == self.root for each in folders if each)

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
