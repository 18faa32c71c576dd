"""Stand in for a field that a trigger's event lacks, and fail the run that is given that."""

import re
from collections.abc import Mapping

from squadron_gen.common.errors import UserError
from squadron_gen.common.values import Json

# Deployments store this text.
_LACKING = re.compile(r"\[squadron: the event has no (.+)\]", re.DOTALL)


def lacking(field: str) -> str:
    return f"[squadron: the event has no {field}]"


def refuse_lacking_fields(parameters: Mapping[str, Json]) -> None:
    for name, value in parameters.items():
        if field := _lacking_in(value):
            raise UserError(
                f"the event that started this run has no value for {field}, which the"
                f' argument "{name}" needs; send it, or give the argument a default'
            )


def _lacking_in(value: Json) -> str | None:
    if isinstance(value, dict | list):
        items = value.values() if isinstance(value, dict) else value
        return next(filter(None, map(_lacking_in, items)), None)
    found = _LACKING.fullmatch(value) if isinstance(value, str) else None
    return found[1] if found else None
