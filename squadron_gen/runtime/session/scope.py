"""A list of steps as it runs: its addresses, its results and its error policy."""

import math
import time
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from typing import NamedTuple, NoReturn

from squadron_gen.agents.protocol import Turn
from squadron_gen.common.editions import FIRST_EDITION
from squadron_gen.common.hashing import fingerprint
from squadron_gen.common.values import ABSENT, Json
from squadron_gen.lifecycle.records import History, HistoryEntry
from squadron_gen.runtime.approvals.problems import OpenProblems, Problem, Stops
from squadron_gen.runtime.journal import choices
from squadron_gen.runtime.journal.records import (
    WORK,
    ContainerRecord,
    GateRecord,
    StepRecord,
)
from squadron_gen.runtime.session.announcements import (
    Ended,
    Shown,
    StepLeft,
    StepReached,
    TaskRun,
    WorkedOut,
)
from squadron_gen.runtime.session.checks import Checks
from squadron_gen.runtime.session.outcome import Row, last_ending
from squadron_gen.runtime.session.session import Session
from squadron_gen.runtime.values import addresses
from squadron_gen.runtime.values.control_flow import (
    Interrupted,
    StepFailed,
    Stopped,
    Waiting,
)
from squadron_gen.runtime.values.environment import UNCOMMITTED, Notes, StepEnvironment
from squadron_gen.runtime.values.result import (
    COMPLETED,
    DELIBERATE,
    FAILED,
    SKIPPED,
    WAITING,
    Result,
)


class Cancellation:
    """Stands around one attempt of a container.

    Which steps a failure or a timeout keeps from starting depends on timing, so the
    attempt's record lists them, and a replay of a finished attempt follows the list.
    So it does with the steps that were left waiting when the attempt ended.
    """

    def __init__(
        self,
        address: str,
        outer: "Cancellation | None",
        record: ContainerRecord | None,
        timeout: float | None,
    ) -> None:
        self.address, self.outer, self.record = address, outer, record
        self._timeout = timeout
        self.restart_clock()
        self.failing = False
        self.refused: set[str] = set(record["refused"]) if record else set()
        self.waited: set[str] = set(record["waited"]) if record else set()

    @property
    def timed_out(self) -> bool:
        return (
            bool(self.record["timed_out"])
            if self.record
            else time.time() >= self.deadline
        )

    @property
    def is_ending(self) -> bool:
        """Whether it, or one around it, has failed or timed out."""
        return any(each.failing or each.timed_out for each in self.outwards())

    def stop_clock(self) -> None:
        """While all that is in it waits at gates."""
        self.deadline = math.inf

    def restart_clock(self) -> None:
        self.deadline = time.time() + self._timeout if self._timeout else math.inf

    def outwards(self) -> Iterator["Cancellation"]:
        cancellation: Cancellation | None = self
        while cancellation:
            yield cancellation
            cancellation = cancellation.outer

    def refusing(self, address: str, *, has_records: bool) -> "Cancellation | None":
        """The cancellation, this or one around it, that keeps a step from starting."""
        # What was journaled did start, whatever has happened since.
        settled = has_records
        for cancellation in self.outwards():
            if cancellation.record:
                settled = True
                if address in cancellation.refused:
                    return cancellation
            elif not settled and (cancellation.failing or cancellation.timed_out):
                cancellation.refused.add(address)
                return cancellation
        return None


@dataclass
class PriorWork:
    """A sum of hashes, so that the order in which branches end makes no difference.

    Gates' records hold it, so what goes into it is stored data.
    """

    total: int = 0
    # When its newest record was written.
    latest: float = 0
    # The ids of the Prefect task runs that whatever comes next follows, or has read.
    task_runs: frozenset[str] = frozenset()
    # By checkout, when work that was done again last changed it.
    redone_at: Mapping[str, float] = field(default_factory=dict)

    def add(self, address: str, value: Json) -> None:
        self.total += int(fingerprint([address, value]), 16)

    def add_step(self, record: StepRecord) -> None:
        # By its nonce: a step that is done again is new work, whatever it printed.
        self.add(record["address"], record["nonce"])
        self.latest = max(self.latest, record["at"])
        if task_run := record.get("task_run"):
            self.task_runs = frozenset([task_run])
        if record.get("outdates_later"):
            self.add_redone({record["root"]: record["at"]})

    def add_redone(self, times: Mapping[str, float]) -> None:
        newer = {k: at for k, at in times.items() if at > self.redone_at.get(k, 0)}
        # A new map, since branches start from shallow copies.
        self.redone_at = {**self.redone_at, **newer}

    def outdates(self, step: StepRecord) -> bool:
        """Whether it has changed the step's checkout since the step ran."""
        return self.redone_at.get(step.get("root", ""), 0) > step["at"]

    def join(self, branch: "PriorWork") -> None:
        self.total += branch.total
        self.latest = max(self.latest, branch.latest)
        self.add_redone(branch.redone_at)

    def since(self, earlier: "PriorWork") -> "PriorWork":
        total = self.total - earlier.total
        return PriorWork(total, self.latest, redone_at=self.redone_at)

    @property
    def digest(self) -> str:
        return f"{self.total:x}"

    def is_covered_by(self, gate: GateRecord) -> bool:
        """Whether this is the work that came before the gate when it asked."""
        if "covers" in gate:
            return gate["covers"] == self.digest
        # An earlier release's record has only its time to go by.
        return self.latest <= gate["at"]


@dataclass
class SequenceState:
    """What steps that follow one another share. A branch's arm shares its list's."""

    conversation: list[Turn] = field(default_factory=list)
    restarts: Counter[str] = field(default_factory=Counter)
    # For each step that restarts: how many rows the run had when it last did.
    restarted_at: dict[str, int] = field(default_factory=dict)
    # The step whose restart is on its way out of a branch's arm.
    restarting: str | None = None
    notes: Notes = field(default_factory=Notes)
    # Its own actions, which follow those of the thread that it split from.
    actions: list[HistoryEntry] = field(default_factory=list)
    origin: "SequenceState | None" = None

    @property
    def history(self) -> History:
        earlier = self.origin.history.actions if self.origin else ()
        return History((*earlier, *self.actions))

    def remember(self, step_id: str, kind: str, result: Result) -> None:
        """Take in what a task came to."""
        if result.notes.get("rotate"):
            self.conversation.clear()
        if result.turn:
            self.conversation.append(result.turn)
        self.notes = self.notes.after(result.notes)
        text = result.turn.reply if result.turn else str(result.notes.get("text", ""))
        succeeded = result.status == COMPLETED
        self.actions.append(
            HistoryEntry(step_id, kind, succeeded, result.verdict, text, result.review)
        )


@dataclass
class Execution:
    address: str
    result: Result = field(default_factory=Result)


class EarlyEnd(NamedTuple):
    """A `stop` step that has been reached."""

    step: str
    message: str


class Scope:
    def __init__(
        self,
        session: Session,
        path: str,
        step_env: StepEnvironment,
        cancellation: Cancellation | None = None,
        outer: "Scope | None" = None,
    ) -> None:
        self.session, self.path, self.step_env, self.cancellation = (
            session,
            path,
            step_env,
            cancellation,
        )
        # Where to look for results that this scope lacks. A sub-pipeline has none.
        self.outer = outer
        self.sequence: SequenceState = (
            SequenceState(notes=outer.sequence.notes, origin=outer.sequence)
            if outer
            else SequenceState()
        )
        # Shared with the scope around it, unless it runs beside others.
        self.prior_work: PriorWork = outer.prior_work if outer else PriorWork()
        self.problems: OpenProblems = outer.problems if outer else OpenProblems()
        self.checks: Checks = Checks(self, outer.checks if outer else None)
        self.stops: Stops = Stops(outer.stops if outer else None)
        # What a resume does with a step that was cut off, if the pipeline says.
        self.rerun: str | None = outer.rerun if outer else None
        # What tells its task runs from those of the other turns, such as " [about]".
        self.label: str = outer.label if outer else ""
        # Only a pipeline's own scope has these: its `finally`, and the work that was not its.
        self.on_exit: Callable[[Scope], None] | None = None
        self.work_before = PriorWork()
        # What gives the pipeline's declared `outputs` if a `stop` ends it.
        self.on_stop: Callable[[Scope], None] | None = None
        self.on_error = "fail"
        self.warns_of_failures = False
        # Under `finally`: the next step, if a person has said that it must not ship.
        self.refused: str | None = None
        # The address of the step before which the run has last asked about shipping.
        self.about_to_ship: str | None = None
        # The parameters that were given as null, as distinct from left out.
        self.nulls: Collection[str] = outer.nulls if outer else ()
        # The `stop`, in this list or inside one of its steps, that has ended the list.
        self.early_end: EarlyEnd | None = None
        # In one attempt of several: the value by which it is compared with the others.
        self.score: Json = ABSENT
        self.results: dict[str, Result] = {}
        self.own: dict[str, Result] = {}
        self.last: Result | None = None
        self._counts: Counter[str] = Counter()
        self._adopted: dict[str, set[str]] = {}

    @property
    def step_env(self) -> StepEnvironment:
        """Its deadline follows the containers' clocks, which start again after a gate."""
        if self.cancellation:
            deadline = min(each.deadline for each in self.cancellation.outwards())
            if deadline != self._step_env.deadline:
                return replace(self._step_env, deadline=deadline)
        return self._step_env

    @step_env.setter
    def step_env(self, step_env: StepEnvironment) -> None:
        self._step_env = step_env

    def find(self, step_id: str) -> Result:
        if result := self.results.get(step_id):
            return result
        return self.outer.find(step_id) if self.outer else Result()

    @property
    def output(self) -> Json:
        """A pipeline's output: that of its last top-level step that completed."""
        done = [result for result in self.own.values() if result.status == COMPLETED]
        return done[-1].output if done else ABSENT

    @property
    def is_cut_short(self) -> bool:
        """Whether a no or a `stop` has kept it from its end. Such work is not merged."""
        return bool(self.stops.all or self.early_end)

    @property
    def position(self) -> int:
        """That of the top-level step which is running, from 0."""
        return self.outer.position if self.outer else len(self._counts) - 1

    @property
    def replaying(self) -> bool:
        """Whether what happens next here has happened in an earlier pass."""
        cancellations = self.cancellation.outwards() if self.cancellation else ()
        return self.session.pending.has_within(self.path) or any(
            f.record for f in cancellations
        )

    def is_new(self, address: str) -> bool:
        return not self.replaying and address not in self.session.seen

    def next_address(self, step_id: str) -> str:
        return addresses.of_step(self.path, step_id, self._counts[step_id] + 1)

    def count(self, step_id: str) -> None:
        """Use up the step's next address."""
        self._counts[step_id] += 1

    def passes_over(self, step_id: str) -> bool:
        """Whether the run was told to start after this step, and has yet to return."""
        if step_id == self.refused:
            return True
        first_time = not self.path and self._counts[step_id] == 1
        return first_time and step_id in self.session.launch.passed_over

    def will_pass_over(self, step_id: str) -> bool:
        """As `passes_over`, before the step has been given its address."""
        first_time = not self.path and not self._counts[step_id]
        return first_time and step_id in self.session.launch.passed_over

    def has_record(self, step_id: str) -> bool:
        """Whether the journal has the step's next execution."""
        address = self.next_address(step_id)
        return any(self.session.journal.get(kind, address) for kind in WORK)

    def is_stopped(self, before: str | None, besides: Collection[str]) -> bool:
        """Whether a no stands at a gate that comes before this step, or at any."""
        if not self.stops.all:
            return False
        order = list(self._counts)
        later = order[order.index(before) :] if before in order else []
        return self.stops.apply(besides=besides, later=later)

    def go_back(self) -> None:
        """A restart or a new round is the answer to a no, so its steps are not asked about it."""
        self.problems.put_aside(stop.problem.key for stop in self.stops.all)

    def admit(self, address: str) -> None:
        """Raise unless something may start at this address."""
        if self.session.link.stop.is_set():
            raise Interrupted
        has_records = self.session.pending.has_within(self.path)
        if self.session.stopped_after and not has_records:
            raise Waiting
        if self.cancellation and (
            by := self.cancellation.refusing(address, has_records=has_records)
        ):
            raise Stopped(by)

    def was_left_waiting(self, address: str) -> bool:
        """Whether a container around it ended while this step waited. It stays so."""
        cancellations = self.cancellation.outwards() if self.cancellation else ()
        return any(
            cancellation.record and address in cancellation.waited
            for cancellation in cancellations
        )

    def begin_new_work(self, address: str) -> None:
        """Call before anything is done that the journal lacks."""
        if self.session.is_cancelled and not self.step_env.ended:
            raise Waiting
        for cancellation in self.cancellation.outwards() if self.cancellation else ():
            why = f'has finished, but now holds the new step "{address}"'
            if cancellation.record and self.session.changed(
                "container", cancellation.address, why
            ):
                cancellation.record = None

    def step(
        self,
        step_id: str,
        kind: str,
        work: Callable[[str], Result],
        on_error: str | None = None,
    ) -> None:
        # A checkpoint may come between the reading of a step's values and the step.
        missing = "" if kind == "checkpoint" else self.missing_error()
        with self.running(step_id, kind, on_error) as execution:
            if missing and not self.passes_over(step_id):
                self.fail_step(execution.address, kind, missing)
            do = self.pass_over if self.passes_over(step_id) else work
            execution.result = do(execution.address)

    @contextmanager
    def running(
        self, step_id: str, kind: str, on_error: str | None
    ) -> Iterator[Execution]:
        """Give a step its address, and keep its result or apply its error policy."""
        address = self.next_address(step_id)
        self.count(step_id)
        self.admit(address)
        self.session.announce(StepReached(address, step_id))
        self.sequence.restarting = None
        if kind != "skip":
            self.problems.step_runs_again(address)
        # Held from the start, so that rows stand in the order in which steps began.
        self.session.rows[address] = Row(step_id, kind, Result())
        try:
            yield (execution := Execution(address))
            result = execution.result
        except Waiting as waiting:
            for cancellation in (
                self.cancellation.outwards() if self.cancellation else ()
            ):
                if not cancellation.record:
                    cancellation.waited.add(address)
            self._keep(step_id, kind, address, waiting.result or Result(WAITING))
            raise Waiting(waiting.gates) from None
        except Stopped:
            self.session.announce(StepLeft(address, Result("cancelled")))
            raise
        except StepFailed as failure:
            is_grave = (
                failure.result.is_rejection or UNCOMMITTED in failure.result.notes
            )
            # Only an `onError` that is written on the step leads the run past these.
            overrides_default = DELIBERATE in failure.result.notes or (
                self.warns_of_failures and is_grave
            )
            policy = on_error or ("fail" if overrides_default else self.on_error)
            # A gate that could not ask has had no yes either.
            is_a_no = failure.result.is_rejection or kind == "gate"
            is_a_no &= not self.went_past(address)
            policy = "fail" if failure.result.stops_run or is_a_no else policy
            result = (
                replace(failure.result, status=SKIPPED)
                if policy == "skip"
                else failure.result
            )
            if policy == "fail":
                self._keep(step_id, kind, address, result)
                raise
            if self.warns_of_failures and not on_error:
                message = f'"{address}" failed, and its round went on: {failure}'
                self.problems.add(Problem("round", step_id, address, message))
            if self.warns_of_failures and self.is_new(address):
                self.session.warn(
                    f'"{address}" failed, and its round goes on: {failure}'
                )
        else:
            if self.session.rejections.ahead:
                self.session.rejections.check_passed(address)
        self._keep(step_id, kind, address, result)
        self.refused = None
        is_last = step_id == self.session.launch.until and self._is_written(step_id)
        if is_last and choices.claim_until(self.session.journal):
            self.session.stopped_after = address

    def missing_error(self) -> str:
        """As `take_missing`, for all but a task, whose record tells that it has run."""
        error = take_missing()
        return "" if not error or self.follows_earlier_rules() else error

    def fail_step(self, address: str, kind: str, error: str, **notes: Json) -> NoReturn:
        """Report and fail a step that leaves no record."""
        failure = StepFailed(Result(FAILED, error=error, notes=notes))
        if self.is_new(address):
            self.session.announce(Ended(address, kind, failure.result))
        raise failure

    def follows_earlier_rules(self) -> bool:
        """Ask only where the rules differ: a no is journaled, so that later passes agree."""
        journal = self.session.journal
        if self.session.launch.edition > FIRST_EDITION:
            return False
        point = self.last.address if self.last else self.path
        if choices.has_new_rules(journal, point):
            return False
        if self._was_here_before():
            return True
        choices.mark_new_rules(journal, point)
        return False

    def _was_here_before(self) -> bool:
        session = self.session
        # A provisional record may lie beyond work that has just been redone.
        if self.replaying and not session.pending.provisional:
            return True
        ending = last_ending(session.journal)
        if not ending or self.prior_work.latest > ending["at"]:
            return False
        if self.last:
            return self.last.address in session.seen
        return any(address.startswith(self.path) for address in session.seen)

    def went_past(self, address: str) -> bool:
        """Whether an earlier release let `onError` cover a no in or at this step."""
        return any(
            p.holds_all_steps and p.is_within(address) for p in self.problems.all
        )

    def _is_written(self, step_id: str) -> bool:
        """Whether it is a step of the run's own file, and no action or round of one."""
        top = self
        while top.outer:
            top = top.outer
        around = addresses.without_counts(self.path).split("/")[-2:-1]
        return not top.path and around != [addresses.segment(step_id)]

    def pass_over(self, address: str) -> Result:
        return self.announce(address, "skip", Result(SKIPPED))

    def announce(self, address: str, kind: str, result: Result) -> Result:
        """Report a step that leaves no record, unless an earlier pass has."""
        if self.is_new(address):
            self.session.announce(WorkedOut(address, kind, result))
        shown = {"skip": "Skipped", "transform": "Completed", "stop": "Completed"}
        if outcome := shown.get(kind):
            self.show(address, outcome, result.output, is_new=self.is_new(address))
        return result

    def task_run(self, address: str) -> TaskRun:
        """How the step at this address is to stand in Prefect's graph."""
        count, attempt = addresses.counts(address)
        number = self.sequence.notes.iteration or (count if count > 1 else 0)
        round = f" (round {number})" if number else ""
        again = f" (attempt {attempt})" if attempt > 1 else ""
        return TaskRun(address, self.label + round + again, self.prior_work.task_runs)

    def show(self, address: str, outcome: str, value: Json, *, is_new: bool) -> None:
        """Give a step that is no task its place in Prefect's graph."""
        session = self.session
        # The runtime's own gates, such as the budget's, are no steps.
        if not (row := session.rows.get(address)):
            return
        task_run = self.task_run(address)
        session.announce(Shown(address, row.id, task_run, outcome, value, is_new))
        if shown_as := session.mode.host.task_run_id(address):
            self.prior_work.task_runs = frozenset([shown_as])

    def follow(self, address: str) -> None:
        """What comes next has read the result at this address."""
        self.prior_work.task_runs |= self.session.task_runs.get(address, frozenset())

    def _keep(self, step_id: str, kind: str, address: str, result: Result) -> None:
        result = replace(result, address=address, duration=result.duration or 0)
        self.results[step_id] = self.own[step_id] = self.last = result
        self.session.rows[address] = Row(step_id, kind, result)
        self.session.task_runs[address] = self.prior_work.task_runs
        self.session.announce(StepLeft(address, result))

    def forget_inner(self) -> None:
        """Drop what containers made readable, so that it cannot pass for a later round's."""
        for container in list(self._adopted):
            self.adopt(container, {})

    def adopt(self, container: str, results: Mapping[str, Result]) -> None:
        """Make a container's inner results readable, in place of its last round's."""
        for stale in self._adopted.get(container, ()):
            self.results.pop(stale, None)
        self._adopted[container] = set(results)
        self.results |= results


# A flow works out a step's values before it calls the step. So reading a missing value only
# takes note, and the step fails as it starts, where its error policy applies.
_ERRORS: ContextVar[list[str]] = ContextVar("squadron_missing")


@contextmanager
def noting_missing() -> Iterator[None]:
    """Around the code of a list of steps."""
    token = _ERRORS.set([])
    try:
        yield
    finally:
        _ERRORS.reset(token)


def note_missing(error: str) -> None:
    _ERRORS.get().append(error)


def take_missing() -> str:
    """The error for all that was found missing since the last step, or nothing."""
    errors = _ERRORS.get([])
    error = "\n".join(dict.fromkeys(errors))
    errors.clear()
    return error
