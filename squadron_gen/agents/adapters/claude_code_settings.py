"""What Claude Code is given below `full`, where it reads no settings by itself.

The settings files can start hooks and servers, so only what gives no power is passed on.
"""

import json
import re
from collections.abc import Iterator
from pathlib import Path

from squadron_gen.agents.adapters.program_files import ProgramFiles
from squadron_gen.agents.models.program_settings import (
    claude_code_home,
    claude_code_login,
    claude_code_settings,
)
from squadron_gen.agents.protocol import Request
from squadron_gen.common.values import JsonMap, as_text, list_at, map_at

_PROJECT_SETTINGS = (".claude/settings.json", ".claude/settings.local.json")
_INSTRUCTIONS = (
    *("CLAUDE.md", ".claude/CLAUDE.md", "CLAUDE.local.md"),
    ".claude/rules/**/*.md",
)
# A project may say which provider its code goes to, as its `.env` may.
_PROVIDER_VARIABLE = re.compile(
    r"ANTHROPIC_.*|CLAUDE_CODE_(USE|SKIP)_(BEDROCK|VERTEX|FOUNDRY).*"
    r"|(AWS|CLOUD_ML)_REGION"
)
# In a rule, one slash starts from the folder that the settings are for, and two from /.
_ANCHORED_RULE = re.compile(r"\A(Read|Edit)\(/(?!/)")


def confined_settings(request: Request, files: ProgramFiles) -> JsonMap:
    """The login, the model and the denials of the usual settings. Key files are denied."""
    home = claude_code_home(request.adapter_env)
    settings = claude_code_login(request.adapter_env)
    variables = map_at(settings, "env")
    denied = [*_denials(claude_code_settings(home / "settings.json"), home)]
    for path in files.in_view(_PROJECT_SETTINGS):
        own = claude_code_settings(path, files.view)
        denied += _denials(own, path.parent.parent)
        for name, value in map_at(own, "env").items():
            if _PROVIDER_VARIABLE.fullmatch(name):
                variables[name] = value
        if "model" in own:
            settings["model"] = own["model"]
    for path in files.hidden(files.cwd):
        pattern = _escaped(path) + "/**" * path.is_dir()
        denied += [f"Read(/{pattern})", f"Edit(/{pattern})"]
    return settings | {"env": variables, "permissions": {"deny": denied}}


def instructions(request: Request, files: ProgramFiles) -> str:
    """The text of each CLAUDE.md. It would find them only through its settings."""
    home = claude_code_home(request.adapter_env)
    users = [home / "CLAUDE.md", *sorted(home.glob("rules/**/*.md"))]
    has_own = any(files.in_view(_INSTRUCTIONS[:3]))
    fallback = () if has_own else ("AGENTS.md",)
    return files.instructions((*fallback, *_INSTRUCTIONS), users)


def agents_plugin(request: Request, files: ProgramFiles, scratch: Path) -> Path:
    """The user's and the project's agents as a plugin, whose agents can have no hooks."""
    plugin = scratch / "plugin"
    (agents := plugin / "agents").mkdir(parents=True)
    users = claude_code_home(request.adapter_env).glob("agents/**/*.md")
    projects = filter(files.admits, files.named([".claude/agents/**/*.md"]))
    for path in (*users, *projects):
        (agents / path.name).write_bytes(path.read_bytes())
    (manifest := plugin / ".claude-plugin").mkdir()
    (manifest / "plugin.json").write_text(json.dumps({"name": "own"}))
    return plugin


def _denials(settings: JsonMap, folder: Path) -> Iterator[str]:
    # Nobody is there to be asked.
    rules = list_at(settings, "permissions.deny") + list_at(settings, "permissions.ask")
    for rule in map(as_text, rules):
        yield _ANCHORED_RULE.sub(lambda found: f"{found[1]}(/{_escaped(folder)}/", rule)


def _escaped(path: Path) -> str:
    return re.sub(r"([\\*?\[\]])", r"\\\1", str(path))
