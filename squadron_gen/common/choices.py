"""The fields of steps that have a fixed set of values, which an argument may give."""

import re
from collections.abc import Sequence
from typing import Any

from squadron_gen.common.errors import UserError, suggest
from squadron_gen.common.values import Json, as_text

WORDS = {
    "artifact": ("design", "tasks"),
    "checkpoint": ("always", "on-concerns", "on-fail", "never"),
    "emit": ("stdout", "clipboard", "rotate", "file"),
    "existing": ("create", "keep"),
    "fan_in": ("collect", "first_pass", "majority", "median_score", "best_score"),
    "feedback": ("review",),
    "isolate": ("worktree",),
    "kind": ("slice", "tasks", "arch", "plan"),
    "mode": ("auto", "explicit"),
    "on_exhaust": ("fail", "checkpoint", "skip"),
    "on_item_failure": ("stop", "continue"),
    "policy": ("most-severe", "findings-addressed"),
}
FLAGS = ("commit_each_iteration", "restore", "skip_if_met")
NUMBERS = {
    "phase": range(8),
    "n": range(1, 1001),
    "maxConcurrent": range(1, 10**9),
    "maxFlagged": range(1, 10**9),
    "max_flagged": range(1, 10**9),
}


def choice(field: str, value: Json) -> Any:
    """Convert a param's text to the word, whole number or boolean that the field takes.

    Generated code passes the result to an argument of that field's type.
    """
    text = as_text(value).strip()
    if numbers := NUMBERS.get(field):
        if re.fullmatch(r"[0-9]{1,9}", text) and int(text) in numbers:
            return int(text)
        hint = f"give a whole number from {numbers[0]} to {numbers[-1]:,}"
    elif field in FLAGS:
        if text.lower() in ("true", "false"):
            return text.lower() == "true"
        hint = "give true or false"
    elif text in WORDS[field]:
        return text
    else:
        hint = suggest(text, WORDS[field])
    raise UserError(f'"{field}" cannot be "{text}"; {hint}')


def check_choice(field: str, value: Json, only: Sequence[Json] = ()) -> None:
    """`only` are the values that go with the step's other fields, if not all do."""
    if (chosen := choice(field, value)) not in only and only:
        raise UserError(
            f'"{field}" cannot be "{as_text(chosen)}" beside the other fields of its'
            f" step; choose from: {', '.join(map(as_text, only))}"
        )
