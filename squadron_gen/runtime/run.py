"""The object that a generated flow runs its steps through."""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from dataclasses import replace
from functools import partial
from types import EllipsisType, TracebackType
from typing import (
    Any,
    Concatenate,
    Generic,
    Literal,
    NoReturn,
    ParamSpec,
    Self,
    TypeVar,
    Unpack,
    overload,
)

from prefect import Task

from squadron_gen.common.choices import check_choice
from squadron_gen.common.errors import UserError
from squadron_gen.common.hashing import fingerprint
from squadron_gen.common.masking import MASK, without_references
from squadron_gen.common.ranking import Prefer
from squadron_gen.common.values import (
    ABSENT,
    Json,
    as_shown,
    as_text,
    plain,
    tidy_number,
)
from squadron_gen.lifecycle.records import History, Review
from squadron_gen.lifecycle.reviews.verdicts import Verdict
from squadron_gen.runtime.approvals.problems import Problem
from squadron_gen.runtime.approvals.rejections import standing_rejections
from squadron_gen.runtime.hosting.host import PrefectHost
from squadron_gen.runtime.hosting.sessions import open_session
from squadron_gen.runtime.hosting.settings import Hosting, with_hosting
from squadron_gen.runtime.journal import choices
from squadron_gen.runtime.journal.records import Records
from squadron_gen.runtime.session.mode import Leaf
from squadron_gen.runtime.session.outcome import Outcome, usage_by_step
from squadron_gen.runtime.session.reading import hand_out, reading_in
from squadron_gen.runtime.session.scope import Scope
from squadron_gen.runtime.session.session import Session
from squadron_gen.runtime.steps import endings, finally_steps, groups
from squadron_gen.runtime.steps.attempts import BestOf
from squadron_gen.runtime.steps.concurrency import Body
from squadron_gen.runtime.steps.container import (
    Attempt,
    LeaveBlock,
    OnError,
    Opener,
    Options,
    as_function,
    choosing_an_arm,
    contain,
    group,
    in_place,
)
from squadron_gen.runtime.steps.each import Each, OnItemFailure
from squadron_gen.runtime.steps.gate import (
    checkpoint,
    pass_gate,
    pass_gate_on_pull_request,
)
from squadron_gen.runtime.steps.leaf import LeafCall
from squadron_gen.runtime.steps.loop import MOST_ITEMS, begin_loop, run_loop
from squadron_gen.runtime.steps.parallel import (
    ParallelOptions,
    run_fan_out,
    run_parallel,
)
from squadron_gen.runtime.steps.pipeline import (
    LazyPipeline,
    RepositoryUse,
    Settings,
    configure,
    limit,
    mark_repository,
    run_child,
)
from squadron_gen.runtime.steps.rounds import OnExhaust, Rounds, restart
from squadron_gen.runtime.steps.shipping import ask_before_leaf, ask_before_shipping
from squadron_gen.runtime.steps.worktrees import Isolate, close_abandoned
from squadron_gen.runtime.task.masking import argument_secrets, stored_variable
from squadron_gen.runtime.task.step import Step
from squadron_gen.runtime.values.budget import Budget
from squadron_gen.runtime.values.control_flow import Interrupted, StepFailed, Waiting
from squadron_gen.runtime.values.environment import Notes, StepEnvironment
from squadron_gen.runtime.values.gate import Field, Gate
from squadron_gen.runtime.values.gate_settings import Approvers, GateSettings, Variables
from squadron_gen.runtime.values.result import COMPLETED, NOT_RUN, SKIPPED, Result

P = ParamSpec("P")
# The type of the Run that a body is handed.
R = TypeVar("R", bound="CoreRun[Any]")
Inner = TypeVar("Inner", bound="CoreRun[Any]")
_STATUSES = {StepFailed: "failed", Waiting: "halted", Interrupted: "cancelled"}


class CoreRun(ABC, Generic[R]):
    """What every pipeline needs: the start and end of a pass, steps and containers."""

    _open_scope: Scope | None
    # In the Run of a `with` block: the container's result, once the block has ended.
    result: Result = NOT_RUN

    def __init__(
        self,
        *,
        name: str | None = None,
        budget: Budget | None = None,
        masked: Sequence[str] = (),
        files: Sequence[str] = (),
        hosting: Hosting | None = None,
        git: RepositoryUse | None = None,
        has_gates: bool = False,
        approvers: Approvers | None = None,
        variables: Sequence[Variables] = (),
        **settings: Unpack[Settings],
    ) -> None:
        self._gate_settings = GateSettings(has_gates, approvers, variables)
        self._name, self._budget, self._masked = name, budget, tuple(masked)
        self._settings, self._hosting = settings, hosting or Hosting()
        self._files, self._git = files, git
        self._caller: Options = {}
        self._stack = ExitStack()

    def __enter__(self) -> Self:
        session = self._stack.enter_context(open_session(self._name, self._hosting))
        session.run_files.others = self._files
        session.gate_settings = self._gate_settings
        launch, first = session.launch, session.journal.get(Records.RUN, 1)
        step_env = StepEnvironment(
            launch.cwd, model_override=launch.model, masked=self._masked
        )
        step_env = with_hosting(
            step_env.capped("", self._budget), self._hosting, session.journal
        )
        self._open_scope = Scope(session, "", step_env)
        self._stack.enter_context(reading_in(self._scope))
        self._scope.sequence.notes = Notes(
            pipeline=launch.pipeline,
            run_id=session.run_id,
            started=first["at"] if first else session.began,
            undeclared={
                name: without_references(value)
                for name, value in launch.args.items()
                if name not in session.parameters
            },
            edition=launch.edition,
            mask_tag=launch.mask_tag,
            secret_args=argument_secrets(launch.args, launch.mask_tag),
        )
        self._scope.nulls = [
            n for n, value in session.parameters.items() if value is None
        ]
        self._caller = {"cwd": ""} if launch.cwd_is_given else {}
        if session.mode.env:
            # Beneath too, since the pipeline's own variables may read these.
            layers = (*self._scope.step_env.layers, session.mode.env, session.mode.env)
            self._scope.step_env = replace(self._scope.step_env, layers=layers)
            self._caller["env"] = session.mode.env
        self.configure(**self._settings)
        session.events.run_begins()
        try:
            _require_sandbox(session)
            if isinstance(session.mode.host, PrefectHost):
                session.mode.host.apply_gate_settings()
            session.checkout.open(self._scope.step_env)
            session.changes.open(self._scope.step_env, self._scope.sequence.notes)
            if self._git:
                mark_repository(self._scope, self._git)
        except BaseException as error:
            self._end(error)
            raise
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> bool:
        if not isinstance(error, LeaveBlock):
            self._end(error)
            return False
        # A `stop` has left the steps, and the run ends as it would after the last.
        try:
            endings.give_outputs(self._scope)
        except BaseException as fault:
            self._end(fault)
            raise
        self._end(None)
        return True

    def _end(self, error: BaseException | None) -> None:
        scope, session = self._scope, self._scope.session
        with self._stack:
            if not isinstance(error, StepFailed | Waiting | Interrupted | None):
                session.abandon(error)
                return
            error = error or (Waiting() if session.stopped_after else None)
            session.own_status = _STATUSES[type(error)] if error else "completed"
            try:
                if not (error or session.is_cancelled):
                    scope.checks.steps_end()
                error = finally_steps.end_run(scope, error) or close_abandoned(scope)
            except BaseException as fault:
                session.abandon(fault)
                raise
            if not error and session.stopped_after:
                error = Waiting()
            elif not error and (missed := session.missed_until):
                session.warn(f'the run never came to "{missed}", so it did not stop')
            duration = session.duration
            session.redo = error.redo if isinstance(error, StepFailed) else ()
            stop = None if error else scope.early_end
            session.outcome = Outcome(
                pipeline=session.launch.pipeline,
                run_id=session.run_id,
                status=_STATUSES[type(error)] if error else "completed",
                output=stop.message if stop and not scope.on_stop else scope.output,
                error=str(error) if isinstance(error, StepFailed) else None,
                duration=duration,
                steps=scope.results,
                waiting=error.gates if isinstance(error, Waiting) else (),
                usage=session.link.ledger.total,
                spent=usage_by_step(session.journal),
                rejected=[r.to_json() for r in standing_rejections(session.journal)],
                problems=[each.to_json() for each in _left_open(scope)],
                stopped=stop._asdict() if stop else None,
            )
            if isinstance(error, Waiting):
                session.outcome.wakes_at = min(session.wakeups.values(), default=None)
                session.outcome.stopped_after = session.stopped_after
            session.changes.close(session.outcome.status)
            session.checkout.close(session.outcome.status)
            try:
                session.mode.host.conclude(session.outcome)
            finally:
                ended = session.outcome
                session.events.run_ends(ended.status, ended.error, duration)

    @property
    def outcome(self) -> Outcome:
        """The run's outcome. Read it after the `with` block has ended."""
        assert self._scope.session.outcome, "the run has not ended"
        return self._scope.session.mode.host.flow_result(self._scope.session.outcome)

    def configure(
        self,
        *,
        budget: Budget | None = None,
        git: RepositoryUse | None = None,
        **settings: Unpack[Settings],
    ) -> None:
        """Apply the top-level keys of a sub-pipeline, such as its `env` and `budget`."""
        if error := self._scope.missing_error():
            raise StepFailed.because(error)
        if budget:
            limit(self._scope, budget)
        configure(self._scope, settings, self._caller)
        if git:
            mark_repository(self._scope, git)

    def on_exit(
        self,
        body: Callable[Concatenate[R, P], object],
        /,
        *args: P.args,
        **values: P.kwargs,
    ) -> None:
        """Have `body` run when this pipeline completes, fails or is cancelled.

        This is the pipeline's `finally`. The body reads results with `result_of`.
        """
        steps = self._body(lambda run: body(run, *args, **values))
        finally_steps.register(self._scope, steps)

    def on_stop(
        self,
        body: Callable[Concatenate[R, P], object],
        /,
        *args: P.args,
        **values: P.kwargs,
    ) -> None:
        """Have `body` set this pipeline's outputs if a `stop` ends it."""
        self._scope.on_stop = self._body(lambda run: body(run, *args, **values))

    # Reading

    @property
    def id(self) -> str:
        """The id of this run."""
        return as_text(self._first_read("id", lambda: self._scope.session.run_id))

    @property
    def url(self) -> str:
        """The URL of this run's page in Prefect. It is empty in a test."""
        return as_text(self._first_read("url", self._scope.session.mode.host.url))

    @property
    def cost_usd(self) -> Json:
        """The dollars that the run had spent on models when it first came to this point."""
        scope = self._scope
        point = fingerprint([scope.path, scope.prior_work.digest])
        spent = scope.session.link.ledger.total.cost_usd
        return self._first_read(f"cost-{point}", lambda: tidy_number(round(spent, 6)))

    @property
    def status(self) -> str:
        """How the pipeline ended. It can be read only in the body of `on_exit`."""
        return self._ended[0]

    @property
    def error(self) -> Json:
        """Why the pipeline failed, or ABSENT. It can be read only in the body of `on_exit`."""
        return self._ended[1] or ABSENT

    @property
    def _ended(self) -> tuple[str, str | None]:
        if not (ended := self._scope.step_env.ended):
            raise TypeError("only the body of `on_exit` knows how the pipeline ended")
        return ended

    def _first_read(self, name: str, read: Callable[[], Json]) -> Json:
        return choices.run_value(self._scope.session.journal, name, read)

    def result_of(self, step: "Leaf | str", *, turn: int | None = None) -> Result:
        """Return the latest result of a step that is inside a container.

        Name the step by its task, or by its id. `turn` picks one item of a loop.
        """
        name = step if isinstance(step, str) else step.name
        step_id = name if turn is None else f"{name}_{turn}"
        return hand_out(step_id, self._scope.find(step_id))

    def env(self, name: str) -> Json:
        """Return a variable, as it was when this run first read it outside a task."""
        step_env, journal = self._scope.step_env, self._scope.session.journal

        def of_process(name: str) -> Json:
            if name in step_env.secrets or name in step_env.masked:
                return MASK
            stored = stored_variable(name, self._scope.session.launch.mask_tag)
            value = choices.variable(journal, name, stored)
            return ABSENT if value is None else value

        return step_env.variable(name, of_process)

    def given(self, name: str, value: Json) -> Json:
        """Return an optional parameter's value, or ABSENT if the caller left it out."""
        return ABSENT if value is None and name not in self._scope.nulls else value

    # Steps

    @overload
    def step(
        self,
        task: Task[Concatenate[Step, P], Result],
        /,
        *args: P.args,
        **values: P.kwargs,
    ) -> Result: ...

    @overload
    def step(
        self,
        step_id: str,
        task: Task[Concatenate[Step, P], Result],
        /,
        *args: P.args,
        **values: P.kwargs,
    ) -> Result: ...

    def step(self, /, *given: Any, **values: Any) -> Result:
        """Run a task, or return its recorded result if it has already run.

        The step's id is the task's name, unless an id is given before the task.
        """
        return self.with_options().step(*given, **values)

    def with_options(
        self,
        *,
        on_error: OnError | None = None,
        rerun: Literal["ask", "always"] | None = None,
        budget: Budget | None = None,
        check: bool = False,
    ) -> "StepOptions":
        """Set options for one step, as in `run.with_options(...).step(task)`.

        They are the step's `onError`, `rerun`, `budget` and `check`.

        With `check`, a step that has passed runs again if the files have changed by the
        time a gate asks or a step ships.
        """
        return StepOptions(self._scope, on_error, rerun, budget, check)

    def skip(self, step_id: str, *, on_error: OnError | None = None) -> Result:
        """Record that a step is skipped, since its condition is false.

        The step fails instead if the condition read a field that is missing.
        """
        scope = self._scope
        # If it is a container, its steps' results from an earlier round go too.
        scope.adopt(step_id, {})
        scope.step(
            step_id,
            "skip",
            lambda at: scope.announce(at, "skip", Result(SKIPPED)),
            on_error,
        )
        return self._result(step_id)

    def nothing(self) -> None:
        """Do nothing. This is the body of a `branch` condition that has no steps."""
        self._scope.last = Result(COMPLETED)

    def transform(
        self, step_id: str, value: Json, *, on_error: OnError | None = None
    ) -> Result:
        """Record a step whose output is `value`."""
        scope = self._scope

        def work(address: str) -> Result:
            result = Result(COMPLETED, plain(value))
            scope.prior_work.add(address, result.output)
            return scope.announce(address, "transform", result)

        scope.step(step_id, "transform", work, on_error)
        return self._result(step_id)

    def outputs(self, values: Mapping[str, Json]) -> None:
        """Set the pipeline's output. This comes after its last step, or after a `stop`."""
        if self._scope.early_end:
            values = endings.with_nulls(values)
        self.transform("outputs", dict(values), on_error="fail")

    def fail(
        self, step_id: str, message: str, *, on_error: OnError | None = None
    ) -> Result:
        """Fail with this message, whatever the pipeline's `on_error` says.

        It raises an exception, so that no later step starts.
        """
        endings.fail(self._scope, step_id, message, on_error)
        return self._result(step_id)

    def stop(
        self, step_id: str, message: str, *, on_error: OnError | None = None
    ) -> Result:
        """Complete the run here.

        It raises an exception, so that no later step starts, apart from those of `on_exit`.
        """
        endings.stop(self._scope, step_id, message, on_error)
        return self._result(step_id)

    def approval(
        self,
        step_id: str,
        prompt: str,
        *,
        preview: Json = ABSENT,
        items: Json = ABSENT,
        fields: Sequence[Field] = (),
        approvers: Sequence[str] = (),
        required_approvers: Sequence[str] = (),
        allow_self_approval: bool = True,
        pull_request: Json | EllipsisType = ...,
        approvals: int = 1,
        auto_approve: bool = False,
        remind: float | None = None,
        timeout: float | None = None,
        on_reject: Literal["stop", "continue", "fail"] = "stop",
        on_error: OnError | None = None,
    ) -> Result:
        """Wait for a person's approval, as a `gate` does. Other branches go on meanwhile.

        With `on_reject="fail"`, a no raises an exception.

        `pull_request` is the output of a step that opened a pull request. The question is
        then asked there, and only a yes on the forge counts.
        """
        scope = self._scope

        def work(address: str) -> Result:
            if auto_approve:
                result = Result(COMPLETED, {"approved": True}, is_approval=True)
                scope.show(address, "Approved", ABSENT, is_new=scope.is_new(address))
                return scope.announce(address, "gate", result)
            question = Gate(
                address=address,
                id=step_id,
                prompt=prompt,
                preview=None if preview is ABSENT else as_shown(preview),
                items=None if items is ABSENT else plain(items),
                input_fields=fields,
                approvers=approvers,
                required_approvers=required_approvers,
                allow_self_approval=allow_self_approval,
                remind=remind,
            )
            if pull_request is ...:
                return pass_gate(scope, question, timeout, on_reject)
            return pass_gate_on_pull_request(
                scope, question, pull_request, approvals, timeout, on_reject
            )

        scope.step(step_id, "gate", work, on_error)
        return self._result(step_id)

    def rejected(
        self, *, before: str | None = None, besides: Sequence[str] = ()
    ) -> bool:
        """Return whether an earlier gate was rejected, so that the next step must not run.

        `before` names the next step, in a list of steps that can be restarted. `besides`
        names the gates to ignore, because that step reads their answers itself.
        """
        return self._scope.is_stopped(before, besides)

    def before_shipping(self, step_id: str) -> None:
        """Run outdated checks again, and wait for a person if a problem is open.

        This is a step's `ships: true`. A command that pushes needs no such call.
        """
        ask_before_shipping(self._scope, step_id)

    # Containers

    @contextmanager
    def parallel(
        self, step_id: str, **options: Unpack[ParallelOptions]
    ) -> Iterator["Branches[R]"]:
        """Add branches inside the `with` block. They all run when the block ends."""
        yield (branches := Branches[R]())
        bodies = {name: self._body(body) for name, body in branches.bodies.items()}
        work = partial(run_parallel, bodies, options)
        branches.result = self._contain(step_id, "parallel", options, work)

    def loop(
        self,
        step_id: str,
        over: Json,
        turn: Callable[[R, Json, int], object],
        *,
        max_concurrent: int = 1,
        max_iterations: int = MOST_ITEMS,
        isolate: Isolate = None,
        on_item_failure: OnItemFailure = "stop",
        max_flagged: int | None = None,
        set_aside: bool = False,
        may_stop: bool = False,
        **options: Unpack[Options],
    ) -> Result:
        """Run `turn` once for each item. If the loop goes on past failures, it reports them.

        With `set_aside`, the changes of an item that fails or is rejected are moved to a
        git branch. With `may_stop`, items start in batches, and no batch starts after a
        `stop` step.
        """
        body = partial(self._body, turn)

        def work(attempt: Attempt) -> Result:
            items = begin_loop(attempt, over, max_iterations)
            if on_item_failure == "stop":
                return run_loop(
                    attempt,
                    items,
                    body,
                    max_concurrent,
                    isolate,
                    set_aside=set_aside,
                    may_stop=may_stop,
                )
            each = Each(
                attempt,
                items,
                max_concurrent,
                on_item_failure,
                isolate,
                is_each=False,
                set_aside=set_aside,
                max_flagged=max_flagged,
                may_stop=may_stop,
            )
            return each.run(body)

        return self._contain(step_id, "loop", options, work)

    def best_of(
        self,
        step_id: str,
        over: Json,
        turn: Callable[[R, Json, int], object],
        *,
        prefer: Prefer,
        max_concurrent: int = 1,
        max_iterations: int = MOST_ITEMS,
        isolate: Isolate = None,
        **options: Unpack[Options],
    ) -> Result:
        """Run `turn` for each item, and keep the one attempt that has the best `score`."""

        def work(attempt: Attempt) -> Result:
            items = begin_loop(attempt, over, max_iterations)
            attempts = BestOf(attempt, items, prefer, isolate)
            return attempts.run(partial(self._body, turn), max_concurrent)

        return self._contain(step_id, "loop", options, work)

    def score(self, value: Json) -> None:
        """Give this attempt of `best_of` the number by which it is ranked."""
        self._scope.score = value

    @overload
    def steps(
        self, step_id: str, **options: Unpack[Options]
    ) -> AbstractContextManager[R]: ...

    @overload
    def steps(
        self,
        step_id: str,
        body: Callable[[R], object],
        *,
        isolate: Isolate = None,
        **options: Unpack[Options],
    ) -> Result: ...

    def steps(
        self,
        step_id: str,
        body: Callable[[R], object] | None = None,
        *,
        isolate: Isolate = None,
        **options: Unpack[Options],
    ) -> AbstractContextManager[R] | Result:
        """Run a group of steps as one step. Its output is the last output that they give."""
        if body and isolate:
            work = partial(groups.in_worktree, self._body(body), isolate)
            return self._contain(step_id, "steps", options, work)
        return self._container(
            step_id, "steps", options, groups.in_same_checkout, self._inner, body
        )

    @overload
    def branch(
        self, step_id: str, **options: Unpack[Options]
    ) -> AbstractContextManager[R]: ...

    @overload
    def branch(
        self, step_id: str, arms: Callable[[R], object], **options: Unpack[Options]
    ) -> Result: ...

    def branch(
        self,
        step_id: str,
        arms: Callable[[R], object] | None = None,
        **options: Unpack[Options],
    ) -> AbstractContextManager[R] | Result:
        """Run a `branch` step, whose body chooses the steps to run.

        If the body chooses none, the step is skipped.
        """
        return self._container(
            step_id, "branch", options, choosing_an_arm, self._inner, arms
        )

    def pipeline(
        self,
        step_id: str,
        child: Callable[..., None] | LazyPipeline,
        args: Mapping[str, Json] | None = None,
        **options: Unpack[Options],
    ) -> Result:
        """Run a sub-pipeline, which has step ids of its own."""

        def called(scope: Scope) -> R:
            run = self._inner(scope)
            run._caller = options
            return run

        def work(attempt: Attempt) -> Result:
            return run_child(attempt, child, args or {}, called)

        return self._contain(step_id, "pipeline", options, work)

    # Going back

    def leave(self) -> NoReturn:
        """End this block here, as `return` would end a function."""
        raise LeaveBlock

    def restart(
        self, step_id: str, *, limit: int, on_exhaust: OnExhaust | None = "report"
    ) -> bool:
        """Count one restart by this step. Return False once `limit` has been reached.

        `on_exhaust` says what happens then. With `report`, the run goes on with an open
        problem. It is None for a restart with no condition, which always reaches its
        limit.
        """
        return restart(self._scope, step_id, limit, on_exhaust)

    def restarting(self, step_id: str) -> bool:
        """Return whether the `branch` that has just ended did so because this step restarts."""
        return self._scope.sequence.restarting == step_id

    # What the methods above share

    @property
    def _scope(self) -> Scope:
        if self._open_scope is None:
            # A `with` cannot pass over its body, so the body's first call leaves it.
            raise LeaveBlock
        return self._open_scope

    @abstractmethod
    def _inner(self, scope: Scope | None) -> R:
        """The Run that a container hands to its body."""

    def _body(self, function: Callable[..., object], *args: Json) -> Body:
        def body(scope: Scope) -> None:
            with reading_in(scope), suppress(LeaveBlock):
                function(self._inner(scope), *args)

        return body

    def _result(self, step_id: str) -> Result:
        return hand_out(step_id, self._scope.own[step_id])

    def _contain(
        self,
        step_id: str,
        kind: str,
        options: Options,
        work: Callable[[Attempt], Result],
    ) -> Result:
        contain(self._scope, step_id, kind, options, work)
        return self._result(step_id)

    def _container(
        self,
        step_id: str,
        kind: str,
        options: Options,
        opener: Opener,
        run_in: Callable[[Scope | None], Inner],
        body: Callable[[Inner], object] | None,
        then: Callable[[], None] = lambda: None,
    ) -> AbstractContextManager[Inner] | Result:
        """A `with` block, or with a body the result of running that."""

        @contextmanager
        def block() -> Iterator[Inner]:
            with in_place(self._scope, step_id, kind, options, opener) as scope:
                yield (inner := run_in(scope))
            inner.result = self._result(step_id)
            then()

        if not body:
            return block()

        def steps(scope: Scope) -> None:
            with reading_in(scope):
                body(run_in(scope))

        as_function(self._scope, step_id, kind, options, opener, steps)
        then()
        return self._result(step_id)


class Run(CoreRun["Run"]):
    """Runs the steps of a flow. Open it with `with`.

    A step that has already run returns its recorded result. A step that fails raises an
    exception, and so does a gate with no answer. The end of the `with` block turns that
    exception into the flow run's state. The body of a container is given a Run of its
    own.

    The methods here are for Squadron's steps. The others are in `CoreRun`.
    """

    def _inner(self, scope: Scope | None) -> "Run":
        run = Run()
        run._open_scope = scope
        return run

    @property
    def history(self) -> History:
        """The actions that the run has carried out so far."""
        return self._scope.sequence.history

    @property
    def last_review(self) -> Review | None:
        """The latest review. After a gate on verdicts, it has the findings still open."""
        return self.history.last_review

    @property
    def project(self) -> str:
        """The name of the working folder."""
        return self._scope.step_env.folder().resolve().name

    def check_choice(self, field: str, value: Json, only: Sequence[Json] = ()) -> None:
        """Fail at once if a param's value is not valid for the field that it fills."""
        try:
            check_choice(field, value, only)
        except UserError as error:
            raise StepFailed.because(str(error)) from None

    def checkpoint(
        self, step_id: str, reason: str = "", *, when: str = "always"
    ) -> None:
        """Wait for a person, if the latest verdict calls for it. A no stops the run."""
        checkpoint(self._scope, step_id, when, reason)

    @overload
    def group(
        self, step_id: str, *, ask_if_failed: bool = False, **options: Unpack[Options]
    ) -> AbstractContextManager["Run"]: ...

    @overload
    def group(
        self,
        step_id: str,
        actions: Callable[["Run"], object],
        *,
        ask_if_failed: bool = False,
        **options: Unpack[Options],
    ) -> Result: ...

    def group(
        self,
        step_id: str,
        actions: Callable[["Run"], object] | None = None,
        *,
        ask_if_failed: bool = False,
        **options: Unpack[Options],
    ) -> AbstractContextManager["Run"] | Result:
        """Run several actions as one step, such as a phase's work, review and commit.

        With `ask_if_failed`, a person is asked if the step fails and the run would go on.
        The failure would otherwise skip the step's checkpoint.
        """

        def ask() -> None:
            if ask_if_failed and (error := self._scope.own[step_id].error):
                checkpoint(
                    self._scope, step_id, "always", f'"{step_id}" failed: {error}'
                )

        return self._container(
            step_id, "group", options, group, self._inner, actions, ask
        )

    @overload
    def repeat(
        self, step_id: str, **options: Unpack[Options]
    ) -> AbstractContextManager["Round"]: ...

    @overload
    def repeat(
        self,
        step_id: str,
        body: Callable[["Round"], object],
        **options: Unpack[Options],
    ) -> Result: ...

    def repeat(
        self,
        step_id: str,
        body: Callable[["Round"], object] | None = None,
        **options: Unpack[Options],
    ) -> AbstractContextManager["Round"] | Result:
        """Run Squadron's `loop`. The body iterates over `Round.rounds`."""
        loop: Rounds | None = None

        def opener(attempt: Attempt) -> AbstractContextManager[Scope]:
            nonlocal loop
            loop = Rounds(attempt)
            return loop.running()

        def round_in(scope: Scope | None) -> Round:
            return Round(scope, loop)

        return self._container(step_id, "repeat", options, opener, round_in, body)

    def acts_on_verdict(self, *results: Result) -> None:
        """Note that later code acts on these verdicts, so that a FAIL is not an open problem."""
        for result in results:
            if result.address:
                self._scope.problems.read_verdicts(result.address)

    def each(
        self,
        step_id: str,
        items: Json,
        turn: Callable[["Run", Json, int], object],
        *,
        on_item_failure: OnItemFailure = "stop",
        max_flagged: int | None = None,
        set_aside: bool = False,
        may_stop: bool = False,
        max_concurrent: int = 1,
        isolate: Isolate = None,
        **options: Unpack[Options],
    ) -> Result:
        """Run `turn` for each item whose dependencies are done, and report on them.

        With `set_aside`, the changes of an item that fails move to a git branch.
        """

        def work(attempt: Attempt) -> Result:
            each = Each(
                attempt,
                begin_loop(attempt, items),
                max_concurrent,
                on_item_failure,
                isolate,
                is_each=True,
                set_aside=set_aside,
                max_flagged=max_flagged,
                may_stop=may_stop,
            )
            return each.run(partial(self._body, turn))

        return self._contain(step_id, "loop", options, work)

    def fan_out(
        self,
        step_id: str,
        models: Json,
        branch: Callable[["Run", str, int], object],
        *,
        fan_in: str = "collect",
        isolate: Isolate = None,
        **options: Unpack[Options],
    ) -> Result:
        """Run `branch` with each model at once, and reduce the results."""

        def work(attempt: Attempt) -> Result:
            body = partial(self._body, branch)
            return run_fan_out(attempt, models, body, fan_in, isolate)

        return self._contain(step_id, "fan_out", options, work)


class Round(Run):
    """The Run in the body of `repeat`, which counts the loop's rounds and judges them."""

    def __init__(self, scope: Scope | None, loop: Rounds | None) -> None:
        super().__init__()
        self._open_scope, self._loop = scope, loop

    @property
    def _rounds(self) -> Rounds:
        if self._loop is None:
            # As with `_scope`: the loop is passed over.
            raise LeaveBlock
        return self._loop

    def rounds(
        self,
        most: int | str,
        *,
        until: str | None = None,
        accept_if: str | None = None,
        skip_if_met: bool = False,
        goal: str = "",
        reads_verdict: bool = True,
    ) -> Iterator[int]:
        """Yield the number of each round, from 1.

        A step that fails in a round is logged, and the round goes on. `goal` is the text
        of an `until` that the loop's own code tests. Without `reads_verdict`, a FAIL in a
        round is an open problem.
        """
        self._rounds.goal = goal
        return self._rounds.count(
            most, until, accept_if, skip_if_met=skip_if_met, reads_verdict=reads_verdict
        )

    def one_round(self) -> Iterator[int]:
        """Yield the only round of a loop with no `until`.

        A step that fails in it is an open problem.
        """
        return self._rounds.once()

    def is_met(self, verdict: Verdict | None = None) -> bool:
        """Whether this round meets the loop's `until`."""
        return self._rounds.is_met(verdict)

    def accepts(self, verdict: Verdict | None = None, *, holds: object = False) -> bool:
        """Return whether the loop can complete although no round met its `until`.

        It can if it needed no round, or if it meets `accept_if`. `holds` is the result of
        an `accept_if` that the loop's own code tests.
        """
        return self._rounds.accepts(verdict, holds=bool(holds))

    @property
    def shortfall(self) -> str:
        """A message that says which goal the loop's rounds did not reach."""
        return self._rounds.shortfall

    @property
    def has_open_findings(self) -> bool:
        """Whether the loop has completed with a review that still has findings."""
        findings = self.last_review.findings if self.last_review else ()
        return self._rounds.completed and any(f.severity != "pass" for f in findings)

    @property
    def round_succeeded(self) -> bool:
        """Whether some step of this round completed, and none failed: `action.success`."""
        return self._rounds.succeeded

    def give_up(self, reason: str, *, skip: bool = False) -> None:
        """Fail a loop that has used up its rounds, or have it count as skipped."""
        self._rounds.give_up(reason, skip=skip)


def _left_open(root: Scope) -> list[Problem]:
    """A yes at another gate does not make up for the steps that a no has skipped."""
    stopped = [
        stop.problem
        for stop in root.stops.all
        if stop.has_skipped_steps and stop.was_asked
    ]
    return list({each.key: each for each in (*root.problems.all, *stopped)}.values())


def _require_sandbox(session: Session) -> None:
    """A worker or a Python caller has only the module to tell that it needs one."""
    version = session.version if isinstance(session.mode.host, PrefectHost) else None
    if version and version.facts.uses_sandbox:
        # Imported here, so that other pipelines do not pay for the agents.
        from squadron_gen.agents.tools.sandbox import sandbox_fault

        if fault := sandbox_fault(os.environ):
            raise UserError(fault)


class Branches(Generic[R]):
    """Collects the branches of a `parallel`. It has the `result` once the block has ended."""

    def __init__(self) -> None:
        self.bodies: dict[str, Callable[[R], object]] = {}
        self.result = NOT_RUN

    def step(
        self,
        branch: str,
        task: Task[Concatenate[Step, P], Result],
        /,
        *args: P.args,
        **values: P.kwargs,
    ) -> None:
        """Add a branch that runs one task."""
        self.bodies[branch] = lambda run: run.step(task, *args, **values)

    def branch(
        self,
        branch: str,
        body: Callable[Concatenate[R, P], object],
        /,
        *args: P.args,
        **values: P.kwargs,
    ) -> None:
        """Add a branch that runs the steps in `body`."""
        self.bodies[branch] = lambda run: body(run, *args, **values)


class StepOptions:
    def __init__(
        self,
        scope: Scope,
        on_error: OnError | None,
        rerun: str | None,
        budget: Budget | None,
        is_check: bool,
    ) -> None:
        self._scope, self._on_error, self._rerun = scope, on_error, rerun
        self._budget, self._is_check = budget, is_check

    @overload
    def step(
        self,
        task: Task[Concatenate[Step, P], Result],
        /,
        *args: P.args,
        **values: P.kwargs,
    ) -> Result: ...

    @overload
    def step(
        self,
        step_id: str,
        task: Task[Concatenate[Step, P], Result],
        /,
        *args: P.args,
        **values: P.kwargs,
    ) -> Result: ...

    def step(self, /, *given: Any, **values: Any) -> Result:
        match given:
            case (Task(name=step_id) as task,) | (str(step_id), Task() as task):
                call = LeafCall(
                    self._scope,
                    step_id,
                    task,
                    values,
                    rerun=self._rerun,
                    budget=self._budget,
                    is_check=self._is_check,
                )
                if call.may_ship():
                    ask_before_leaf(call)
                self._scope.step(step_id, call.action.kind, call.run, self._on_error)
                return hand_out(step_id, self._scope.own[step_id])
        raise TypeError("a step's values are given by name")
