"""Answer Claude Code's hooks, which let us see each tool's call and mask its result."""

import json
import os
import shlex
import sys
from pathlib import Path

from squadron_gen.agents.adapters.program_files import ProgramFiles
from squadron_gen.agents.adapters.tool_bridge import SERVER
from squadron_gen.agents.protocol import Request
from squadron_gen.agents.tools.masked_text import MaskedLines
from squadron_gen.common.files import write_file
from squadron_gen.common.masking import MASK
from squadron_gen.common.values import Json, JsonMap, dig, map_at, text_at

# It leaves the event in the folder that it is given, and prints the answer left there.
_HOOK = """
import os, sys, time
name = os.path.join(sys.argv[1], os.urandom(8).hex())
with open(name, "wb") as file:
    file.write(sys.stdin.buffer.read())
os.rename(name, name + ".event")
while os.path.exists(name + ".event"):
    time.sleep(0.01)
with open(name + ".answer", "rb") as file:
    sys.stdout.buffer.write(file.read())
os.remove(name + ".answer")
"""
_NEW_TEXT = {"Write": "content", "Edit": "new_string", "NotebookEdit": "new_source"}
_BRIDGED = f"mcp__{SERVER}__"


class ToolHooks:
    """For one start of the program. Each hook waits until `poll` has answered it."""

    def __init__(self, request: Request, files: ProgramFiles, scratch: Path) -> None:
        self._request, self._files = request, files
        self._masked = MaskedLines(request.mask)
        self._folder = scratch / "hooks"
        self._folder.mkdir()
        # The ids of the calls that the agent was told to make in another way.
        self.corrected: set[str] = set()

    def settings(self) -> JsonMap:
        command = shlex.join([sys.executable, "-ISc", _HOOK, str(self._folder)])
        # The step's own tools mask what they return.
        rule: JsonMap = {
            "matcher": f"^(?!{_BRIDGED}|StructuredOutput$).*",
            "hooks": [{"type": "command", "command": command}],
        }
        return {"PreToolUse": [rule], "PostToolUse": [rule]}

    def poll(self) -> None:
        for path in self._folder.glob("*.event"):
            event = json.loads(path.read_bytes())
            name = text_at(event, "hook_event_name")
            answer = self._before(event) if name == "PreToolUse" else self._after(event)
            output = {"hookSpecificOutput": {"hookEventName": name, **answer}}
            write_file(path.with_suffix(".answer"), json.dumps(output))
            path.unlink()

    def _before(self, event: JsonMap) -> JsonMap:
        tool, arguments = text_at(event, "tool_name"), map_at(event, "tool_input")
        is_full = self._request.permissions == "full"
        if is_full and tool.startswith("mcp__"):
            # As its shell is. A denial in the user's settings still holds.
            return {"permissionDecision": "allow"}
        name = text_at(arguments, "file_path") or text_at(arguments, "notebook_path")
        path = self._request.cwd / name
        exists = os.path.isfile(path)
        # The denials in its settings know neither hard links nor later files.
        if exists and not is_full and self._files.is_key_file(path):
            return _denial(f"{name} is hidden, as it may hold keys")
        new = text_at(arguments, _NEW_TEXT[tool]) if tool in _NEW_TEXT else ""
        if MASK in new:
            old = path.read_text("utf-8", "replace") if exists else ""
            if tool == "Edit":
                new = old.replace(text_at(arguments, "old_string"), new)
            try:
                self._masked.check(name, old, new)
            except ValueError as error:
                self.corrected.add(text_at(event, "tool_use_id"))
                return _denial(str(error))
        return {}

    def _after(self, event: JsonMap) -> JsonMap:
        output = event.get("tool_response")
        if dig(output, "type") in ("image", "pdf"):
            return {}
        masked = self._masked_texts(output)
        return {} if masked == output else {"updatedToolOutput": masked}

    def _masked_texts(self, value: Json) -> Json:
        """Keys and numbers stay, since it passes over a result of another shape."""
        if isinstance(value, dict):
            return {
                key: item if key in ("type", "mode") else self._masked_texts(item)
                for key, item in value.items()
            }
        if isinstance(value, list):
            return list(map(self._masked_texts, value))
        return self._masked.show(value) if isinstance(value, str) else value


def _denial(reason: str) -> JsonMap:
    return {"permissionDecision": "deny", "permissionDecisionReason": reason}
