"""The `openclaw` adapter: one embedded turn of OpenClaw, or a turn on its gateway."""

import json
import math
import os
import re
import tempfile
import uuid
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import urlsplit

from squadron_gen.agents import error_texts
from squadron_gen.agents.adapters.attachments import unpack
from squadron_gen.agents.adapters.program import crashed, run_program, with_transcript
from squadron_gen.agents.deadlines import Deadline
from squadron_gen.agents.failures import program_failure
from squadron_gen.agents.models.pricing import Tokens, find_price, priced
from squadron_gen.agents.protocol import AgentError, Reply, Request, Usage
from squadron_gen.common.values import Json, dig, json_or_text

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
_FAILURES = {"content_filter": error_texts.REFUSAL, "finish_reason": error_texts.CUT}


def ask(request: Request) -> Reply:
    prompt, media = unpack(request)
    if media:
        raise AgentError(f'openclaw takes only text, not "{media[0].name}"')
    # An embedded turn keeps no session, so every turn is told the conversation.
    prompt = with_transcript(request.history, prompt)
    with tempfile.TemporaryDirectory(prefix="squadron-") as scratch:
        turn = _Turn(request, Path(scratch))
        if url := _gateway("URL", request):
            return turn.on_gateway(prompt, url)
        return turn.embedded(prompt)


def _gateway(name: str, request: Request) -> str | None:
    return request.env.get(f"OPENCLAW_{name}") or request.env.get(f"CLAWD_{name}")


class _Turn:
    def __init__(self, request: Request, scratch: Path) -> None:
        self._request = request
        self._scratch = scratch
        self._patience = Deadline(request)
        self._env: dict[str, str] = {}

    def embedded(self, prompt: str) -> Reply:
        (state := self._scratch / "state").mkdir()
        arguments = ["exec", "--message-file=-", f"--cwd={self._request.cwd}"]
        arguments += [f"--config={self._settings()}", f"--state-dir={state}"]
        result = self._ask(arguments, prompt)
        return self._conclude(result, result, result, result.get("sessionId"))

    def on_gateway(self, prompt: str, url: str) -> Reply:
        request = self._request
        if request.permissions not in _GATEWAY_MODES:
            raise AgentError(
                "an OpenClaw gateway cannot take its tools away; "
                "write `permissions: read-only`, or use another agent"
            )
        self._env["OPENCLAW_GATEWAY_URL"] = re.sub("^http", "ws", url)
        if token := _gateway("TOKEN", request):
            self._env["OPENCLAW_GATEWAY_TOKEN"] = token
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
        key = self._call("sessions.create", session)["key"]
        # This form of the command cannot read its standard input.
        (message := self._scratch / "message").write_text(prompt, "utf-8", "replace")
        result = self._ask([f"--session-key={key}", f"--message-file={message}"])
        meta = dig(result, "result.meta") or {}
        outcome = result | (result.get("result") or {})
        return self._conclude(outcome, meta.get("agentMeta") or {}, meta, key)

    def _settings(self) -> Path:
        """A file that lays the step's agent and permissions over the user's settings."""
        request, env = self._request, self._request.env
        settings: Json = {"tools": {"deny": _DENIED[request.permissions]}}
        settings["tools"]["loopDetection"] = {"enabled": True}
        if request.permissions != "full":
            settings["tools"]["fs"] = {"workspaceOnly": True}
        if request.agent_id:
            chosen = {"systemAgent": {"agentId": request.agent_id}}
            settings["agents"] = {"defaults": chosen}
        home = env.get("OPENCLAW_HOME") or env.get("HOME") or Path.home()
        name = "-".join(filter(None, [".openclaw", env.get("OPENCLAW_PROFILE")]))
        state = env.get("OPENCLAW_STATE_DIR") or Path(home, name)
        own = Path(env.get("OPENCLAW_CONFIG_PATH") or Path(state, "openclaw.json"))
        if (own := (request.cwd / own.expanduser()).resolve()).exists():
            settings["$include"] = str(own)
            roots = filter(None, [str(own.parent), env.get("OPENCLAW_INCLUDE_ROOTS")])
            self._env["OPENCLAW_INCLUDE_ROOTS"] = os.pathsep.join(roots)
        (path := self._scratch / "openclaw.json").write_text(json.dumps(settings))
        return path

    def _can_work_here(self, url: str) -> bool:
        """A gateway puts files of its own in any folder it uses, unless told not to."""
        if urlsplit(url).hostname not in ("localhost", "127.0.0.1", "::1"):
            return False
        settings = self._call("config.get", {})
        return dig(settings, "config.agents.defaults.skipBootstrap") is True

    def _call(self, method: str, parameters: Json) -> Json:
        arguments = ["gateway", "call", method, f"--params={json.dumps(parameters)}"]
        result = self._run([*arguments, "--timeout=60000"])
        if cause := dig(result, "error.message"):
            raise AgentError(
                f"the OpenClaw gateway failed: {error_texts.excerpt(cause)}"
            )
        return result

    def _ask(self, arguments: list[str], stdin: str = "") -> Json:
        request = self._request
        # Later than our own deadline, in case a gateway never hears that we stopped.
        arguments.append(f"--timeout={math.ceil(self._patience.seconds_left()) + 5}")
        if request.model:
            arguments.append(f"--model={request.model}")
        if request.thinking:
            arguments.append(f"--thinking={request.thinking}")
        try:
            return self._run(["agent", *arguments], stdin)
        except AgentError:
            # It reports what it used only at its end.
            self._spend_unknown()
            raise

    def _spend_unknown(self) -> None:
        model = self._request.model or "OpenClaw's default model"
        self._request.spend(Usage(unpriced=(model,)))

    def _run(self, arguments: Sequence[str], stdin: str = "") -> Json:
        finished = run_program(
            "openclaw",
            [*arguments, "--json"],
            self._request,
            self._patience,
            stdin=stdin,
            env=self._env,
        )
        result = json_or_text(finished.stdout)
        if not isinstance(result, dict):
            raise crashed("openclaw", finished)
        if finished.exit_code != 0 and not dig(result, "error.message"):
            result["error"] = {"message": result.get("summary") or finished.stderr}
        # Its own summary can mislead: it calls a cut stream a timeout.
        if "error" in result and (raw := re.findall("rawError=(.*)", finished.stderr)):
            result["error"]["message"] += f" ({raw[-1]})"
        return result

    def _conclude(self, result: Json, bill: Json, meta: Json, key: str | None) -> Reply:
        request = self._request
        if dig(used := bill.get("usage"), "total"):
            tokens = Tokens.counted(used, "input", "output", "cacheRead", "cacheWrite")
            model = f"{bill.get('provider')}/{bill.get('model')}"
            request.spend(priced(tokens, model, find_price(model), bill.get("costUsd")))
        else:
            self._spend_unknown()
        payloads = result.get("payloads") or []
        texts = [each.get("text") or "" for each in payloads]
        if result.get("status") != "ok" or "error" in result:
            cause = dig(meta, "error.message") or dig(result, "error.message")
            cause = cause or " ".join(texts)
            lead = next((v for k, v in _FAILURES.items() if k in cause), None)
            message = f"{lead or 'openclaw failed'}: {error_texts.excerpt(cause)}"
            status = re.search(r"(?:rawError=|\(|HTTP )([45]\d\d)\b", cause)
            raise program_failure(message, int(status[1]) if status else None)
        # It calls a truncated reply a success, and adds a notice after it.
        if len(texts) > 1 and "Reply truncated at the model's" in texts[-1][:50]:
            raise AgentError(error_texts.TRUNCATED)
        refused = _refused(meta.get("toolSummary") or {}, request)
        if not refused and (errors := [p for p in payloads if p.get("isError")]):
            raise AgentError(
                f"openclaw failed: {error_texts.excerpt(errors[0]['text'])}"
            )
        used_tools = bool(dig(meta, "toolSummary.tools"))
        return Reply(texts[-1] if texts else "", None, key, refused, used_tools)


def _refused(summary: Json, request: Request) -> list[str]:
    """It names the tools that were called, and only the last failure left standing."""
    if not summary.get("failures") or request.permissions == "full":
        return []
    standing = dig(summary, "unresolvedError.toolName")
    return [
        tool
        for tool in summary.get("tools", ())
        if tool in _DENIED[request.permissions] or tool == standing in _WRITERS
    ]
