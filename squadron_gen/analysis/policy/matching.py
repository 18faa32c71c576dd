"""Tell whether a step is one that a rule is about, or one that satisfies it."""

import re
from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase

from squadron_gen.analysis.policy.rules import Selector
from squadron_gen.analysis.sites import Site
from squadron_gen.analysis.unparsing import data_of, unparse
from squadron_gen.common.action_kinds import ActionKind, Trait
from squadron_gen.compiler import model

_GAP = re.compile(r"(?:\\\n|[ \t])+")
_COMMENT = re.compile(r"^\s*#.*", re.MULTILINE)


def kind_name(kind: ActionKind) -> str:
    """As for mocks: a loop's `resolve` is a dispatch, and any judge's work a review."""
    return kind.mock_group if kind.mock_group in ("dispatch", "review") else kind


def is_unknown(site: Site) -> bool:
    """Whether it calls a file that is chosen at run time, and so may hold any step."""
    return isinstance(site.step.action, model.Call) and not model.child_of(site.step)


def may_match(selector: Selector, site: Site) -> bool:
    if is_unknown(site):
        return True
    if selector == Selector():
        return model.is_leaf(site.step) or bool(site.uses(Trait.CALLS_MODEL))
    kinds = [kind_name(each.kind) for each in model.subtasks_of(site.step.action)]
    commands = model.commands_of(site.step)
    runs = not selector.run or any(_may_run(selector.run, c) for c in commands)
    return runs and _fits(selector, site, kinds)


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
        isinstance(action, model.ShellCommand)
        and _is_in(selector.run, _COMMENT.sub("", unparse(action)))
    )
    return runs and not site.step.rounds and _fits(selector, site, kinds)


def is_approval(approvers: Sequence[str], site: Site) -> bool:
    """Whether it completes only on the word of one of these, or with none of anyone."""
    action = site.step.action
    if isinstance(action, model.GateNode):
        return _asks(approvers, action.options)
    always_asks = isinstance(action, model.Subtasks) and action.checkpoint == "always"
    return always_asks and not approvers and not site.step.rounds


def is_confirmed(selector: Selector, approvers: Sequence[str], site: Site) -> bool:
    """Whether it matches only through tools whose every call waits for an approval."""
    tools = [
        grant.tool
        for grant in model.grants_of(site.step)
        if isinstance(grant.tool, model.CommandToolNode)
        and selector.run
        and _may_run(selector.run, grant.tool.command)
    ]
    return bool(tools) and all(
        tool.confirm is not None and _asks(approvers, tool.confirm) for tool in tools
    )


def _asks(approvers: Sequence[str], options: Mapping[str, object]) -> bool:
    if data_of(options.get("auto_approve")):
        return False
    named = data_of(options.get("required_approvers"))
    is_listed = isinstance(named, list) and named and all(n in approvers for n in named)
    return not approvers or bool(is_listed)


def _fits(selector: Selector, site: Site, kinds: Sequence[str]) -> bool:
    step = site.step
    levels = [site.permissions(options) for _, options in site.uses(Trait.WORKS)]
    offered = (
        (selector.kind, [step.kind, *kinds]),
        (selector.id, [step.id]),
        (selector.tags, step.tags),
        (selector.permissions, levels),
    )
    return all(
        not wanted or any(is_among(value, wanted) for value in values)
        for wanted, values in offered
    )


def is_among(name: str, patterns: Sequence[str]) -> bool:
    return any(name == each or fnmatchcase(name, each) for each in patterns)


def _may_run(pattern: str, command: model.ShellCommand) -> bool:
    is_open = any(
        isinstance(part, model.CommandValue) and part.raw for part in command.parts
    )
    return is_open or _is_in(pattern, unparse(command))


def _is_in(pattern: str, text: str) -> bool:
    spellings = text, _GAP.sub(" ", text)
    return any(re.search(pattern, each, re.MULTILINE) for each in spellings)
