"""Each adapter as a test drives it, and the marks that run a test with several."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path

import pytest

from squadron_gen.agents import Allowance, Request, Turn, Usage
from squadron_gen.agents.calls import ask_agent
from squadron_gen.agents.models.routing import route_spawn
from tests.support.agent_programs import INSTALLED, MODEL
from tests.support.model_server import call

SDKS = ["anthropic", "openai"]
SESSIONS = ["claude-code", "opencode", "codex"]
PROGRAMS = [*SESSIONS, "openclaw"]
ADAPTERS = SDKS + PROGRAMS
_MODELS = {
    "anthropic": "sonnet",
    "openai": "gpt54",
    "claude-code": "sonnet",
    "codex": "gpt54",
    "opencode": MODEL,
    "openclaw": MODEL,
}


def slow(is_installed=INSTALLED):
    """The marks of a test that needs what scripts/test-agents installs."""
    skip = pytest.mark.skipif(not is_installed, reason="run scripts/test-agents")
    return [pytest.mark.slow, skip]


def case(adapter, *values):
    """Parameters that start with an adapter. The dev extra has only Claude Code."""
    marks = [] if adapter in (*SDKS, "claude-code") else slow()
    return pytest.param(adapter, *values, marks=marks)


def using(*adapters):
    """Run a test once for each of these adapters, as the `agent` fixture."""
    return pytest.mark.parametrize("agent", list(map(case, adapters)), indirect=True)


@dataclass
class Agent:
    """One adapter, with what it has spent and logged."""

    name: str
    cwd: Path
    env: dict
    model: str | None = None
    spent: list = field(default_factory=list)
    logged: list = field(default_factory=list)
    warned: list = field(default_factory=list)

    @property
    def usage(self):
        return sum(self.spent, Usage())

    @property
    def model_name(self):
        return self.model or _MODELS[self.name]

    def ask(self, prompt="Go", model=None, **options):
        model = model or self.model_name
        route = route_spawn(self.name, model, self.env, self.cwd)
        options = {"timeout": 150, "env": self.env, "cwd": self.cwd} | options
        sinks = {"spend": self.spent.append, "log": self.logged.append}
        sinks["warn"] = self.warned.append
        return ask_agent(route, Request(prompt=prompt, **sinks, **options))

    def budget(self, tokens):
        def left():
            used = self.usage.input_tokens + self.usage.output_tokens
            return Allowance(tokens=tokens - used)

        return left

    def ours(self, tool, **arguments):
        """The reply that calls a tool of ours, by the adapter's name for it."""
        names = {
            "claude-code": f"mcp__squadron__{tool}",
            "codex": f"mcp__squadron.{tool.replace('-', '_')}",
            "opencode": f"squadron_{tool}",
            "openclaw": f"squadron__{tool}",
        }
        return call(names.get(self.name, tool), **arguments)

    def write(self, path, content):
        """The reply that writes a file with the tool that it has under `edit`."""
        path = str(self.cwd / path)
        if self.name == "claude-code":
            return call("Write", file_path=path, content=content)
        return self.ours("write", path=path, content=content)

    def write_under_full(self, path, content):
        """The reply that writes a file with the program's own tool."""
        whole = str(self.cwd / path)
        if self.name == "opencode":
            return call("write", filePath=whole, content=content)
        if self.name == "codex":
            patch = f"*** Add File: {whole}\n+{content.rstrip()}"
            patch = f"*** Begin Patch\n{patch}\n*** End Patch"
            return self.shell(f"apply_patch <<'END'\n{patch}\nEND")
        if self.name == "openclaw":
            return call("write", path=whole, content=content)
        return self.write(path, content)

    def shell(self, command):
        """The reply that runs a command with this adapter's tools."""
        if self.name == "codex":
            return call("exec_command", cmd=command)
        names = {"claude-code": "Bash", "opencode": "bash", "openclaw": "exec"}
        return call(names.get(self.name, "shell"), command=command)


def stored(turn):
    """The turn as it comes back from a journal."""
    return Turn(**json.loads(json.dumps(asdict(turn))))
