"""Replay a flow without executing anything, and plan how its run goes on."""

import logging
import os
import shlex
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import NamedTuple, NoReturn

from squadron_gen.common.action_kinds import ActionKind, Trait
from squadron_gen.common.errors import UserError
from squadron_gen.common.folders import root_of
from squadron_gen.common.values import JsonMap
from squadron_gen.lifecycle.documents.slices import integration_branch
from squadron_gen.lifecycle.workspace import Workspace
from squadron_gen.runtime.approvals.gate import Refused
from squadron_gen.runtime.approvals.rejections import (
    Rejections,
    check_same_effect,
    check_still_asked,
)
from squadron_gen.runtime.approvals.trust import rests_on_signature
from squadron_gen.runtime.approvals.versions import Version, outdated_gates
from squadron_gen.runtime.journal import choices
from squadron_gen.runtime.journal.choices import finally_addresses
from squadron_gen.runtime.journal.drivers import live_driver, was_cut_off
from squadron_gen.runtime.journal.finally_records import (
    REQUESTED,
    records_of,
)
from squadron_gen.runtime.journal.journal import Journal
from squadron_gen.runtime.journal.launch import Launch
from squadron_gen.runtime.journal.records import WORK, Records
from squadron_gen.runtime.session.announcements import (
    Announcement,
    StepReached,
)
from squadron_gen.runtime.session.checkout import Switch, last_state, switches
from squadron_gen.runtime.session.checkout_claims import Claims
from squadron_gen.runtime.session.edit_review import (
    EditReview,
    module_diff,
    steps_edited,
    with_variables,
)
from squadron_gen.runtime.session.flagged_items import NONE_FLAGGED
from squadron_gen.runtime.session.mode import (
    Changed,
    EditPolicy,
    Leaf,
    Mode,
    Values,
)
from squadron_gen.runtime.session.outcome import last_ending
from squadron_gen.runtime.session.session import Session
from squadron_gen.runtime.session.steered_steps import overlooked_writers
from squadron_gen.runtime.task.context import TaskContext
from squadron_gen.runtime.task.output import log
from squadron_gen.runtime.values import addresses
from squadron_gen.runtime.values.control_flow import Waiting
from squadron_gen.runtime.values.environment import StepEnvironment
from squadron_gen.runtime.values.gate import Gate
from squadron_gen.runtime.values.result import FAILED


class Invocation(NamedTuple):
    """A flow's function, and what to call it with."""

    function: Callable[..., object]
    parameters: Values
    version: Version | None = None


class Replay(EditPolicy):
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
        # What one of those inherits.
        self.step_env: StepEnvironment | None = None
        # Where `until` was reached.
        self.stops: list[str] = []
        mode = Mode(
            performer=self._stop_at,
            edits=self,
            listeners=[self._hear],
            warn=lambda _: None,
        )
        launch = Launch.read(journal)
        self.session = session = Session(
            "", journal.copy(), launch, call.parameters, mode
        )
        if until:
            session.rejections = Rejections(Journal(), session.pending)
        else:
            session.version = call.version
        self.outcome = session.play(call.function)

    def _stop_at(self, task: Leaf, context: TaskContext, values: Values) -> NoReturn:
        self.frontier.append(context.address)
        self.step_env = context.step_env
        raise Waiting

    def _hear(self, announcement: Announcement) -> None:
        match announcement:
            # A question about shipping is part of the step that it comes before.
            case StepReached(address, step) if (
                addresses.shipping_step(step) == self._until
            ):
                self.stops.append(address)
                raise Waiting

    def record_changed(self, address: str, why: str) -> None:
        self.changes.setdefault(address, why)

    @property
    def unreached(self) -> dict[str, str]:
        """The addresses of records that were never met, by key."""
        remaining, excused = (
            self.session.pending.remaining,
            self.session.pending.provisional,
        )
        return {key: r["address"] for key, r in remaining.items() if key not in excused}


class Plan(NamedTuple):
    """What continuing a run involves."""

    void: list[str]
    provisional: list[str]
    # The gates that have been put to people and still count.
    waiting: list[Gate]
    frontier: list[str]
    # By address, what each gate that asks again is to say has changed.
    reasons: Mapping[str, str] = {}

    def commit(self, journal: Journal) -> None:
        # In this order: a crash in between must not leave later work unexplained.
        if self.provisional:
            journal.append(Records.ACCEPT, keys=self.provisional)
        self._redo(journal)
        for gate, why in self.reasons.items():
            choices.note_why_asked_again(journal, gate, why)

    def _redo(self, journal: Journal) -> None:
        journal.void(self.void)


class _FlaggedPlan(Plan):
    """Tries some items of a batch again."""

    # The items that passed.
    kept: JsonMap

    def _redo(self, journal: Journal) -> None:
        choices.keep_items(journal, self.kept)
        super()._redo(journal)


def failure_to_redo(journal: Journal) -> list[str]:
    """The addresses of the failure that ended the run, and of the containers it ended."""
    ending, standing = last_ending(journal), journal.current(*WORK)
    keys = ending["redo"] if ending else []
    return [standing[key]["address"] for key in keys if key in standing]


def plan_and_replay(
    journal: Journal,
    call: Invocation,
    *,
    accept_changes: bool = False,
    review: EditReview | None = None,
    flagged: bool = False,
) -> tuple[Plan, Replay]:
    """Nothing is written. Raises Changed for an edit to finished work, unless accepted.

    `review` names the gates whose question and answer no longer count.
    With `flagged`, the items of an `each` that failed are tried again from their start.
    """
    ask_again, _, variables = review or EditReview({}, [])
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
    choices.keep_items(trial, kept)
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
    for address in map(choices.variable_address, variables):
        if _can_be_read_again(trial, call, replay, address):
            trial.void([address])
            void.append(address)
            replay = _replay(trial, call, void)
    opened = {record["token"] for record in trial.current(Records.GATE).values()}
    waiting = [gate for gate in replay.outcome.waiting if gate.token in opened]
    plan = Plan(void, list(replay.unreached), waiting, replay.frontier, ask_again)
    if kept:
        plan = _FlaggedPlan(*plan)
        plan.kept = kept
    return plan, replay


def _can_be_read_again(
    journal: Journal, call: Invocation, before: Replay, variable: str
) -> bool:
    """Whether a gate can ask with the new value, since no finished work has used the old."""
    trial = journal.copy()
    trial.void([variable])
    after = Replay(trial, call)
    is_same = after.changes == before.changes and after.unreached == before.unreached
    # The new value must not take the run another way, such as around the gate.
    return is_same and (after.frontier, _asked(after)) == (
        before.frontier,
        _asked(before),
    )


def _asked(replay: Replay) -> list[str]:
    return [gate.address for gate in replay.outcome.waiting]


def _replay(trial: Journal, call: Invocation, void: list[str]) -> Replay:
    """A pipeline that goes on has its `finally` run again, which is added to `void`."""
    replay = Replay(trial, call)
    stale = [
        each
        for address in finally_addresses(trial)
        if address not in replay.session.rows
        and not trial.get(Records.CONTAINER, address.rpartition("/")[0])
        and choices.pipeline_end(trial, address)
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
        kinds = {address: row.kind for address, row in replay.session.rows.items()}
        status = replay.outcome.status
        # `finally` may have something left to do in a run that has failed all the same.
        status = FAILED if replay.session.own_status == FAILED else status
        check_same_effect(replay.session.journal, ending, kinds, status)


def require_folder(folder: Path, run: str) -> None:
    if not folder.is_dir():
        raise Refused(
            f"this run works in {folder}, which is gone. If it has moved, name its new"
            f" place: squadron resume {run} --cwd DIR"
        )


def check_checkout(
    journal: Journal,
    run: str,
    start: str,
    replay: Replay,
    version: Version,
    warn: Callable[[str], None],
    *,
    accept_changes: bool,
) -> None:
    """`start` is the run's folder now, and `replay` shows what it would do next."""
    state, step_env = last_state(journal), StepEnvironment(start)
    home = step_env.folder(replay.session.checkout.home)
    root = root_of(home) if version.facts.switches(home) else None
    if root and (refusal := Claims(root, run).refusal_to_switch()):
        raise Refused(refusal)
    if not state or state.folder is None:
        return
    if (left := step_env.folder(state.folder)) == home:
        require_folder(home, run)
        problems = [
            (str(switch), _way_back(switch))
            for switch in switches(start, state.branches)
            if not _is_expected(switch, journal, replay)
        ]
    elif left.is_dir():
        problems = [
            (
                f'this run worked in {left}, and its "cwd" is now {home}',
                "Undo that edit",
            )
        ]
    else:
        problems = []
    for problem, remedy in problems[:1]:
        if version.facts.writes:
            raise Refused(f"{problem}. {remedy}, and resume")
        if not accept_changes:
            # Its commands would test or deploy other code than the earlier steps saw.
            raise Refused(
                f"{problem}. {remedy}, and resume; or go on here with --accept-changes"
            )
        warn(problem)


def _way_back(switch: Switch) -> str:
    if switch.found is None:
        return "Put the repository back"
    back = shlex.quote(switch.left) if switch.left else "--detach COMMIT"
    return f"Run `git switch {back}` there"


def _is_expected(switch: Switch, journal: Journal, replay: Replay) -> bool:
    """A person may merge a slice by hand, or do as a failed branch step told them."""
    kinds = {replay.session.rows[address].kind for address in replay.frontier}
    if kinds:
        return all(ActionKind(kind).has(Trait.CHECKS_BRANCH) for kind in kinds)
    steps = journal.every(Records.STEP)
    if not steps or steps[-1]["type"] != ActionKind.CHECK_TASKS:
        return False
    try:
        return switch.found == integration_branch(Workspace(switch.folder, os.environ))
    except UserError:
        return False


@dataclass
class Planner:
    """Settles what a run's next pass will do, wherever that runs. It writes nothing.

    One command may plan several times. It says each thing once.
    """

    run: str
    call: Invocation
    review_edits: Callable[[Journal], EditReview]
    warn: Callable[[str], None]
    accept_changes: bool = False
    # Only until its plan has been carried out.
    flagged: bool = False
    # Where the pass will work, if that is not the folder of the run's launch.
    folder: str | None = None
    # Nobody else touches a clone of the run's own, so that is not checked.
    is_own_clone: bool = False
    _said: set[str] = field(default_factory=set)
    # What `waiting` has just worked out, and from which records.
    _fresh: tuple[set[str], Plan, Replay] | None = None

    def plan(self, journal: Journal) -> Plan:
        """Raises UserError if the run must not go on."""
        plan, replay = self._replay(journal)
        if plan.frontier:
            self._check_checkout(journal, replay)
            plan.void.extend(self._accept_steered_files(journal, replay))
        return plan

    def _accept_steered_files(self, journal: Journal, replay: Replay) -> Iterator[str]:
        """The notes to void, since a person has accepted those files. Raises Refused."""
        assert self.call.version and replay.step_env
        about = replay.step_env, self.call.version, replay.session.rows
        for step, problem in overlooked_writers(journal, *about):
            if not self.accept_changes:
                raise Refused(
                    f"{problem}. Undo that edit, and resume; or look at the files,"
                    " ignored ones too, and go on with --accept-changes"
                )
            self._warn_once(problem)
            yield choices.steered_writer_address(step)

    def waiting(self, journal: Journal) -> list[Gate]:
        """The gates that can be answered, at least with a no."""
        accept = self.accept_changes
        plan, replay = plan_and_replay(journal, self.call, accept_changes=accept)
        self._fresh = set(journal.records), plan, replay
        return plan.waiting

    def asks_again(self, journal: Journal, gate: Gate) -> bool:
        """Whether a yes given now would be for steps or variables that have changed.

        A pass that is under way goes on with its own, so its gates never do.
        """
        if live_driver(journal):
            return False
        return gate.address in self._review(journal).ask_again

    def check_steps_behind(self, journal: Journal, gate: Gate) -> None:
        """Raises Refused if a yes would let a pass go on with steps that were edited."""
        if (
            live_driver(journal)
            and gate.address in self.review_edits(journal).ask_again
        ):
            raise Refused(
                f'the steps behind "{gate.id}" were edited, but the run is working, and'
                " would go on with the earlier ones. Undo the edit, or resume the run"
                " once it has paused or you have stopped it.\nThe answer was not used."
            )

    def check_approval(self, journal: Journal) -> None:
        """Raises Refused if a yes given now could not be acted on."""
        try:
            if live_driver(journal):
                # The yes is for that pass, so this process's variables do not count.
                accept = self.accept_changes
                _, replay = plan_and_replay(journal, self.call, accept_changes=accept)
            else:
                _, replay = self._replay(journal)
            self._check_checkout(journal, replay)
        except Refused as refusal:
            raise Refused(f"{refusal}\nThe answer was not used.") from None

    def _review(self, journal: Journal) -> EditReview:
        return with_variables(self.review_edits(journal), journal)

    def _replay(self, journal: Journal) -> tuple[Plan, Replay]:
        review = self._review(journal)
        fresh, self._fresh = self._fresh, None
        is_plain = not (review.ask_again or self.flagged)
        if fresh and is_plain and fresh[0] == journal.records.keys():
            _, plan, replay = fresh
        else:
            plan, replay = plan_and_replay(
                journal,
                self.call,
                accept_changes=self.accept_changes,
                review=review,
                flagged=self.flagged,
            )
        for warning in review.warnings:
            self._warn_once(warning)
        return plan, replay

    def _check_checkout(self, journal: Journal, replay: Replay) -> None:
        assert self.call.version
        if not self.is_own_clone:
            check_checkout(
                journal,
                self.run,
                self.folder or Launch.read(journal).cwd,
                replay,
                self.call.version,
                self._warn_once,
                accept_changes=self.accept_changes,
            )

    def _warn_once(self, message: str) -> None:
        if message not in self._said:
            self._said.add(message)
            self.warn(message)


def plan_unattended(
    journal: Journal,
    run: str,
    call: Invocation,
    folder: str | None,
    *,
    accept_changes: bool = False,
    is_moved: bool = False,
    flagged: bool = False,
) -> Plan:
    """For a pass that no person watches. A gate that other code asked asks again.

    `folder` is None for a clone of the run's own. With `is_moved` a person has moved
    the run to this code, and only a signed approval is void.
    """

    def review_edits(journal: Journal) -> EditReview:
        assert call.version
        gates = {
            gate["address"]: steps_edited(
                module_diff(asked["module"], call.version) if "module" in asked else ""
            )
            for gate, asked in outdated_gates(journal, call.version)
            if not is_moved or rests_on_signature(journal, gate)
        }
        warnings = [
            f'the pipeline has changed since "{address}" asked, so it asks again'
            for address in gates
        ]
        return EditReview(gates, warnings)

    planner = Planner(
        run,
        call,
        review_edits,
        partial(log, logging.WARNING),
        accept_changes=accept_changes,
        flagged=flagged,
        folder=folder,
        is_own_clone=not folder,
    )
    return planner.plan(journal)
