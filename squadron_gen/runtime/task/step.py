"""What a generated task is given: the means to run a command or ask an agent."""

import os
import time
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Literal, Self, TypedDict, Unpack, get_args

from squadron_gen.agents.protocol import (
    AccountLimit,
    AgentError,
    Attachment,
    NeedsPerson,
    OutOfBudget,
    OutOfQuota,
    Permissions,
    Usage,
)
from squadron_gen.common.action_kinds import ActionKind
from squadron_gen.common.editions import FIRST_EDITION
from squadron_gen.common.errors import UserError
from squadron_gen.common.processes import owned_by
from squadron_gen.common.values import ABSENT, Json, Piped, as_text, plain
from squadron_gen.lifecycle.documents import layout
from squadron_gen.lifecycle.documents.sources import key_of
from squadron_gen.lifecycle.git import commits
from squadron_gen.lifecycle.records import History, Review
from squadron_gen.lifecycle.reviews.verdicts import Verdict
from squadron_gen.runtime.journal.records import PendingCall, approved_in
from squadron_gen.runtime.task.agent import Question, failure_of
from squadron_gen.runtime.task.by_hand import WorkByHand
from squadron_gen.runtime.task.context import Action, TaskContext, process_mark
from squadron_gen.runtime.task.forge.checks import WaitForChecks
from squadron_gen.runtime.task.forge.discussion import PostComment, ReadIssue
from squadron_gen.runtime.task.forge.listing import ListIssues
from squadron_gen.runtime.task.forge.pull_requests import MergePullRequest, Propose
from squadron_gen.runtime.task.forge.token import guard_token
from squadron_gen.runtime.task.project.bookkeeping import (
    CommitWork,
    Devlog,
    DrawModels,
    ListItems,
)
from squadron_gen.runtime.task.project.dispatch import (
    Dispatch,
    DispatchContext,
    Phase,
    Revision,
)
from squadron_gen.runtime.task.project.git import CheckTasks, EnterBranch, Merge, Squash
from squadron_gen.runtime.task.project.review import (
    FindingsAddressed,
    MostSevere,
    ReviewAction,
)
from squadron_gen.runtime.task.project.summary import Compact, Restore, Summarise
from squadron_gen.runtime.task.python import PythonCall
from squadron_gen.runtime.task.shell import Command, Integer, Poll, Shell, Wait
from squadron_gen.runtime.task.tools.declarations import Tool
from squadron_gen.runtime.task.unshown_files import minding_unshown_files
from squadron_gen.runtime.task.untrusted import guard_untrusted
from squadron_gen.runtime.task.writes.activity import Activity, Call, at_work
from squadron_gen.runtime.task.writes.breaches import OutOfBounds
from squadron_gen.runtime.task.writes.targets import words_of
from squadron_gen.runtime.values.control_flow import Interrupted, StepFailed
from squadron_gen.runtime.values.forge import Posted
from squadron_gen.runtime.values.result import FAILED, Result, shorten
from squadron_gen.runtime.values.sandboxing import Sandboxing
from squadron_gen.runtime.values.text import Deferred, Placeholder, no_value

_ERROR_CHARACTERS = 8_000


class Where(TypedDict, total=False):
    cwd: str
    env: Mapping[str, str]
    timeout: float


class CoreStep:
    """What any task can do: run a command, wait, call Python, ask an agent or use a forge."""

    def __init__(self, context: TaskContext) -> None:
        self._context = context
        self._unset: list[str] = []

    def env(self, name: str) -> Json:
        """Return a variable of the process or the pipeline, or ABSENT if it is not set.

        Its value is not stored.
        """
        return self._context.read_env(name)

    def required(self, value: Json, written: str) -> Any:
        """Return a variable's value. If it is absent, the step fails before it runs."""
        if value is ABSENT:
            self._unset.append(written)
        return value

    def shell(
        self,
        command: str,
        /,
        *,
        shell: Shell | None = None,
        permissions: Literal["sandboxed"] | None = None,
        network: Sequence[str] = (),
        writes: Sequence[str] | None = None,
        stdin: Json = ABSENT,
        cwd: str | None = None,
        env: Mapping[str, str] | None = None,
        timeout: float = 300,
        **values: Json | Integer,
    ) -> Result:
        """Run the command of a `run` step. Each of `values` is a shell variable of that name.

        Bash stops at the first line, or stage of a pipe, that fails. With `shell="sh"`
        the command runs in /bin/sh, which does not.
        """
        action = Command(command, values, stdin, cwd, env or {}, timeout, shell)
        sandbox = self._sandboxing(permissions, network, writes, cwd, env)
        is_piped = isinstance(stdin, Piped)
        return self._perform(replace(action, is_piped=is_piped, sandbox=sandbox))

    def wait(self, duration: Json, /) -> Result:
        """Wait for a length of time, given in seconds or as text such as `30m`."""
        return self._perform(Wait(duration))

    def poll(
        self,
        command: str,
        /,
        *,
        every: Json = "1m",
        shell: Shell | None = None,
        permissions: Literal["sandboxed"] | None = None,
        network: Sequence[str] = (),
        writes: Sequence[str] | None = None,
        stdin: Json = ABSENT,
        cwd: str | None = None,
        env: Mapping[str, str] | None = None,
        timeout: float = 3600,
        **values: Json | Integer,
    ) -> Result:
        """Run a command as `shell` does, again and again, until it succeeds or times out."""
        poll = Poll(command, values, stdin, cwd, env or {}, timeout, shell, every=every)
        sandbox = self._sandboxing(permissions, network, writes, cwd, env)
        is_piped = isinstance(stdin, Piped)
        return self._perform(replace(poll, is_piped=is_piped, sandbox=sandbox))

    def python(
        self,
        call: str,
        /,
        *,
        args: Mapping[str, Json] | None = None,
        permissions: Literal["sandboxed"] | None = None,
        network: Sequence[str] = (),
        writes: Sequence[str] | None = None,
        cwd: str | None = None,
        env: Mapping[str, str] | None = None,
        timeout: float = 300,
    ) -> Result:
        """Call `package.module:function` in a child process. An absent argument is left out."""
        sandbox = self._sandboxing(permissions, network, writes, cwd, env)
        action = PythonCall(call, args or {}, cwd, env or {}, timeout, sandbox)
        return self._perform(action)

    def _sandboxing(
        self,
        permissions: Literal["sandboxed"] | None,
        network: Sequence[str],
        writes: Sequence[str] | None,
        cwd: str | None,
        env: Mapping[str, str] | None,
    ) -> Sandboxing | None:
        if permissions != "sandboxed":
            return None
        is_new = bool(network) or writes is not None
        return Sandboxing(
            network=network,
            writes=writes,
            step_cwd=cwd,
            own_variables=list(env or ()),
            is_fingerprinted=is_new or self._context.notes.edition != FIRST_EDITION,
        )

    def ask(
        self,
        task: str,
        /,
        *,
        agent: str | None = None,
        agent_id: str | None = None,
        model: str | None = None,
        fallback: Sequence[str] | None = None,
        thinking: str | None = None,
        runtime: str | None = None,
        mode: str | None = None,
        sandbox: str | None = None,
        permissions: Permissions | None = None,
        writes: Sequence[str] | None = None,
        network: Sequence[str] = (),
        attachments: Sequence[Attachment] = (),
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
        timeout: float = 600,
    ) -> Result:
        """Give an agent a task in a new conversation, as `spawn` does. It asks no person.

        `needs` lists the fields that the reply must have. `reads` lists other fields that
        later steps read if they are there.
        """
        options = {"runtime": runtime, "mode": mode, "sandbox": sandbox}
        question = Question(
            kind=ActionKind.SPAWN,
            prompt=task,
            input=input,
            model=model,
            fallback=fallback,
            permissions=permissions,
            writes=writes,
            network=network,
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
            agent=agent,
            agent_id=agent_id,
            thinking=thinking,
            attachments=attachments,
            options={name: value for name, value in options.items() if value},
        )
        return self._perform(question)

    def issue(
        self, number: Json, /, *, from_anyone: bool = False, **where: Unpack[Where]
    ) -> Result:
        """Read an issue or a pull request.

        What people without write access wrote is included only with `from_anyone`.
        """
        return self._perform(ReadIssue(number=number, from_anyone=from_anyone, **where))

    def issues(self, label: str, /, **where: Unpack[Where]) -> Result:
        """List the numbers of the open issues that have this label, oldest first."""
        return self._perform(ListIssues(label=label, **where))

    def pull_request(
        self,
        branch: str,
        /,
        *,
        title: str | Posted,
        body: str | Posted = "",
        base: str = "",
        draft: bool = False,
        labels: Json = (),
        **where: Unpack[Where],
    ) -> Result:
        """Commit the run's change, push it, and open or update the branch's pull request."""
        return self._perform(
            Propose(
                branch=branch,
                title=title,
                body=body,
                base=base,
                draft=draft,
                labels=labels if isinstance(labels, list | tuple) else [labels],
                **where,
            )
        )

    def wait_for_checks(
        self,
        pull_request: Json,
        /,
        *,
        every: Json = None,
        cwd: str | None = None,
        env: Mapping[str, str] | None = None,
        timeout: float = 3600,
    ) -> Result:
        """Wait until CI has finished with the pull request's commit.

        The step fails if a check fails, or if none has passed.
        """
        return self._perform(
            WaitForChecks(
                pull_request=pull_request,
                every=every,
                cwd=cwd,
                env=env or {},
                timeout=timeout,
            )
        )

    def merge_pull_request(
        self, pull_request: Json, /, **where: Unpack[Where]
    ) -> Result:
        """Merge a pull request, unless its head is no longer the commit that was pushed."""
        return self._perform(MergePullRequest(pull_request=pull_request, **where))

    def comment(
        self,
        body: str | Posted,
        /,
        *,
        number: Json = ABSENT,
        pull_request: Json = ABSENT,
        **where: Unpack[Where],
    ) -> Result:
        """Post a comment on an issue or a pull request. A retry does not post it again."""
        return self._perform(
            PostComment(body=body, number=number, pull_request=pull_request, **where)
        )

    def _perform(self, action: Action) -> Result:
        context = self._context
        if context.link.stop.is_set():
            raise Interrupted
        result = context.attempt(
            lambda: _finish(self._carry_out(action), action.kind, context)
        )
        if result.status == FAILED:
            raise StepFailed(result)
        return result

    def _carry_out(self, action: Action) -> Result:
        context = self._context
        approved = approved_in(context.progress)
        try:
            self._check_variables(action)
            action = context.prepare(action)
            if forge := context.step_env.forge:
                action = guard_token(forge, context, action)
            if context.step_env.has_untrusted_text:
                guard_untrusted(context, action)
            minding: AbstractContextManager[None] = nullcontext()
            if context.step_env.exposures:
                minding = minding_unshown_files(
                    context, action, is_confirmed_call=bool(approved)
                )
            with (
                minding,
                owned_by(process_mark(context.notes.run_id, context.address)),
            ):
                if approved and isinstance(action, Question):
                    return action.make_approved(context, approved)
                with _made_known(action, context):
                    progress = context.progress
                    if progress and (work := WorkByHand.in_progress(progress)):
                        work.accept(action, context)
                    return action.perform(context)
        except (OutOfBudget, NeedsPerson) as pause:
            raise Unfinished.of(pause, context) from None
        except OutOfBounds as breach:
            return breach.result
        except AgentError as error:
            return failure_of(error)
        except (UserError, OSError, ValueError) as error:
            return Result(FAILED, error=str(error))
        except Interrupted:
            raise
        except Exception as error:  # noqa: BLE001 (its text has to be masked too)
            return Result(FAILED, error=f"{type(error).__name__}: {error}")

    def _check_variables(self, action: Action) -> None:
        context = self._context
        own = getattr(action, "env", {})
        if unset := [*self._unset, *_unset_in_layers(context, own)]:
            # A secret that is not set has a message of its own.
            context.environment({})
            errors = (no_value(written) for written in dict.fromkeys(unset))
            raise UserError("\n".join(errors))


class Step(CoreStep):
    """What a task uses to do its work. It can be pickled, and needs nothing from the flow.

    The methods here are for Squadron's steps. The others are in `CoreStep`.
    """

    def _permitted(
        self, own: Permissions | None, up_to: Permissions | None
    ) -> Permissions | None:
        """`up_to`, unless the step or anything around it allows less."""
        if not up_to:
            return own
        granted = own or self._context.step_env.permissions or up_to
        return min(granted, up_to, key=get_args(Permissions).index)

    def _template_inputs(self, own: Mapping[str, Json] | None) -> dict[str, Json]:
        inputs: dict[str, Json] = plain(
            {**self._context.step_env.template_inputs, **(own or {})}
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
        network: Sequence[str] = (),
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

        With no prompt, it sends the prompt of the latest phase. If there was no phase, it
        asks the agent to improve what `next_review` will look at. With `revise`, it sends
        only the findings.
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
            network=network,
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
        """Have an agent fix what a loop's last review found, and note that in the review's file."""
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
        network: Sequence[str] = (),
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
            network=network,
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
        """Take the worse of two verdicts."""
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
        """Pass only if the review passes, and the findings of earlier rounds have been fixed."""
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
        """Give the latest summary to the next dispatch."""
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
        """Commit the run's work, except key files. The step fails if a file holds a secret."""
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
        """Commit the work of a phase."""
        iteration = self._context.notes.iteration
        message = commits.phase_message(phase, key_of(slice), iteration, message)
        return self._perform(CommitWork(message=message, **where))

    def commit_round(self, loop: str, **where: Unpack[Where]) -> Result:
        """Commit the work of one round of a loop."""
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
        """Switch to the slice's branch. It is made if it is new, and updated otherwise."""
        return self._perform(
            EnterBranch(slice=key_of(slice), plan=plan, when=when, **where)
        )

    def check_tasks(
        self, slice: Json, *, when: str | None = None, **where: Unpack[Where]
    ) -> Result:
        """See whether all the tasks are ticked on the slice's branch."""
        return self._perform(CheckTasks(slice=key_of(slice), when=when, **where))

    def merge_branch(self, slice: Json, **where: Unpack[Where]) -> Result:
        """Merge the slice's branch into its target, such as main."""
        return self._perform(Merge(slice=key_of(slice), **where))

    def squash(self, kind: str, index: Json, **where: Unpack[Where]) -> Result:
        """Squash the newest commits of one planning document into one commit."""
        return self._perform(Squash(document=kind, index=key_of(index), **where))

    def items(self, source: str, *arguments: Json, **where: Unpack[Where]) -> Result:
        """List the items that an `each` works on."""
        texts = [as_text(argument) for argument in arguments]
        return self._perform(ListItems(name=source, arguments=texts, **where))

    def draw(self, pool: str, count: int, **where: Unpack[Where]) -> Result:
        """Draw the models of a fan-out from a pool."""
        return self._perform(DrawModels(pool=pool, count=count, **where))


def _unset_in_layers(context: TaskContext, own: Collection[str]) -> Iterator[str]:
    """The references to unset variables in the `env` of the pipeline and its containers."""
    wanted: set[str] = {name for layer in context.step_env.layers for name in layer}
    wanted -= {*own}
    # The references that no layer has answered yet, with their variables.
    open_references: dict[str, str] = {}
    for layer in reversed(context.step_env.layers):
        used = layer.keys() & {*wanted, *open_references.values()}
        wanted -= used
        open_references = {r: v for r, v in open_references.items() if v not in used}
        for value in (layer[name] for name in sorted(used)):
            open_references |= value.variables if isinstance(value, Deferred) else {}
    for written, name in open_references.items():
        if name not in os.environ and name not in context.secret_values:
            yield written


def _made_known(action: Action, context: TaskContext) -> AbstractContextManager[None]:
    """So that an agent beside this step is not blamed for what the step writes."""
    if isinstance(action, Wait | Question):
        return nullcontext()
    folder = context.step_env.folder(action.cwd)
    script = action.script if isinstance(action, Command) else ""
    activity = Activity(
        context.execution, folder, [Call(folder, partial(words_of, script))]
    )
    if not isinstance(action, Command | PythonCall):
        # One of Squadron's own steps.
        activity.may_write = _is_document
    return at_work(activity)


def _is_document(path: Path) -> bool:
    return path.name == layout.DEVLOG or f"/{layout.USER}/" in path.as_posix()


class Unfinished(Exception):
    """The budget, a `call` or a `limit` stopped a step, which can go on from `progress`."""

    def __init__(
        self,
        usage: Usage,
        progress: Json,
        call: PendingCall | None,
        failures: int,
        limit: AccountLimit | None,
    ) -> None:
        super().__init__(usage, progress, call, failures, limit)
        self.usage, self.progress = usage, progress
        self.call, self.failures, self.limit = call, failures, limit

    @classmethod
    def of(cls, pause: OutOfBudget | NeedsPerson, context: TaskContext) -> Self:
        call = pause.question if isinstance(pause, NeedsPerson) else None
        progress = context.mask(pause.progress)
        limit = pause.limit if isinstance(pause, OutOfQuota) else None
        if limit:
            limit = replace(limit, cause=context.mask(limit.cause))
        return cls(context.usage, progress, call, context.attempts - 1, limit)

    def __str__(self) -> str:
        if self.call:
            return f'the call of "{self.call["tool"]}" waits for a person'
        if self.limit:
            return f"a usage limit is reached: {self.limit.cause}"
        return "the budget is spent"

    def __repr__(self) -> str:
        return str(self)


def _finish(result: Result, kind: ActionKind, context: TaskContext) -> Result:
    """Masked before it is returned, so that live and replayed values agree."""
    masked = context.mask_result(result, kind)
    return replace(
        masked,
        error=masked.error and shorten(masked.error, _ERROR_CHARACTERS),
        usage=context.usage,
        duration=round((time.time() - context.began) * 1000),
    )


class _Asked(Exception):
    def __init__(self, action: Action) -> None:
        super().__init__()
        self.action = action


class _Probe(Step):
    def __init__(self, context: TaskContext, *, reveal: bool) -> None:
        super().__init__(context)
        self._reveal = reveal

    def env(self, name: str) -> Json:
        return super().env(name) if self._reveal else Placeholder(f"${{env.{name}}}")

    def _perform(self, action: Action) -> Result:
        raise _Asked(action)


def action_of(
    function: Callable[..., Result],
    context: TaskContext,
    arguments: Mapping[str, Json],
    *,
    reveal: bool = False,
) -> Action:
    """What a task would do, without doing it. Variables are read only with `reveal`."""
    try:
        function(_Probe(context, reveal=reveal), **arguments)
    except _Asked as asked:
        return asked.action
    raise TypeError(f"{function.__name__} must call a method of its step")
