"""Run a task once: replay its record, or carry it out and write one."""

import copy
import functools
import itertools
import resource
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from typing import Any, TypeAlias, assert_never, cast

from squadron_gen.agents.protocol import Usage
from squadron_gen.common.action_kinds import ActionKind, Trait
from squadron_gen.common.hashing import fingerprint
from squadron_gen.common.phases import Phase as PhaseNumber
from squadron_gen.common.values import Json
from squadron_gen.lifecycle.git.secret_scan import SecretFound
from squadron_gen.runtime.approvals.problems import Problem, key_of, subject_of
from squadron_gen.runtime.journal.journal import R
from squadron_gen.runtime.journal.progress import progress_fields, with_whole_progress
from squadron_gen.runtime.journal.records import (
    Kind,
    Records,
    SpendRecord,
    StepRecord,
    answered_in,
    approving,
    result_from_json,
    result_to_json,
    with_answered,
)
from squadron_gen.runtime.session.announcements import (
    Ended,
    ModelAsked,
    Objected,
    Started,
    TaskReached,
    TaskReturned,
    WorkBegan,
)
from squadron_gen.runtime.session.checks import Check, LatestReview
from squadron_gen.runtime.session.mode import Leaf
from squadron_gen.runtime.session.outdating import what_it_wrote
from squadron_gen.runtime.session.reading import read_arguments, reading_again
from squadron_gen.runtime.session.scope import Scope, take_missing
from squadron_gen.runtime.session.steered_steps import (
    agents_sources,
    note_writer,
    why_not_continued,
)
from squadron_gen.runtime.steps.approvers import for_approvers, standing_hold
from squadron_gen.runtime.steps.cap import cap_refusal
from squadron_gen.runtime.steps.forge_notes import forge_notes
from squadron_gen.runtime.steps.gate import (
    await_decision,
    budget_refusal,
    with_default_budget,
)
from squadron_gen.runtime.steps.help import (
    HELP_REFUSED,
    fields_for_help,
    for_later_steps,
    helped_progress,
    new_help,
)
from squadron_gen.runtime.steps.help_approval import refusal_of_help
from squadron_gen.runtime.steps.holding import asking_before
from squadron_gen.runtime.steps.post_actions import objection
from squadron_gen.runtime.steps.tool_call import WaitingCall
from squadron_gen.runtime.steps.usage_limits import limit_data, wait_for_reset
from squadron_gen.runtime.steps.wait import wait_out
from squadron_gen.runtime.task.agent import Question
from squadron_gen.runtime.task.by_hand import WorkByHand
from squadron_gen.runtime.task.context import TaskContext
from squadron_gen.runtime.task.project.dispatch import Phase
from squadron_gen.runtime.task.project.review import ReviewAction
from squadron_gen.runtime.task.retries import STOPS_RUN
from squadron_gen.runtime.task.shell import Command
from squadron_gen.runtime.task.step import Unfinished, action_of
from squadron_gen.runtime.task.tools.declarations import AskTool, CommandTool
from squadron_gen.runtime.values import addresses
from squadron_gen.runtime.values.budget import Budget
from squadron_gen.runtime.values.control_flow import Interrupted, StepFailed, Waiting
from squadron_gen.runtime.values.environment import StepEnvironment
from squadron_gen.runtime.values.gate import Gate
from squadron_gen.runtime.values.result import FAILED, SKIPPED, Result
from squadron_gen.syntax.commands import ships

# In the notes of a result: a person said no to going on with the step.
_REFUSED = "refused"
# A command's pipes and files, its task's connections, and room for an agent's tools.
_FILES_A_STEP = 14
_FILES_KEPT_BACK = 100
_POLL_SECONDS = 0.1


@dataclass(frozen=True)
class Due:
    """The step has no result. The journal may hold a question that comes first."""


@dataclass(frozen=True)
class Ready:
    """Nothing keeps the step from running."""

    context: TaskContext
    # The attempts that failed before the step last paused.
    failures: int


@dataclass(frozen=True)
class Paused:
    """An agent has met its budget or a usage limit, or a tool call that needs a person."""

    execution: str
    stop: Unfinished
    failures: int


@dataclass(frozen=True)
class Held:
    """A post-action check has objected, and wants a person to decide."""

    execution: str
    usage: Usage
    error: str | None


@dataclass(frozen=True)
class Finished:
    result: Result
    # None if the step came to its result without running.
    execution: str | None = None


@dataclass(frozen=True)
class Recorded:
    record: StepRecord


State: TypeAlias = Due | Ready | Paused | Held | Finished | Recorded


class LeafCall:
    """One call of `run.step`. Start at `run`."""

    def __init__(
        self,
        scope: Scope,
        name: str,
        task: Leaf,
        arguments: Mapping[str, Any],
        *,
        rerun: str | None,
        budget: Budget | None = None,
        is_check: bool = False,
    ) -> None:
        self.scope = scope
        self.session = scope.session
        self.journal = scope.session.journal
        self.name, self.task = name, task
        self.rerun, self.budget, self.is_check = rerun, budget, is_check
        # For a check or a review: the snapshot as it began.
        self._tree_before: str | None = None
        # What it begins with, if a person has helped since it failed.
        self._helped: Json = None
        self._was_cut_off = False
        probe = TaskContext(
            "", scope.step_env, self.session.link, notes=scope.sequence.notes
        )
        if saver := self.session.mode.saver:
            saver.watch(probe)
        self.action, self.arguments = read_arguments(
            lambda: action_of(task.fn, probe, arguments), arguments
        )
        # After the probe, since a task's own code reads the results that it is given.
        self._missing = take_missing()
        # One of a step's several actions is named after both.
        self.step_id: str = name.removesuffix(f" {self.action.kind}")
        turns = (
            scope.sequence.conversation if self.action.kind.has(Trait.CONVERSES) else ()
        )
        said = [[turn.prompt, turn.reply] for turn in turns]
        self._calls_model = self.action.kind.has(Trait.CALLS_MODEL)
        self.digest = fingerprint(
            [self.action.fingerprint_data(), scope.step_env.given, said]
        )

    def may_ship(self) -> bool:
        """Any step counts as one that does, while a problem holds all steps."""
        if any(each.holds_all_steps for each in self.scope.problems.bearing):
            return True
        match self.action:
            case Command():
                return self.action.ships()
            case Question(tools=tools):
                return any(ships(t.run) for t in tools if isinstance(t, CommandTool))
        return self.action.kind.has(Trait.SHIPS)

    def is_recorded(self) -> bool:
        """Whether the step's next execution will be replayed."""
        record = self.journal.get(Records.STEP, self.scope.next_address(self.name))
        return bool(record and self._fits(record))

    def _fits(self, record: StepRecord) -> bool:
        """Not if the step has changed, or work that was done again has changed its files."""
        if record["fingerprint"] != self.digest:
            return False
        is_own_step = not self.action.kind.has(Trait.INTERNAL)
        if not (is_own_step and self.scope.prior_work.outdates(record)):
            return True
        key = self.journal.key(Records.STEP, record["address"])
        return key not in self.session.pending.provisional

    @reading_again()
    def run(self, address: str) -> Result:
        """A step's whole life. Raises StepFailed, or Waiting if it needs a person.

        A pause is written to the journal, and the step is then due again. So it goes on
        in the same way whether its answer comes in this pass or in a later one.
        """
        state: State = self._look_up(address)
        while True:
            match state:
                case Due():
                    state = self._ask_first(address)
                case Ready(context, failures):
                    state = self._execute(context, failures)
                case Paused():
                    self._record_pause(address, state)
                    state = self._wait_out_limit(address, state)
                case Held():
                    self._record_hold(address, state)
                    state = Due()
                case Finished():
                    state = Recorded(self._record_result(address, state))
                case Recorded(record):
                    return self._hand_on(address, record)
                case _:
                    assert_never(state)

    def _look_up(self, address: str) -> Recorded | Due | Finished:
        """The step's record, if it has one that fits. If not, new work begins."""
        task_run = self.scope.task_run(address)
        self.session.announce(TaskReached(address, self.name, task_run, self.task.name))
        record = self.session.pending.take(Records.STEP, address)
        if record and not self._fits(record):
            why = "has changed since it ran"
            record = None if self.session.changed("step", address, why) else record
        if record:
            return Recorded(record)
        if self.scope.was_left_waiting(address):
            raise Waiting
        if self.session.rejections.binding and self.session.version:
            self.session.rejections.check_new_work(self.session.version)
        self.scope.begin_new_work(address)
        self.session.announce(WorkBegan(address, is_task=True))
        if self._calls_model and self.journal.generation(address):
            return self._take_help(address)
        return Due()

    def _take_help(self, address: str) -> Due | Finished:
        if not (given := new_help(self.scope, address, self.action)):
            return Due()
        if refusal := refusal_of_help(self.scope, self.name, address, given):
            return Finished(Result(FAILED, error=refusal, notes={HELP_REFUSED: True}))
        self._helped = helped_progress(self.scope, address, given, self._own_env)
        if WorkByHand.in_progress(self._helped):
            self._calls_model = False
            self.task = _with_fewer_retries(self.task, self.task.retries)
        return Due()

    def _ask_first(self, address: str) -> Ready | Finished:
        """Settle the questions that can stand before a step, or raise Waiting."""
        if self._missing:
            return Finished(Result(FAILED, error=self._missing))
        # May it run again, after a check has objected?
        if refusal := self._refusal_to_rerun(address):
            return _refused(FAILED, refusal)
        # What comes of the tool call that it paused at?
        stop = self._last_stop(address)
        progress = stop["progress"] if stop else self._helped
        if stop and "call" in stop:
            shipping = stop["address"] if self._call_ships(stop) else None
            if shipping:
                self.scope.checks.run_outdated(shipping, is_new=True)
            try:
                with asking_before(shipping):
                    progress = self._with_answer(address, stop)
            except StepFailed as failure:
                if failure.result.stops_run or failure.result.is_rejection:
                    raise
                return Finished(failure.result)
        # May it spend more?
        context = self._context(address, progress)
        if refusal := self._budget_refusal(context.step_env):
            # The rest of `finally` still has to clean up.
            return _refused(SKIPPED if context.step_env.ended else FAILED, refusal)
        # May it be repeated, after a crash has cut it off?
        if not self._may_start(context):
            return _refused(SKIPPED, "Cut off midway, and not run again")
        # Has its deployment anything left to spend?
        if self._calls_model and (refusal := cap_refusal(self.scope, address)):
            return _refused(SKIPPED, refusal)
        self._renew_deadline(context)
        return Ready(context, stop.get("failures", 0) if stop else 0)

    def _execute(self, context: TaskContext, failures: int) -> Paused | Held | Finished:
        session, address, execution = self.session, context.address, context.execution
        # Read first, so that an error in the manifest costs no work.
        bindings = session.post_actions
        # The built-in check concerns phases only, and most runs have no other.
        checks = [b for b in bindings if b.source or isinstance(self.action, Phase)]
        session.checkout.check(self.action, context.step_env)
        if context.step_env.steered_writers and session.version:
            note_writer(self.journal, context.step_env, address, session.version)
        session.announce(Started(address, self.action.kind))
        if self.is_check or isinstance(self.action, ReviewAction):
            self._tree_before = session.changes.snapshot(self._own_env)
        try:
            with (
                session.checkout.used_by(self.action, context.step_env),
                session.changes.around(self.action, context),
            ):
                result = self._attempts(context, failures)
        except StepFailed as failure:
            result = failure.result
        except Unfinished as stop:
            return Paused(execution, stop, failures + stop.failures)
        except Interrupted:
            if context.usage != Usage():
                self._record_spend(
                    address, execution, context.usage, None, is_known=False
                )
            raise
        if checks and (found := objection(checks, self.action, context, result)):
            session.announce(Objected(address, str(found.error)))
            if found.awaits_human:
                return Held(execution, result.usage, found.error)
            errors = [str(error) for error in (result.error, found.error) if error]
            result = Result(FAILED, error="\n".join(errors), usage=result.usage)
        if result.usage != Usage() or context.usage != Usage():
            session.link.ledger.settle(address, result.usage)
        return Finished(result, execution)

    def _record_pause(self, address: str, paused: Paused) -> None:
        stop = paused.stop
        if not stop.call and (saver := self.session.mode.saver):
            # The step may wait long on this worker. Its end reports a secret.
            with suppress(SecretFound):
                saver.save_step(self.action.kind, Result(), self.session.warn)
        limit = stop.limit and limit_data(self.scope, stop.limit)
        more: dict[str, object] = {"call": stop.call, "failures": paused.failures}
        more["limit"] = limit
        more["sources"] = agents_sources(self.scope.step_env, address)
        more = {key: value for key, value in more.items() if value}
        self._record_spend(
            address, paused.execution, stop.usage, stop.progress, is_known=True, **more
        )

    def _wait_out_limit(self, address: str, paused: Paused) -> Due | Finished:
        if limit := paused.stop.limit:
            stops = self._numbered(Records.SPEND, address)
            try:
                wait_for_reset(self.scope, address, limit, stops)
            except StepFailed as failure:
                return Finished(failure.result)
        return Due()

    def _record_hold(self, address: str, held: Held) -> None:
        self._record_spend(address, held.execution, held.usage, None, is_known=True)
        number = str(len(self._numbered(Records.HOLD, address)) + 1)
        self.journal.put(
            Records.HOLD, addresses.sub_address(address, number), error=held.error
        )

    def _record_result(self, address: str, finished: Finished) -> StepRecord:
        result = finished.result
        self.session.announce(TaskReturned(address))
        saved: dict[str, Json] = {}
        if saver := self.session.mode.saver:
            try:
                saved = saver.save_step(self.action.kind, result, self.session.warn)
            except SecretFound as found:
                result = replace(result, status=FAILED, error=str(found))
        step_env = self.scope.step_env
        saved |= self.session.changes.for_step(address, self.action, step_env, result)
        if "root" in saved and self._follows_redone_try(address):
            saved["outdates_later"] = True
        saved |= self._files_judged()
        if self.action.kind.has(Trait.CALLS_MODEL):
            saved |= fields_for_help(
                address, self.action, step_env, result, self._helped
            )
        record = self.journal.put(
            Records.STEP,
            address,
            id=self.name,
            type=self.action.kind,
            fingerprint=self.digest,
            result=result_to_json(result),
            execution=finished.execution,
            task_run=next(iter(self.session.task_runs.get(address, ())), None),
            **self.session.checkout.for_record(),
            **saved,
        )
        self.session.announce(Ended(address, self.action.kind, result))
        return record

    def _follows_redone_try(self, address: str) -> bool:
        """Whether a try that failed or was cut off may have changed later steps' files."""
        if not self.session.pending.provisional:
            return False
        if self._was_cut_off or not self.journal.generation(address):
            return self._was_cut_off
        tries = [s for s in self.journal.every(Records.STEP) if s["address"] == address]
        if not (tries and tries[-1].get("outdates_later")):
            return False
        return result_from_json(tries[-1]["result"]).status == FAILED

    def _files_judged(self) -> dict[str, Json]:
        """For its record: the files as a review found them, or as a check left them."""
        changes, step_env = self.session.changes, self._own_env
        before = self._tree_before
        if not (before and (checkout := changes.checkout(step_env))):
            return {}
        if not self.is_check:
            return {"root": checkout.name, "tree": before}
        if not (after := changes.snapshot(step_env)):
            return {}
        change = changes.between(step_env, before, after)
        wrote = what_it_wrote(self._check_key, change, self.journal)
        return {"root": checkout.name, "tree": after, "check": cast(Json, wrote)}

    @property
    def _own_env(self) -> StepEnvironment:
        step_env = self.scope.step_env
        return replace(step_env, cwd=self.action.cwd) if self.action.cwd else step_env

    @property
    def _check_key(self) -> str:
        """A fingerprint leaves out the folder and the variables of the pipeline itself."""
        step_env = self.scope.step_env
        variables = {
            name: value if isinstance(value, str) else value.fingerprint_data()
            for layer in step_env.layers
            for name, value in layer.items()
        }
        return fingerprint([self.digest, step_env.cwd, variables])

    def _run_again(self, at: Scope, address: str) -> StepRecord:
        """For a check. No later step reads this result, and no gate's yes covers it."""
        now = at.step_env
        step_env = replace(
            self.scope.step_env, moves=now.moves, deadline=now.deadline, ended=now.ended
        )
        step_env = replace(step_env, is_check_again=True)
        again = copy.copy(self)
        again.scope = Scope(self.session, at.path, step_env, at.cancellation, at)
        again.scope.prior_work, again._tree_before = replace(at.prior_work), None
        try:
            again.run(address)
        except StepFailed:
            if not self.journal.get(Records.STEP, address):
                raise
        record = self.journal.get(Records.STEP, address)
        assert record
        return record

    def _note_checks(self, record: StepRecord, result: Result) -> None:
        action, checks = self.action, self.scope.checks
        if self.is_check:
            key, label = self._check_key, self.scope.label
            checks.add(Check(record, key, self._own_env, self._run_again, label))
        elif isinstance(action, ReviewAction) and result.review:
            subject = subject_of(action.template, action.inputs)
            checks.add(LatestReview(record, result.review, self._own_env, subject))
        elif isinstance(action, Phase) and action.phase >= PhaseNumber.IMPLEMENTATION:
            checks.implementation_begins()

    def _hand_on(self, address: str, record: StepRecord) -> Result:
        """The result comes from the record, so that a replay gets the very same."""
        self.scope.prior_work.add_step(record)
        result = result_from_json(record["result"])
        if self._calls_model or self._helped:
            result = for_later_steps(self.scope, record, result)
        self.scope.sequence.remember(self.step_id, self.action.kind, result)
        self._note_problems(address, result)
        self._note_checks(record, result)
        if result.status == FAILED:
            stops_run = STOPS_RUN in result.notes
            raise StepFailed(replace(result, stops_run=stops_run), [address])
        is_free = isinstance(self.action, Question) and self.action.schema is None
        return replace(result, lacks_schema=True) if is_free else result

    def _note_problems(self, address: str, result: Result) -> None:
        problems = self.scope.problems
        if verdict := result.verdict:
            action, subject = self.action, ""
            if isinstance(action, ReviewAction):
                subject = subject_of(action.template, action.inputs)
            problems.note_verdict(self.step_id, address, verdict, subject)
        if _REFUSED in result.notes:
            message = f'"{address}" was not done: {result.error}'
            problem = Problem("rejection", self.step_id, address, message)
            problems.add(replace(problem, forbids_rerun=result.status == SKIPPED))
        elif problems.all and result.completed:
            problems.close([key_of("rejection", address)])

    def _last_stop(self, address: str) -> SpendRecord | None:
        """Where the step goes on from. An interruption since then changes nothing."""
        stops = [
            s for s in self._numbered(Records.SPEND, address) if s["start"] is not None
        ]
        if not stops:
            return None
        if stops[-1]["fingerprint"] == self.digest:
            had = stops[-1].get("sources", ())
            if not (why := why_not_continued(self.scope.step_env, address, had)):
                return with_whole_progress(stops[-1], stops)
            self.session.warn(why)
        if (
            "call" in stops[-1]
            and WaitingCall(self.scope, self.name, stops[-1]).withdraw()
        ):
            self.session.warn(
                f'"{address}" was edited while its call of "{stops[-1]["call"]["tool"]}"'
                " waited, so that call is not made and the step starts again"
            )
        return None

    def _call_ships(self, stop: SpendRecord) -> bool:
        assert isinstance(self.action, Question)
        tools = (t for t in self.action.tools if t.name == stop["call"]["source"])
        return any(isinstance(tool, CommandTool) and ships(tool.run) for tool in tools)

    def _with_answer(self, address: str, stop: SpendRecord) -> Json:
        """The step's progress, with the result of the call that it stopped at."""
        assert isinstance(self.action, Question)
        call, progress = stop["call"], stop["progress"]
        tool = next(each for each in self.action.tools if each.name == call["source"])
        context = self._context(address, approving(call))
        self.session.checkout.check(self.action, context.step_env)

        def make() -> Result:
            self._renew_deadline(context)
            self.session.announce(Started(address, self.action.kind))
            once = _with_fewer_retries(self.task, self.task.retries)
            with (
                self.session.checkout.used_by(self.action, context.step_env),
                self.session.changes.around(self.action, context),
            ):
                return self.session.mode.performer(once, context, self.arguments)

        told = WaitingCall(self.scope, self.name, stop).settle(tool, make)
        resumed: Json = with_answered(progress, [*answered_in(progress), told])
        return resumed

    def _context(self, address: str, progress: Json) -> TaskContext:
        sequence, step_env = self.scope.sequence, self.scope.step_env
        history = tuple(sequence.conversation) if self._calls_model else ()
        notes = replace(sequence.notes, step=self.step_id, position=self.scope.position)
        if self.action.kind.has(Trait.FORGE):
            notes = replace(notes, forge=forge_notes(self.scope, self.action))
        step_env = step_env.capped(address, self.budget)
        if self._calls_model:
            step_env = with_default_budget(step_env)
        is_sandboxed = bool(getattr(self.action, "sandbox", None))
        if is_bounded := self.action.kind.has(Trait.WORKS) or is_sandboxed:
            files = self.session.run_files.protected()
            step_env = replace(step_env, run_files=files)
        if is_bounded or step_env.exposures:
            is_own_clone = bool(self.journal.every(Records.CLONE))
            step_env = replace(step_env, is_own_clone=is_own_clone)
        context = TaskContext(
            address, step_env, self.session.link, history, progress, notes
        )
        context.generation = self.journal.generation(address)
        return context

    def _renew_deadline(self, context: TaskContext) -> None:
        """A container's clock starts again after a question that held this branch."""
        deadline = self.scope.step_env.deadline
        context.step_env = replace(context.step_env, deadline=deadline)

    def _attempts(self, context: TaskContext, failures: int) -> Result:
        task = _with_fewer_retries(self.task, failures)
        if self.action.kind.has(Trait.WAITS) and self.session.mode.clock.keeps_time:
            wait_out(self.scope, task, self.arguments, context)
        with room_for_a_step(self.session.link.stop, self.session.warn_once):
            return self._perform(task, context)

    def _perform(self, task: Leaf, context: TaskContext) -> Result:
        if not self._calls_model:
            return self.session.mode.performer(task, context, self.arguments)
        self.session.announce(ModelAsked(context.address, begins=True))
        try:
            return self.session.mode.performer(task, context, self.arguments)
        finally:
            self.session.announce(ModelAsked(context.address, begins=False))

    def _refusal_to_rerun(self, address: str) -> str | None:
        """After a check has asked for a person, the step runs again only if one agrees."""
        holds = self._numbered(Records.HOLD, address)
        if not (holds or self.journal.generation(address)):
            return None
        error = holds[-1]["error"] if holds else standing_hold(self.session, address)
        if error is None:
            return None
        question = Gate(
            address=addresses.sub_address(address, f"hold-{len(holds)}"),
            id=self.name,
            prompt=f'{error}\nApprove to run "{self.name}" again; reject to fail it.',
        )
        question = for_approvers(self.scope, question)
        return None if await_decision(self.scope, question)["approved"] else error

    def _numbered(self, kind: Kind[R], address: str) -> list[R]:
        """The step's records of a kind that it can have several of, oldest first."""
        found = (
            self.journal.get(kind, addresses.sub_address(address, str(n)))
            for n in itertools.count(1)
        )
        return [
            record
            for record in itertools.takewhile(lambda each: each is not None, found)
            if record
        ]

    def _record_spend(
        self,
        address: str,
        execution: str,
        usage: Usage,
        progress: Json,
        *,
        is_known: bool,
        **more: object,
    ) -> None:
        self.session.link.ledger.settle(address, usage)
        earlier = self._numbered(Records.SPEND, address)
        self.journal.put(
            Records.SPEND,
            addresses.sub_address(address, str(len(earlier) + 1)),
            fingerprint=self.digest,
            result=result_to_json(Result(usage=usage)),
            **progress_fields(earlier, progress),
            # The start that this stop accounts for, so that nobody is asked about it.
            start=len(self._numbered(Records.START, address)) if is_known else None,
            execution=execution,
            **more,
        )

    def _may_start(self, context: TaskContext) -> bool:
        """If the step was cut off and is not safe to repeat, a person decides."""
        address = context.address
        starts = len(self._numbered(Records.START, address))
        stops = self._numbered(Records.SPEND, address)
        was_cut_off = starts and all(stop["start"] != starts for stop in stops)
        self._was_cut_off |= bool(was_cut_off)
        # A restart or a new round would otherwise repeat what a person has refused.
        refused = (each for each in self.scope.problems.all if each.forbids_rerun)
        was_refused = any(each.is_within(address) for each in refused)
        if not was_refused and (
            not was_cut_off or self._repeats_unasked(context.step_env)
        ):
            return True
        prompt = (
            f'"{self.name}" was cut off and may have done part or all of its work.'
            " Approve to run it again; reject to go on without it."
        )
        mark = addresses.sub_address(address, str(starts))
        question = Gate(address=mark, id=self.name, prompt=prompt)
        question = for_approvers(self.scope, question)
        with asking_before(address if self.scope.about_to_ship == address else None):
            return await_decision(self.scope, question)["approved"]

    def _repeats_unasked(self, step_env: StepEnvironment) -> bool:
        if self.rerun:
            return self.rerun == "always"
        if self.is_check or self.task.retries or self.scope.rerun == "always":
            return True
        action = self.action
        if action.kind.has(Trait.WORKS):
            tools = action.tools if isinstance(action, Question) else ()
            own = action.permissions if isinstance(action, Question | Phase) else None
            has_shell = (own or step_env.permissions) in ("sandboxed", "full")
            return not has_shell and all(isinstance(t, AskTool) for t in tools)
        return action.kind not in (ActionKind.RUN, ActionKind.PYTHON)

    def _budget_refusal(self, step_env: StepEnvironment) -> str | None:
        caps = step_env.caps if self._calls_model else ()
        refusals = (budget_refusal(self.scope, self.name, cap) for cap in caps)
        return next(filter(None, refusals), None)


def _refused(status: str, error: str) -> Finished:
    return Finished(Result(status, error=error, notes={_REFUSED: True}))


def _with_fewer_retries(task: Leaf, failures: int) -> Leaf:
    """For a step that goes on from a stop, and had used up some of them by then."""
    if not (failures and task.retries):
        return task
    return task.with_options(retries=max(0, task.retries - failures))


@functools.cache
def _slots() -> tuple[int, threading.Semaphore]:
    limit, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
    limit = 2**20 if limit == resource.RLIM_INFINITY else limit
    most = max(1, (limit - _FILES_KEPT_BACK) // _FILES_A_STEP)
    return most, threading.Semaphore(most)


@contextmanager
def room_for_a_step(
    stop: threading.Event, warn: Callable[[str], None]
) -> Iterator[None]:
    """Wait until a step may start. `warn` is told if it has to."""
    most, slots = _slots()
    if not slots.acquire(blocking=False):
        warn(
            f"the limit on open files lets only {most} steps run at once, so others"
            " wait; raise it with `ulimit -n`"
        )
        while not slots.acquire(timeout=_POLL_SECONDS):
            if stop.is_set():
                raise Interrupted
    try:
        yield
    finally:
        slots.release()
