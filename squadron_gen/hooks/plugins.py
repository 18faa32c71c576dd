"""Import and run a project's plugins, which know our contract by Squadron's names."""

import asyncio
import copy
import importlib
import sys
import threading
from contextlib import redirect_stdout
from dataclasses import replace
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

from squadron_gen.common.settings import get_setting
from squadron_gen.common.values import Json
from squadron_gen.hooks import contract
from squadron_gen.hooks.contract import (
    ActionResult,
    EventAction,
    EventContext,
    EventType,
)

_DEFAULT_SECONDS = 30
_MODULES = {
    "squadron": (),
    "squadron.events": ("EventAction", "EventType", "register_event_action"),
    "squadron.events.contexts": ("EventContext", "CommitContext", "PostActionContext"),
    "squadron.pipeline": (),
    "squadron.pipeline.models": ("ActionResult", "ValidationError"),
}
# Plugins take turns, since the import path and stdout belong to the whole process.
_PLUGIN_LOCK = threading.RLock()


class Binding(NamedTuple):
    """`source` is the manifest that makes it, or None for a built-in one."""

    event: EventType
    action: EventAction
    params: dict[str, Json]
    source: Path | None = None


def _offer_modules() -> None:
    """They exist in this process only, so an installed Squadron is left as it is."""
    for name, members in _MODULES.items():
        module = sys.modules[name] = ModuleType(name)
        vars(module).update({each: getattr(contract, each) for each in members})
        module.__path__ = []
        parent, _, own = name.rpartition(".")
        if parent:
            setattr(sys.modules[parent], own, module)


def import_plugin(name: str, project: Path) -> None:
    with _PLUGIN_LOCK, redirect_stdout(sys.stderr):
        _offer_modules()
        # Bytecode in the project would be swept into the run's next commit.
        was, sys.dont_write_bytecode = sys.dont_write_bytecode, True
        sys.path.insert(0, str(project))
        try:
            importlib.invalidate_caches()
            importlib.import_module(name)
        finally:
            sys.dont_write_bytecode = was
            sys.path.remove(str(project))
            # Last from now on, for what a plugin imports only as it runs.
            if str(project) not in sys.path:
                sys.path.append(str(project))


def run_binding(binding: Binding, context: EventContext) -> ActionResult:
    """Whatever it does comes back as a result. A failure's error starts with its name."""
    setting = get_setting("events.timeout_seconds", Path(context.cwd))
    seconds = _DEFAULT_SECONDS if setting is None else int(setting)
    # A copy, so that no action can change what the run or the next action sees.
    own = copy.deepcopy(replace(context, params=context.params | binding.params))
    name, endings = binding.action.name, list[object]()

    def work() -> None:
        try:
            endings.append(asyncio.run(binding.action.execute(own)))
        except BaseException as error:  # noqa: BLE001 (it is the user's code)
            endings.append(error)

    # A thread, since an action that blocks would never notice asyncio's timeout.
    thread = threading.Thread(target=work, daemon=True)
    with _PLUGIN_LOCK, redirect_stdout(sys.stderr):
        thread.start()
        thread.join(seconds)
    match endings[:1]:
        case [ActionResult(success=success) as result]:
            why = f"{name}: {result.error or 'it failed'}"
            return result if success else replace(result, error=why)
        case [BaseException() as error]:
            why = f"{type(error).__name__}: {error}"
        case [other]:
            why = f"it returned {type(other).__name__}, not an ActionResult"
        case _:
            why = f"it timed out after {seconds} s (events.timeout_seconds)"
    return ActionResult(False, name, {}, f"{name}: {why}")
