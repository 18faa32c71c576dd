"""Keep the records that hold steps' outputs in the user's own storage block."""

import functools
import hashlib
import secrets
from typing import Any

from squadron_gen.common.errors import UserError

# What Prefect may know of a result: enough to list steps and add up their cost.
_HARMLESS = ("status", "duration", "exit_code", "usage")


def outline(record: dict[str, Any]) -> dict[str, object] | None:
    """The record without its outputs, or None if it is not of a kind that has any."""

    def bare(result: dict[str, object]) -> dict[str, object]:
        return {key: result[key] for key in _HARMLESS if key in result}

    if "result" in record:
        return {**record, "result": bare(record["result"]), "progress": None}
    if "rows" in record:
        return {**record, "rows": [[*row[:3], bare(row[3])] for row in record["rows"]]}
    if "entries" in record:
        return {key: value for key, value in record.items() if key != "entries"}
    if record["kind"] == "choice":
        return {
            key: record[key] for key in ("format", "kind", "address", "nonce", "at")
        }
    return None


def write(block: str, text: str) -> dict[str, str]:
    """Store the text, and return the reference to it."""
    path, data = f"squadron-{secrets.token_hex(16)}.json", text.encode()
    _call(block, "write_path", path, data)
    return {"block": block, "path": path, "sha256": hashlib.sha256(data).hexdigest()}


def read(reference: dict[str, str]) -> str:
    data: bytes = _call(reference["block"], "read_path", reference["path"])
    if hashlib.sha256(data).hexdigest() != reference["sha256"]:
        raise UserError(
            f'{reference["path"]} in "{reference["block"]}" has been altered'
        )
    return data.decode()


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


def _call(block: str, method: str, *args: object) -> Any:
    from prefect.utilities.asyncutils import run_coro_as_sync

    function = getattr(open_storage(block), method)
    try:
        result = function(*args)
        # Some blocks have only the asynchronous form.
        return run_coro_as_sync(result) if hasattr(result, "__await__") else result
    except Exception as error:  # noqa: BLE001 (each kind of storage has its own)
        raise UserError(f'cannot use the storage "{block}": {error}') from None
