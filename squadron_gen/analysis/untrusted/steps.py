"""What the proof has to know of each step: what it reads, and what it may write."""

from squadron_gen.analysis.policy.matching import is_unknown
from squadron_gen.common.action_kinds import ActionKind, Trait
from squadron_gen.compiler import model
from squadron_gen.compiler.sandboxes import tool_sandbox
from squadron_gen.compiler.sites import Site

_WRITING = ("edit", "sandboxed", "full")


def kinds_of(site: Site) -> set[ActionKind]:
    action = site.step.action
    if isinstance(action, model.Ask):
        return {action.kind}
    return {subtask.kind for subtask in model.subtasks_of(action)}


def has(site: Site, traits: Trait) -> bool:
    """Whether it does such work. A file that only a run knows may do any."""
    return is_unknown(site) or any(kind.has(traits) for kind in kinds_of(site))


def is_command(site: Site) -> bool:
    return isinstance(site.step.action, model.ShellCommand | model.PythonNode)


def reads_files(site: Site) -> bool:
    """Even an agent with no tools may be given some, as its standing instructions."""
    only_talks = {ActionKind.ISSUE, ActionKind.COMMENT, ActionKind.DRAW} | {
        *(ActionKind.CHECKS, ActionKind.MERGE_PULL_REQUEST),
        *(ActionKind.MOST_SEVERE, ActionKind.RESTORE),
    }
    return is_command(site) or is_unknown(site) or bool(kinds_of(site) - only_talks)


def tools_of(site: Site) -> list[model.ToolNode]:
    granted = (grant.tool for grant in model.grants_of(site.step))
    return list(dict.fromkeys(filter(None, granted)))


def confirmed_powers(site: Site) -> list[model.ToolNode]:
    """The tools that may run the checkout's files only because a person sees those first."""

    def is_a_power(tool: model.ToolNode) -> bool:
        sandbox = tool_sandbox(site, tool)
        return not sandbox or bool(sandbox.secrets and sandbox.network)

    here = (tool for tool in tools_of(site) if "url" not in tool.options)
    return [tool for tool in here if tool.confirm is not None and is_a_power(tool)]


def agent_may_write(site: Site) -> bool:
    """By itself, or with a tool that runs here and that nobody confirms."""
    levels = (site.permissions(options) for _, options in site.uses(Trait.WORKS))
    tools = (t for t in tools_of(site) if t.confirm is None and "url" not in t.options)
    return is_unknown(site) or any(each in _WRITING for each in levels) or any(tools)


def commits(site: Site) -> bool:
    """Whether it makes a commit, with hooks. A pull request's is made without them."""
    subtasks = model.subtasks_of(site.step.action)
    without_hooks = (ActionKind.PULL_REQUEST, ActionKind.SQUASH)
    return any(
        (each.kind.has(Trait.COMMITS) and each.kind not in without_hooks)
        or "commit" in each.options
        for each in subtasks
    )


def conversation_of(site: Site) -> tuple[Site | None, model.Steps | None]:
    """The same for steps that share one. Each branch, item and sub-pipeline has its own."""
    for inner in site.outwards():
        action = inner.parent.step.action if inner.parent else None
        if isinstance(action, model.Parallel):
            own = next(b for b in action.branches.values() if inner.step in b)
            return inner.parent, own
        if isinstance(action, model.Loop | model.Call):
            return inner.parent, None
    return None, None
