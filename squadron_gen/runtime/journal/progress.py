"""Store a paused agent's progress as its difference from the pause before."""

import json
from collections.abc import Sequence
from typing import Any, cast

from squadron_gen.common.values import Json
from squadron_gen.runtime.journal.records import SpendRecord

# In a `spend` record whose `progress` is a difference: the nonce of the one before.
_SINCE = "progress_since"


def progress_fields(earlier: Sequence[SpendRecord], progress: Json) -> dict[str, Json]:
    """For a step's next `spend` record. `earlier` are those that it has."""
    last = next((stop for stop in reversed(earlier) if stop["progress"]), None)
    if not (last and progress):
        return {"progress": progress}
    before = with_whole_progress(last, earlier)["progress"]
    return {"progress": _difference(before, progress), _SINCE: last["nonce"]}


def with_whole_progress(stop: SpendRecord, stops: Sequence[SpendRecord]) -> SpendRecord:
    """`stops` are all the `spend` records of its step."""
    by_nonce: dict[str, Any] = {each["nonce"]: each for each in stops}
    record, differences = by_nonce[stop["nonce"]], []
    # The progress is None where result storage is out of reach.
    while _SINCE in record and record["progress"] is not None:
        differences.append(record["progress"])
        record = by_nonce[record[_SINCE]]
    progress = record["progress"]
    for difference in reversed(differences):
        progress = _applied(progress, difference)
    return cast(SpendRecord, {**stop, "progress": progress})


def _difference(old: Json, new: Json) -> Json:
    if isinstance(old, dict) and isinstance(new, dict):
        return {"keys": {key: _difference(old.get(key), new[key]) for key in new}}
    if isinstance(old, list | tuple) and isinstance(new, list | tuple):
        kept = 0
        while kept < min(len(old), len(new)) and _is_same(old[kept], new[kept]):
            kept += 1
        return {"keep": kept, "add": list(new[kept:])}
    return {} if _is_same(old, new) else {"value": new}


def _is_same(old: Json, new: Json) -> bool:
    """As text, since Python takes 1 for true, and ignores the order of keys."""
    return json.dumps(old) == json.dumps(new)


def _applied(old: Any, difference: dict[str, Any]) -> Json:
    if "keys" in difference:
        keys = difference["keys"].items()
        return {key: _applied(old.get(key), inner) for key, inner in keys}
    if "keep" in difference:
        return [*old[: difference["keep"]], *difference["add"]]
    value: Json = difference.get("value", old)
    return value
