"""The `codex` adapter: the Codex program.

It needs `codex` on PATH. Codex refuses a prompt of over 1,048,576 characters, and takes
a `system` of up to 120,000 bytes. Below `full`, the project's `AGENTS.md` counts
towards that.

Below `full` the agent has our tools, and under `edit` and `sandboxed` also its own
`apply_patch`. That is the one tool which could replace a whole file with a masked copy
of it, since our tools and Claude Code's refuse to do so. Under `full` it has its usual
tools, with no sandbox.

Below `full`, it takes all your settings and the project's but the servers, hooks,
`notify`, plugins, rules and sandbox.

Usage is counted after each model call. A spent budget ends the program just after its
next call starts, and that call is not counted.

With a subscription, the time at which a usage limit resets comes from Codex's message.
With an API key, the program waits by itself, within the step's `timeout`.
"""

import glob
import json
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import tzinfo
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from squadron_gen.agents import failures
from squadron_gen.agents.adapters.attachments import PDF, Media
from squadron_gen.agents.adapters.program import JsonLinesFile, content_text
from squadron_gen.agents.adapters.program_files import ProgramFiles
from squadron_gen.agents.adapters.program_sessions import (
    ProgramInterrupted,
    SessionGone,
    SessionProgram,
    ask_in_session,
)
from squadron_gen.agents.adapters.schema_limits import OPENAI, enforced_schema
from squadron_gen.agents.adapters.tool_bridge import SERVER
from squadron_gen.agents.failures import excerpt
from squadron_gen.agents.models.pricing import Tokens, find_price, usage_of
from squadron_gen.agents.models.program_settings import codex_home, codex_settings
from squadron_gen.agents.protocol import AgentError, AgentEvent, Reply, Request, Usage
from squadron_gen.common.values import (
    Json,
    JsonMap,
    dig,
    int_at,
    json_or_text,
    list_at,
    map_at,
    text_at,
)

# Below `full`. What its shell prints cannot be masked, and hiding git's settings from
# that shell breaks git, so our tools take its place.
_FEATURES_OFF = (
    *("shell_tool", "view_image", "image_generation", "browser_use", "computer_use"),
    *("multi_agent", "goals", "apps", "plugins", "hooks"),
    "skill_mcp_dependency_install",
)
_INSTRUCTIONS = ("AGENTS.md", "AGENTS.override.md")
# As much of them as it reads by itself.
_MOST_PROJECT_BYTES = 32_768
_REJECTED_PATCH = re.compile(r"^patch rejected: .*", re.MULTILINE)
_CHANGING = ("exec_command", "shell_command", "shell", "write", "edit")
_FAILED = re.compile(r"^(Process exited with code|Exit code:) [^0]", re.MULTILINE)
_TOKEN = "SQUADRON_MCP_TOKEN"
# Linux takes 128 KiB in one argument.
_MOST_INSTRUCTION_BYTES = 120_000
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
    """Blocked writes, exact calls and their tokens show only in the session's file."""

    adapter = "codex"
    # The session names a permission profile that lasted only for its step.
    opens_session = ("--sandbox=workspace-write", "resume")
    session_variables = ("CODEX_HOME",)
    answers_waiting_call = False
    keeps_system = True
    uses_our_tools = ("read-only", "edit", "sandboxed")

    def __post_init__(self) -> None:
        request = self.request
        self._home = request.cwd / codex_home(request.adapter_env)
        self._files = ProgramFiles(request)
        self._model = request.model or "Codex's default model"
        self._text: str | None = None
        self._ending: JsonMap | None = None
        self._record: JsonLinesFile | None = None
        self._total: Json = None
        self._wants_more = False
        # Whether the model's latest reply has ended, and been counted.
        self._is_billed = False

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
                self.note_repeats("shell", text_at(item, "command"), output)
            case "item.started", "mcp_tool_call":
                self.request.log(excerpt(text_at(item, "tool"), 200))
            case "item.completed", "mcp_tool_call":
                arguments, result = (
                    json.dumps(item.get(k)) for k in ("arguments", "result")
                )
                self.note_repeats(text_at(item, "tool"), arguments, result)
            case "turn.completed" | "turn.failed", _:
                self._ending = event
            case "error", _:
                self._on_retry(text_at(event, "message"))

    def poll(self) -> None:
        has_news = self._read_record()
        if self._is_billed and self._wants_more and not self.open_calls:
            if has_news and self.must_stop():
                raise ProgramInterrupted
        elif self._is_billed and not has_news and self.bridge.waiting:
            # The results of the calls before it have been written by now.
            raise ProgramInterrupted
        super().poll()

    def _options(self) -> list[str]:
        request = self.request
        options = ["exec", "--json", "--skip-git-repo-check", f"--cd={request.cwd}"]
        options += ["--config", 'approval_policy="never"']
        options += ["--disable", "unbounded_connection_retries"]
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
        if request.permissions == "full":
            options.append("--sandbox=danger-full-access")
        else:
            options += self._confinement()
        if added := self._added_instructions():
            quoted = self._instructions(added)
            options += ["--config", f"developer_instructions={quoted}"]
        if self.bridge.tools:
            self.env[_TOKEN] = self.bridge.token
            for key, value in self._server().items():
                options += [
                    "--config",
                    f"mcp_servers.{SERVER}.{key}={json.dumps(value)}",
                ]
        return options

    def _confinement(self) -> list[str]:
        """Of all its own tools, it keeps the one that applies a patch."""
        level = self.request.permissions
        features = [f"--disable={name}" for name in _FEATURES_OFF]
        # A user's rules can let a command out of the sandbox.
        options = ["--ignore-rules", *features]
        # It would follow an AGENTS.md that is a link to anywhere, so it gets ours.
        settings: JsonMap = {"notify": [], "project_doc_max_bytes": 0}
        if others := self._server_names(features):
            settings["mcp_servers"] = {name: {"enabled": False} for name in others}
        if level == "none":
            settings["web_search"] = "disabled"
        if level in ("none", "read-only"):
            options.append("--sandbox=read-only")
        else:
            settings["default_permissions"] = SERVER
            settings[f"permissions.{SERVER}.filesystem"] = self._patchable()
        for key, value in settings.items():
            options += ["--config", f"{key}={_inline(value)}"]
        return options

    def _server_names(self, features: Sequence[str]) -> list[str]:
        """The MCP servers that it would start, whichever of its settings name them."""
        name = self.request.agent_id
        profile = [f"--profile={name}"] if name else []
        finished = self.start([*profile, *features, "mcp", "list", "--json"])
        servers = json_or_text(finished.stdout)
        if finished.exit_code != 0 or not isinstance(servers, list):
            raise self.crashed(finished)
        return [text_at(each, "name") for each in servers]

    def _patchable(self) -> JsonMap:
        """What a patch may read and write. One that moves a key file would reveal it."""
        access: JsonMap = {":minimal": "read", ":workspace_roots": {".": "write"}}
        for path in self._files.hidden(self._files.cwd):
            if not path.is_symlink():
                access[glob.escape(str(path))] = "deny"
        return access

    def _server(self) -> JsonMap:
        return {
            "url": self.bridge.url,
            "bearer_token_env_var": _TOKEN,
            "required": True,
            "default_tools_approval_mode": "approve",
            "tool_timeout_sec": self.call_milliseconds // 1000,
            # Otherwise the model has to search for them, or call them from a script.
            "omit_tools_from": ["code_mode", "deferred"],
        }

    def _added_instructions(self) -> list[str]:
        texts = [self.request.system or ""]
        if self.request.permissions != "full":
            data = self._files.instructions(_INSTRUCTIONS).encode(errors="replace")
            texts.insert(0, data[:_MOST_PROJECT_BYTES].decode(errors="ignore"))
        return [text for text in texts if text]

    def _instructions(self, added: Sequence[str]) -> str:
        """As TOML, after the user's own, which the setting overrides."""
        own, profile = "", self.request.agent_id
        for name in ["config.toml", *([f"{profile}.config.toml"] if profile else [])]:
            settings = codex_settings(self._home / name)
            own = text_at(settings, "developer_instructions") or own
        text = "\n\n".join(filter(None, [own, *added]))
        # As JSON it is TOML too, but for this one character.
        quoted = json.dumps(text, ensure_ascii=False).replace("\x7f", "\\u007f")
        if len(data := quoted.encode(errors="replace")) > _MOST_INSTRUCTION_BYTES:
            raise AgentError(
                f"codex takes a system prompt of at most {_MOST_INSTRUCTION_BYTES:,} bytes"
            )
        return data.decode()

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
        """Take in what has been added, and say whether there was anything."""
        if self._record is None and self.session:
            found = self._home.glob(f"sessions/*/*/*/rollout-*-{self.session}.jsonl")
            self._record = next(map(JsonLinesFile, found), None)
        if self._record is None:
            return False
        before = self._record.size
        for entry in self._record.read():
            self._on_entry(entry.get("type"), map_at(entry, "payload"))
        return self._record.size > before

    def _on_entry(self, kind: Json, payload: JsonMap) -> None:
        match kind, payload.get("type"):
            case "turn_context", _:
                self._model = text_at(payload, "model") or self._model
            case "response_item", "message" if payload.get("role") == "assistant":
                self._wants_more = self._is_billed = False
                self.on_message(content_text(payload.get("content")))
            case "response_item", "function_call" | "custom_tool_call":
                self._is_billed = False
                self._on_call(payload)
            case "response_item", "function_call_output" | "custom_tool_call_output":
                self.worked = self._wants_more = True
                self._on_output(text_at(payload, "call_id"), payload.get("output"))
            # Each call is told twice: as it ends, and again after its tools have run.
            case "token_usage_record", _:
                self._spend(payload.get("thread_token_usage"), map_at(payload, "usage"))
            case "event_msg", "token_count":
                total = dig(payload, "info.total_token_usage")
                self._spend(total, map_at(payload, "info.last_token_usage"))

    def _on_call(self, call: JsonMap) -> None:
        name, space = text_at(call, "name"), text_at(call, "namespace")
        if bridged := space == f"mcp__{SERVER}":
            names = {
                tool.name.replace("-", "_"): tool.name for tool in self.bridge.tools
            }
            name = names.get(name, name)
        elif space not in ("", "functions"):
            name = f"{space}.{name}"
        arguments = text_at(call, "arguments")
        if "input" in call:
            arguments = json.dumps({"input": call["input"]}, ensure_ascii=False)
        self.on_call(text_at(call, "call_id"), name, arguments, bridged=bridged)

    def _on_output(self, key: str, output: Json) -> None:
        # A fork gives an output to the call that its parent was ended in.
        if key not in self.open_calls:
            return
        text, (call, bridged) = content_text(output), self.open_calls[key]
        refusal = self._refusal_in(call, text, bridged)
        if refusal:
            self.denied(refusal, is_change=True)
        is_error = bridged or bool(refusal or _FAILED.search(text))
        self.on_result(key, text, is_error=is_error)

    def _refusal_in(self, call: AgentEvent, output: str, bridged: bool) -> str | None:
        """The change that the step's permissions kept a call from making."""
        level = self.request.permissions
        if level == "full":
            return None
        if not bridged and (rejected := _REJECTED_PATCH.search(output)):
            return f"by its sandbox ({rejected[0]})"
        # In the sandbox it has our shell in place of its own.
        is_lacking = output.startswith("unsupported call:") and level != "sandboxed"
        if is_lacking and call.tool in _CHANGING:
            return f"{call.tool} {excerpt(call.text, 200)}"
        return None

    def _spend(self, total: Json, used: JsonMap) -> None:
        if not total or total == self._total:
            return
        self._total, self._is_billed = total, True
        self.work.progress.turns += 1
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
        error = _refusal(cause, _zone(self.request.adapter_env.get("TZ", "")))
        return failures.TransientError(str(error)) if "status: 429" in cause else error


def _inline(value: Json) -> str:
    """As TOML, on one line."""
    if not isinstance(value, dict):
        return json.dumps(value, ensure_ascii=False)
    pairs = (f"{_inline(key)}={_inline(item)}" for key, item in value.items())
    return f"{{{', '.join(pairs)}}}"


def _zone(name: str) -> tzinfo | None:
    with suppress(ZoneInfoNotFoundError, ValueError, OSError):
        return ZoneInfo(name.removeprefix(":"))
    return None


def _refusal(cause: str, zone: tzinfo | None = None) -> AgentError:
    """It gives a status only in words, and has words of its own for a 500."""
    found = re.search(r"status:? (\d{3})\b", cause)
    is_busy = re.search("high demand|at capacity", cause)
    status = int(found[1]) if found else 500 if is_busy else None
    return failures.program_failure(f"codex failed: {excerpt(cause)}", status, zone)
