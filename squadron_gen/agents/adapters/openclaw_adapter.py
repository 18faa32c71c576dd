"""The `openclaw` adapter: one embedded turn of OpenClaw, or a turn on its gateway."""

import json
import math
import os
import re
import tempfile
import uuid
from collections.abc import Sequence
from dataclasses import dataclass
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
from squadron_gen.agents.deadlines import Deadline
from squadron_gen.agents.failures import excerpt
from squadron_gen.agents.models.pricing import Tokens, find_price, usage_of
from squadron_gen.agents.models.program_settings import openclaw_settings_file
from squadron_gen.agents.protocol import AgentError, AgentEvent, Reply, Request, Usage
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

_WRITERS = ["write", "edit", "apply_patch"]
_OTHERS = ["exec", "process", "canvas", "group:openclaw", "group:plugins"]
# Denials, since they add to the user's own and no allowance can lift them.
_DENIED = {
    "none": ["*", *_WRITERS, *_OTHERS],
    "read-only": _WRITERS + _OTHERS,
    "edit": _OTHERS,
    "full": [],
}
_GATEWAY_MODES = {"read-only": "read-only", "edit": "guarded", "full": "full"}
_MOST_MESSAGES = 100_000
_FAILURES = {"content_filter": failures.REFUSAL, "finish_reason": failures.CUT}


def ask(request: Request) -> Reply:
    prompt, media = split_attachments(request)
    if media:
        raise AgentError(f'openclaw takes only text, not "{media[0].name}"')
    # An embedded turn keeps no session, so every turn is told the conversation.
    prompt = with_transcript(request.history, prompt)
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

    def poll(self) -> None:
        for message in self._store.read():
            if dig(used := message.get("usage"), "totalTokens"):
                usage = _usage(message, number_at(used, "cost.total"))
                self._reported += usage
                self.request.spend(usage)
            self._record(message)

    def embedded(self, prompt: str) -> Reply:
        (state := self.scratch / "state").mkdir()
        arguments = ["exec", "--message-file=-", f"--cwd={self.request.cwd}"]
        arguments += [f"--config={self._settings()}", f"--state-dir={state}"]
        try:
            result = self._ask(arguments, prompt)
        finally:
            self.poll()
        return self._conclude(result, result, result, text_at(result, "sessionId"))

    def on_gateway(self, prompt: str, url: str) -> Reply:
        request = self.request
        if request.permissions not in _GATEWAY_MODES:
            raise AgentError(
                "an OpenClaw gateway cannot take its tools away; "
                "write `permissions: read-only`, or use another agent"
            )
        self.env["OPENCLAW_GATEWAY_URL"] = re.sub("^http", "ws", url)
        if token := _gateway("TOKEN", request):
            self.env["OPENCLAW_GATEWAY_TOKEN"] = token
        agent = request.agent_id or "main"
        # A session of its own, or every step would share the agent's main one.
        session = {
            "key": f"agent:{agent}:squadron-{uuid.uuid4()}",
            "agentId": agent,
            "permissionMode": _GATEWAY_MODES[request.permissions],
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
            self.request.record(event)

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
        tools: JsonMap = {"deny": _DENIED[request.permissions]}
        tools["loopDetection"] = {"enabled": True}
        if request.permissions != "full":
            tools["fs"] = {"workspaceOnly": True}
        settings: JsonMap = {"tools": tools}
        if request.agent_id:
            chosen = {"systemAgent": {"agentId": request.agent_id}}
            settings["agents"] = {"defaults": chosen}
        if (own := (request.cwd / openclaw_settings_file(env)).resolve()).exists():
            settings["$include"] = str(own)
            roots = filter(None, [str(own.parent), env.get("OPENCLAW_INCLUDE_ROOTS")])
            self.env["OPENCLAW_INCLUDE_ROOTS"] = os.pathsep.join(roots)
        (path := self.scratch / "openclaw.json").write_text(json.dumps(settings))
        return path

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
        refused = _refused(map_at(meta, "toolSummary"), request)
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
    """It names the tools that were called, and only the last failure left standing."""
    if not summary.get("failures") or request.permissions == "full":
        return []
    standing = dig(summary, "unresolvedError.toolName")
    return [
        tool
        for tool in map(as_text, list_at(summary, "tools"))
        if tool in _DENIED[request.permissions] or tool == standing in _WRITERS
    ]
