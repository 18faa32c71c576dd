"""A clean environment for each real agent program, pointed at a scripted server.

Claude Code is the copy inside claude-agent-sdk. The others are those that
scripts/test-agents installed, in the folder that SQUADRON_TEST_AGENTS names.
"""

import importlib.util
import json
import os
import shutil
from pathlib import Path

import tomlkit

from tests.support.model_server import KEY

INSTALLED = os.environ.get("SQUADRON_TEST_AGENTS")
# The one model of OpenCode's and OpenClaw's settings, and its dollars per million.
MODEL = "scripted/model-1"
_COST = {"input": 2, "output": 10}


def program_env(adapter, server, home):
    """The whole environment for `adapter`'s program. Its settings go in `home`."""
    tools = home / "bin"
    tools.mkdir(parents=True, exist_ok=True)
    # Named one by one, so that no agent of the machine's own is on the path.
    for name in ("sh", "bash", "cat", "env", "git", "grep", "ls", "sleep", "touch"):
        if not (tools / name).exists():
            (tools / name).symlink_to(shutil.which(name, path=os.defpath))
    sdk = importlib.util.find_spec("claude_agent_sdk").submodule_search_locations[0]
    folder = Path(sdk, "_bundled") if adapter == "claude-code" else INSTALLED
    return {
        "HOME": str(home),
        "PATH": f"{folder}{os.pathsep}{tools}",
        "SHELL": str(tools / "bash"),
        "LANG": "C.UTF-8",
        "DO_NOT_TRACK": "1",
    } | _SETTINGS[adapter](server, home)


def _claude_code(server, home):
    return {
        "ANTHROPIC_BASE_URL": server.url,
        "ANTHROPIC_API_KEY": KEY,
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        "DISABLE_AUTOUPDATER": "1",
        "DISABLE_ERROR_REPORTING": "1",
        "DISABLE_TELEMETRY": "1",
    }


def _opencode(server, home):
    model = {
        "limit": {"context": 4_000_000, "output": 8000},
        "cost": _COST,
        "modalities": {"input": ["text", "image"], "output": ["text"]},
        "variants": {"high": {"reasoningEffort": "high"}},
    }
    provider = {
        "npm": "@ai-sdk/openai-compatible",
        "options": {"baseURL": f"{server.url}/v1", "apiKey": KEY},
        "models": {"model-1": model},
    }
    settings = {
        "model": MODEL,
        "share": "disabled",
        "enabled_providers": ["scripted"],
        "provider": {"scripted": provider},
    }
    quiet = "AUTOUPDATE MODELS_FETCH LSP_DOWNLOAD DEFAULT_PLUGINS CLAUDE_CODE"
    return {f"OPENCODE_DISABLE_{name}": "1" for name in quiet.split()} | {
        "OPENCODE_DISABLE_EXTERNAL_SKILLS": "1",
        "OPENCODE_CONFIG_CONTENT": json.dumps(settings),
        # It would otherwise fetch its plugin package at every start.
        "npm_config_offline": "true",
    }


def _codex(server, home):
    provider = {
        "name": "scripted",
        "base_url": f"{server.url}/v1",
        "env_key": "SCRIPTED_KEY",
        "wire_api": "responses",
    }
    quiet = ("plugins", "remote_plugin", "apps", "daemon_auto_start", "daemon_updates")
    settings = {
        "model": "model-1",
        "model_provider": "scripted",
        "check_for_update_on_startup": False,
        "web_search": "disabled",
        "analytics": {"enabled": False},
        "feedback": {"enabled": False},
        "features": dict.fromkeys(quiet, False),
        "model_providers": {"scripted": provider},
    }
    _write(home / ".codex" / "config.toml", tomlkit.dumps(settings))
    # Codex refuses a home inside the temporary folder, so that moves elsewhere.
    (home.parent / "codex-tmp").mkdir(exist_ok=True)
    return {"SCRIPTED_KEY": KEY, "TMPDIR": str(home.parent / "codex-tmp")}


def _openclaw(server, home):
    model = {
        "id": "model-1",
        "name": "model-1",
        "reasoning": True,
        "compat": {"supportsReasoningEffort": True},
        "input": ["text", "image"],
        "cost": _COST | {"cacheRead": 0, "cacheWrite": 0},
        "contextWindow": 4_000_000,
        "maxTokens": 8000,
    }
    provider = {
        "baseUrl": f"{server.url}/v1",
        "apiKey": KEY,
        "api": "openai-completions",
        "models": [model],
    }
    settings = {
        "update": {"checkOnStart": False},
        "telemetry": {"enabled": False},
        "discovery": {"mdns": {"mode": "off"}},
        "logging": {"file": str(home / "openclaw.log")},
        "models": {
            "catalogRefresh": {"enabled": False},
            "providers": {"scripted": provider},
        },
        "agents": {"defaults": {"model": {"primary": MODEL}}},
    }
    _write(home / ".openclaw" / "openclaw.json", json.dumps(settings))
    return {"OPENCLAW_NO_AUTO_UPDATE": "1", "OPENCLAW_DISABLE_BONJOUR": "1"}


def _write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


_SETTINGS = {
    "claude-code": _claude_code,
    "codex": _codex,
    "openclaw": _openclaw,
    "opencode": _opencode,
}
