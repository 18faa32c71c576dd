"""The methods of a task's `Step` that Squadron's steps compile to."""

from collections.abc import Mapping, Sequence
from typing import TypedDict, Unpack

from squadron_gen.agents.protocol import Permissions
from squadron_gen.lifecycle import commits
from squadron_gen.lifecycle.records import History, Review
from squadron_gen.lifecycle.verdicts import Verdict
from squadron_gen.runtime.bench import Action, Bench
from squadron_gen.runtime.bookkeeping import Commit, Devlog, Draw, UnfinishedSlices
from squadron_gen.runtime.dispatching import Brief, Dispatch, Phase
from squadron_gen.runtime.result import Result
from squadron_gen.runtime.reviewing import FindingsAddressed, MostSevere, Reviewing
from squadron_gen.runtime.summarising import Compact, Restore, Summary
from squadron_gen.values import ABSENT, Json, as_text, plain


class Where(TypedDict, total=False):
    cwd: str
    env: Mapping[str, str]
    timeout: float


class LifecycleStep:
    _bench: Bench

    def _perform(self, action: Action) -> Result:
        raise NotImplementedError

    def dispatch(
        self,
        prompt: str = "",
        /,
        *,
        model: str | None = None,
        permissions: Permissions | None = None,
        feedback: Review | None = None,
        next_review: str | None = None,
        review_inputs: Mapping[str, Json] | None = None,
        fragment: str | None = None,
        schema: Json = None,
        input: Json = ABSENT,
        cwd: str | None = None,
        env: Mapping[str, str] | None = None,
        timeout: float = 1800,
    ) -> Result:
        """Send a prompt that continues the conversation, with the findings to fix.

        With no prompt it sends the latest phase's, or else asks for a first pass
        over what `next_review` will look at.
        """
        notes = self._bench.notes
        context = None if prompt else notes.context
        if (
            feedback
            and notes.iteration == 1
            and next_review not in (None, feedback.template)
        ):
            feedback = None  # From before the loop, and about something else.
        brief = Brief(
            context=context,
            feedback=feedback if notes.iteration or not context else None,
            next_review=next_review,
            review_inputs=plain(review_inputs or {}),
            instructions=notes.instructions,
            fragment=fragment,
            seeds=notes.seeds,
        )
        dispatch = Dispatch(
            kind="dispatch",
            prompt=prompt,
            input=input,
            model=model,
            permissions=permissions,
            schema=schema,
            cwd=cwd,
            env=env or {},
            timeout=timeout,
            brief=brief,
        )
        return self._perform(dispatch)

    def phase(
        self,
        phase: int,
        slice: str = "",
        /,
        *,
        model: str | None = None,
        permissions: Permissions | None = None,
        feedback: Review | None = None,
        fragment: str | None = None,
        **where: Unpack[Where],
    ) -> Result:
        """Have an agent do one phase of a slice, and check that it wrote the document."""
        notes = self._bench.notes
        brief = Brief(
            # A review from before the loop was of some other phase's work.
            feedback=feedback if notes.iteration > 1 else None,
            instructions=notes.instructions,
            fragment=fragment,
            seeds=notes.seeds,
        )
        action = Phase(
            phase=phase,
            slice=as_text(slice),
            model=model,
            permissions=permissions,
            brief=brief,
            **where,
        )
        return self._perform(action)

    def review(
        self,
        template: str,
        /,
        *,
        slice: Json = None,
        input: Json = None,
        against: Json = None,
        diff: Json = None,
        files: Json = None,
        inputs: Mapping[str, Json] | None = None,
        judge: Mapping[str, Json] | None = None,
        model: str | None = None,
        **where: Unpack[Where],
    ) -> Result:
        """Have a fresh, read-only agent review something, and write its review file."""
        own = {"slice": slice, "input": input, "against": against, "diff": diff}
        given = [*(inputs or {}).items(), *own.items(), ("files", files)]
        values = plain({name: value for name, value in given if as_text(value)})
        return self._perform(
            Reviewing(
                template=template, inputs=values, judge=judge, model=model, **where
            )
        )

    def most_severe(
        self,
        judge: Review | Verdict | None,
        review: Review | Verdict | None,
        **where: Unpack[Where],
    ) -> Result:
        """The worse of two verdicts."""
        return self._perform(MostSevere(judge=judge, review=review, **where))

    def findings_addressed(
        self,
        fresh: Review | None,
        *,
        prior: Review | None = None,
        model: str | None = None,
        **where: Unpack[Where],
    ) -> Result:
        """Pass only if the review does, and what the round before left open is settled."""
        prior = prior if self._bench.notes.iteration > 1 else None
        return self._perform(
            FindingsAddressed(fresh=fresh, prior=prior, model=model, **where)
        )

    def summary(
        self,
        history: History,
        *,
        template: str = "default",
        emit: Sequence[Json] = ("stdout",),
        inputs: Mapping[str, Json] | None = None,
        model: str | None = None,
        **where: Unpack[Where],
    ) -> Result:
        """Summarise the work so far, and send that to each of `emit`."""
        action = Summary(
            history=history,
            template=template,
            emit=emit,
            inputs=plain(inputs or {}),
            model=model,
            **where,
        )
        return self._perform(action)

    def restore(self, history: History, **where: Unpack[Where]) -> Result:
        """Put the latest summary before the next dispatch."""
        return self._perform(Restore(history=history, **where))

    def compact(
        self,
        history: History,
        *,
        instructions: str | None = None,
        model: str | None = None,
        **where: Unpack[Where],
    ) -> Result:
        """Replace the conversation with a summary of it."""
        return self._perform(
            Compact(history=history, instructions=instructions, model=model, **where)
        )

    def commit_phase(
        self,
        phase: int,
        slice: str = "",
        /,
        *,
        message: str | None = None,
        **where: Unpack[Where],
    ) -> Result:
        iteration = self._bench.notes.iteration
        message = commits.phase_message(phase, as_text(slice), iteration, message)
        return self._perform(Commit(message=message, **where))

    def commit_round(self, loop: str, **where: Unpack[Where]) -> Result:
        message = commits.round_message(loop, self._bench.notes.iteration)
        return self._perform(Commit(message=message, loop=loop, **where))

    def devlog(
        self,
        history: History,
        *,
        content: str | None = None,
        title: str | None = None,
        path: str | None = None,
        **where: Unpack[Where],
    ) -> Result:
        """Add `content`, or else a line for each action so far, to DEVLOG.md."""
        return self._perform(
            Devlog(history=history, content=content, title=title, path=path, **where)
        )

    def unfinished_slices(self, plan: str = "", **where: Unpack[Where]) -> Result:
        return self._perform(UnfinishedSlices(plan=as_text(plan), **where))

    def draw(self, pool: str, count: int, **where: Unpack[Where]) -> Result:
        """Draw the models of a fan-out from a pool."""
        return self._perform(Draw(pool=pool, count=count, **where))
