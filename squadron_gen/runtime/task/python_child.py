"""The script that a `python` step runs: ROOT MODULE:FUNCTION FD, with arguments on stdin.

It writes `{"value": ...}` or `{"error": ...}` to FD, so the function is free to print.
It imports nothing of ours, which would slow every call.
"""

import dataclasses
import importlib
import inspect
import json
import os
import sys
import threading
import traceback
from collections.abc import Awaitable, Mapping
from contextlib import ExitStack
from importlib.machinery import PathFinder

_THREAD_SECONDS = 3


class _NoValue(Exception):
    """The reason needs no traceback."""


def _find(root: str, call: str) -> object:
    module_name, _, name = call.partition(":")
    sys.path[:0] = [root, os.path.join(root, "src")]
    # A module of the project may share its name with one that this script has loaded.
    top = module_name.partition(".")[0]
    if PathFinder.find_spec(top, sys.path[:2]):
        sys.modules.pop(top, None)
    try:
        module = importlib.import_module(module_name)
    except ModuleNotFoundError as error:
        if not f"{module_name}.".startswith(f"{error.name}."):
            raise
        raise _NoValue(
            f'cannot be called: there is no module "{error.name}" in {root}, in its'
            f" src, or installed for {sys.executable}"
        ) from None
    if not hasattr(module, name):
        raise _NoValue(f'cannot be called: {module.__file__} has no "{name}"')
    return getattr(module, name)


def _call(function: object, args: Mapping[str, object]) -> dict[str, object]:
    outcome: dict[str, object] = {}
    with ExitStack() as stack:
        if "prefect" in sys.modules:
            from prefect import Task
            from prefect.logging import disable_run_logger

            if isinstance(function, Task):
                # The step is the task run. With this, `get_run_logger` does not raise.
                stack.enter_context(disable_run_logger())
                if function.retries or function.timeout_seconds:
                    outcome["warning"] = (
                        "the task's own retries and timeout are not used; give the step"
                        ' "retry" and "timeout"'
                    )
                function = function.fn
        if not callable(function):
            raise _NoValue("cannot be called: it is not a function")
        if inspect.isawaitable(value := function(**args)):
            import asyncio

            value = asyncio.run(_awaited(value))
    return {**outcome, "value": value}


async def _awaited(value: Awaitable[object]) -> object:
    return await value


def _as_json(value: object) -> object:
    is_record = dataclasses.is_dataclass(value) or hasattr(value, "model_dump")
    if not is_record or isinstance(value, type):
        raise TypeError(f"it has a value of the type {type(value).__name__}")
    from pydantic_core import to_jsonable_python

    return to_jsonable_python(value, by_alias=False)


def _answer(root: str, call: str) -> str:
    outcome = _call(_find(root, call), json.load(sys.stdin))
    try:
        return json.dumps(outcome, default=_as_json, allow_nan=False)
    except (TypeError, ValueError, RecursionError) as error:
        raise _NoValue(
            f"must return JSON, a dataclass or a pydantic model: {error}"
        ) from None


def _described(error: Exception) -> str:
    """With the traceback from where the project's code begins."""
    frames = error.__traceback__
    while frames and (
        frames.tb_frame.f_code.co_filename == __file__
        or frames.tb_frame.f_globals["__name__"].startswith(("asyncio.", "importlib"))
    ):
        frames = frames.tb_next
    headline = f"raised {type(error).__name__}: {error}".splitlines()[0]
    lines = traceback.format_exception(type(error), error, frames) if frames else []
    return "\n".join([headline, "".join(lines)]).strip()


def main(root: str, call: str, descriptor: str) -> int:
    with open(int(descriptor), "w", encoding="utf-8") as file:
        try:
            file.write(_answer(root, call))
            return 0
        except _NoValue as reason:
            json.dump({"error": str(reason)}, file)
        except Exception as error:  # noqa: BLE001 (it becomes the step's error)
            json.dump({"error": _described(error)}, file)
    return 1


def _leave_threads(code: int) -> None:
    """Python would wait for them as it exits, perhaps for ever."""
    left = [t.name for t in threading.enumerate() if t.is_alive() and not t.daemon]
    if left:
        print(f"ending threads left running: {', '.join(left)}", file=sys.stderr)
        os._exit(code)


if __name__ == "__main__":
    exit_code = main(*sys.argv[1:])
    timer = threading.Timer(_THREAD_SECONDS, _leave_threads, [exit_code])
    timer.daemon = True
    timer.start()
    sys.exit(exit_code)
