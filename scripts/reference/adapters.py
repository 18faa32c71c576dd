"""The page about the adapters: what each honours, its variables, and how to add one."""

from reference_docstrings import described, listed, rules
from reference_markdown import table

from squadron_gen import agents
from squadron_gen.agents import environment
from squadron_gen.agents.adapters import compaction, conventions
from squadron_gen.agents.registry import load_adapter
from squadron_gen.common.capabilities import BINDING, BUILT_IN
from squadron_gen.common.program_versions import LEAST_VERSIONS

PROTOCOL = (
    *(agents.Adapter, agents.Request, agents.Reply),
    *(agents.AgentError, agents.UsageLimit, agents.OutOfBudget),
)


def overview() -> list[str]:
    keys = [*BINDING, "agentId"]
    rows = [
        [f"[`{name}`](#{name})", *("Yes" if key in has else "No" for key in keys)]
        for name, has in BUILT_IN.items()
    ]
    versions = ", ".join(f"`{name}` {least}" for name, least in LEAST_VERSIONS.items())
    return [
        (
            "[Agents](agents.md) has the rules that adapters share. All of them support"
            " `model`, `thinking`, `cwd`, `env` and `timeout`. This table says which"
            " support the other keys. Below, *our tools* are"
            " [the built-in tools](file-tools.md)."
        ),
        table(["Adapter", *(f"`{key}`" for key in keys)], rows),
        (
            f"Programs need at least these versions: {versions}. Older ones lack options"
            " that Squadron Gen uses. Git's version matters only for a pipeline with"
            " agents, commits or worktrees."
            " `squadron doctor` and the start of a run check the versions."
        ),
    ]


def variables() -> list[str]:
    rows = [["Every agent", listed(environment.BASIC_VARIABLES)]]
    for name, patterns in environment.PROGRAM_VARIABLES.items():
        rows.append([f"`{name}`", listed(patterns)])
    for switch, patterns in environment.CLAUDE_CODE_CLOUDS.items():
        rows.append([f"`claude-code` with `{switch}`", listed(patterns)])
    return [
        "## The agent's environment",
        *rules(environment),
        f"The usual vendors are {listed(environment.USUAL_VENDORS)}.",
        "These names are regular expressions, in which letter case is ignored.",
        table(["Who gets them", "Variables"], rows),
    ]


def own_adapter() -> list[str]:
    blocks = [
        "## Your own adapter",
        *rules(agents),
        "[`protocol.py`](../../squadron_gen/agents/protocol.py) describes every field.",
    ]
    for kind in PROTOCOL:
        blocks += [f"### {kind.__name__}", *described(kind)]
    return blocks


def pages() -> dict[str, list[str]]:
    blocks = ["# Adapters", *overview()]
    for name in BUILT_IN:
        blocks += [f"## {name}", *described(load_adapter(name))]
    blocks += ["## The repository's conventions", *rules(conventions)]
    blocks += ["## Long tasks", *rules(compaction), *variables(), *own_adapter()]
    return {"adapters": blocks}
