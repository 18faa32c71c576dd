"""Read Prefect's Secret and storage blocks."""

import functools
import json
from typing import Any

from squadron_gen.common.errors import UserError


def load_secret(name: str) -> str:
    from prefect.blocks.system import Secret  # Slow to import, and seldom needed.

    try:
        block: Any = Secret.load(name.removeprefix("secret/"), _sync=True)  # type: ignore[call-arg]
    except ValueError:
        raise UserError(f'Prefect has no Secret block called "{name}"') from None
    value = block.get()
    return value if isinstance(value, str) else json.dumps(value)


def save_secret(name: str, value: str) -> None:
    from prefect.blocks.system import Secret
    from pydantic import SecretStr

    # As JSON, since Prefect parses the value of a block if it can.
    block: Any = Secret(value=SecretStr(json.dumps(value)))
    block.save(name, _sync=True)


@functools.cache
def open_storage(block: str) -> Any:
    from prefect.results import resolve_result_storage  # Seldom needed.

    try:
        found = resolve_result_storage(block, _sync=True)  # type: ignore[call-arg]
    except (ValueError, KeyError) as error:
        raise UserError(f'cannot load the storage block "{block}": {error}') from None
    if not hasattr(found, "write_path"):
        raise UserError(f'"{block}" is not a storage block')
    return found


def call_storage(block: str, method: str, *args: object) -> Any:
    from prefect.utilities.asyncutils import run_coro_as_sync

    function = getattr(open_storage(block), method)
    try:
        result = function(*args)
        # Some blocks have only the asynchronous form.
        return run_coro_as_sync(result) if hasattr(result, "__await__") else result
    except Exception as error:  # noqa: BLE001 (each kind of storage has its own)
        raise UserError(f'cannot use the storage "{block}": {error}') from None
