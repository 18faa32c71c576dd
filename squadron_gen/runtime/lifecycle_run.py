"""The methods of a flow's `Run` that Squadron's steps compile to."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Self, Unpack

from squadron_gen.choices import check_choice
from squadron_gen.errors import UserError
from squadron_gen.lifecycle.records import History, Review
from squadron_gen.lifecycle.verdicts import Verdict
from squadron_gen.runtime.containers.attempts import Attempt, Options, contain
from squadron_gen.runtime.containers.branches import Body
from squadron_gen.runtime.containers.each import Each, OnItemFailure
from squadron_gen.runtime.containers.fan_out import run_fan_out
from squadron_gen.runtime.containers.groups import run_group
from squadron_gen.runtime.containers.isolation import Isolate
from squadron_gen.runtime.containers.rounds import Rounds
from squadron_gen.runtime.gates.checkpoints import checkpoint
from squadron_gen.runtime.repository import mark_repository
from squadron_gen.runtime.result import Result
from squadron_gen.runtime.scope import Scope
from squadron_gen.runtime.signals import StepFailed
from squadron_gen.values import Json


class LifecycleRun:
    _scope: Scope
    # Only the body of `repeat` has it.
    _rounds: Rounds

    def _inner(self, scope: Scope) -> Self:
        """The Run that a container hands to its body."""
        run = type(self)()
        run._scope = scope
        return run

    def _body(self, function: Callable[..., None], *args: Json) -> Body:
        return lambda scope: function(self._inner(scope), *args)

    @property
    def history(self) -> History:
        """Every action so far."""
        return self._scope.thread.history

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

    def group(
        self,
        step_id: str,
        actions: Callable[[Self], None],
        *,
        ask_if_failed: bool = False,
        **options: Unpack[Options],
    ) -> None:
        """Run several actions as one step.

        `ask_if_failed` is for one whose checkpoint a tolerated failure would skip.
        """

        def work(attempt: Attempt) -> Result:
            return run_group(attempt, self._body(actions))

        contain(self._scope, step_id, "group", options, work)
        if ask_if_failed and (error := self._scope.own[step_id].error):
            checkpoint(self._scope, step_id, "always", f'"{step_id}" failed: {error}')

    def repeat(
        self, step_id: str, body: Callable[[Self], None], **options: Unpack[Options]
    ) -> None:
        """Run a function that loops over `rounds`."""

        def work(attempt: Attempt) -> Result:
            rounds = Rounds(attempt)
            run = self._inner(rounds.scope)
            run._rounds = rounds
            return rounds.run(lambda _: body(run))

        contain(self._scope, step_id, "repeat", options, work)

    def rounds(
        self,
        most: int | str,
        *,
        until: str | None = None,
        accept_if: str | None = None,
        skip_if_met: bool = False,
    ) -> Iterator[int]:
        """Count from 1. A step that fails in a round is logged, and the round goes on."""
        return self._rounds.count(most, until, accept_if, skip_if_met=skip_if_met)

    def is_met(self, verdict: Verdict | None = None) -> bool:
        """Whether this round meets the loop's `until`."""
        return self._rounds.is_met(verdict)

    def accepts(self, verdict: Verdict | None = None) -> bool:
        """Whether a loop that has no round left needed none, or meets `accept_if`."""
        return self._rounds.accepts(verdict)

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
        turn: Callable[[Self, Json, int], None],
        *,
        on_item_failure: OnItemFailure = "stop",
        set_aside: bool = False,
        max_concurrent: int = 1,
        isolate: Isolate = None,
        **options: Unpack[Options],
    ) -> None:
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
            )
            return each.run(partial(self._body, turn))

        contain(self._scope, step_id, "loop", options, work)

    def fan_out(
        self,
        step_id: str,
        models: Json,
        branch: Callable[[Self, str, int], None],
        *,
        fan_in: str = "collect",
        isolate: Isolate = None,
        **options: Unpack[Options],
    ) -> None:
        """Run `branch` with each model at once, and reduce the results."""

        def work(attempt: Attempt) -> Result:
            body = partial(self._body, branch)
            return run_fan_out(attempt, models, body, fan_in, isolate)

        contain(self._scope, step_id, "fan_out", options, work)
