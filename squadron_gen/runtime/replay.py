"""Replay a flow without executing anything, to see whether it still fits its journal."""

from collections.abc import Callable, Collection
from typing import NamedTuple, NoReturn

from squadron_gen.common.errors import UserError
from squadron_gen.common.values import JsonMap
from squadron_gen.runtime import addresses
from squadron_gen.runtime.batches import NONE_FLAGGED, keep_items
from squadron_gen.runtime.control_flow import Waiting
from squadron_gen.runtime.gates.answers import Gate
from squadron_gen.runtime.gates.rejections import (
    Rejections,
    check_same_effect,
    check_still_asked,
)
from squadron_gen.runtime.journal.driver_claims import was_cut_off
from squadron_gen.runtime.journal.finally_records import (
    REQUESTED,
    ended_mark,
    finally_addresses,
    records_of,
)
from squadron_gen.runtime.journal.journal import Journal
from squadron_gen.runtime.journal.launch import Launch
from squadron_gen.runtime.journal.records import WORK, Records
from squadron_gen.runtime.outcome import last_ending
from squadron_gen.runtime.result import FAILED
from squadron_gen.runtime.session import Session
from squadron_gen.runtime.session_parts import Changed, Host, Leaf, Values
from squadron_gen.runtime.task_context import TaskContext
from squadron_gen.runtime.versions import Version


class Invocation(NamedTuple):
    """A flow's function, and what to call it with."""

    function: Callable[..., object]
    parameters: Values
    version: Version | None = None


class Replay(Host):
    """Each branch stops at its first step with no record, or at `until`.

    With `until` it is for a fork, which asks every gate again, so no answer binds it.
    """

    def __init__(
        self, journal: Journal, call: Invocation, until: str | None = None
    ) -> None:
        self._until, self.asks_again = until, not until
        self.changes: dict[str, str] = {}
        # The steps that would run next.
        self.frontier: list[str] = []
        # Where `until` was reached.
        self.stops: list[str] = []
        about = journal.copy(), Launch.read(journal), call.parameters
        self.session = session = Session(
            "", *about, performer=self._stop_at, host=self, warn=lambda _: None
        )
        if until:
            session.rejections = Rejections(Journal(), session.backlog)
        else:
            session.version = call.version
        self.outcome = session.play(call.function)

    def _stop_at(self, task: Leaf, context: TaskContext, values: Values) -> NoReturn:
        self.frontier.append(context.address)
        raise Waiting

    def enters(self, step_id: str, address: str) -> None:
        # A question about shipping is part of the step that it comes before.
        if step_id.removesuffix(" shipping") == self._until:
            self.stops.append(address)
            raise Waiting

    def record_changed(self, address: str, why: str) -> None:
        self.changes.setdefault(address, why)

    @property
    def unreached(self) -> dict[str, str]:
        """The addresses of records that were never met, by key."""
        unmet, excused = self.session.backlog.unmet, self.session.backlog.provisional
        return {key: r["address"] for key, r in unmet.items() if key not in excused}


class Plan(NamedTuple):
    """What continuing a run involves."""

    void: list[str]
    provisional: list[str]
    # The gates that have been put to people and still count.
    waiting: list[Gate]
    frontier: list[str]

    def commit(self, journal: Journal) -> None:
        # In this order: a crash in between must not leave later work unexplained.
        if self.provisional:
            journal.append(Records.ACCEPT, keys=self.provisional)
        self._redo(journal)

    def _redo(self, journal: Journal) -> None:
        journal.void(self.void)


class _FlaggedPlan(Plan):
    """Tries some items of a batch again."""

    # The items that passed.
    kept: JsonMap

    def _redo(self, journal: Journal) -> None:
        keep_items(journal, self.kept)
        super()._redo(journal)


def failure_to_redo(journal: Journal) -> list[str]:
    """The addresses of the failure that ended the run, and of the containers it ended."""
    ending, standing = last_ending(journal), journal.current(*WORK)
    keys = ending["redo"] if ending else []
    return [standing[key]["address"] for key in keys if key in standing]


def plan_resume(
    journal: Journal, call: Invocation, *, accept_changes: bool = False
) -> Plan:
    return plan_and_replay(journal, call, accept_changes=accept_changes)[0]


def plan_and_replay(
    journal: Journal,
    call: Invocation,
    *,
    accept_changes: bool = False,
    ask_again: Collection[str] = (),
    flagged: bool = False,
) -> tuple[Plan, Replay]:
    """Nothing is written. Raises Changed for an edit to finished work, unless accepted.

    `ask_again` are the addresses of gates whose question and answer no longer count.
    With `flagged`, the items of an `each` that failed are tried again from their start.
    """
    is_cancelled = journal.get(Records.CANCEL, REQUESTED)
    trial, void = journal.copy(), [] if is_cancelled else failure_to_redo(journal)
    trial.void(void)
    replay = _replay(trial, call, void)
    again, kept = replay.session.batches.to_try_again(trial, void, is_asked=flagged)
    if flagged and not again:
        raise UserError(NONE_FLAGGED)
    inside = tuple(f"{item}/" for item in kept)
    changes = {
        address: why
        for address, why in replay.changes.items()
        if address not in again and not address.startswith(inside)
    }
    keep_items(trial, kept)
    lost = dict.fromkeys(
        replay.unreached.values(), "is in the run's journal but is no longer reached"
    )
    _check_rejections(journal, replay, lost, void)
    lost = {address: why for address, why in lost.items() if address not in again}
    if (changes or lost) and not accept_changes:
        raise Changed(lost | changes)
    if outdated := [*changes, *ask_again, *again]:
        around = {s[:-1] for a in outdated for s in addresses.scopes_around(a)}
        redone = [*outdated, *(a for a in around if trial.get(Records.CONTAINER, a))]
        trial.void(redone)
        void += redone
        replay = _replay(trial, call, void)
    opened = {record["token"] for record in trial.current(Records.GATE).values()}
    waiting = [gate for gate in replay.outcome.waiting if gate.token in opened]
    plan = Plan(void, list(replay.unreached), waiting, replay.frontier)
    if kept:
        plan = _FlaggedPlan(*plan)
        plan.kept = kept
    return plan, replay


def _replay(trial: Journal, call: Invocation, void: list[str]) -> Replay:
    """A pipeline that goes on has its `finally` run again, which is added to `void`."""
    replay = Replay(trial, call)
    stale = [
        each
        for address in finally_addresses(trial)
        if address not in replay.session.rows
        and not trial.get(Records.CONTAINER, address.rpartition("/")[0])
        and trial.get(Records.CHOICE, ended_mark(address))
        for each in records_of(trial, address)
    ]
    if not stale:
        return replay
    trial.void(stale)
    void += stale
    return Replay(trial, call)


def _check_rejections(
    journal: Journal, replay: Replay, lost: Collection[str], redone: list[str]
) -> None:
    # A step that is redone keeps the replay from the gates after it.
    is_held_up = not set(redone).isdisjoint(replay.frontier)
    check_still_asked(replay.session.journal, lost, () if is_held_up else set(redone))
    is_whole = not (was_cut_off(journal) or replay.session.is_cancelled)
    if (ending := last_ending(journal)) and is_whole:
        rows, status = replay.session.rows, replay.outcome.status
        # `finally` may have something left to do in a run that has failed all the same.
        status = FAILED if replay.session.own_status == FAILED else status
        check_same_effect(replay.session.journal, ending, rows, status)
