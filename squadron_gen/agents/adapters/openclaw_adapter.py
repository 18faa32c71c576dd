"""The `openclaw` adapter: one embedded turn of OpenClaw, or a turn on its gateway.

It needs `openclaw` on PATH. Under `read-only` and `edit` the agent has our tools, and
takes all your settings but `tools`, `mcp` and `hooks`. Under `full` it has all the
tools that your settings allow.

Usage is counted when the turn ends, and a spent budget pauses the step before the next
turn. The time at which a usage limit resets comes from the error's message. OpenClaw
keeps no session, so after that wait it starts the task again, and is told that files
may have changed.

To use a running gateway, set `OPENCLAW_URL` and `OPENCLAW_TOKEN`, or `CLAWD_URL` and
`CLAWD_TOKEN`. The `openclaw` program is still needed, as the client. Each step gets a
new session, in the mode `full`.

The gateway's tools, servers and environment are its own. A step's `env` does not reach
them, and key files cannot be hidden from them. So a step that uses a gateway needs
`permissions: full`, and a review cannot use one.

A gateway adds files such as `SOUL.md` to any folder that it works in, unless its
settings have `agents.defaults.skipBootstrap: true`. So a step's `cwd` is used only if
the gateway is on this machine and has that setting. Any other gateway works in its
agent's workspace, and the step's log says so.
"""

import json
import math
import os
import re
import tempfile
import uuid
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from urllib.parse import urlsplit

from squadron_gen.agents import failures
from squadron_gen.agents.adapters.attachments import split_attachments
from squadron_gen.agents.adapters.openclaw_transcript import SessionStore, events_of
from squadron_gen.agents.adapters.program import (
    AgentProgram,
    unreported,
    with_transcript,
)
from squadron_gen.agents.adapters.program_files import ProgramFiles
from squadron_gen.agents.adapters.tool_bridge import (
    SERVER,
    ToolBridge,
    file_and_shell_tools,
)
from squadron_gen.agents.deadlines import Deadline
from squadron_gen.agents.failures import excerpt
from squadron_gen.agents.models.pricing import Tokens, find_price, usage_of
from squadron_gen.agents.models.program_settings import openclaw_settings_file
from squadron_gen.agents.protocol import AgentError, AgentEvent, Reply, Request, Usage
from squadron_gen.agents.tools.built_in import ToolFolder
from squadron_gen.common.values import (
    Json,
    JsonMap,
    as_text,
    dig,
    json_or_text,
    list_at,
    map_at,
    maps_at,
    number_at,
    text_at,
)

_BRIDGED = f"{SERVER}__"
_WRITERS = ("write", "edit", "apply_patch")
_SHELLS = ("exec", "process", "shell")
# Below `full` these are emptied of what the user's settings have in them.
_REPLACED = ("tools", "mcp", "hooks")
_INSTRUCTIONS = ("AGENTS.md", "SOUL.md", "IDENTITY.md", "USER.md", "MEMORY.md")
_SERVER_MILLISECONDS = 120_000
_MOST_MESSAGES = 100_000
_FAILURES = {"content_filter": failures.REFUSAL, "finish_reason": failures.CUT}


def ask(request: Request) -> Reply:
    prompt, media = split_attachments(request)
    if media:
        raise AgentError(f'openclaw takes only text, not "{media[0].name}"')
    # An embedded turn keeps no session, so every turn is told the conversation.
    prompt = with_transcript(request.history, prompt)
    if request.project_files.has_differences:
        # By itself it could read them only from the disk.
        own = ProgramFiles(request).instructions(_INSTRUCTIONS)
        prompt = f"{own}\n\n{prompt}".lstrip()
    request.record(AgentEvent("prompt", prompt))
    with tempfile.TemporaryDirectory(prefix="squadron-") as scratch:
        turn = _OpenClaw(request, Deadline(request), Path(scratch))
        if url := _gateway("URL", request):
            return turn.on_gateway(prompt, url)
        return turn.embedded(prompt)


def _gateway(name: str, request: Request) -> str | None:
    env = request.adapter_env
    return env.get(f"OPENCLAW_{name}") or env.get(f"CLAWD_{name}")


@dataclass
class _OpenClaw(AgentProgram):
    adapter = "openclaw"

    def __post_init__(self) -> None:
        self._store = SessionStore(self.scratch / "state")
        self._reported = Usage()
        self._has_transcript = False
        self._refused: list[str] = []
        # Its own tools can neither hide key files nor mask a secret, so it has ours.
        folder = ToolFolder(self.request, self.deadline.seconds_left)
        is_lent = self.request.permissions in ("read-only", "edit")
        tools = [*file_and_shell_tools(folder, self._refused.append)] if is_lent else []
        # Its session has the calls, so the bridge need not record them.
        self._bridge = ToolBridge(tools, lambda _: None, answers_waiting_call=True)

    @property
    def start_folder(self) -> Path:
        """It would load the `.env` of the folder that it starts in."""
        return self.scratch

    def poll(self) -> None:
        self._bridge.poll()
        for message in self._store.read():
            if dig(used := message.get("usage"), "totalTokens"):
                usage = _usage(message, number_at(used, "cost.total"))
                self._reported += usage
                self.request.spend(usage)
            self._record(message)

    def embedded(self, prompt: str) -> Reply:
        (state := self.scratch / "state").mkdir()
        arguments = ["exec", "--message-file=-", f"--cwd={self.request.cwd}"]
        with self._bridge.serving():
            arguments += [f"--config={self._settings()}", f"--state-dir={state}"]
            try:
                result = self._ask(arguments, prompt)
            finally:
                self.poll()
        if self._bridge.tools and not self._bridge.was_listed and result.get("ok"):
            raise AgentError(
                "OpenClaw did not take the file tools. Its agent's `tools` must allow "
                f"{_BRIDGED}*"
            )
        return self._conclude(result, result, result, text_at(result, "sessionId"))

    def on_gateway(self, prompt: str, url: str) -> Reply:
        request = self.request
        if request.permissions != "full":
            raise AgentError(
                "an OpenClaw gateway keeps its own tools and can read key files, so it "
                f"cannot be held to `permissions: {request.permissions}`; unset "
                "OPENCLAW_URL to run OpenClaw here, or write `permissions: full`"
            )
        self.env["OPENCLAW_GATEWAY_URL"] = re.sub("^http", "ws", url)
        if token := _gateway("TOKEN", request):
            self.env["OPENCLAW_GATEWAY_TOKEN"] = token
        agent = request.agent_id or "main"
        # A session of its own, or every step would share the agent's main one.
        session = {
            "key": f"agent:{agent}:squadron-{uuid.uuid4()}",
            "agentId": agent,
            "permissionMode": "full",
        }
        if self._can_work_here(url):
            session["cwd"] = str(request.cwd)
        else:
            request.log(
                f"The gateway works in its agent's workspace, not in {request.cwd}. "
                "One on this machine with agents.defaults.skipBootstrap set would."
            )
        key = text_at(self._call("sessions.create", session), "key")
        # This form of the command cannot read its standard input.
        (message := self.scratch / "message").write_text(prompt, "utf-8", "replace")
        result = self._ask([f"--session-key={key}", f"--message-file={message}"])
        self._record_from_gateway(key)
        meta = map_at(result, "result.meta")
        outcome = result | map_at(result, "result")
        return self._conclude(outcome, map_at(meta, "agentMeta"), meta, key)

    def _record(self, message: JsonMap) -> None:
        self._has_transcript = True
        for event in events_of(message):
            tool = event.tool and event.tool.removeprefix(_BRIDGED)
            self.request.record(replace(event, tool=tool))

    def _record_from_gateway(self, key: str) -> None:
        try:
            session = self._call("sessions.get", {"key": key, "limit": _MOST_MESSAGES})
        except AgentError as error:
            # The work is done and paid for, so this does not fail the step.
            self.request.log(str(error))
        else:
            for message in maps_at(session, "messages"):
                self._record(message)

    def _settings(self) -> Path:
        """A file that lays the step's agent and permissions over the user's settings."""
        request, env = self.request, self.request.adapter_env
        tools: JsonMap = {"loopDetection": {"enabled": True}}
        defaults: JsonMap = {}
        settings: JsonMap = {"tools": tools, "agents": {"defaults": defaults}}
        if request.agent_id:
            defaults["systemAgent"] = {"agentId": request.agent_id}
        own = (request.cwd / openclaw_settings_file(env)).resolve()
        included = [str(own)] if own.exists() else []
        if request.permissions != "full":
            # Lists and maps would be merged with the user's, unless this comes between.
            blank = self.scratch / "blank.json"
            blank.write_text(json.dumps(dict.fromkeys(_REPLACED)))
            included.append(str(blank))
            tools |= self._tool_policy()
            settings["mcp"] = {"servers": self._servers()}
            settings["hooks"] = {"enabled": False, "internal": {"enabled": False}}
            files = ProgramFiles(request)
            is_in_prompt = files.view.has_differences
            if is_in_prompt or not all(map(files.admits, files.named(_INSTRUCTIONS))):
                defaults["contextInjection"] = "never"
        if included:
            settings["$include"] = included
            roots = filter(None, [str(own.parent), env.get("OPENCLAW_INCLUDE_ROOTS")])
            self.env["OPENCLAW_INCLUDE_ROOTS"] = os.pathsep.join(roots)
        (path := self.scratch / "openclaw.json").write_text(json.dumps(settings))
        return path

    def _tool_policy(self) -> JsonMap:
        policy: JsonMap = {"toolSearch": False, "codeMode": False}
        # It loads the images that a prompt names.
        policy["fs"] = {"workspaceOnly": True}
        if not self._bridge.tools:
            return policy | {"deny": ["*"]}
        # No allowance of one agent's can lift a denial.
        denied = ["group:fs", "group:runtime", "group:openclaw"]
        return policy | {"allow": [f"{_BRIDGED}*"], "deny": denied}

    def _servers(self) -> JsonMap:
        if not self._bridge.tools:
            return {}
        server: JsonMap = {
            "url": self._bridge.url,
            "transport": "streamable-http",
            "headers": {"Authorization": f"Bearer {self._bridge.token}"},
            "connectionTimeoutMs": _SERVER_MILLISECONDS,
            "requestTimeoutMs": _SERVER_MILLISECONDS,
        }
        return {SERVER: server}

    def _can_work_here(self, url: str) -> bool:
        """A gateway puts files of its own in any folder it uses, unless told not to."""
        if urlsplit(url).hostname not in ("localhost", "127.0.0.1", "::1"):
            return False
        settings = self._call("config.get", {})
        return dig(settings, "config.agents.defaults.skipBootstrap") is True

    def _call(self, method: str, parameters: Json) -> JsonMap:
        arguments = ["gateway", "call", method, f"--params={json.dumps(parameters)}"]
        result = self._run([*arguments, "--timeout=60000"])
        if cause := text_at(result, "error.message"):
            raise AgentError(f"the OpenClaw gateway failed: {excerpt(cause)}")
        return result

    def _ask(self, arguments: list[str], stdin: str = "") -> JsonMap:
        request = self.request
        # Later than our own deadline, in case a gateway never hears that we stopped.
        arguments.append(f"--timeout={math.ceil(self.deadline.seconds_left()) + 5}")
        if request.model:
            arguments.append(f"--model={request.model}")
        if request.thinking:
            arguments.append(f"--thinking={request.thinking}")
        try:
            return self._run(["agent", *arguments], stdin)
        except AgentError:
            # A call that was under way, or any on a gateway, has not been counted.
            self._spend_unknown()
            raise

    def _spend_unknown(self) -> None:
        model = self.request.model or "OpenClaw's default model"
        self.request.spend(Usage(unpriced=(model,)))

    def _run(self, arguments: Sequence[str], stdin: str = "") -> JsonMap:
        finished = self.start([*arguments, "--json"], stdin)
        result = json_or_text(finished.stdout)
        if not isinstance(result, dict):
            raise self.crashed(finished)
        if finished.exit_code != 0 and not dig(result, "error.message"):
            result["error"] = {"message": result.get("summary") or finished.stderr}
        # Its own summary can mislead: it calls a cut stream a timeout.
        if "error" in result and (raw := re.findall("rawError=(.*)", finished.stderr)):
            result["error"] = {"message": f"{dig(result, 'error.message')} ({raw[-1]})"}
        return result

    def _conclude(
        self, result: JsonMap, bill: JsonMap, meta: JsonMap, key: str
    ) -> Reply:
        request = self.request
        if dig(bill, "usage.total"):
            total = _usage(bill, number_at(bill, "costUsd"))
            if (rest := unreported(total, self._reported)) != Usage():
                request.spend(rest)
        else:
            self._spend_unknown()
        payloads = maps_at(result, "payloads")
        texts = [text_at(each, "text") for each in payloads]
        if result.get("status") != "ok" or "error" in result:
            cause = text_at(meta, "error.message") or text_at(result, "error.message")
            cause = cause or " ".join(texts)
            lead = next((v for k, v in _FAILURES.items() if k in cause), None)
            message = f"{lead or 'openclaw failed'}: {excerpt(cause)}"
            status = re.search(r"(?:rawError=|\(|HTTP )([45]\d\d)\b", cause)
            raise failures.program_failure(message, int(status[1]) if status else None)
        # It calls a truncated reply a success, and adds a notice after it.
        if len(texts) > 1 and "Reply truncated at the model's" in texts[-1][:50]:
            raise AgentError(failures.TRUNCATED)
        refused = self._refused + _refused(map_at(meta, "toolSummary"), request)
        if not refused and (errors := [p for p in payloads if p.get("isError")]):
            cause = text_at(errors[0], "text")
            raise AgentError(f"openclaw failed: {excerpt(cause)}")
        if not self._has_transcript:
            request.warn(
                "OpenClaw's session could not be read, so the log lacks its calls"
            )
        used_tools = bool(dig(meta, "toolSummary.tools"))
        return Reply(texts[-1] if texts else "", None, key or None, refused, used_tools)


def _usage(bill: JsonMap, cost: float | None) -> Usage:
    tokens = Tokens.counted(
        bill.get("usage"), "input", "output", "cacheRead", "cacheWrite"
    )
    model = f"{bill.get('provider')}/{bill.get('model')}"
    return usage_of(tokens, model, find_price(model), cost)


def _refused(summary: JsonMap, request: Request) -> list[str]:
    """The tools that it called and lacks, and that would have changed something."""
    if not summary.get("failures") or request.permissions == "full":
        return []
    # Under `edit` it has our tools to write with.
    lacking = _SHELLS + (() if request.permissions == "edit" else _WRITERS)
    called = (
        as_text(each).removeprefix(_BRIDGED) for each in list_at(summary, "tools")
    )
    return [tool for tool in called if tool in lacking]
