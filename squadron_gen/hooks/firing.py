"""Run one bound action, so that whatever it does comes back as a result."""

import asyncio
import copy
import sys
import threading
from contextlib import redirect_stdout
from dataclasses import replace
from pathlib import Path

from squadron_gen.common.settings import load_settings
from squadron_gen.hooks.contract import ActionResult, EventContext
from squadron_gen.hooks.manifest import Binding
from squadron_gen.hooks.plugins import TURN

_DEFAULT_SECONDS = 30


def fire(binding: Binding, context: EventContext) -> ActionResult:
    """A failed result always has an error, which starts with the action's name."""
    setting = load_settings(Path(context.cwd)).get("events.timeout_seconds")
    seconds = int(setting.value) if setting else _DEFAULT_SECONDS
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
    with TURN, redirect_stdout(sys.stderr):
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
