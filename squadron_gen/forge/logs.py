"""Cut a CI job's log down to the part that says why it failed."""

import re

_LINES, _CHARACTERS = 60, 6_000
_TIME = re.compile(r"^\ufeff?\d{4}-\d\d-\d\dT[\d:.]+Z ?", re.MULTILINE)
_COLOUR = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
_ERROR = re.compile(r"##\[error\].*")


def end_of_log(log: str) -> str:
    """Up to its last error, since the job's cleaning up comes after that."""
    errors = list(_ERROR.finditer(log))
    # Times and colours may take up most of each line.
    end = log[: errors[-1].end() if errors else None][-10 * _CHARACTERS :]
    lines = _COLOUR.sub("", _TIME.sub("", end)).strip().splitlines()
    return "\n".join(lines[-_LINES:])[-_CHARACTERS:]
