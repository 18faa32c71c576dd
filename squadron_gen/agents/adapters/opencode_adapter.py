"""The `opencode` adapter: the OpenCode program.

It needs `opencode` on PATH. Under `read-only` and `edit` the agent has our tools. Under
`full` it runs with `--auto`, which allows all that your settings do not deny. OpenCode
reports a call of its own tools only once the call has ended, so `squadron logs` lacks a
call that a kill cut short.

Below `full`, it still takes the model, the providers, an agent's prompt and `AGENTS.md`
from your settings and the project's. A provider's key has to be in your own settings or
in the environment. OpenCode runs a project's plugins whatever it is told, so below
`full` it is refused in a project that has one. It also imports your own plugins, though
their tool and session hooks stay off.

Its compaction is turned off, because its last message would then not be the reply. So a
conversation that overflows the context window fails the step.

Usage is counted after each model call. A spent budget ends the program just after its
next call starts, and that call is not counted. The time at which a usage limit resets
comes from the error's message.
"""

import json
import re
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from squadron_gen.agents import failures
from squadron_gen.agents.adapters.attachments import Media
from squadron_gen.agents.adapters.program import JsonLinesFile
from squadron_gen.agents.adapters.program_files import ProgramFiles
from squadron_gen.agents.adapters.program_sessions import (
    ProgramInterrupted,
    SessionGone,
    SessionProgram,
    ask_in_session,
)
from squadron_gen.agents.adapters.tool_bridge import SERVER
from squadron_gen.agents.failures import excerpt
from squadron_gen.agents.models.pricing import Tokens, find_price, usage_of
from squadron_gen.agents.protocol import AgentError, Reply, Request, UsageLimit
from squadron_gen.agents.reset_times import reset_in_text
from squadron_gen.common import limits
from squadron_gen.common.values import (
    Json,
    JsonMap,
    as_map,
    dig,
    int_at,
    json_or_text,
    list_at,
    map_at,
    number_at,
    text_at,
)

_SETTINGS = "OPENCODE_CONFIG_CONTENT"
# Below `full`. Its own tools can neither hide key files from a search nor mask a secret.
_NO_TOOLS: JsonMap = {"*": "deny"}
_PROJECT_SETTINGS = ("opencode.json*", ".opencode/opencode.json*")
_AGENT_FILES = (".opencode/agent*/**/*.md", ".opencode/mode*/*.md")
_PLUGIN_FILES = (".opencode/plugin/*.[jt]s", ".opencode/plugins/*.[jt]s")
_PLUGIN_LIST = re.compile(r'"plugins?"\s*:\s*\[\s*[^\]\s]')
_FILE_REFERENCE = re.compile(r"\{file:([^}]+)\}")
# What an agent of the project keeps. None of it gives a power.
_AGENT_KEYS = (
    "description",
    "mode",
    "model",
    "prompt",
    "temperature",
    "top_p",
    "variant",
)
_BUILT_IN_AGENTS = {
    **dict.fromkeys(("build", "plan"), "primary"),
    **dict.fromkeys(("general", "explore"), "subagent"),
}
_BRIDGED = f"{SERVER}_"
_WRITERS = ("write", "edit", "apply_patch")
_SUBJECTS = ("filePath", "path", "command")
_REFUSALS = ("unavailable tool", "rule which prevents", "rejected permission")
_STREAM_ERROR = re.compile(r'message="stream error".* error.error="(?:AI_\w+: )?(.*)"')
_FAILURES = {
    # Left alone it would call the model again after a cut, without end.
    "unknown": failures.CUT,
    "length": failures.TRUNCATED,
    "content-filter": failures.REFUSAL,
}


def ask(request: Request) -> Reply:
    return ask_in_session(_OpenCode, request)


@dataclass
class _OpenCode(SessionProgram):
    adapter = "opencode"
    opens_session = ("--session",)
    session_variables = ("XDG_DATA_HOME",)
    uses_our_tools = ("read-only", "edit")

    def __post_init__(self) -> None:
        self._texts: list[str] = []
        self._reason: str | None = None
        self._error: Json = None
        self._unread_log = b""
        # It exits without waiting for a pipe to drain, which would lose a long reply.
        self._output = JsonLinesFile(self.scratch / "events")
        self._output.path.touch()

    def run(self, prompt: str, media: Sequence[Media], parent: str | None) -> str:
        request = self.request
        agent = request.agent_id or "build"
        # With no title it would make a model call to think of one.
        arguments = ["run", "--pure", "--format=json", "--title=Pipeline step"]
        arguments += [f"--dir={request.cwd}", f"--agent={agent}"]
        # It waits for a limit by itself, for any time, and says so only in its log.
        arguments += ["--print-logs", "--log-level=ERROR"]
        if request.permissions == "full":
            arguments.append("--auto")
        if request.model:
            arguments.append(f"--model={request.model}")
        if request.thinking:
            arguments.append(f"--variant={request.thinking.replace('off', 'none')}")
        if parent:
            arguments += [f"--session={parent}", "--fork"]
        for number, each in enumerate(media):
            arguments.append(f"--file={each.save(self.scratch, number)}")
        self._configure(agent)
        finished = self.start(arguments, prompt, self._output.path)
        self._take_events()
        if parent and "Session not found" in finished.stderr:
            raise SessionGone
        if self._error:
            raise self._failure(self._error)
        if finished.exit_code == 0 and (
            self._reason == "stop" or self.work.progress.refused
        ):
            return "".join(self._texts)
        raise self.crashed(finished)

    def on_event(self, event: JsonMap) -> None:
        self.session = text_at(event, "sessionID") or self.session
        part = map_at(event, "part")
        match event.get("type"):
            case "step_start":
                self._texts = []
                self._check_tools()
            case "text":
                self._texts.append(text_at(part, "text"))
                self.on_message(self._texts[-1])
            case "tool_use":
                self._on_tool(part)
            case "step_finish":
                self._on_step(part)
            case "error":
                self._error = event["error"]

    def on_stderr(self, data: bytes) -> None:
        *lines, self._unread_log = (self._unread_log + data).split(b"\n")
        for line in lines:
            if found := _STREAM_ERROR.search(line.decode(errors="replace")):
                self._on_stream_error(found[1])

    def _on_stream_error(self, cause: str) -> None:
        self.deadline.last_fault = cause
        until = reset_in_text(cause)
        if until and self.deadline.is_too_long(until - time.time()):
            self._take_events()
            raise UsageLimit(f"opencode failed: {excerpt(cause)}", until)

    def poll(self) -> None:
        turns = self.work.progress.turns
        self._take_events()
        wants_more = self.work.progress.turns > turns and self._reason == "tool-calls"
        if wants_more and self.must_stop():
            raise ProgramInterrupted
        super().poll()

    def _take_events(self) -> None:
        for event in self._output.read():
            self.on_event(event)
        if self._output.size > limits.OUTPUT_BYTES:
            raise AgentError(failures.TOO_LONG)

    def _check_tools(self) -> None:
        """It goes on without a server that it cannot reach."""
        if self.bridge.tools and not self.bridge.was_listed:
            raise AgentError(
                f"OpenCode did not take the step's tools from {self.bridge.url}"
            )

    def _check_agent(self, name: str, usual: JsonMap) -> None:
        """Given an agent that it cannot use, it would only warn and use another."""
        own = map_at(usual, "agent").get(name)
        is_known = own is not None or name in _BUILT_IN_AGENTS
        mode = dig(own, "mode") or _BUILT_IN_AGENTS.get(name)
        if not is_known or mode == "subagent" or dig(own, "disable"):
            raise AgentError(f'OpenCode has no primary agent called "{name}"')

    def _usual_settings(self) -> JsonMap:
        """The user's and the project's, as it merges them. This starts no server."""
        path = self.scratch / "settings"
        finished = self.start(["debug", "config", "--pure"], output=path)
        if not isinstance(settings := json_or_text(path.read_text("utf-8")), dict):
            raise self.crashed(finished)
        return settings

    def _configure(self, agent: str) -> None:
        settings = json_or_text(self.request.adapter_env.get(_SETTINGS) or "{}")
        if not isinstance(settings, dict):
            raise AgentError(f"{_SETTINGS} must be a JSON object, with no comments")
        system = [self.request.system or ""]
        if self.request.permissions != "full":
            files = ProgramFiles(self.request)
            self._confine(settings, agent, files)
            own = files.instructions(["AGENTS.md"]) or files.instructions(["CLAUDE.md"])
            system.insert(0, own)
        elif self.request.agent_id:
            self._check_agent(agent, self._usual_settings())
        rules = _section(settings, "agent", agent, "permission")
        # The last rule that matches is the one that counts.
        rules.update({_BRIDGED + tool.name: "allow" for tool in self.bridge.tools})
        if self.bridge.tools:
            _section(settings, "mcp")[SERVER] = {
                "type": "remote",
                "url": self.bridge.url,
                "headers": {"Authorization": f"Bearer {self.bridge.token}"},
                "oauth": False,
                "enabled": True,
                "timeout": self.call_milliseconds,
            }
            # A result has been cut to size already, and it would cut off the end.
            whole = {"max_lines": 50_000, "max_bytes": 200_000}
            settings["tool_output"] = whole | map_at(settings, "tool_output")
        if text := "\n\n".join(filter(None, system)):
            (path := self.scratch / "system.md").write_text(text, "utf-8", "replace")
            settings["instructions"] = [*list_at(settings, "instructions"), str(path)]
        # After compacting it would go on, and its last text would not be the reply.
        self.env["OPENCODE_DISABLE_AUTOCOMPACT"] = "1"
        self.env[_SETTINGS] = json.dumps(settings)

    def _confine(self, settings: JsonMap, agent: str, files: ProgramFiles) -> None:
        """Turn off its tools, other servers, and the project's settings, which run code.

        The project still chooses the provider, the model and the agent's prompt.
        """
        _check_project(files)
        # It can read its settings only from the disk.
        if any(map(files.view.differs, _settings_files(files))):
            self.env["OPENCODE_DISABLE_PROJECT_CONFIG"] = "1"
        usual = _without_references(self._usual_settings())
        self._check_agent(agent, usual)
        self.env["OPENCODE_DISABLE_PROJECT_CONFIG"] = "1"
        self.env["OPENCODE_PERMISSION"] = json.dumps(_NO_TOOLS)
        settings["mcp"] = {name: {"enabled": False} for name in map_at(usual, "mcp")}
        if "model" in usual:
            settings["model"] = usual["model"]
        for name, provider in map_at(usual, "provider").items():
            # Any other package would be code of the project's choosing.
            if (text_at(provider, "npm") or "@ai-sdk/").startswith("@ai-sdk/"):
                _section(settings, "provider").setdefault(name, _unredacted(provider))
        own = as_map(map_at(usual, "agent").get(agent))
        kept = {key: own[key] for key in _AGENT_KEYS if key in own}
        if "prompt" in kept:
            kept["prompt"] = self.request.mask(text_at(kept, "prompt"))
        # Rules are merged by name and keep their places, so each has to be overridden.
        rules: JsonMap = dict.fromkeys([*map_at(own, "permission"), "*"], "deny")
        _section(settings, "agent")[agent] = kept | {"permission": rules}

    def _on_tool(self, part: JsonMap) -> None:
        """It reports a call only once that has ended."""
        name, state = text_at(part, "tool"), map_at(part, "state")
        if name == "invalid":
            name, error = text_at(state, "input.tool"), text_at(state, "input.error")
        else:
            error = text_at(state, "error")
        bridged = name in (_BRIDGED + tool.name for tool in self.bridge.tools)
        name = name.removeprefix(_BRIDGED)
        subject = next(filter(None, map(map_at(state, "input").get, _SUBJECTS)), "")
        label = f"{name} {subject}".strip()
        self.request.log(excerpt(label, 200))
        if not bridged and any(words in error for words in _REFUSALS):
            # Under `edit` it has our tools to write with.
            is_write = name in _WRITERS and self.request.permissions != "edit"
            self.denied(label, is_change=is_write or name in ("bash", "shell"))
        result = error or text_at(state, "output")
        key, arguments = text_at(part, "callID"), json.dumps(
            state.get("input"), ensure_ascii=False
        )
        self.on_call(key, name, arguments, bridged=bridged)
        self.on_result(key, result, is_error=bool(error))
        self.note_repeats(name, arguments, result)

    def _on_step(self, part: JsonMap) -> None:
        request = self.request
        used = map_at(part, "tokens")
        used["output"] = int_at(used, "output") + int_at(used, "reasoning")
        tokens = Tokens.counted(used, "input", "output", "cache.read", "cache.write")
        model = request.model or "OpenCode's default model"
        self._reason = text_at(part, "reason")
        self.work.progress.turns += 1
        # A call that was cut off has no counts, and so no known cost.
        price = None if self._reason == "unknown" else find_price(model)
        request.spend(usage_of(tokens, model, price, number_at(part, "cost")))
        if failure := _FAILURES.get(self._reason):
            raise AgentError(failure)

    def _failure(self, error: Json) -> AgentError:
        cause = excerpt(text_at(error, "data.message") or text_at(error, "name"))
        if not (status := int_at(error, "data.statusCode")):
            return failures.program_failure(f"opencode failed: {cause}")
        message = f"the model's server answered {status}: {cause}"
        if dig(error, "data.isRetryable"):
            # It has already tried several times.
            return failures.TransientError(
                message, tries=1 if self.request.has_fallback else 2
            )
        return failures.program_failure(message, status)


def _without_references(settings: JsonMap) -> JsonMap:
    """Given back to it, a `{file:...}` that was only text would be filled in."""
    return as_map(json.loads(re.sub(r"\{(?=file:|env:)", "{ ", json.dumps(settings))))


def _unredacted(value: Json) -> Json:
    """It prints its settings without their keys, which the user's own files still give."""
    if not isinstance(value, dict):
        return value
    return {
        key: _unredacted(item)
        for key, item in value.items()
        if not (isinstance(item, str) and "***" in item)
    }


def _settings_files(files: ProgramFiles) -> Iterator[Path]:
    """The project's, with the files that they take text from."""
    yield from files.named(_AGENT_FILES)
    for path in files.named(_PROJECT_SETTINGS):
        names = _FILE_REFERENCE.findall(path.read_text("utf-8", "replace"))
        yield from (path, *(path.parent / name for name in names))


def _check_project(files: ProgramFiles) -> None:
    """Refuse what it takes from a project whatever it is told."""
    texts = {
        path: path.read_text("utf-8", "replace")
        for path in files.named(_PROJECT_SETTINGS)
    }
    plugins = [path for path, text in texts.items() if _PLUGIN_LIST.search(text)]
    if plugins := [*plugins, *files.named(_PLUGIN_FILES)]:
        raise AgentError(
            f"OpenCode runs a project's plugins, as in {plugins[0]}, and no setting "
            "stops it; use another agent, or write `permissions: full`"
        )
    for path in files.named(_AGENT_FILES):
        if not files.may_read(path):
            raise AgentError(
                f"{path} leads to a key file or out of the project; "
                "name it in `allowKeyFiles` if the agent needs it"
            )
    for path, text in texts.items():
        for name in _FILE_REFERENCE.findall(text):
            if name.startswith("~") or not files.may_read(path.parent / name):
                raise AgentError(
                    f"{path} reads {name}, which is a key file or outside the project; "
                    "move that setting to your own settings of OpenCode"
                )


def _section(settings: JsonMap, *keys: str) -> JsonMap:
    for key in keys:
        if not isinstance(inner := settings.setdefault(key, {}), dict):
            raise AgentError(f'"{key}" in {_SETTINGS} must be a JSON object')
        settings = inner
    return settings
