"""The `claude-code` adapter: the Claude Code program, with its login or a key.

It needs `claude` on PATH, or the `claude-agent-sdk` package. If `ANTHROPIC_API_KEY` is
set, Claude Code bills that key in place of a subscription.

Under `read-only` the agent has its own Read, Grep and Glob, and under `edit` also Edit,
Write and NotebookEdit. Under `sandboxed` it has our tools in place of its own, and
reads none of its settings, since their hooks would run outside the sandbox. Under
`full` it has its usual tools, with the file, shell, web and MCP tools approved.

Settings that an administrator manages always apply. Under `none`, `read-only` and
`edit`, it also takes these from your settings and the project's:

- The model and the `deny` rules. An `ask` rule denies too.
- Your login, with `env` and `apiKeyHelper`, and the project's choice of provider.
- Agents, without their hooks.
- Each `CLAUDE.md` and rule from the top of the repository down to the step's folder.

Usage is counted after each model call, and a spent budget pauses the step before the
next one. Subagents are counted when the program ends.

The time at which a usage limit resets comes from the subscription, or from the error's
message. With an API key, the program does not pass on `retry-after`.
"""

import json
import os
import shlex
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from squadron_gen.agents import failures
from squadron_gen.agents.adapters.attachments import Media
from squadron_gen.agents.adapters.claude_code_hooks import ToolHooks
from squadron_gen.agents.adapters.claude_code_settings import (
    agents_plugin,
    confined_settings,
    instructions,
)
from squadron_gen.agents.adapters.program import content_text, unreported
from squadron_gen.agents.adapters.program_files import ProgramFiles
from squadron_gen.agents.adapters.program_sessions import (
    ProgramInterrupted,
    SessionGone,
    SessionProgram,
    ask_in_session,
)
from squadron_gen.agents.adapters.schema_limits import ANTHROPIC, enforced_schema
from squadron_gen.agents.adapters.tool_bridge import SERVER
from squadron_gen.agents.deadlines import TRIES_BEFORE_FALLBACK
from squadron_gen.agents.failures import excerpt
from squadron_gen.agents.models.pricing import Tokens, find_price, usage_of
from squadron_gen.agents.protocol import (
    AgentError,
    Allowance,
    Reply,
    Request,
    Usage,
    UsageLimit,
)
from squadron_gen.common.errors import suggest
from squadron_gen.common.values import (
    Json,
    JsonMap,
    as_text,
    dig,
    int_at,
    list_at,
    map_at,
    maps_at,
    number_at,
    text_at,
)

_READERS = "Read,Grep,Glob"
_WRITERS = "Edit,Write,NotebookEdit"
_CHANGING = {*_WRITERS.split(","), "Bash"}
# It reads no settings, since they can start hooks and servers.
_CONFINED = ["--strict-mcp-config", "--setting-sources=", "--permission-mode"]
_PERMISSIONS = {
    "none": [*_CONFINED, "dontAsk", "--tools="],
    "read-only": [*_CONFINED, "dontAsk", f"--tools={_READERS}"],
    "edit": [*_CONFINED, "acceptEdits", f"--tools={_READERS},{_WRITERS}"],
    # Ours are its only tools.
    "sandboxed": [
        *(*_CONFINED, "dontAsk", "--tools="),
        *("--restricted", "--disable-slash-commands"),
    ],
    # Not bypassPermissions, which is refused to root and so in most containers.
    "full": [
        "--permission-mode=acceptEdits",
        f"--allowedTools={_READERS},{_WRITERS},Bash,WebFetch,WebSearch",
    ],
}
# Each would have it read or run, outside the sandbox, what the agent can write inside.
_OFF_IN_SANDBOX = ("CLAUDE_MDS", "AUTO_MEMORY", "GIT_INSTRUCTIONS")
# Under these it is given the harmless part of its settings, and its CLAUDE.md files.
_GIVEN_SETTINGS = ("none", "read-only", "edit")
_BRIDGED = f"mcp__{SERVER}__"
# Left alone it would ask the model to go on, and give only the last piece as its reply.
_FAILURES = {"max_tokens": failures.TRUNCATED, "refusal": failures.REFUSAL}
# It asks for the reply as a tool's input, which has to be an object.
_SCHEMAS = replace(ANTHROPIC, object_root=True)
_KEYS = ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN")


def ask(request: Request) -> Reply:
    return ask_in_session(_ClaudeCode, request)


@dataclass
class _ClaudeCode(SessionProgram):
    adapter = "claude-code"
    opens_session = ("--resume",)
    session_variables = ("CLAUDE_CONFIG_DIR",)

    def __post_init__(self) -> None:
        self._meter = _Meter(self.request)
        self._gate = self.scratch / "gate"
        self._files = ProgramFiles(self.request)
        self._hooks = ToolHooks(self.request, self._files, self.scratch)
        self._held_back = False
        self._calls: dict[Json, JsonMap] = {}
        self._schema = enforced_schema(self.request, _SCHEMAS)
        self._result: JsonMap | None = None
        # When a subscription that is spent resets.
        self._resets_at: float | None = None
        self._said = ""
        self._replies: list[str] = []

    def run(self, prompt: str, media: Sequence[Media], parent: str | None) -> str:
        request = self.request
        arguments = ["--print", "--verbose", "--include-partial-messages"]
        arguments += ["--input-format=stream-json", "--output-format=stream-json"]
        arguments += _PERMISSIONS[request.permissions]
        if request.permissions == "sandboxed":
            self.env |= {f"CLAUDE_CODE_DISABLE_{name}": "1" for name in _OFF_IN_SANDBOX}
        if request.permissions != "full":
            self.env["CLAUDE_CODE_DISABLE_ATTACHMENTS"] = "1"
        arguments.append(f"--settings={self._settings()}")
        if self.bridge.tools:
            arguments += [f"--mcp-config={self._servers()}"]
            arguments += [f"--allowedTools=mcp__{SERVER}"]
        if text := self._system():
            (system := self.scratch / "system").write_text(text, "utf-8", "replace")
            arguments.append(f"--append-system-prompt-file={system}")
        if request.max_turns:
            arguments.append(f"--max-turns={self.work.turns_left}")
        if request.model:
            arguments.append(f"--model={request.model}")
        if request.agent_id:
            arguments.append(f"--agent={request.agent_id}")
        if request.agent_id and request.permissions in _GIVEN_SETTINGS:
            plugin = agents_plugin(request, self._files, self.scratch)
            arguments.append(f"--plugin-dir={plugin}")
        if self._schema:
            arguments.append(f"--json-schema={json.dumps(self._schema)}")
        if request.thinking == "off":
            self.env["MAX_THINKING_TOKENS"] = "0"
        elif request.thinking:
            arguments.append(f"--effort={request.thinking.replace('minimal', 'low')}")
        if parent:
            arguments += [f"--resume={parent}", "--fork-session"]
            # The step may have another agent or other tools than the last one had.
            arguments.append("--system-prompt-snapshot=off")
        # A leading slash would make the prompt one of the program's own commands.
        text = f" {prompt}" if prompt.startswith("/") else prompt
        blocks = [each.claude_block() for each in media]
        message = {"role": "user", "content": [*blocks, {"type": "text", "text": text}]}
        # Otherwise an @path in the prompt would bring that file with it.
        line = json.dumps({"type": "user", "message": message, "client_composed": True})
        try:
            finished = self.start(arguments, f"{line}\n")
        finally:
            self._meter.settle(self._result)
        if parent and "No conversation found" in finished.stderr:
            raise SessionGone
        if self._result is None:
            raise self.crashed(finished)
        return self._conclude(self._result)

    def on_event(self, event: JsonMap) -> None:
        self.session = text_at(event, "session_id") or self.session
        match event.get("type"), event.get("subtype"):
            case "result", _:
                self._result = event
            case "rate_limit_event", _:
                limit = map_at(event, "rate_limit_info")
                is_spent = limit.get("status") == "rejected"
                self._resets_at = number_at(limit, "resetsAt") if is_spent else None
            case "stream_event", _:
                self._meter.watch(map_at(event, "event"))
                # The user's settings can turn off every hook, and so ours.
                if self.bridge.waiting and dig(event, "event.type") == "message_start":
                    raise ProgramInterrupted
                reason = text_at(event, "event.delta.stop_reason")
                if failure := _FAILURES.get(reason):
                    raise AgentError(failure)
                self._said += text_at(event, "event.delta.text")
                if reason:
                    self.work.progress.turns += 1
                    self._replies += [self._said] if reason == "end_turn" else []
                    self._said = ""
            case "assistant" | "user", _:
                for block in maps_at(event, "message.content"):
                    self._on_block(block, event["type"])
            case "system", "init":
                self._check_agent(list(map(as_text, list_at(event, "agents"))))
                self._check_tools(list_at(event, "tools"))
            case "system", "api_retry":
                self._on_retry(event)
            case "system", "model_fallback":
                self.request.log(text_at(event, "content"))

    def poll(self) -> None:
        super().poll()
        self._hooks.poll()
        # This opens only while the hook is waiting at the other end.
        with suppress(OSError):
            gate = os.open(self._gate, os.O_WRONLY | os.O_NONBLOCK)
            with open(gate, "wb", buffering=0) as hook:
                self._held_back |= (
                    bool(self.bridge.waiting) or self.request.allowance().spent
                )
                hook.write(b"stop\n" if self._held_back else b"go\n")

    def _system(self) -> str:
        request = self.request
        texts = [request.system or ""]
        if request.permissions in _GIVEN_SETTINGS:
            texts.insert(0, instructions(request, self._files))
        return "\n\n".join(filter(None, texts))

    def _settings(self) -> Path:
        request, hooks = self.request, self._hooks.settings()
        if self.bridge.tools or request.allowance() != Allowance():
            hooks["PostToolBatch"] = self._pause_hook()
        settings: JsonMap = {"hooks": hooks}
        if request.permissions in _GIVEN_SETTINGS:
            settings |= confined_settings(request, self._files)
        (path := self.scratch / "settings.json").write_text(json.dumps(settings))
        return path

    def _servers(self) -> Path:
        server = {
            "type": "http",
            "url": self.bridge.url,
            "headers": {"Authorization": f"Bearer {self.bridge.token}"},
            "timeout": self.call_milliseconds,
            "alwaysLoad": True,
        }
        path = self.scratch / "mcp.json"
        path.write_text(json.dumps({"mcpServers": {SERVER: server}}))
        return path

    def _pause_hook(self) -> Json:
        """Makes it ask us, between its tools and its next model call."""
        os.mkfifo(self._gate)
        command = (
            f"read -r word <{shlex.quote(str(self._gate))}; "
            """[ "$word" != stop ] || echo '{"continue": false}'"""
        )
        return [{"hooks": [{"type": "command", "command": command}]}]

    def _check_agent(self, known: list[str]) -> None:
        """When its input is JSON, it passes over an agent that it does not have."""
        name = self.request.agent_id
        # A plugin's agent is listed as plugin:agent, and answers to either.
        if name and name not in {*known, *(each.rpartition(":")[2] for each in known)}:
            hint = suggest(name, known)
            raise AgentError(f'Claude Code has no agent called "{name}"; {hint}')

    def _check_tools(self, offered: Sequence[Json]) -> None:
        names = [tool.name for tool in self.bridge.tools]
        if missing := [name for name in names if _BRIDGED + name not in offered]:
            raise AgentError(
                f"Claude Code did not take the tools {', '.join(missing)}. Its "
                f"settings and its agent's `tools` must allow {_BRIDGED}*"
            )

    def _on_block(self, block: JsonMap, role: Json) -> None:
        if block.get("type") == "text" and role == "assistant":
            self.on_message(text_at(block, "text"))
        elif block.get("type") == "tool_use":
            self._calls[block["id"]] = block
            self.request.log(excerpt(_label(block), 200))
            name = text_at(block, "name")
            self.on_call(
                text_at(block, "id"),
                name.removeprefix(_BRIDGED),
                json.dumps(block.get("input"), ensure_ascii=False),
                bridged=name.startswith(_BRIDGED),
            )
        elif call := self._calls.pop(block.get("tool_use_id"), None):
            result, is_error = content_text(block.get("content")), bool(
                block.get("is_error")
            )
            self.on_result(text_at(call, "id"), result, is_error=is_error)
            if is_error and "No such tool" in result:
                # A call to a tool that was taken away is not among its own denials.
                self._refuse(call)
            self.note_repeats(
                text_at(call, "name"),
                json.dumps(call.get("input")),
                str(block.get("content")),
            )

    def _refuse(self, call: JsonMap) -> None:
        # In the sandbox it has ours in their place.
        is_replaced = self.request.permissions == "sandboxed"
        name = text_at(call, "name")
        # What a server's tool would have done is unknown, so it counts as a change.
        is_served = self.request.permissions == "full" and name.startswith("mcp__")
        is_change = is_served or (name in _CHANGING and not is_replaced)
        self.denied(_label(call), is_change=is_change)

    def _on_retry(self, event: JsonMap) -> None:
        status, attempt = event.get("error_status"), int_at(event, "attempt")
        answer = f"answered {status}" if status else "failed"
        fault = f"the model's server {answer}: {event.get('error')}"
        # It would retry a bad key for minutes. A login gets one chance to renew itself.
        has_key = any(map(self.request.adapter_env.get, _KEYS))
        if status in (401, 403) and (has_key or attempt > 1):
            raise AgentError(fault)
        if self.request.has_fallback and attempt >= TRIES_BEFORE_FALLBACK:
            raise failures.Unavailable(fault)
        self.deadline.last_fault = fault
        self.request.log(f"{fault}; trying again")

    def _conclude(self, result: JsonMap) -> str:
        for denial in maps_at(result, "permission_denials"):
            if text_at(denial, "tool_use_id") in self._hooks.corrected:
                continue
            self._refuse({"name": denial["tool_name"], "input": denial["tool_input"]})
        text = text_at(result, "result")
        if result.get("subtype") == "error_max_turns" and self.request.max_turns:
            raise AgentError(failures.too_many_turns(self.request.max_turns))
        if result.get("is_error"):
            errors = list_at(result, "errors") or [result["subtype"]]
            cause = text or "; ".join(map(as_text, errors))
            cut = result.get("api_error") == "unexpected_response"
            cut |= "lost mid-response" in cause
            lead = failures.CUT if cut else "claude-code failed"
            message = f"{lead}: {excerpt(cause)}"
            status = int_at(result, "api_error_status")
            if status == 429 and self._resets_at:
                raise UsageLimit(message, self._resets_at)
            raise failures.program_failure(message, status)
        if result.get("terminal_reason") == "hook_stopped":
            if self._held_back:
                raise ProgramInterrupted
            raise AgentError("one of Claude Code's hooks stopped it before its reply")
        if result.get("structured_output") is not None:
            return json.dumps(result["structured_output"], ensure_ascii=False)
        if self._schema and self._replies:
            # After prose it asks once more, and the second reply may only point back.
            return "\n\n".join(dict.fromkeys(self._replies))
        return text


def _label(call: JsonMap) -> str:
    subject = dig(call, "input.file_path") or dig(call, "input.command") or ""
    return f"{call['name']} {subject}".removeprefix(_BRIDGED).strip()


class _Meter:
    """Reports each call as it ends, and at last whatever else the program counted."""

    def __init__(self, request: Request) -> None:
        self._request = request
        self._model = ""
        self._open: JsonMap | None = None
        self._reported = Usage()

    def watch(self, event: JsonMap) -> None:
        if event["type"] == "message_start":
            self._close()
            self._model = text_at(event, "message.model")
            self._open = map_at(event, "message.usage")
        elif event["type"] == "message_delta" and self._open is not None:
            self._open |= {name: n for name, n in map_at(event, "usage").items() if n}
            self._close()

    def settle(self, result: Json) -> None:
        self._close()
        # Subagents' calls, and the program's own, show only here.
        if not (models := map_at(result, "model_usage_since_last_result")):
            if self._reported.unpriced:
                self._request.spend(Usage(unpriced=self._reported.unpriced))
            return
        total = Usage()
        for model, used in models.items():
            names = "input", "output", "cacheReadInput", "cacheCreationInput"
            tokens = Tokens.counted(used, *(f"{name}Tokens" for name in names))
            # For a model that it does not know, its figure is a guess.
            is_guess = dig(used, "costBasis") == "unknown"
            cost = None if is_guess else number_at(used, "costUSD")
            total += usage_of(tokens, model, find_price(model), cost)
        if (rest := unreported(total, self._reported)) != Usage():
            self._request.spend(rest)

    def _close(self) -> None:
        if self._open is None:
            return
        names = "input", "output", "cache_read_input", "cache_creation_input"
        tokens = Tokens.counted(self._open, *(f"{name}_tokens" for name in names))
        usage = usage_of(tokens, self._model, find_price(self._model))
        self._open = None
        self._reported += usage
        # The program may yet give a price that we lack.
        self._request.spend(replace(usage, unpriced=()))
