"""Read what the user's own settings of an agent program say about its provider."""

import json
import re
import tomllib
from collections.abc import Iterator, Mapping
from pathlib import Path

from squadron_gen.agents.protocol import AgentError
from squadron_gen.common.file_views import ON_DISK, FileView
from squadron_gen.common.files import decode_text
from squadron_gen.common.values import JsonMap, as_map, as_text, map_at, text_at

# How Claude Code signs in and which model it asks. None of these gives it a power.
_CLAUDE_CODE_LOGIN = (
    *("env", "apiKeyHelper", "awsAuthRefresh", "awsCredentialExport", "gcpAuthRefresh"),
    *("forceLoginMethod", "forceLoginOrgUUID", "model", "modelOverrides"),
    *("effortLevel", "alwaysThinkingEnabled", "cleanupPeriodDays"),
)
_OPENCODE_VARIABLE = re.compile(r"\{env:(\w+)\}")
_OPENCLAW_VARIABLE = re.compile(
    r"""\$\{(\w+)\}|\bid["']?\s*:\s*["']([A-Z][A-Z0-9_]*)["']"""
)


def claude_code_home(env: Mapping[str, str]) -> Path:
    return Path(env.get("CLAUDE_CONFIG_DIR") or _home(env) / ".claude")


def claude_code_settings(path: Path, files: FileView = ON_DISK) -> JsonMap:
    try:
        return as_map(json.loads(_text(path, files).strip() or "{}"))
    except ValueError as error:
        raise AgentError(f"{path} is not valid JSON: {error}") from None


def claude_code_login(env: Mapping[str, str]) -> JsonMap:
    settings = claude_code_settings(claude_code_home(env) / "settings.json")
    return {key: settings[key] for key in _CLAUDE_CODE_LOGIN if key in settings}


def codex_home(env: Mapping[str, str]) -> Path:
    return Path(env.get("CODEX_HOME") or _home(env) / ".codex")


def codex_settings(path: Path) -> JsonMap:
    try:
        return tomllib.loads(_text(path))
    except ValueError:
        # Codex itself reports it, if it needs the file.
        return {}


def openclaw_settings_file(env: Mapping[str, str]) -> Path:
    home = env.get("OPENCLAW_HOME") or _home(env)
    name = "-".join(filter(None, [".openclaw", env.get("OPENCLAW_PROFILE")]))
    state = env.get("OPENCLAW_STATE_DIR") or Path(home, name)
    path = Path(env.get("OPENCLAW_CONFIG_PATH") or Path(state, "openclaw.json"))
    return path.expanduser()


def variables_in_settings(adapter: str, env: Mapping[str, str]) -> list[str]:
    """Those that the user's settings name. A repository's settings have no such say."""
    if adapter == "codex":
        return list(filter(None, _codex_variables(env)))
    if adapter == "opencode":
        folder = Path(env.get("XDG_CONFIG_HOME") or _home(env) / ".config", "opencode")
        files = [*folder.glob("*.json*"), Path(env.get("OPENCODE_CONFIG", ""))]
        texts = [*map(_text, files), env.get("OPENCODE_CONFIG_CONTENT", "")]
        return _OPENCODE_VARIABLE.findall("\n".join(texts))
    if adapter == "openclaw":
        text = _text(openclaw_settings_file(env))
        return [inline or by_id for inline, by_id in _OPENCLAW_VARIABLE.findall(text)]
    return []


def _codex_variables(env: Mapping[str, str]) -> Iterator[str]:
    for path in codex_home(env).glob("*config.toml"):
        for provider in map_at(codex_settings(path), "model_providers").values():
            yield text_at(provider, "env_key")
            yield from map(as_text, map_at(provider, "env_http_headers").values())


def _home(env: Mapping[str, str]) -> Path:
    return Path(env.get("HOME") or Path.home())


def _text(path: Path, files: FileView = ON_DISK) -> str:
    return decode_text(files.read_bytes(path)) if files.is_file(path) else ""
