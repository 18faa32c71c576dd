"""Put a deployed run's working tree in place, and settle what this pass has to do."""

import logging
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from prefect.client.schemas.responses import DeploymentResponse

from squadron_gen.common.errors import UserError
from squadron_gen.common.program_versions import require_git
from squadron_gen.common.values import ABSENT
from squadron_gen.lifecycle.git import git, query
from squadron_gen.lifecycle.workspace import Workspace
from squadron_gen.runtime.hosting.flow_runs import CurrentFlow
from squadron_gen.runtime.hosting.settings import Hosting, with_hosting
from squadron_gen.runtime.hosting.worker.consent import Consent
from squadron_gen.runtime.hosting.worker.deployed import DeployedPass
from squadron_gen.runtime.hosting.worker.pinning import DeployedCode, clone_step
from squadron_gen.runtime.hosting.worker.workspace import (
    CloneSource,
    CloneSync,
    WorkspaceSync,
)
from squadron_gen.runtime.journal.drivers import DriverClaim
from squadron_gen.runtime.journal.launch import Launch
from squadron_gen.runtime.journal.prefect_store import reaching
from squadron_gen.runtime.session.outcome import has_completed
from squadron_gen.runtime.session.replay import Plan, plan_and_replay, plan_unattended
from squadron_gen.runtime.task.context import RunChannel, TaskContext
from squadron_gen.runtime.task.forge.token import guarded_for, signed_in_environment
from squadron_gen.runtime.task.output import log
from squadron_gen.runtime.task.shell import Command
from squadron_gen.runtime.values.environment import StepEnvironment
from squadron_gen.runtime.values.result import FAILED, shorten

_SETUP_SECONDS = 3600


class PassSetup:
    """`open` comes before the pass's plan is written to the journal, and `finish` after."""

    def __init__(
        self,
        called: CurrentFlow,
        deployment: DeploymentResponse,
        driver: DriverClaim,
        hosting: Hosting,
        consent: Consent,
    ) -> None:
        self._called, self._deployment, self._driver = called, deployment, driver
        self._hosting, self._consent = hosting, consent
        self._code = DeployedCode(called, deployment)
        # It stays None for a run that has completed, which needs no working tree.
        self._sync: WorkspaceSync | None = None

    def open(self) -> Plan | None:
        """Fetch the working tree, and plan the pass unless it is the run's first."""
        called, code, driver = self._called, self._code, self._driver
        journal, run, accept = (
            driver.journal,
            str(called.flow_run.id),
            self._consent.accept,
        )
        if has_completed(journal) and not self._consent.flagged:
            plan, _ = plan_and_replay(journal, called.invocation)
            if plan.frontier:
                raise UserError("this run has already completed; start a new one")
            return None
        step_env = with_hosting(StepEnvironment(os.getcwd()), self._hosting, journal)
        self._context = TaskContext("", step_env, RunChannel())
        # `deploy.git.token` comes first, where there is one.
        forge = None if self._hosting.git_token else self._hosting.forge
        about = journal, run, driver.number, signed_in_environment(forge, self._context)
        sync = WorkspaceSync(*about)
        if source := _source(self._deployment, self._hosting):
            require_git(os.environ)
            may_push, flow = self._hosting.save_work, str(called.flow_run.flow_id)
            sync = CloneSync(*about, source, may_push=may_push, flow=flow)
        self._sync = sync
        with self._closing_on_error(sync):
            sync.open(accept_loss=accept)
            if warning := code.warning(journal, run):
                log(logging.WARNING, self._context.mask(warning))
            if driver.number == 1:
                return None
            return plan_unattended(
                journal,
                run,
                called.invocation._replace(version=code.version),
                None if source else os.getcwd(),
                accept_changes=accept,
                is_moved=code.is_accepted(journal, just_now=accept),
                flagged=self._consent.flagged,
            )

    def finish(self) -> DeployedPass:
        """Record which code the pass runs, and run the set-up commands."""
        code, driver, sync = self._code, self._driver, self._sync
        journal = driver.journal
        if sync:
            with reaching(self._called.client.api_url):
                with self._closing_on_error(sync):
                    code.record(
                        journal, driver.number, is_accepted=self._consent.accept
                    )
                    _set_up(self._hosting.setup, sync.folder, self._context)
                step_env = replace(self._context.step_env, start=str(sync.folder))
                sync.watch(TaskContext("", step_env, RunChannel()))
                sync.begin()
        cwd = str(sync.folder) if sync else os.getcwd()
        launch = replace(Launch.read(journal), cwd=cwd, source=code.source(journal))
        return DeployedPass(self._called, driver, sync, launch, code.version)

    @contextmanager
    def _closing_on_error(self, sync: WorkspaceSync) -> Iterator[None]:
        try:
            yield
        except UserError as error:
            sync.close()
            raise UserError(self._context.mask(str(error))) from None


def _set_up(scripts: Sequence[str], folder: Path, context: TaskContext) -> None:
    for script in scripts:
        log(logging.INFO, f"Setting up: {script}")
        command = Command(script, {}, ABSENT, str(folder), {}, _SETUP_SECONDS)
        if (result := command.perform(guarded_for(command, context))).status == FAILED:
            cause = shorten(context.mask(str(result.error)), 8000)
            raise UserError(f'the set-up command "{script}" failed. {cause}')


def _source(deployment: DeploymentResponse, hosting: Hosting) -> CloneSource | None:
    """What to clone and work in, or None to work in the deployment's fixed directory."""
    if hosting.repository:
        return CloneSource(hosting.repository, hosting.branch)
    if not (clone := clone_step(deployment)) and not hosting.branch:
        return None
    code = Workspace(Path.cwd(), os.environ)
    # Prefect may have written a token into its own clone's address.
    written = clone["repository"] if clone and "{{" not in clone["repository"] else None
    url = written or git(code, "remote", "get-url", "origin").strip()
    commit = None if hosting.branch else git(code, "rev-parse", "HEAD").strip()
    prefix = query(code, "rev-parse", "--show-prefix") or ""
    return CloneSource(url, hosting.branch, commit, prefix)
