"""The object that a generated flow runs its steps through."""

import os
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from types import TracebackType
from typing import Concatenate, Literal, ParamSpec, Self, Unpack

from prefect import Task

from squadron_gen.errors import UserError
from squadron_gen.runtime import addresses
from squadron_gen.runtime.budget import Budget
from squadron_gen.runtime.containers import children
from squadron_gen.runtime.containers.attempts import Attempt, OnError, Options, contain
from squadron_gen.runtime.containers.isolation import Isolate, close_abandoned
from squadron_gen.runtime.containers.loops import run_loop
from squadron_gen.runtime.containers.parallel import Merge, run_parallel
from squadron_gen.runtime.gates.answers import Field, Gate
from squadron_gen.runtime.gates.reaching import pass_gate
from squadron_gen.runtime.gates.rejections import standing_rejections
from squadron_gen.runtime.hosted.hosting import Hosting, furnish, open_session
from squadron_gen.runtime.leaves import LeafCall
from squadron_gen.runtime.lifecycle_run import LifecycleRun
from squadron_gen.runtime.masking import MASK
from squadron_gen.runtime.notes import Notes
from squadron_gen.runtime.outcome import Outcome, usage_by_step
from squadron_gen.runtime.place import Place
from squadron_gen.runtime.restarts import OnExhaust, restart
from squadron_gen.runtime.result import COMPLETED, SKIPPED, Result
from squadron_gen.runtime.scope import Scope
from squadron_gen.runtime.signals import Interrupted, StepFailed, Waiting
from squadron_gen.runtime.step import Step
from squadron_gen.values import ABSENT, Json, as_shown, plain

P = ParamSpec("P")
_STATUSES = {StepFailed: "failed", Waiting: "halted", Interrupted: "cancelled"}


class Run(LifecycleRun):
    """Open it with `with` in a flow. A container hands its body a Run of its own.

    A step that the journal has is replayed, not run. A failed step raises, and so does
    a gate with no answer; leaving the `with` turns either into the flow run's state.
    """

    _scope: Scope

    def __init__(
        self,
        *,
        name: str | None = None,
        budget: Budget | None = None,
        masked: Sequence[str] = (),
        hosting: Hosting | None = None,
        **settings: Unpack[children.Settings],
    ) -> None:
        self._name, self._budget, self._masked = name, budget or Budget(), tuple(masked)
        self._settings, self._hosting = settings, hosting or Hosting()
        self._caller: Options = {}
        self._stack = ExitStack()

    def __enter__(self) -> Self:
        session = self._stack.enter_context(open_session(self._name, self._hosting))
        launch = session.launch
        session.link.ledger.budget = self._budget
        place = Place(launch.cwd, model_override=launch.model, masked=self._masked)
        place = furnish(place, self._hosting, session.journal)
        self._scope = Scope(session, "", place)
        self._scope.thread.notes = Notes(
            pipeline=launch.pipeline,
            run_id=session.run_id,
            started=(session.journal.get("run", 1) or {}).get("at", session.began),
            undeclared={
                n: v for n, v in launch.args.items() if n not in session.parameters
            },
        )
        self._scope.nulls = [
            n for n, value in session.parameters.items() if value is None
        ]
        self._caller = {"cwd": ""} if launch.cwd_is_given else {}
        if session.env:
            # Beneath too, since the pipeline's own variables may read these.
            layers = (*self._scope.place.layers, session.env, session.env)
            self._scope.place = replace(self._scope.place, layers=layers)
            self._caller["env"] = session.env
        self.configure(**self._settings)
        session.events.run_begins()
        try:
            session.checkout.open(self._scope.place)
        except (StepFailed, UserError) as error:
            self.__exit__(type(error), error, error.__traceback__)
            raise
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        scope, session = self._scope, self._scope.session
        duration = round((time.time() - session.began) * 1000)
        with self._stack:
            if error and not isinstance(error, StepFailed | Waiting | Interrupted):
                status = "failed" if isinstance(error, Exception) else "cancelled"
                session.events.run_ends(status, str(error), duration)
                session.checkout.close(status)
                session.abandon(error)
                return
            error = error or close_abandoned(scope)
            session.redo = error.redo if isinstance(error, StepFailed) else ()
            session.outcome = Outcome(
                pipeline=session.launch.pipeline,
                run_id=session.run_id,
                status=_STATUSES[type(error)] if error else "completed",
                output=scope.output,
                error=str(error) if isinstance(error, StepFailed) else None,
                duration=duration,
                steps=scope.results,
                waiting=error.gates if isinstance(error, Waiting) else (),
                usage=session.link.ledger.total,
                spent=usage_by_step(session.journal),
                rejected=[r.to_json() for r in standing_rejections(session.journal)],
            )
            session.checkout.close(session.outcome.status)
            try:
                session.conclude(session.outcome)
            finally:
                ended = session.outcome
                session.events.run_ends(ended.status, ended.error, duration)

    @property
    def outcome(self) -> Outcome:
        """What the run came to, once the `with` has ended."""
        assert self._scope.session.outcome, "the run has not ended"
        return self._scope.session.flow_result(self._scope.session.outcome)

    def configure(self, **settings: Unpack[children.Settings]) -> None:
        """Apply a sub-pipeline's own top-level keys."""
        children.configure(self._scope, settings, self._caller)

    # Reading

    def __getitem__(self, step_id: str) -> Result:
        """The step's latest result that can be seen from here."""
        scope = self._scope

        def warn(fault: str) -> None:
            if not scope.replaying:
                scope.session.warn(f'the output of "{step_id}" {fault}')

        return scope.find(step_id).for_reading(warn)

    def env(self, name: str) -> Json:
        """A variable, as it was when this run first read it outside a task."""
        place, journal = self._scope.place, self._scope.session.journal

        def of_process(name: str) -> Json:
            if name in place.secrets or name in place.masked:
                return MASK
            address = addresses.aside("", f"env-{name}")
            value = journal.put("choice", address, value=os.environ.get(name))["value"]
            return ABSENT if value is None else value

        return place.variable(name, of_process)

    def given(self, name: str, value: Json) -> Json:
        """An optional parameter's value: ABSENT, not None, if it was left out."""
        return ABSENT if value is None and name not in self._scope.nulls else value

    # Steps

    def step(
        self,
        task: Task[Concatenate[Step, P], Result],
        /,
        *args: P.args,
        **values: P.kwargs,
    ) -> None:
        """Run a task, unless the journal has its result."""
        self.with_options().step(task, *args, **values)

    def with_options(
        self, *, on_error: OnError | None = None, rerun: Literal["auto", "ask"] = "auto"
    ) -> "StepOptions":
        """Options for one `step`, kept apart from its values."""
        return StepOptions(self._scope, on_error, rerun)

    def skip(self, step_id: str) -> None:
        """Record a step whose condition is false."""
        scope = self._scope
        # If it is a container, its steps' results from an earlier round go too.
        scope.adopt(step_id, {})
        scope.step(
            step_id, "skip", lambda at: scope.announce(at, "skip", Result(SKIPPED))
        )

    def nothing(self) -> None:
        """The body of a branch's arm that has no steps."""
        self._scope.last = Result(COMPLETED)

    def transform(self, step_id: str, value: Json) -> None:
        scope = self._scope

        def work(address: str) -> Result:
            result = Result(COMPLETED, plain(value))
            scope.prior_work.add(address, result.output)
            if scope.is_new(address):
                scope.session.show(step_id, result.output)
            return scope.announce(address, "transform", result)

        scope.step(step_id, "transform", work)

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
        auto_approve: bool = False,
        timeout: float | None = None,
        on_reject: Literal["continue", "fail"] = "continue",
        on_error: OnError | None = None,
    ) -> None:
        """Wait for a person. Only this branch waits; the others go on."""
        scope = self._scope

        def work(address: str) -> Result:
            if auto_approve:
                result = Result(COMPLETED, {"approved": True}, is_approval=True)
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
            )
            return pass_gate(scope, question, timeout, on_reject)

        scope.step(step_id, "gate", work, on_error)

    # Containers

    def parallel(
        self,
        step_id: str,
        branches: Mapping[str, Callable[["Run"], None]],
        *,
        max_concurrent: int | None = None,
        fail_fast: bool = True,
        merge: Merge = "object",
        isolate: Isolate = None,
        **options: Unpack[Options],
    ) -> None:
        bodies = {name: self._body(function) for name, function in branches.items()}

        def work(attempt: Attempt) -> Result:
            return run_parallel(
                attempt,
                bodies,
                max_concurrent,
                merge,
                fail_fast=fail_fast,
                isolate=isolate,
            )

        contain(self._scope, step_id, "parallel", options, work)

    def loop(
        self,
        step_id: str,
        over: Json,
        turn: Callable[["Run", Json, int], None],
        *,
        max_concurrent: int = 1,
        max_iterations: int = 1000,
        isolate: Isolate = None,
        **options: Unpack[Options],
    ) -> None:
        body = partial(self._body, turn)

        def work(attempt: Attempt) -> Result:
            return run_loop(
                attempt, over, body, max_concurrent, max_iterations, isolate
            )

        contain(self._scope, step_id, "loop", options, work)

    def branch(
        self, step_id: str, arms: Callable[["Run"], None], **options: Unpack[Options]
    ) -> None:
        """Run a function that picks an arm. If it picks none, the step is skipped."""

        def work(attempt: Attempt) -> Result:
            scope = attempt.scope()
            scope.thread = attempt.outer.thread
            try:
                arms(self._inner(scope))
            finally:
                attempt.outer.adopt(step_id, scope.results)
            return (
                Result(COMPLETED, scope.last.output) if scope.last else Result(SKIPPED)
            )

        contain(self._scope, step_id, "branch", options, work)

    def pipeline(
        self,
        step_id: str,
        child: Callable[..., None] | children.Unloaded,
        args: Mapping[str, Json] | None = None,
        **options: Unpack[Options],
    ) -> None:
        """Run a sub-pipeline, which has step ids of its own."""

        def called(scope: Scope) -> Run:
            run = self._inner(scope)
            run._caller = options
            return run

        def work(attempt: Attempt) -> Result:
            return children.run_child(attempt, child, args or {}, called)

        contain(self._scope, step_id, "pipeline", options, work)

    # Going back

    def restart(
        self, step_id: str, *, limit: int, on_exhaust: OnExhaust | None = "continue"
    ) -> bool:
        """Count one restart by this step. False once it has had its limit.

        `on_exhaust` is None for a restart with no condition, which is meant to run out.
        """
        return restart(self._scope, step_id, limit, on_exhaust)

    def restarting(self, step_id: str) -> bool:
        """Whether the branch that just ended was left by this step's restart."""
        return self._scope.thread.restarting == step_id


class StepOptions:
    def __init__(self, scope: Scope, on_error: OnError | None, rerun: str) -> None:
        self._scope, self._on_error, self._rerun = scope, on_error, rerun

    def step(
        self,
        task: Task[Concatenate[Step, P], Result],
        /,
        *args: P.args,
        **values: P.kwargs,
    ) -> None:
        if args:
            raise TypeError("a step's values are given by name")
        call = LeafCall(
            self._scope, task, values, ask_before_rerun=self._rerun == "ask"
        )
        self._scope.step(task.name, call.action.kind, call, self._on_error)
