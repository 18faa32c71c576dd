"""The `codex` adapter: the Codex program."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from squadron_gen.agents import failures
from squadron_gen.agents.adapters.attachments import PDF, Media
from squadron_gen.agents.adapters.program import (
    JsonLinesFile,
    SessionGone,
    SessionProgram,
    ask_in_session,
)
from squadron_gen.agents.adapters.schema_limits import OPENAI, enforced_schema
from squadron_gen.agents.failures import excerpt
from squadron_gen.agents.models.pricing import Tokens, find_price, usage_of
from squadron_gen.agents.protocol import AgentError, OutOfBudget, Reply, Request, Usage
from squadron_gen.common.values import (
    Json,
    JsonMap,
    dig,
    int_at,
    list_at,
    map_at,
    text_at,
)

_TOOL_FEATURES = (
    "shell_tool",
    "multi_agent",
    "apps",
    "plugins",
    "goals",
    "view_image",
    "image_generation",
)
# A user's rules can let a command out of the sandbox, so only `full` keeps them.
_PERMISSIONS = {
    "none": [
        *("--sandbox=read-only", "--ignore-rules"),
        *("--config", 'web_search="disabled"'),
        *(f"--disable={name}" for name in _TOOL_FEATURES),
    ],
    "read-only": ["--sandbox=read-only", "--ignore-rules"],
    "edit": ["--sandbox=workspace-write", "--ignore-rules"],
    "full": ["--sandbox=danger-full-access"],
}
# How a blocked write ends its line, for a patch, on Linux and on macOS.
_BLOCKED = re.compile(
    r"^(patch rejected: .*|.*[:\]] (Read-only file system|[Oo]peration not permitted)"
    r"(: .*)?)$",
    re.MULTILINE,
)
_GONE = re.compile("no rollout found|missing source rollout")
_FAILURES = {
    "reason: max_output_tokens": failures.TRUNCATED,
    "reason: content_filter": failures.REFUSAL,
    "stream closed before": failures.CUT,
}


def ask(request: Request) -> Reply:
    return ask_in_session(_Codex, request)


@dataclass
class _Codex(SessionProgram):
    """Blocked writes and each call's tokens show only in the session's own file."""

    adapter = "codex"

    def __post_init__(self) -> None:
        request = self.request
        home = Path(request.env.get("HOME") or Path.home(), ".codex")
        self._home = request.cwd / (request.env.get("CODEX_HOME") or home)
        self._model = request.model or "Codex's default model"
        self._text: str | None = None
        self._ending: JsonMap | None = None
        self._record: JsonLinesFile | None = None
        self._total: Json = None
        self._wants_more = False

    def run(self, prompt: str, media: Sequence[Media], parent: str | None) -> str:
        arguments = self._options() + (["fork", parent] if parent else [])
        if wanted := enforced_schema(self.request, OPENAI):
            (schema := self.scratch / "reply.json").write_text(json.dumps(wanted))
            arguments.insert(1, f"--output-schema={schema}")
        for number, each in enumerate(media):
            if each.mime_type == PDF:
                raise AgentError(f'codex cannot take a PDF such as "{each.name}"')
            arguments.append(f"--image={each.save(self.scratch, number)}")
        try:
            finished = self.start([*arguments, "--", "-"], prompt)
        finally:
            self._read_record()
        if parent and _GONE.search(finished.stderr):
            raise SessionGone
        if cause := text_at(self._ending, "error.message"):
            raise self._failure(cause)
        if self._ending is None or finished.exit_code != 0:
            raise self.crashed(finished)
        if self._record is None:
            raise AgentError(
                f"codex left no record of its session in {self._home}, so what it "
                "spent and what it was refused are unknown"
            )
        if self._text is None and self.worked:
            raise AgentError("codex ended without a reply")
        return self._text or ""

    def on_event(self, event: JsonMap) -> None:
        item = map_at(event, "item")
        match event.get("type"), item.get("type"):
            case "thread.started", _:
                self.session = text_at(event, "thread_id")
            case "item.completed", "agent_message":
                self._text = text_at(item, "text")
            case "item.started", "command_execution" | "file_change":
                paths = " ".join(text_at(c, "path") for c in list_at(item, "changes"))
                label = text_at(item, "command") or f"edit {paths}"
                self.request.log(excerpt(label, 200))
            case "item.completed", "command_execution":
                output = text_at(item, "aggregated_output")
                self.on_result("shell", text_at(item, "command"), output)
            case "turn.completed" | "turn.failed", _:
                self._ending = event
            case "error", _:
                self._on_retry(text_at(event, "message"))

    def poll(self) -> None:
        billed = self._read_record()
        if billed and self._wants_more and self.request.allowance().spent:
            raise OutOfBudget

    def _options(self) -> list[str]:
        request = self.request
        options = ["exec", "--json", "--skip-git-repo-check", f"--cd={request.cwd}"]
        options += ["--config", 'approval_policy="never"']
        options += ["--disable", "unbounded_connection_retries"]
        options += _PERMISSIONS[request.permissions]
        if request.model:
            options.append(f"--model={request.model}")
        if request.thinking:
            effort = json.dumps(request.thinking.replace("off", "none"))
            options += ["--config", f"model_reasoning_effort={effort}"]
        if name := request.agent_id:
            # It would pass over a profile that does not exist.
            if not (path := self._home / f"{name}.config.toml").is_file():
                raise AgentError(f'Codex has no profile "{name}": {path} is missing')
            options.append(f"--profile={name}")
        return options

    def _on_retry(self, message: str) -> None:
        cause = re.sub(r"^Reconnecting\.\.\. \S+ \((.*)\)$", r"\1", message)
        if re.search(r"status 40[13]\b", cause) or "Incomplete response" in cause:
            raise self._failure(cause)
        # Each of these notices follows several requests.
        why = _refusal(cause)
        if self.request.has_fallback and isinstance(why, failures.Unavailable):
            raise why
        self.deadline.last_fault = cause
        self.request.log(excerpt(message))

    def _read_record(self) -> bool:
        """Take in what has been added, and say whether a call was paid for."""
        if self._record is None and self.session:
            found = self._home.glob(f"sessions/*/*/*/rollout-*-{self.session}.jsonl")
            self._record = next(map(JsonLinesFile, found), None)
        if self._record is None:
            return False
        before = self._total
        for entry in self._record.read():
            self._on_entry(entry.get("type"), map_at(entry, "payload"))
        return self._total != before

    def _on_entry(self, kind: Json, payload: JsonMap) -> None:
        match kind, payload.get("type"):
            case "turn_context", _:
                self._model = text_at(payload, "model") or self._model
            case "response_item", "message":
                self._wants_more = False
            case "response_item", "function_call_output" | "custom_tool_call_output":
                self.worked = self._wants_more = True
                blocked = _BLOCKED.search(str(payload.get("output")))
                if blocked and self.request.permissions != "full":
                    self.refused.append(f"by its sandbox ({blocked[0]})")
            case "event_msg", "token_count":
                total = dig(payload, "info.total_token_usage")
                if total and total != self._total:
                    self._total = total
                    self._spend(map_at(payload, "info.last_token_usage"))

    def _spend(self, used: JsonMap) -> None:
        read = int_at(used, "cached_input_tokens")
        written = int_at(used, "cache_write_input_tokens")
        fresh = int_at(used, "input_tokens") - read - written
        tokens = Tokens(fresh, int_at(used, "output_tokens"), read, written)
        self.request.spend(usage_of(tokens, self._model, find_price(self._model)))

    def _failure(self, cause: str) -> AgentError:
        for words, failure in _FAILURES.items():
            if words in cause:
                # It counts no tokens for a reply that did not finish.
                self.request.spend(Usage(unpriced=(self._model,)))
                return AgentError(failure)
        # It retries a server's errors itself, but not a rate limit.
        error = _refusal(cause)
        return failures.TransientError(str(error)) if "status: 429" in cause else error


def _refusal(cause: str) -> AgentError:
    """It gives a status only in words, and has words of its own for a 500."""
    found = re.search(r"status:? (\d{3})\b", cause)
    is_busy = re.search("high demand|at capacity", cause)
    status = int(found[1]) if found else 500 if is_busy else None
    return failures.program_failure(f"codex failed: {excerpt(cause)}", status)
