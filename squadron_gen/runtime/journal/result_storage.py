"""Keep the records that hold steps' outputs in the user's own storage block."""

import hashlib
import secrets
from typing import Any

from squadron_gen.common.errors import UserError
from squadron_gen.runtime.journal.prefect_blocks import call_storage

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
    call_storage(block, "write_path", path, data)
    return {"block": block, "path": path, "sha256": hashlib.sha256(data).hexdigest()}


def read(reference: dict[str, str]) -> str:
    data: bytes = call_storage(reference["block"], "read_path", reference["path"])
    if hashlib.sha256(data).hexdigest() != reference["sha256"]:
        raise UserError(
            f'{reference["path"]} in "{reference["block"]}" has been altered'
        )
    return data.decode()
