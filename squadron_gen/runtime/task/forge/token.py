"""Find the forge's token, and keep it from the steps that have no need of it."""

import copy
import os
import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, cast

from squadron_gen.common.action_kinds import Trait
from squadron_gen.common.masking import Masker
from squadron_gen.forge.hook_wrappers import REF_HOOK, SETTINGS_VARIABLE, wrapping_hooks
from squadron_gen.forge.settings import Forge
from squadron_gen.forge.sign_in import signing_in
from squadron_gen.lifecycle import git
from squadron_gen.lifecycle.workspace import Workspace
from squadron_gen.runtime.task.context import Action, TaskContext
from squadron_gen.runtime.task.shell import Command
from squadron_gen.syntax.commands import Words, simple_commands
from squadron_gen.syntax.prefixes import CommandVariables, FirstItem

_CLIENTS = ("gh", "tea")
_REMOTE_WORK = (
    "push",
    "fetch",
    "pull",
    "clone",
    "ls-remote",
    "submodule",
    "lfs",
    "remote",
    "subtree",
)
_INSTALLING = (("lfs",), ("submodule",))
# The fields of an action whose text or variables reach its agent.
_FOR_THE_AGENT = ("prompt", "system", "input", "env")


def find_token(forge: Forge, context: TaskContext) -> str | None:
    """From a Secret block, the pipeline's `env`, the process or `.env`."""
    step_env = context.step_env
    beneath = step_env.with_dotenv(os.environ) | context.secret_values
    token = step_env.variable(forge.variable, beneath.get)
    return context.known.restore(str(token or "")).strip() or None


def git_sign_in(forge: Forge, token: str, env: Mapping[str, str]) -> dict[str, str]:
    """What to add to `env`, for git to sign in to the forge."""
    return signing_in(forge.base_url(os.environ), token, env)


def signed_in_environment(forge: Forge | None, context: TaskContext) -> dict[str, str]:
    """The step's environment, for git commands of our own."""
    env = context.environment({})
    if forge and (token := find_token(forge, context)):
        env |= git_sign_in(forge, token, env)
    return env


def guard_token(forge: Forge, context: TaskContext, action: Action) -> Action:
    """Call before the action is performed, and perform the one that is returned.

    Most commands run code that an agent wrote, so they are not given the token either.
    """
    if context.command_variables:
        # An earlier attempt has seen to it.
        return action
    token, variables = find_token(forge, context), context.variables
    if not token:
        context.variables = variables | {forge.variable: ""}
        return action
    mask = Masker([token])
    holders = _holders(forge, token, variables)
    context.variables = variables | dict.fromkeys(holders, "")
    if isinstance(action, Command) and not action.sandbox:
        signed_in = {forge.variable: token} | git_sign_in(forge, token, variables)
        if holders.intersection(re.findall(r"\$\{?(\w+)", action.script)):
            context.variables = variables | signed_in
        elif any(map(_reaches_forge, simple_commands(action.script))):
            # In `git fetch && pytest`, only git gets it.
            held = {n: v for n, v in (variables | signed_in).items() if mask(v) != v}
            context.variables |= signed_in | dict.fromkeys(held, "")
            is_passed_on = mask(action.env) != action.env
            here = Workspace(context.step_env.folder(action.cwd), variables)
            hooks = None if is_passed_on else _for_hooks(held, here)
            context.command_variables = CommandVariables(held, _reaches_forge, hooks)
    if not action.kind.has(Trait.CALLS_MODEL):
        return action
    given = {n: getattr(action, n) for n in _FOR_THE_AGENT if hasattr(action, n)}
    masked = {name: mask(value) for name, value in given.items()}
    return cast(Action, replace(cast(Any, action), **masked))


def _for_hooks(held: Mapping[str, str], here: Workspace) -> FirstItem:
    """A hook gets what a step gets that does not reach the forge."""
    signed_out = dict.fromkeys(held, "")
    signed_out["GIT_CONFIG_COUNT"] = here.env.get("GIT_CONFIG_COUNT") or "0"
    setting = wrapping_hooks(signed_out, with_ref_hook=_may_have_ref_hook(here))
    return FirstItem(SETTINGS_VARIABLE, setting, _runs_hooks)


def _may_have_ref_hook(here: Workspace) -> bool:
    """Outside a repository, a command may work in any."""
    if not here.folder.is_dir():
        return True
    hook = git.query(here, "rev-parse", "--git-path", f"hooks/{REF_HOOK}")
    return hook is None or (here.folder / hook).exists()


def withhold_token(forge: Forge, context: TaskContext) -> None:
    """For git commands of our own outside any task, which may run the checkout's hooks."""
    if token := find_token(forge, context):
        holders = _holders(forge, token, context.variables)
        context.variables = context.variables | dict.fromkeys(holders, "")


def _holders(forge: Forge, token: str, variables: Mapping[str, str]) -> set[str]:
    mask = Masker([token])
    return {forge.variable, *(n for n, v in variables.items() if mask(v) != v)}


def guarded_for(command: Command, context: TaskContext) -> TaskContext:
    """As `guard_token`, for one of several commands that share their surroundings."""
    own = copy.copy(context)
    if forge := context.step_env.forge:
        guard_token(forge, own, command)
    return own


def _reaches_forge(words: Words) -> bool:
    program, subcommand = words[0], words[1] if len(words) > 1 else ""
    return program in _CLIENTS or (program == "git" and subcommand in _REMOTE_WORK)


def _runs_hooks(words: Words) -> bool:
    """Less those in which Git LFS installs its hooks, which must go to the repository."""
    is_clone = "clone" in words[1:3]
    return _reaches_forge(words) and not is_clone and words[1:2] not in _INSTALLING
