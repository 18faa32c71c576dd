"""The methods of a flow's `Run` that Squadron's steps compile to."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from typing import NoReturn, Self, Unpack, overload

from squadron_gen.common.choices import check_choice
from squadron_gen.common.errors import UserError
from squadron_gen.common.values import Json
from squadron_gen.lifecycle.records import History, Review
from squadron_gen.lifecycle.reviews.verdicts import Verdict
from squadron_gen.runtime.blocks import LeaveBlock, Opener, as_function, in_place
from squadron_gen.runtime.containers.attempts import Attempt, Options, contain
from squadron_gen.runtime.containers.branches import Body
from squadron_gen.runtime.containers.each import Each, OnItemFailure
from squadron_gen.runtime.containers.fan_out import run_fan_out
from squadron_gen.runtime.containers.groups import group
from squadron_gen.runtime.containers.isolation import Isolate
from squadron_gen.runtime.containers.rounds import Rounds
from squadron_gen.runtime.control_flow import StepFailed
from squadron_gen.runtime.gates.checkpoints import checkpoint
from squadron_gen.runtime.reading import hand_out, reading_in
from squadron_gen.runtime.repository import mark_repository
from squadron_gen.runtime.result import NOT_RUN, Result
from squadron_gen.runtime.scope import Scope


class LifecycleRun:
    _open_scope: Scope | None
    # In the Run of a `with` block: the container's result, once the block has ended.
    result: Result = NOT_RUN

    @property
    def _scope(self) -> Scope:
        if self._open_scope is None:
            # A `with` cannot pass over its body, so the body's first call leaves it.
            raise LeaveBlock
        return self._open_scope

    @property
    def _rounds(self) -> Rounds:
        if not (rounds := self._scope.rounds):
            raise TypeError("only the body of `repeat` has rounds")
        return rounds

    def _inner(self, scope: Scope | None) -> Self:
        """The Run that a container hands to its body."""
        run = type(self)()
        run._open_scope = scope
        return run

    def _body(self, function: Callable[..., object], *args: Json) -> Body:
        def body(scope: Scope) -> None:
            with reading_in(scope):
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
        body: Callable[[Self], object] | None,
        then: Callable[[], None] = lambda: None,
    ) -> AbstractContextManager[Self] | Result:
        """A `with` block, or with a body the result of running that."""

        @contextmanager
        def block() -> Iterator[Self]:
            with in_place(self._scope, step_id, kind, options, opener) as scope:
                yield (inner := self._inner(scope))
            inner.result = self._result(step_id)
            then()

        if not body:
            return block()
        as_function(self._scope, step_id, kind, options, opener, self._body(body))
        then()
        return self._result(step_id)

    def leave(self) -> NoReturn:
        """End this block here, as `return` would end a function."""
        raise LeaveBlock

    @property
    def history(self) -> History:
        """Every action so far."""
        return self._scope.sequence.history

    @property
    def last_review(self) -> Review | None:
        """The latest review, or all that the latest gate left open."""
        return self.history.last_review

    @property
    def project(self) -> str:
        return self._scope.place.folder().resolve().name

    def check_choice(self, field: str, value: Json, only: Sequence[Json] = ()) -> None:
        """Fail at once if a param's value will not do for the field that it fills."""
        try:
            check_choice(field, value, only)
        except UserError as error:
            raise StepFailed.because(str(error)) from None

    def mark_repository(
        self, *, commits: bool = False, enters_branch: bool = False
    ) -> None:
        """Note where reviews measure changes from, and warn of a tree that is dirty."""
        mark_repository(self._scope, commits=commits, enters_branch=enters_branch)

    def checkpoint(
        self, step_id: str, reason: str = "", *, when: str = "always"
    ) -> None:
        """Wait for a person, if the latest verdict calls for it. A no stops the run."""
        checkpoint(self._scope, step_id, when, reason)

    @overload
    def group(
        self, step_id: str, *, ask_if_failed: bool = False, **options: Unpack[Options]
    ) -> AbstractContextManager[Self]: ...

    @overload
    def group(
        self,
        step_id: str,
        actions: Callable[[Self], object],
        *,
        ask_if_failed: bool = False,
        **options: Unpack[Options],
    ) -> Result: ...

    def group(
        self,
        step_id: str,
        actions: Callable[[Self], object] | None = None,
        *,
        ask_if_failed: bool = False,
        **options: Unpack[Options],
    ) -> AbstractContextManager[Self] | Result:
        """Run several actions as one step.

        `ask_if_failed` is for one whose checkpoint a tolerated failure would skip.
        """

        def ask() -> None:
            if ask_if_failed and (error := self._scope.own[step_id].error):
                checkpoint(
                    self._scope, step_id, "always", f'"{step_id}" failed: {error}'
                )

        return self._container(step_id, "group", options, group, actions, ask)

    @overload
    def repeat(
        self, step_id: str, **options: Unpack[Options]
    ) -> AbstractContextManager[Self]: ...

    @overload
    def repeat(
        self, step_id: str, body: Callable[[Self], object], **options: Unpack[Options]
    ) -> Result: ...

    def repeat(
        self,
        step_id: str,
        body: Callable[[Self], object] | None = None,
        **options: Unpack[Options],
    ) -> AbstractContextManager[Self] | Result:
        """Squadron's `loop`. Its body loops over `rounds`."""
        return self._container(
            step_id, "repeat", options, lambda at: Rounds(at).running(), body
        )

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
        """Count from 1. A step that fails in a round is logged, and the round goes on.

        `goal` is the text of an `until` that the loop's own code tests. Without
        `reads_verdict`, a FAIL in a round is an open problem.
        """
        self._rounds.goal = goal
        return self._rounds.count(
            most, until, accept_if, skip_if_met=skip_if_met, reads_verdict=reads_verdict
        )

    def one_round(self) -> Iterator[int]:
        """For a loop with no `until`. A step that fails in it is an open problem."""
        return self._rounds.once()

    def acts_on_verdict(self, *results: Result) -> None:
        """Say that the code which follows decides by these steps' verdicts."""
        for result in results:
            if result.address:
                self._scope.problems.read_verdicts(result.address)

    def is_met(self, verdict: Verdict | None = None) -> bool:
        """Whether this round meets the loop's `until`."""
        return self._rounds.is_met(verdict)

    def accepts(self, verdict: Verdict | None = None, *, holds: object = False) -> bool:
        """Whether a loop that has no round left needed none, or meets `accept_if`.

        `holds` is the outcome of an `accept_if` that the loop's own code tests.
        """
        return self._rounds.accepts(verdict, holds=bool(holds))

    @property
    def shortfall(self) -> str:
        """What the loop's rounds did not reach, in words."""
        return self._rounds.shortfall

    @property
    def has_open_findings(self) -> bool:
        """Whether the loop has completed with a review that still has findings."""
        findings = self.last_review.findings if self.last_review else ()
        return self._rounds.completed and any(f.severity != "pass" for f in findings)

    @property
    def round_succeeded(self) -> bool:
        """Whether some step of this round completed, and none failed."""
        return self._rounds.succeeded

    def give_up(self, reason: str, *, skip: bool = False) -> None:
        """Fail a loop that has used up its rounds, or have it count as skipped."""
        self._rounds.give_up(reason, skip=skip)

    def each(
        self,
        step_id: str,
        items: Json,
        turn: Callable[[Self, Json, int], object],
        *,
        on_item_failure: OnItemFailure = "stop",
        max_flagged: int | None = None,
        set_aside: bool = False,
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
                items,
                max_concurrent,
                on_item_failure,
                isolate,
                set_aside=set_aside,
                max_flagged=max_flagged,
            )
            return each.run(partial(self._body, turn))

        return self._contain(step_id, "loop", options, work)

    def fan_out(
        self,
        step_id: str,
        models: Json,
        branch: Callable[[Self, str, int], object],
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
