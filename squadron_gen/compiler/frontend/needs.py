"""Decide how far a step needs a value, from where in the step the reference stands."""

from squadron_gen.compiler.frontend.outline import OutlineEntry
from squadron_gen.compiler.model import Need, Ref, Value
from squadron_gen.syntax.document import Item

_COMMANDS_AND_CALLS = ("run", "wait", "python", "pipeline")
_ON_THE_FORGE = ("issue", "pullRequest", "merge", "comment")
# The keys of an agent's step whose text the agent reads.
_PROMPTS = ("spawn", "task", "dispatch", "prompt", "system", "content")
# Having none of these is an answer: no error, and no comment.
_MAY_BE_EMPTY = ("error", "comment")


def need_at(item: Item, entry: OutlineEntry | None) -> Need:
    """For a value outside a condition. `entry` is None in the pipeline's own keys."""
    if not item.location:
        return Need.SHOWN  # A prompt's file.
    if not entry:
        return Need.VALUE
    keys = item.location[len(entry.item.location) :]
    if entry.kind in ("transform", "outputs"):
        return Need.FIELD
    is_setting = any(key in ("cwd", "env", "isolate") for key in keys[:2])
    if entry.kind in ("gate", "fail", "stop") and not entry.is_squadron:
        return Need.SHOWN
    if entry.kind in _COMMANDS_AND_CALLS or is_setting:
        return Need.VALUE
    if entry.kind in _ON_THE_FORGE:
        return Need.FIELD if keys[-1] in ("title", "body") else Need.VALUE
    is_prompt = item.location[-1] in _PROMPTS or keys[:1] == ("input",)
    return Need.SHOWN if is_prompt else Need.FIELD


def passed_on(value: Value) -> Value:
    """A call's argument. One of the pipeline's own that was left out stays left out."""
    if isinstance(value, Ref) and value.source == "arg":
        is_whole = not (value.path or value.filters)
        return value._replace(need=Need.OPTIONAL) if is_whole else value
    return value


def need_of(ref: Ref, need: Need, entry: OutlineEntry | None) -> Need:
    """What is left of the need that its place gives it."""
    if ref.source in ("run", "tool") or ref.field in _MAY_BE_EMPTY:
        return Need.OPTIONAL
    if ref.filters and ref.filters[-1].name == "default":
        return Need.OPTIONAL
    # In a restart or a round, a later step has no result the first time through.
    is_later = entry and ref.source == "step" and ref.target >= entry.number
    return min(need, Need.FIELD) if is_later else need
