"""The methods of a task's `Step` that Squadron's steps compile to."""

from collections.abc import Mapping, Sequence
from typing import Literal, TypedDict, Unpack, get_args

from squadron_gen.agents.protocol import Permissions
from squadron_gen.common.action_kinds import ActionKind
from squadron_gen.common.values import ABSENT, Json, as_text, plain
from squadron_gen.lifecycle.documents.sources import key_of
from squadron_gen.lifecycle.git import commits
from squadron_gen.lifecycle.records import History, Review
from squadron_gen.lifecycle.reviews.verdicts import Verdict
from squadron_gen.runtime.actions.bookkeeping import (
    CommitWork,
    Devlog,
    DrawModels,
    ListItems,
)
from squadron_gen.runtime.actions.branches import CheckTasks, EnterBranch, Merge, Squash
from squadron_gen.runtime.actions.dispatches import Dispatch, DispatchContext, Phase
from squadron_gen.runtime.actions.reviews import (
    FindingsAddressed,
    MostSevere,
    ReviewAction,
)
from squadron_gen.runtime.actions.revisions import Revision
from squadron_gen.runtime.actions.summaries import Compact, Restore, Summarise
from squadron_gen.runtime.result import Result
from squadron_gen.runtime.task_context import Action, TaskContext
from squadron_gen.runtime.tools.declarations import Tool


class Where(TypedDict, total=False):
    cwd: str
    env: Mapping[str, str]
    timeout: float


class LifecycleStep:
    _context: TaskContext

    def _perform(self, action: Action) -> Result:
        raise NotImplementedError

    def _permitted(
        self, own: Permissions | None, up_to: Permissions | None
    ) -> Permissions | None:
        """`up_to`, unless the step or anything around it allows less."""
        if not up_to:
            return own
        granted = own or self._context.place.permissions or up_to
        return min(granted, up_to, key=get_args(Permissions).index)

    def _template_inputs(self, own: Mapping[str, Json] | None) -> dict[str, Json]:
        inputs: dict[str, Json] = plain(
            {**self._context.place.template_inputs, **(own or {})}
        )
        return inputs

    def dispatch(
        self,
        prompt: str = "",
        /,
        *,
        model: str | None = None,
        fallback: Sequence[str] | None = None,
        permissions: Permissions | None = None,
        up_to: Permissions | None = None,
        writes: Sequence[str] | None = None,
        feedback: Review | None = None,
        revise: bool = False,
        artifact: Literal["design", "tasks"] | None = None,
        slice: Json = "",
        next_review: str | None = None,
        review_inputs: Mapping[str, Json] | None = None,
        fragment: str | None = None,
        system: str | None = None,
        max_turns: int | None = None,
        allow_key_files: Sequence[str] = (),
        tools: Sequence[Tool] = (),
        schema: Json = None,
        needs: Sequence[str] = (),
        reads: Sequence[str] = (),
        input: Json = ABSENT,
        cwd: str | None = None,
        env: Mapping[str, str] | None = None,
        timeout: float = 1800,
    ) -> Result:
        """Send a prompt that continues the conversation, with the findings to fix.

        With no prompt it sends the latest phase's, or else asks for a first pass
        over what `next_review` will look at. To `revise` is to send only the findings.
        """
        notes = self._context.notes
        context = None if prompt or revise else notes.context
        if (
            feedback
            and notes.iteration == 1
            and next_review not in (None, feedback.template)
        ):
            feedback = None  # From before the loop, and about something else.
        brief = DispatchContext(
            context=context,
            feedback=feedback if notes.iteration or not context else None,
            next_review=next_review,
            review_inputs=self._template_inputs(review_inputs) if next_review else {},
            instructions=notes.instructions,
            fragment=fragment,
            seeds=notes.seeds,
        )
        dispatch = Dispatch(
            kind=ActionKind.DISPATCH,
            prompt=prompt,
            input=input,
            model=model,
            fallback=fallback,
            permissions=self._permitted(permissions, up_to),
            writes=writes,
            schema=schema,
            needs=needs,
            reads=reads,
            system=system,
            max_turns=max_turns,
            allow_key_files=allow_key_files,
            tools=tools,
            cwd=cwd,
            env=env or {},
            timeout=timeout,
            brief=brief,
        )
        if revise or artifact:
            dispatch = Revision(
                **vars(dispatch),
                needs_review=revise,
                artifact=artifact,
                slice=key_of(slice),
            )
        return self._perform(dispatch)

    def resolve(
        self,
        review: Review | None,
        *,
        prompt: str = "",
        model: str | None = None,
        permissions: Permissions | None = None,
        up_to: Permissions | None = None,
        commit: bool = False,
    ) -> Result:
        """Have an agent fix what a loop's last review left, and say so in its file."""
        notes = self._context.notes
        action = Revision(
            kind=ActionKind.DISPATCH,
            prompt=prompt,
            input=ABSENT,
            model=model,
            permissions=self._permitted(permissions, up_to),
            schema=None,
            cwd=None,
            env={},
            timeout=1800,
            brief=DispatchContext(
                feedback=review, instructions=notes.instructions, seeds=notes.seeds
            ),
            resolves=True,
            commit="chore: resolve the findings of the last review" if commit else None,
        )
        return self._perform(action)

    def phase(
        self,
        phase: int,
        slice: str = "",
        /,
        *,
        model: str | None = None,
        permissions: Permissions | None = None,
        up_to: Permissions | None = None,
        writes: Sequence[str] | None = None,
        plan: str | None = None,
        existing: Literal["create", "keep"] | None = None,
        feedback: Review | None = None,
        fragment: str | None = None,
        **where: Unpack[Where],
    ) -> Result:
        """Have an agent do one phase of a slice, and check that it wrote the document."""
        notes = self._context.notes
        brief = DispatchContext(
            # A review from before the loop was of some other phase's work.
            feedback=feedback if notes.iteration > 1 else None,
            instructions=notes.instructions,
            fragment=fragment,
            seeds=notes.seeds,
        )
        action = Phase(
            phase=phase,
            slice=key_of(slice),
            plan=plan,
            existing=existing if existing == "keep" else None,
            model=model,
            permissions=self._permitted(permissions, up_to),
            writes=writes,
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
        prompt: str = "",
        model: str | None = None,
        fallback: Sequence[str] | None = None,
        **where: Unpack[Where],
    ) -> Result:
        """Have a fresh, read-only agent review something, and write its review file."""
        own = {"slice": slice, "input": input, "against": against, "diff": diff}
        given = [*self._template_inputs(inputs).items(), *own.items(), ("files", files)]
        values = plain({name: value for name, value in given if as_text(value)})
        return self._perform(
            ReviewAction(
                template=template,
                inputs=values,
                judge=judge,
                prompt=prompt,
                model=model,
                fallback=fallback,
                **where,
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
        slice: Json = "",
        model: str | None = None,
        **where: Unpack[Where],
    ) -> Result:
        """Pass only if the review does, and what the round before left open is settled."""
        prior = prior if self._context.notes.iteration > 1 else None
        return self._perform(
            FindingsAddressed(
                fresh=fresh, prior=prior, slice=key_of(slice), model=model, **where
            )
        )

    def summary(
        self,
        history: History,
        *,
        template: str = "default",
        emit: Sequence[Json] = ("stdout",),
        restore: bool = False,
        inputs: Mapping[str, Json] | None = None,
        model: str | None = None,
        **where: Unpack[Where],
    ) -> Result:
        """Summarise the work so far, and send that to each of `emit`."""
        if restore:
            return self.restore(history, **where)
        action = Summarise(
            history=history,
            template=template,
            emit=emit,
            inputs=self._template_inputs(inputs),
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
        inputs: Mapping[str, Json] | None = None,
        model: str | None = None,
        **where: Unpack[Where],
    ) -> Result:
        """Replace the conversation with a summary of it."""
        return self._perform(
            Compact(
                history=history,
                instructions=instructions,
                inputs=self._template_inputs(inputs),
                model=model,
                **where,
            )
        )

    def commit(self, message: Json, /, **where: Unpack[Where]) -> Result:
        """Commit the working tree, less key files. A file that holds a secret fails it."""
        return self._perform(CommitWork(message=as_text(message), **where))

    def commit_phase(
        self,
        phase: int,
        slice: str = "",
        /,
        *,
        message: str | None = None,
        **where: Unpack[Where],
    ) -> Result:
        iteration = self._context.notes.iteration
        message = commits.phase_message(phase, key_of(slice), iteration, message)
        return self._perform(CommitWork(message=message, **where))

    def commit_round(self, loop: str, **where: Unpack[Where]) -> Result:
        message = commits.round_message(loop, self._context.notes.iteration)
        return self._perform(CommitWork(message=message, loop=loop, **where))

    def devlog(
        self,
        history: History,
        *,
        content: str | None = None,
        title: str | None = None,
        path: str | None = None,
        slice: Json = "",
        commit: bool | None = None,
        **where: Unpack[Where],
    ) -> Result:
        """Add `content`, or else a line for each action so far, to DEVLOG.md."""
        return self._perform(
            Devlog(
                history=history,
                content=content,
                title=title,
                path=path,
                slice=key_of(slice) or None,
                commit=commit,
                **where,
            )
        )

    def enter_branch(
        self,
        slice: Json,
        *,
        plan: str | None = None,
        when: str | None = None,
        **where: Unpack[Where],
    ) -> Result:
        """Switch to the slice's branch: a new one, or its old one brought up to date."""
        return self._perform(
            EnterBranch(slice=key_of(slice), plan=plan, when=when, **where)
        )

    def check_tasks(
        self, slice: Json, *, when: str | None = None, **where: Unpack[Where]
    ) -> Result:
        """See whether all the tasks are ticked on the slice's branch."""
        return self._perform(CheckTasks(slice=key_of(slice), when=when, **where))

    def merge_branch(self, slice: Json, **where: Unpack[Where]) -> Result:
        return self._perform(Merge(slice=key_of(slice), **where))

    def squash(self, kind: str, index: Json, **where: Unpack[Where]) -> Result:
        """Fold the newest commits of one planning document into one."""
        return self._perform(Squash(document=kind, index=key_of(index), **where))

    def items(self, source: str, *arguments: Json, **where: Unpack[Where]) -> Result:
        """List what an `each` works on."""
        texts = [as_text(argument) for argument in arguments]
        return self._perform(ListItems(name=source, arguments=texts, **where))

    def draw(self, pool: str, count: int, **where: Unpack[Where]) -> Result:
        """Draw the models of a fan-out from a pool."""
        return self._perform(DrawModels(pool=pool, count=count, **where))
