"""A pipeline whose one step uses MCP servers, such as the tests' own."""

import json
import sys

from tests.support.paths import ROOT

SCRIPT = str(ROOT / "tests" / "support" / "mcp_server.py")
NOTES = {"command": sys.executable, "args": [SCRIPT]}
AGENTS = {"anthropic": "sonnet", "openai": "gpt54"}


def pipeline(servers, tools=None, agent="anthropic", **more):
    spawn = {
        "agent": agent,
        "model": AGENTS[agent],
        "task": "Go",
        "permissions": "none",
    }
    step = {"id": "work", "spawn": spawn | {"tools": tools or list(servers)}}
    return json.dumps({"name": "main", "mcp": servers, "steps": [step], **more})
