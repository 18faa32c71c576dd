"""Put a deployed run's working tree in place, and settle what this pass has to do."""

import logging
import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from prefect.client.schemas.responses import DeploymentResponse

from squadron_gen.errors import UserError
from squadron_gen.lifecycle.git import ask, git
from squadron_gen.lifecycle.workspace import Workspace
from squadron_gen.runtime.actions.commands import Command
from squadron_gen.runtime.bench import Bench, Link
from squadron_gen.runtime.hosted.flow_runs import Called
from squadron_gen.runtime.hosted.keeping import CloneKeeper, Keeper, Source
from squadron_gen.runtime.hosted.pinning import DeployedCode, clone_step
from squadron_gen.runtime.outcome import last_ending
from squadron_gen.runtime.place import Place
from squadron_gen.runtime.planning import plan_unattended
from squadron_gen.runtime.records.drivers import Driver
from squadron_gen.runtime.replay import Plan, plan_resume
from squadron_gen.runtime.reporting import log
from squadron_gen.runtime.result import FAILED, shorten
from squadron_gen.values import ABSENT

if TYPE_CHECKING:
    from squadron_gen.runtime.hosted.hosting import Hosting

_SETUP_SECONDS = 3600


class Prepared(NamedTuple):
    code: DeployedCode
    keeper: Keeper | None
    plan: Plan | None


def prepare(
    called: Called, driver: Driver, hosting: "Hosting", place: Place, *, accept: bool
) -> Prepared:
    assert called.flow_run.deployment_id
    deployment = called.client.read_deployment(called.flow_run.deployment_id)
    code, run = DeployedCode(called, deployment), str(called.flow_run.id)
    journal, ending = driver.journal, last_ending(driver.journal)
    if ending and ending["status"] == "completed":
        if plan_resume(journal, called.invocation).frontier:
            raise UserError("this run has already completed; start a new one")
        return Prepared(code, None, None)
    bench = Bench("", place, Link())
    about = journal, run, driver.number, bench.environment({})
    keeper = Keeper(*about)
    if source := _source(deployment, hosting):
        keeper = CloneKeeper(*about, source, may_push=hosting.save_work)
    try:
        keeper.open(accept_loss=accept)
        if remark := code.remark(journal, run):
            log(logging.WARNING, bench.mask(remark))
        plan = None
        if driver.number > 1:
            plan = plan_unattended(
                journal,
                run,
                called.invocation._replace(version=code.version),
                None if source else os.getcwd(),
                accept_changes=accept,
                is_moved=code.is_accepted(journal, just_now=accept),
            )
            plan.commit(journal)
        code.record(journal, driver.number, is_accepted=accept)
        _set_up(hosting.setup, keeper.folder, bench)
    except UserError as error:
        keeper.close()
        raise UserError(bench.mask(str(error))) from None
    keeper.begin()
    return Prepared(code, keeper, plan)


def _set_up(scripts: Sequence[str], folder: Path, bench: Bench) -> None:
    for script in scripts:
        log(logging.INFO, f"Setting up: {script}")
        command = Command(script, {}, ABSENT, str(folder), {}, _SETUP_SECONDS)
        if (result := command.perform(bench)).status == FAILED:
            cause = shorten(bench.mask(result.error), 8000)
            raise UserError(f'the set-up command "{script}" failed. {cause}')


def _source(deployment: DeploymentResponse, hosting: "Hosting") -> Source | None:
    """What to clone and work in, or None to work in the deployment's fixed directory."""
    if hosting.repository:
        return Source(hosting.repository, hosting.branch)
    if not (clone := clone_step(deployment)) and not hosting.branch:
        return None
    code = Workspace(Path.cwd(), os.environ)
    # Prefect may have written a token into its own clone's address.
    written = clone["repository"] if clone and "{{" not in clone["repository"] else None
    url = written or git(code, "remote", "get-url", "origin").strip()
    commit = None if hosting.branch else git(code, "rev-parse", "HEAD").strip()
    prefix = ask(code, "rev-parse", "--show-prefix") or ""
    return Source(url, hosting.branch, commit, prefix)
