"""Put a question to an agent, for `spawn` and `dispatch`."""

import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, nullcontext
from dataclasses import dataclass, field, replace
from functools import cache, partial
from typing import TYPE_CHECKING, Literal

from squadron_gen.agents.failures import excerpt
from squadron_gen.agents.protocol import (
    AgentError,
    Allowance,
    Attachment,
    Permissions,
    Request,
    Turn,
    UsageLimit,
)
from squadron_gen.common.action_kinds import ActionKind
from squadron_gen.common.file_views import ON_DISK, FileView
from squadron_gen.common.key_files import KeyFiles
from squadron_gen.common.settings import get_setting
from squadron_gen.common.values import ABSENT, Json, as_text, compact_json, json_or_text
from squadron_gen.runtime.journal.help import CONVERSATION
from squadron_gen.runtime.journal.records import PendingCall
from squadron_gen.runtime.task.by_hand import WorkByHand
from squadron_gen.runtime.task.context import TaskContext
from squadron_gen.runtime.task.tools.declarations import Tool, preview_of
from squadron_gen.runtime.task.tools.environment import agent_environment
from squadron_gen.runtime.task.tools.toolbox import Toolbox
from squadron_gen.runtime.values.control_flow import Interrupted
from squadron_gen.runtime.values.environment import WRITING
from squadron_gen.runtime.values.result import COMPLETED, FAILED, Result

if TYPE_CHECKING:
    from squadron_gen.agents.calls import CheckedReply
    from squadron_gen.agents.models.routing import Route
    from squadron_gen.runtime.task.writes.guard import WriteGuard


@dataclass(frozen=True, kw_only=True)
class Question:

    kind: Literal[ActionKind.SPAWN, ActionKind.DISPATCH]
    prompt: str
    input: Json
    model: str | None
    permissions: Permissions | None
    schema: Json
    cwd: str | None
    env: Mapping[str, str]
    timeout: float
    # None leaves it to the pipeline. Like `retry`, it is no part of the fingerprint.
    fallback: Sequence[str] | None = None
    # The fields of the reply that later steps read. They are no part of it either.
    needs: Sequence[str] = ()
    reads: Sequence[str] = ()
    # The patterns of the step's own `writes`.
    writes: Sequence[str] | None = None
    network: Sequence[str] = ()
    # Asked for a review or a summary, so `permissions` is only the most that it gets.
    is_reader: bool = False
    # Where an agent program finds the project's standing instructions.
    project_files: FileView = ON_DISK
    # A review's prompt has the conventions already, as they were before the change.
    wants_conventions: bool = True
    agent: str | None = None
    agent_id: str | None = None
    thinking: str | None = None
    attachments: Sequence[Attachment] = ()
    options: Mapping[str, str] = field(default_factory=dict)
    system: str | None = None
    max_turns: int | None = None
    tools: Sequence[Tool] = ()
    allow_key_files: Sequence[str] = ()

    @property
    def task(self) -> str:
        """The prompt with its input."""
        data = as_text(self.input)
        return f"{self.prompt.rstrip()}\n\nInput:\n{data}" if data else self.prompt

    def _settings(self) -> dict[str, Json]:
        settings = {
            "agent": self.agent,
            "agentId": self.agent_id,
            "model": self.model,
            "thinking": self.thinking,
            "permissions": self.permissions,
            "cwd": self.cwd,
            "attachments": [
                {
                    "name": a.name,
                    "content": a.content,
                    "encoding": a.encoding,
                    "mime_type": a.mime_type,
                }
                for a in self.attachments
            ],
            "schema": self.schema,
            "system": self.system,
            "maxTurns": self.max_turns,
            "tools": [tool.fingerprint_data() for tool in self.tools],
            "allowKeyFiles": list(self.allow_key_files),
            "network": list(self.network),
        }
        return {
            **{key: value for key, value in settings.items() if value},
            **({} if self.writes is None else {"writes": [*self.writes]}),
            **self.options,
        }

    def fingerprint_data(self) -> list[Json]:
        return [self.kind, self.task, self._settings(), self.env]

    def preview(self, commands: Mapping[str, str]) -> dict[str, Json]:
        key = "task" if self.kind is ActionKind.SPAWN else "prompt"
        shown = self._settings() | (
            {"fallback": self.fallback} if self.fallback else {}
        )
        shown |= {"tools": [*map(preview_of, self.tools)]} if self.tools else {}
        return {self.kind.value: {key: self.task, **shown, "timeout": self.timeout}}

    def perform(self, context: TaskContext) -> Result:
        converses = self.kind is ActionKind.DISPATCH
        if work := WorkByHand.in_progress(context.progress):
            return self._finished_by_hand(work, converses=converses)
        answer = self.answer(context, self.route(context), converses=converses)
        if answer.passed_over:
            taken = excerpt(context.mask(compact_json(answer.output)), 200)
            context.warn(
                f"the reply holds {len(answer.passed_over) + 1} JSON values that "
                f"differ, and the output is {taken}"
                + ("" if self.schema else "; a `schema` would say which is meant")
            )
        return Result(
            COMPLETED,
            answer.output,
            stdout=answer.text.strip(),
            child_session_key=answer.session_key or ABSENT,
            model=answer.model or ABSENT,
            turn=answer.turn if converses else None,
        )

    def _finished_by_hand(self, work: WorkByHand, *, converses: bool) -> Result:
        """No output is made up, so a step that needs one stops."""
        turn = Turn("", self.task, work.output or work.summary) if converses else None
        if work.output is None:
            return Result(COMPLETED, turn=turn)
        return Result(COMPLETED, json_or_text(work.output), work.output, turn=turn)

    def _environment(self, context: TaskContext) -> dict[str, str]:
        """All that a route is chosen by. No agent is given the whole of it."""
        return context.step_env.with_dotenv(context.environment(self.env))

    def _own_variables(self, context: TaskContext) -> list[str]:
        """Those that the pipeline sets itself, and that hold no secret."""
        env = context.environment(self.env)
        names = {
            name for layer in (*context.step_env.layers, self.env) for name in layer
        }
        return sorted(name for name in names if context.mask(env[name]) == env[name])

    def route(self, context: TaskContext, otherwise: str | None = None) -> "Route":
        """`otherwise` is the model to use if not even the configuration names one."""
        # Imported here, so that a pipeline of commands does not pay for the agents.
        from squadron_gen.agents.models import routing

        step_env, env = context.step_env, self._environment(context)
        model, folder = step_env.model_override or self.model, step_env.folder()
        if self.kind is ActionKind.SPAWN:
            agent = self.agent or step_env.agent
            return routing.route_spawn(agent, model or None, env, folder)
        model = model or step_env.model or as_text(get_setting("model.default", folder))
        return routing.route_dispatch(model or otherwise, env, folder)

    def routes(self, context: TaskContext, first: "Route") -> list["Route"]:
        """`first`, and then those that may take over from it."""
        from squadron_gen.agents.models.routing import route_fallback

        step_env, env = context.step_env, self._environment(context)
        models = step_env.fallback if self.fallback is None else self.fallback
        agent = first.adapter if self.kind is ActionKind.SPAWN else None
        others = (route_fallback(agent, m, env, step_env.folder()) for m in models if m)
        return [first, *others]

    def granted(self, context: TaskContext) -> Permissions:
        if self.is_reader and context.step_env.permissions == "none":
            return "none"
        return self.permissions or context.step_env.permissions or "edit"

    def _toolbox(self, context: TaskContext) -> Toolbox:
        return Toolbox(
            self.tools, context, self.cwd, self.env, self.timeout, self.writes
        )

    def make_approved(self, context: TaskContext, call: PendingCall) -> Result:
        """Make the one tool call that the agent waits for."""
        context.calling()
        with self._at_work(context, guard := self._guard(context)):
            guard.calling()
            return self._toolbox(context).make_approved(call)

    def _guard(self, context: TaskContext) -> "WriteGuard":
        from squadron_gen.runtime.task.writes.bounds import bounds_of
        from squadron_gen.runtime.task.writes.guard import WriteGuard

        bounds = bounds_of(context.step_env, self.cwd, self.writes)
        folder, tools = context.folder(self.cwd), [tool.name for tool in self.tools]
        return WriteGuard(context, bounds, folder, self.granted(context), tools)

    @contextmanager
    def _at_work(self, context: TaskContext, guard: "WriteGuard") -> Iterator[None]:
        from squadron_gen.agents.models.dotenv_guard import (
            check_dotenv,
            watching_dotenv,
        )

        check_dotenv(homes := context.step_env.homes)
        watch = watching_dotenv(context.folder(self.cwd), homes, context.warn)
        try:
            with (
                watch
                if self.tools or self.granted(context) in WRITING
                else nullcontext()
            ), guard.watching(context.variables):
                yield
        except AgentError:
            if context.link.stop.is_set():
                raise Interrupted from None
            raise

    def answer(
        self,
        context: TaskContext,
        route: "Route",
        *,
        converses: bool = False,
        reply_format: Json = None,
    ) -> "CheckedReply":
        """Raises AgentError if the agent gives none."""
        from squadron_gen.agents.environment import (
            provider_variables,
            without_provider_keys,
        )
        from squadron_gen.agents.fallback import ask_with_fallback
        from squadron_gen.runtime.task.conventions import conventions_for
        from squadron_gen.runtime.task.model_limits import account_of, consult

        if self.network and self.granted(context) == "full":
            raise AgentError('"network" is for a sandbox, and this agent has "full"')
        output, toolbox = context.output("agent"), self._toolbox(context)
        guard = self._guard(context)

        def should_stop() -> bool:
            output.tick()
            return context.link.stop.is_set()

        def allowance() -> Allowance:
            return context.link.ledger.allowance(context.step_env.caps)

        conventions = cache(partial(conventions_for, context, self.cwd))
        request = Request(
            # A review or a summary quotes the project's files and diffs.
            prompt=context.mask(self.task) if self.is_reader else self.task,
            cwd=context.folder(self.cwd),
            env=agent_environment(context, self.env),
            timeout=context.seconds_left(self.timeout),
            permissions=self.granted(context),
            writes=guard.bounds,
            network=self.network,
            agent_id=self.agent_id or None,
            thinking=self.thinking,
            attachments=self.attachments,
            schema=self.schema,
            needs=self.needs,
            reads=self.reads,
            reply_format=reply_format,
            options=self.options,
            homes=context.step_env.homes,
            own_variables=self._own_variables(context),
            key_files=KeyFiles.load(context.folder(self.cwd), self.allow_key_files),
            project_files=self.project_files,
            conventions=conventions if self.wants_conventions else tuple,
            mask=context.mask,
            history=context.history if converses else (),
            progress=context.progress,
            system=self.system or None,
            max_turns=self.max_turns,
            allowance=allowance,
            spend=context.spend,
            log=output.write,
            record=guard.record,
            warn=context.warn,
            should_stop=should_stop,
        )

        def ask(route: "Route", request: Request) -> "CheckedReply":
            output.write(
                f"Asking {route.model or 'the default model'} through {route.adapter}"
            )
            context.asking(route.adapter, route.model)
            settings = provider_variables(route, self._environment(context))
            request = replace(request, provider_env=settings)
            account = account_of(route, settings)
            # A limit may be one model's alone, so a fallback is always tried.
            if route not in routes[1:] or route == routes[0]:
                limit = partial(_limit_on, account, context)
                request = replace(request, account_limit=limit)
            guard.asking(route.adapter)
            try:
                return consult(context, route, request, toolbox.start_clock)
            except UsageLimit as error:
                error.account = account
                raise

        with (
            closing(output),
            self._at_work(context, guard),
            toolbox.granting() as tools,
        ):
            # Only the first attempt continues where the step stopped.
            context.progress = None
            routes = self.routes(context, route)
            env = without_provider_keys(request.env, routes)
            request = replace(request, env=env, tools=tools)
            answer = ask_with_fallback(routes, request, ask)
            output.write(answer.text)
        return answer


def failure_of(error: AgentError) -> Result:
    """With the conversation, if the agent could go on with it."""
    notes = {CONVERSATION: error.progress} if error.progress else {}
    return Result(FAILED, error=str(error), notes=notes)


def _limit_on(account: str, context: TaskContext) -> UsageLimit | None:
    limit = context.link.limits.get(account)
    is_in_force = limit and limit.until > time.time()
    return UsageLimit(limit.cause, limit.until) if limit and is_in_force else None
