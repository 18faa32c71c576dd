"""The variables that a yes covers: those that its question, or a step behind it, reads."""

import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from itertools import dropwhile

from squadron_gen.common.credentials import credentials_in
from squadron_gen.common.errors import UserError
from squadron_gen.common.hashing import fingerprint
from squadron_gen.common.masking import MASK, Masker, without_references
from squadron_gen.common.values import Json
from squadron_gen.runtime.values.environment import StepEnvironment
from squadron_gen.runtime.values.gate_settings import Variables


def read_from(
    step_id: str, every: Sequence[Variables], first_read: Mapping[str, Json]
) -> set[str]:
    """Those that can still change what this step asks, or what later steps do."""
    if all(each.step != step_id for each in every):
        # One of a step's several actions is named after both.
        step_id = step_id.rpartition(" ")[0]
    names = set[str]()
    for each in dropwhile(lambda each: each.step != step_id, every):
        names.update(each.tasks, each.question if each.step == step_id else ())
        names.update({*each.question, *each.flow} - first_read.keys())
    return names


def of_the_process(names: Iterable[str], step_env: StepEnvironment) -> set[str]:
    """Those of the process that lie beneath these and the pipeline's own, less secrets."""
    found = set[str]()

    def note(name: str) -> Json:
        found.add(name)
        return os.environ.get(name, "")

    for name in {*names, *(name for layer in step_env.layers for name in layer)}:
        # A filter that fails on this value fails the step that reads it.
        with suppress(UserError):
            step_env.variable(name, note)
    return found - {*step_env.secrets, *step_env.masked}


def present_value(name: str) -> str | None:
    """Without the login in a URL. A key may be renewed, or be in one terminal only."""
    value = os.environ.get(name)
    credentials = credentials_in({name: value})
    if name in credentials:
        return None
    return value and Masker(credentials.values())(value)


def hashes(names: Iterable[str], salt: str) -> dict[str, str]:
    """A task's variables are never stored, so a record has only these."""
    return {
        name: fingerprint([salt, name, present_value(name)]) for name in sorted(names)
    }


def differing(recorded: Mapping[str, str], salt: str) -> list[str]:
    now = hashes(recorded, salt)
    return [name for name in recorded if recorded[name] != now[name]]


def is_still(name: str, first_read: Json) -> bool:
    then, now = without_references(first_read), present_value(name)
    return then == now or (then == MASK and now is None)


def in_words(name: str, first_read: Mapping[str, Json]) -> str:
    """Values are named only if the flow has read, and so stored, one anyway."""
    if (now := present_value(name)) is None:
        return f"The variable {name} is no longer set."
    if name not in first_read or is_still(name, first_read[name]):
        return f"The variable {name} has another value now."
    then = without_references(first_read[name])
    was = "was not set" if then is None else f'was "{then}"'
    return f'The variable {name} {was}, and is now "{now}".'
