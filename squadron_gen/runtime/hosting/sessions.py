"""Begin a pass, whether the command line, Python or a worker has called the flow."""

import inspect
import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from uuid import UUID

from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.objects import StateType
from prefect.exceptions import Abort

from squadron_gen.common.editions import require_this_edition
from squadron_gen.common.errors import UserError
from squadron_gen.common.trigger_fields import refuse_lacking_fields
from squadron_gen.runtime.approvals import forms
from squadron_gen.runtime.approvals.versions import Version, module_text
from squadron_gen.runtime.hosting.flow_runs import (
    CurrentFlow,
    flow_context,
    forget_step,
    register_run,
)
from squadron_gen.runtime.hosting.host import PrefectHost
from squadron_gen.runtime.hosting.settings import Hosting, in_environment
from squadron_gen.runtime.hosting.worker import recovery, wakeups
from squadron_gen.runtime.hosting.worker.caps import CapWatch, skip_if_many_wait
from squadron_gen.runtime.hosting.worker.consent import consent_for_next_pass
from squadron_gen.runtime.hosting.worker.deployed import DeployedPass
from squadron_gen.runtime.hosting.worker.outages import OutageWatch
from squadron_gen.runtime.hosting.worker.pinning import ENVIRONMENT, job_env
from squadron_gen.runtime.hosting.worker.setup import PassSetup
from squadron_gen.runtime.hosting.worker.triggered import cause_of
from squadron_gen.runtime.journal.drivers import (
    LAPSE_SECONDS,
    Busy,
    DriverClaim,
    live_driver,
    look_for_driver,
)
from squadron_gen.runtime.journal.journal import Journal
from squadron_gen.runtime.journal.launch import Launch
from squadron_gen.runtime.journal.prefect_store import InputStore, reaching
from squadron_gen.runtime.journal.records import Records
from squadron_gen.runtime.journal.stores import PrefectUnavailable
from squadron_gen.runtime.journal.tail import JournalTail
from squadron_gen.runtime.session.forge_records import record_trigger
from squadron_gen.runtime.session.replay import Invocation, Plan, plan_unattended
from squadron_gen.runtime.session.session import CURRENT, Session
from squadron_gen.runtime.task.output import Reporter

# Starts the idempotency key of a run whose launch the command line is about to record.
HANDED_OVER = "squadron-launch-"
_LAUNCH_SECONDS = 120


def begin_pass(
    client: SyncPrefectClient,
    run_id: UUID,
    claim: DriverClaim,
    call: Invocation,
    plan: Plan | None,
    set_up: Callable[[], DeployedPass | None] = lambda: None,
    reporter: Reporter | None = None,
) -> PrefectHost:
    """Every pass in Prefect begins here. The caller closes the host when it is over.

    `plan` is None for a run's first pass. `set_up` is what else the caller has to do
    once the plan is in the journal.
    """
    if plan:
        with reaching(client.api_url):
            plan.commit(claim.journal)
    deployed = set_up()
    version = deployed.version if deployed else call.version
    assert version
    host = PrefectHost(client, run_id, claim, call.parameters, reporter, deployed)
    try:
        host.begin(version, plan)
    except BaseException:
        _if_reachable(host.close)
        raise
    return host


@contextmanager
def open_session(name: str | None, hosting: Hosting) -> Iterator[Session]:
    with ExitStack() as stack:
        session = CURRENT.get() or _own_session(name, hosting, stack)
        if isinstance(session.mode.host, PrefectHost):
            stack.enter_context(session.mode.host.in_flow(hosting))
        yield session


def _own_session(name: str | None, hosting: Hosting, stack: ExitStack) -> Session:
    called = flow_context()
    function, run = called.flow.fn, called.flow_run
    try:
        require_this_edition(module_text(function), inspect.getfile(function))
        if run.deployment_id:
            return _deployed_session(called, name, hosting, stack)
    except Exception:
        if run.deployment_id:
            forget_step(called.client, run.id)
        raise
    return _python_session(called, name, stack)


def _python_session(called: CurrentFlow, name: str | None, stack: ExitStack) -> Session:
    client, flow, run, parameters = called
    journal = Journal(InputStore(client, run.id)).refresh()
    register_run(called, journal, name)
    launch, plan = Launch.read(journal), None
    call = Invocation(flow.fn, parameters, Version(module_text(flow.fn)))
    forms.take_form_answers(journal, launch.initiator)
    if journal.every(Records.DRIVER):
        plan = plan_unattended(journal, str(run.id), call, launch.cwd)
    host = begin_pass(client, run.id, DriverClaim(journal), call, plan)
    host.is_subflow = bool(run.parent_task_run_id)
    stack.callback(_if_reachable, host.close)
    return host.session


def _deployed_session(
    called: CurrentFlow, name: str | None, hosting: Hosting, stack: ExitStack
) -> Session:
    client, run = called.client, called.flow_run
    recovery.announce_end_at_exit(run)
    with reaching(client.api_url):
        if paused_run := wakeups.run_to_wake(run):
            wakeups.wake_and_exit(client, run, paused_run)
        assert run.deployment_id
        deployment = client.read_deployment(run.deployment_id)
        # A served deployment has no pool, so can have no job variables.
        env = job_env(deployment) if deployment.work_pool_name else os.environ
        journal = _open_journal(called, name, hosting, env.get(ENVIRONMENT))
        refuse_lacking_fields(called.parameters)
        hosting = in_environment(hosting, journal)
        skip_if_many_wait(client, run, journal, deployment, hosting.caps)
        consent = consent_for_next_pass(journal)
        driver = _claim(client, run.id, journal, force=consent.force)
    stack.enter_context(recovery.watching_the_worker(run, driver.number))
    outages = OutageWatch(client, run, is_rate_limited=journal.store.is_rate_limited)
    stack.enter_context(outages)
    try:
        with reaching(client.api_url):
            recovery.allow_resume(client, run, hosting.resume_on_crash)
            wakeups.cancel_wakeup(client, journal)
            forms.take_form_answers(journal, Launch.read(journal).initiator)
            setup = PassSetup(called, deployment, driver, hosting, consent)
            plan = setup.open()
        host = begin_pass(client, run.id, driver, called.invocation, plan, setup.finish)
    except BaseException:
        _if_reachable(driver.release)
        raise
    host.outages, host.is_subflow = outages, bool(run.parent_task_run_id)
    stack.callback(_if_reachable, host.close)
    host.keep_to(CapWatch(client, run, deployment, hosting.caps, host.session))
    return host.session


def _if_reachable(release: Callable[[], None]) -> None:
    with suppress(PrefectUnavailable):
        release()


def _open_journal(
    called: CurrentFlow, name: str | None, hosting: Hosting, environment: str | None
) -> Journal:
    journal = Journal(InputStore(called.client, called.flow_run.id)).refresh()
    if (called.flow_run.idempotency_key or "").startswith(HANDED_OVER):
        give_up, tail = time.monotonic() + _LAUNCH_SECONDS, JournalTail(journal)
        while not journal.get(Records.RUN, 1):
            if time.monotonic() > give_up:
                raise UserError("the command that made this run never finished")
            tail.wait()
            tail.look()
    if cause := cause_of(called.flow_run):
        record_trigger(journal, cause.trigger)
    register_run(called, journal, name)
    if not journal.every(Records.DRIVER):
        _check_environment(environment, hosting)
    journal.put(Records.DEPLOYED, 1, environment=environment or None)
    return journal


def _check_environment(chosen: str | None, hosting: Hosting) -> None:
    """Empty text chooses the `deploy` block's own settings."""
    names = ", ".join(hosting.environments)
    if chosen is None and names:
        raise UserError(
            f"the deployment does not choose an environment; set {ENVIRONMENT} in the"
            f' "env" of its job variables to one of {names}, or to "" for none'
        )
    if chosen and chosen not in hosting.environments:
        raise UserError(
            f'the deployment chooses the environment "{chosen}", and the pipeline has'
            f" {names or 'none'}"
        )


def _claim(
    client: SyncPrefectClient, run_id: UUID, journal: Journal, *, force: bool
) -> DriverClaim:
    """A worker that has just died still seems to drive, until its heartbeat lapses."""
    give_up, waited = time.monotonic() + LAPSE_SECONDS + 30, False
    if not force and look_for_driver(journal):
        tail, waited = JournalTail(journal), True
        while time.monotonic() < give_up and live_driver(journal):
            tail.wait()
            tail.look()
    # Abort leaves the run's state to the driver that it belongs to.
    if waited and client.read_flow_run(run_id).state_type != StateType.RUNNING:
        raise Abort("another process has already handled this run")
    try:
        driver = DriverClaim(journal, force=force)
    except Busy as busy:
        raise Abort(str(busy)) from None
    # A clone and its set-up may take longer than a heartbeat lasts.
    driver.watch(lambda: False, threading.Event())
    if waited or force:
        journal.refresh()
    return driver
