"""The session of a run that a worker has started, and will start again after a gate."""

import logging
import os
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn
from uuid import UUID

from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.objects import StateType
from prefect.exceptions import Abort, ObjectNotFound, Pause

from squadron_gen.errors import UserError
from squadron_gen.lifecycle.git import ask, git
from squadron_gen.lifecycle.workspace import Workspace
from squadron_gen.runtime.actions.commands import Command
from squadron_gen.runtime.bench import Bench, Link
from squadron_gen.runtime.gates import forms
from squadron_gen.runtime.gates.answers import Gate
from squadron_gen.runtime.hosted import alarms
from squadron_gen.runtime.hosted.flow_runs import (
    Called,
    enrol,
    flow_context,
    is_cancelled,
)
from squadron_gen.runtime.hosted.keeping import CloneKeeper, Keeper, Source
from squadron_gen.runtime.hosted.live import LiveSession
from squadron_gen.runtime.outcome import Outcome, last_ending
from squadron_gen.runtime.place import Place
from squadron_gen.runtime.records.drivers import (
    LAPSE_SECONDS,
    Busy,
    Driver,
    last_driver,
    look_for_driver,
)
from squadron_gen.runtime.records.journal import Journal, Record
from squadron_gen.runtime.records.launch import Launch
from squadron_gen.runtime.records.stores import InputStore, PrefectUnavailable, reaching
from squadron_gen.runtime.replay import Plan, plan_resume
from squadron_gen.runtime.reporting import log
from squadron_gen.runtime.result import FAILED, shorten
from squadron_gen.values import ABSENT

if TYPE_CHECKING:
    from squadron_gen.runtime.hosted.hosting import Hosting

# Starts the idempotency key of a run whose launch the command line is about to record.
HANDED_OVER = "squadron-launch-"
# Names the pipeline's file, for sub-pipelines that are compiled at run time.
SOURCE = "SQUADRON_SOURCE"
_LAUNCH_SECONDS = 120
_SETUP_SECONDS = 3600


def is_deployed(journal: Journal) -> bool:
    return journal.get("deployed", 1) is not None


def grant(journal: Journal, *, accept_changes: bool, force: bool) -> None:
    """Pass the command line's options on to the next pass, and to that one alone."""
    journal.append("consent", turn=_turn(journal), accept=accept_changes, force=force)


def _turn(journal: Journal) -> int:
    last = last_driver(journal)
    return int(last["address"]) + 1 if last else 1


def _consent(journal: Journal) -> Record:
    given = [r for r in journal.every("consent") if r["turn"] == _turn(journal)]
    return {key: any(r[key] for r in given) for key in ("accept", "force")}


class DeployedSession(LiveSession):
    keeper: Keeper | None = None

    def conclude(self, outcome: Outcome) -> None:
        if outcome.status == "halted":
            self._before_suspending()
        else:
            self._put_away(has_completed=outcome.status == "completed")
        super().conclude(outcome)

    def _before_suspending(self) -> None:
        if self.keeper:
            self.keeper.save()
        if flow_context().flow_run.parent_task_run_id:
            raise UserError(
                "a gate is waiting, and Prefect cannot suspend a subflow; start this"
                " deployment with as_subflow=False"
            )

    def abandon(self, error: BaseException) -> None:
        super().abandon(error)
        self._put_away(has_completed=False)

    def _put_away(self, *, has_completed: bool) -> None:
        """A failure here must not hide how the run ended."""
        if self.keeper and not self._driver.superseded:
            try:
                if has_completed or self._is_cancelled():
                    self.keeper.finish(self._is_over)
                else:
                    self.keeper.save()
            except UserError as failure:
                self.warn(str(failure))

    def _is_over(self, run: str) -> bool:
        try:
            other = self._client.read_flow_run(UUID(run))
        except (ValueError, ObjectNotFound):
            # It may be another server's.
            return False
        return other.state_type == StateType.COMPLETED or is_cancelled(other)

    def _pause(self, waiting: list[Gate]) -> NoReturn:
        client, journal, turn = self._client, self.journal, self._driver.number
        if deadlines := [gate.deadline for gate in waiting if gate.deadline]:
            run = client.read_flow_run(self._id)
            alarms.set_alarm(client, run, journal, turn, min(deadlines))
        # All is put away first: the next pass may start the moment this one suspends.
        self.close()
        try:
            super()._pause(waiting)
        except Pause:
            # An answer that came while the run was still Running woke nothing.
            journal.refresh("decision")
            if any(
                journal.get("decision", gate.address) or gate.has_expired(time.time())
                for gate in waiting
            ):
                alarms.wake(client, self._id)
            raise

    def close(self) -> None:
        keeper, self.keeper = self.keeper, None
        if keeper:
            keeper.close()
        super().close()


@contextmanager
def deployed_session(
    name: str | None,
    hosting: "Hosting",
    furnish: Callable[[Place, "Hosting", Journal], Place],
) -> Iterator[DeployedSession]:
    called = flow_context()
    client, run = called.client, called.flow_run
    with reaching(client.api_url):
        if sleeper := alarms.sleeper_of(run):
            alarms.ring(client, run, sleeper)
        journal = _open_journal(called, name)
        consent = _consent(journal)
        driver = _claim(client, run.id, journal, force=consent["force"])
    session = None
    try:
        with reaching(client.api_url):
            alarms.clear_alarm(client, journal)
            forms.take_form_answers(journal, Launch.read(journal).initiator)
            place = furnish(Place(os.getcwd()), hosting, journal)
            keeper, plan = _prepare(called, driver, hosting, place, consent["accept"])
        session = DeployedSession(client, run.id, driver, called.parameters)
        session.keeper, source = keeper, os.environ.get(SOURCE)
        session.launch = replace(
            session.launch,
            cwd=str(keeper.folder) if keeper else os.getcwd(),
            source=os.path.abspath(source) if source else None,
        )
        if plan:
            session.announce_resume(plan)
        yield session
    finally:
        with suppress(PrefectUnavailable):
            if session:
                session.close()
            else:
                driver.release()


def _open_journal(called: Called, name: str | None) -> Journal:
    journal = Journal(InputStore(called.client, called.flow_run.id)).refresh()
    if (called.flow_run.idempotency_key or "").startswith(HANDED_OVER):
        give_up = time.monotonic() + _LAUNCH_SECONDS
        while not journal.get("run", 1):
            if time.monotonic() > give_up:
                raise UserError("the command that made this run never finished")
            time.sleep(2)
            journal.refresh()
    journal.put("deployed", 1)
    enrol(called, journal, name)
    return journal


def _claim(
    client: SyncPrefectClient, run_id: UUID, journal: Journal, *, force: bool
) -> Driver:
    """A worker that has just died still seems to drive, until its heartbeat lapses."""
    give_up, waited = time.monotonic() + LAPSE_SECONDS + 30, False
    while not force and time.monotonic() < give_up and look_for_driver(journal):
        waited = True
        time.sleep(5)
    # Abort leaves the run's state to the driver that it belongs to.
    if waited and client.read_flow_run(run_id).state_type != StateType.RUNNING:
        raise Abort("another process has seen to this run")
    try:
        driver = Driver(journal, force=force)
    except Busy as busy:
        raise Abort(str(busy)) from None
    # A clone and its set-up may take longer than a heartbeat lasts.
    driver.watch(lambda: False, threading.Event())
    if waited or force:
        journal.refresh()
    return driver


def _prepare(
    called: Called, driver: Driver, hosting: "Hosting", place: Place, accept: bool
) -> tuple[Keeper | None, Plan | None]:
    """Put the working tree in place, and settle what this pass has to do."""
    journal, ending = driver.journal, last_ending(driver.journal)
    if ending and ending["status"] == "completed":
        if plan_resume(journal, called.invocation).frontier:
            raise UserError("this run has already completed; start a new one")
        return None, None
    bench = Bench("", place, Link())
    about = journal, str(called.flow_run.id), driver.number, bench.environment({})
    keeper = Keeper(*about)
    if source := _source(called, hosting):
        keeper = CloneKeeper(*about, source, may_push=hosting.save_work)
    try:
        keeper.open(accept_loss=accept)
        plan = None
        if driver.number > 1:
            plan = plan_resume(journal, called.invocation, accept_changes=accept)
            plan.commit(journal)
        _set_up(hosting.setup, keeper.folder, bench)
    except UserError as error:
        keeper.close()
        raise UserError(bench.mask(str(error))) from None
    keeper.begin()
    return keeper, plan


def _set_up(scripts: Sequence[str], folder: Path, bench: Bench) -> None:
    for script in scripts:
        log(logging.INFO, f"Setting up: {script}")
        command = Command(script, {}, ABSENT, str(folder), {}, _SETUP_SECONDS)
        if (result := command.perform(bench)).status == FAILED:
            cause = shorten(bench.mask(result.error), 8000)
            raise UserError(f'the set-up command "{script}" failed. {cause}')


def _source(called: Called, hosting: "Hosting") -> Source | None:
    """What to clone and work in, or None to work in the deployment's fixed directory."""
    if hosting.repository:
        return Source(hosting.repository, hosting.branch)
    assert called.flow_run.deployment_id
    deployment = called.client.read_deployment(called.flow_run.deployment_id)
    clones = [
        inputs["repository"]
        for step in deployment.pull_steps or ()
        for function, inputs in step.items()
        if function.endswith("git_clone")
    ]
    if not clones and not hosting.branch:
        return None
    code = Workspace(Path.cwd(), os.environ)
    # Prefect may have written a token into its own clone's address.
    written = clones[-1] if clones and "{{" not in clones[-1] else None
    url = written or git(code, "remote", "get-url", "origin").strip()
    commit = None if hosting.branch else git(code, "rev-parse", "HEAD").strip()
    prefix = ask(code, "rev-parse", "--show-prefix") or ""
    return Source(url, hosting.branch, commit, prefix)
