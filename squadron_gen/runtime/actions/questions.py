"""Put a question to an agent, for `spawn` and `dispatch`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, ClassVar, Literal

from squadron_gen.agents.protocol import AgentError, Attachment, Permissions, Request
from squadron_gen.config import get_setting
from squadron_gen.runtime.bench import Bench
from squadron_gen.runtime.result import COMPLETED, Result
from squadron_gen.runtime.signals import Interrupted
from squadron_gen.values import ABSENT, Json, as_text

if TYPE_CHECKING:
    from squadron_gen.agents.consult import Answer
    from squadron_gen.agents.routing import Route


@dataclass(frozen=True, kw_only=True)
class Question:
    calls_model: ClassVar[bool] = True

    kind: Literal["spawn", "dispatch"]
    prompt: str
    input: Json
    model: str | None
    permissions: Permissions | None
    schema: Json
    cwd: str | None
    env: Mapping[str, str]
    timeout: float
    agent: str | None = None
    agent_id: str | None = None
    thinking: str | None = None
    attachments: Sequence[Attachment] = ()
    options: Mapping[str, str] = field(default_factory=dict)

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
        }
        return {key: value for key, value in settings.items() if value} | dict(
            self.options
        )

    def fingerprint_data(self) -> Json:
        return [self.kind, self.task, self._settings(), self.env]

    def preview(self, commands: Mapping[str, str]) -> dict[str, Json]:
        key = "task" if self.kind == "spawn" else "prompt"
        return {
            self.kind: {key: self.task, **self._settings(), "timeout": self.timeout}
        }

    def perform(self, bench: Bench) -> Result:
        converses = self.kind == "dispatch"
        answer = self.answer(bench, self.route(bench), converses=converses)
        return Result(
            COMPLETED,
            answer.output,
            child_session_key=answer.session_key or ABSENT,
            turn=answer.turn if converses else None,
        )

    def _environment(self, bench: Bench) -> dict[str, str]:
        return bench.place.with_dotenv(bench.environment(self.env))

    def route(self, bench: Bench, otherwise: str | None = None) -> "Route":
        """`otherwise` is the model to use if not even the configuration names one."""
        # Imported here, so that a pipeline of commands does not pay for the agents.
        from squadron_gen.agents import routing

        place, env = bench.place, self._environment(bench)
        model, folder = place.model_override or self.model, place.folder()
        if self.kind == "spawn":
            agent = self.agent or place.agent
            return routing.route_spawn(agent, model or None, env, folder)
        model = model or place.model or as_text(get_setting("model.default", folder))
        return routing.route_dispatch(model or otherwise, env, folder)

    def answer(
        self,
        bench: Bench,
        route: "Route",
        *,
        converses: bool = False,
        reply_format: Json = None,
    ) -> "Answer":
        """Raises AgentError if the agent gives none."""
        from squadron_gen.runtime.hosted.metering import consult

        place = bench.place
        folder = bench.folder(self.cwd)
        env = self._environment(bench)
        transcript = bench.transcript("agent")

        def should_stop() -> bool:
            transcript.tick()
            return bench.link.stop.is_set()

        # Only the first attempt continues where the budget stopped the step.
        progress, bench.progress = bench.progress, None
        request = Request(
            prompt=self.task,
            cwd=folder,
            env=env,
            timeout=bench.seconds_left(self.timeout),
            permissions=self.permissions or place.permissions or "edit",
            agent_id=self.agent_id or None,
            thinking=self.thinking,
            attachments=self.attachments,
            schema=self.schema,
            reply_format=reply_format,
            options=self.options,
            history=bench.history if converses else (),
            progress=progress,
            allowance=bench.link.ledger.allowance,
            spend=bench.spend,
            log=transcript.write,
            should_stop=should_stop,
        )
        try:
            transcript.write(
                f"Asking {route.model or 'the default model'} through {route.adapter}"
            )
            answer = consult(bench, route, request)
            transcript.write(answer.text)
        except AgentError:
            if bench.link.stop.is_set():
                raise Interrupted from None
            raise
        finally:
            transcript.close()
        return answer
