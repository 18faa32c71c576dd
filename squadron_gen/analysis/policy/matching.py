"""Tell whether a step is one that a rule is about, or one that satisfies it."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase

from squadron_gen.analysis.policy.patterns import may_run, surely_runs
from squadron_gen.analysis.policy.rules import Selector
from squadron_gen.analysis.unparsing import data_of, unparse
from squadron_gen.common.action_kinds import ActionKind, Trait
from squadron_gen.compiler import model
from squadron_gen.compiler.sites import Site
from squadron_gen.syntax import commands

_SAME_AS_COMMANDS = {
    "pullRequest": ("git commit", "git push origin HEAD", "gh pr create"),
    "merge": ("gh pr merge",),
    "comment": ("gh pr comment", "gh issue comment"),
}


def kind_name(kind: ActionKind) -> str:
    """As for mocks: a loop's `resolve` is a dispatch, and any judge's work a review."""
    return kind.mock_group if kind.mock_group in ("dispatch", "review") else kind


def is_unknown(site: Site) -> bool:
    """Whether it calls a file that is chosen at run time, and so may hold any step."""
    return isinstance(site.step.action, model.Call) and not model.child_of(site.step)


def has_full_shell(site: Site) -> bool:
    """Whether its agent could run any command, with the user's network and keys."""
    return "full" in _permissions(site)


def _permissions(site: Site) -> list[str]:
    if model.is_sandboxed_command(site.step):
        return ["sandboxed"]
    return [site.permissions(options) for _, options in site.uses(Trait.WORKS)]


def may_match(selector: Selector, site: Site) -> bool:
    if is_unknown(site):
        return True
    if selector == Selector():
        return model.is_leaf(site.step) or bool(site.uses(Trait.CALLS_MODEL))
    kinds = [kind_name(each.kind) for each in model.subtasks_of(site.step.action)]
    runs = (
        not selector.run
        or has_full_shell(site)
        or any(may_run(selector.run, each) for each in _commands(site.step))
    )
    return runs and _fits(selector, site, kinds)


def _commands(step: model.StepNode) -> list[model.ShellCommand]:
    """A rule about a command holds for the step that does the same."""
    same = _SAME_AS_COMMANDS.get(step.kind, ())
    return [*model.commands_of(step), *(model.ShellCommand((each,)) for each in same)]


def push_of(site: Site) -> Site | None:
    """The push with which a deployed run ends each item, if they are not merged."""
    if "merge" not in model.isolate_of(site.step):
        return None
    push = model.ShellCommand(("git push origin HEAD",))
    return replace(
        site, step=replace(site.step, id=f"{site.step.id} push", action=push)
    )


def surely_matches(selector: Selector, site: Site) -> bool:
    """Whether, once it has completed, it has done what the selector says.

    An agent need not call its tools, and a step's own `loop` goes on past a failure.
    """
    action, kinds = site.step.action, []
    if isinstance(action, model.Subtasks) and not any(
        "existing" in each.options for each in action.subtasks
    ):
        kinds = [kind_name(each.kind) for each in action.subtasks]
    runs = not selector.run or (
        isinstance(action, model.ShellCommand) and surely_runs(selector.run, action)
    )
    return runs and not site.step.rounds and _fits(selector, site, kinds)


def ships(site: Site) -> bool:
    """Whether it pushes, publishes or merges, as far as its text tells."""
    kinds = (subtask.kind for subtask in model.subtasks_of(site.step.action))
    scripts = map(unparse, model.commands_of(site.step))
    is_stated = site.step.ships or any(kind.has(Trait.SHIPS) for kind in kinds)
    return is_stated or any(map(commands.ships, scripts))


def holds_for_later_files(site: Site) -> bool:
    """False for a command that may pass, and never see an edit that follows it."""
    is_command = isinstance(site.step.action, model.ShellCommand | model.PythonNode)
    return site.step.check or not is_command


def is_approval(approvers: Sequence[str], site: Site) -> bool:
    """Whether it completes only on the word of one of these, or with none of anyone."""
    action = site.step.action
    if isinstance(action, model.GateNode):
        return _asks(approvers, action.options)
    always_asks = isinstance(action, model.Subtasks) and action.checkpoint == "always"
    return always_asks and not approvers and not site.step.rounds


def is_confirmed(selector: Selector, approvers: Sequence[str], site: Site) -> bool:
    """Whether it matches only through tools whose every call waits for an approval."""
    if has_full_shell(site):
        return False
    tools = [
        grant.tool
        for grant in model.grants_of(site.step)
        if isinstance(grant.tool, model.CommandToolNode)
        and selector.run
        and may_run(selector.run, grant.tool.command)
    ]
    return bool(tools) and all(
        tool.confirm is not None and _asks(approvers, tool.confirm) for tool in tools
    )


def _asks(approvers: Sequence[str], options: Mapping[str, object]) -> bool:
    if data_of(options.get("auto_approve")):
        return False
    named = data_of(options.get("required_approvers") or options.get("approvers"))
    is_listed = isinstance(named, list) and named and all(n in approvers for n in named)
    return not approvers or bool(is_listed)


def _fits(selector: Selector, site: Site, kinds: Sequence[str]) -> bool:
    step = site.step
    offered = (
        (selector.kind, [step.kind, *kinds]),
        (selector.id, [step.id]),
        (selector.tags, step.tags),
        (selector.permissions, _permissions(site)),
    )
    return all(
        not wanted or any(is_among(value, wanted) for value in values)
        for wanted, values in offered
    )


def is_among(name: str, patterns: Sequence[str]) -> bool:
    return any(name == each or fnmatchcase(name, each) for each in patterns)
