"""Put a deployed run's working tree in place, and settle what this pass has to do."""

import logging
import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from prefect.client.schemas.responses import DeploymentResponse

from squadron_gen.common.errors import UserError
from squadron_gen.common.values import ABSENT
from squadron_gen.lifecycle.git import git, query
from squadron_gen.lifecycle.workspace import Workspace
from squadron_gen.runtime.hosting.flow_runs import CurrentFlow
from squadron_gen.runtime.hosting.settings import Hosting, with_hosting
from squadron_gen.runtime.hosting.worker.consent import Consent
from squadron_gen.runtime.hosting.worker.pinning import DeployedCode, clone_step
from squadron_gen.runtime.hosting.worker.workspace import (
    CloneSource,
    CloneSync,
    WorkspaceSync,
)
from squadron_gen.runtime.journal.drivers import DriverClaim
from squadron_gen.runtime.session.outcome import has_completed
from squadron_gen.runtime.session.replay import Plan, plan_resume, plan_unattended
from squadron_gen.runtime.task.context import RunChannel, TaskContext
from squadron_gen.runtime.task.output import log
from squadron_gen.runtime.task.shell import Command
from squadron_gen.runtime.values.place import Place
from squadron_gen.runtime.values.result import FAILED, shorten

_SETUP_SECONDS = 3600


class PassSetup(NamedTuple):
    code: DeployedCode
    sync: WorkspaceSync | None
    plan: Plan | None


def prepare(
    called: CurrentFlow,
    deployment: DeploymentResponse,
    driver: DriverClaim,
    hosting: Hosting,
    consent: Consent,
) -> PassSetup:
    accept = consent.accept
    code, run = DeployedCode(called, deployment), str(called.flow_run.id)
    journal = driver.journal
    if has_completed(journal) and not consent.flagged:
        if plan_resume(journal, called.invocation).frontier:
            raise UserError("this run has already completed; start a new one")
        return PassSetup(code, None, None)
    place = with_hosting(Place(os.getcwd()), hosting, journal)
    context = TaskContext("", place, RunChannel())
    about = journal, run, driver.number, context.environment({})
    sync = WorkspaceSync(*about)
    if source := _source(deployment, hosting):
        sync = CloneSync(*about, source, may_push=hosting.save_work)
    try:
        sync.open(accept_loss=accept)
        if warning := code.warning(journal, run):
            log(logging.WARNING, context.mask(warning))
        plan = None
        if driver.number > 1:
            plan = plan_unattended(
                journal,
                run,
                called.invocation._replace(version=code.version),
                None if source else os.getcwd(),
                accept_changes=accept,
                is_moved=code.is_accepted(journal, just_now=accept),
                flagged=consent.flagged,
            )
            plan.commit(journal)
        code.record(journal, driver.number, is_accepted=accept)
        _set_up(hosting.setup, sync.folder, context)
    except UserError as error:
        sync.close()
        raise UserError(context.mask(str(error))) from None
    sync.watch(TaskContext("", replace(place, start=str(sync.folder)), RunChannel()))
    sync.begin()
    return PassSetup(code, sync, plan)


def _set_up(scripts: Sequence[str], folder: Path, context: TaskContext) -> None:
    for script in scripts:
        log(logging.INFO, f"Setting up: {script}")
        command = Command(script, {}, ABSENT, str(folder), {}, _SETUP_SECONDS)
        if (result := command.perform(context)).status == FAILED:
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
