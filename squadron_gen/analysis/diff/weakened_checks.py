"""Find the edits after which work passes a review, a checkpoint or a loop more easily."""

from collections.abc import Iterator

from squadron_gen.analysis.diff.changes import Risk
from squadron_gen.analysis.diff.facts import Facts, StepFacts, verdict_subtasks
from squadron_gen.analysis.diff.settings_files import built_in_review_templates
from squadron_gen.analysis.markup import code
from squadron_gen.analysis.unparsing import unparse
from squadron_gen.common.action_kinds import ActionKind
from squadron_gen.common.values import dig, parse_number
from squadron_gen.compiler.model import MapOf, Ref, Subtask, Text, Value, rounds_of

# Each field's values, from the strictest. One that is not listed is the mildest.
_STRICTNESS: dict[str, tuple[str | None, ...]] = {
    "checkpoint": ("always", "on-concerns", "on-fail"),
    "until": ("review.pass", "review.concerns_or_better", "action.success"),
    "accept_if": (None, "review.pass", "review.concerns_or_better"),
    "skip_if_met": (None,),
    "on_exhaust": ("fail", "checkpoint"),
    "restart.onExhaust": ("fail", "ask"),
    "fanIn": ("majority", "median_score", "first_pass"),
}


def weakened_review(
    name: str, was: StepFacts, now: StepFacts | None, old: Facts, new: Facts
) -> Iterator[Risk]:
    after = (
        {subtask.kind: subtask for subtask in verdict_subtasks(now.step)} if now else {}
    )
    for before in verdict_subtasks(was.step):
        if not (subtask := after.get(before.kind)):
            text = f"{name} no longer gives a {before.kind} verdict"
            yield Risk("Review removed", text)
        elif before.kind is ActionKind.REVIEW:
            yield from _of_review(name, (before, old), (subtask, new))
    for field, order in _STRICTNESS.items() if now else ():
        values = [_setting(field, *each) for each in ((was, old), (now or was, new))]
        first, second = (order.index(v) if v in order else len(order) for v in values)
        # Of two conditions, there is no telling which is the stricter.
        is_other = first == second and field in ("until", "accept_if")
        is_other = is_other and values[0] != values[1]
        if is_other or (second > first and (values[1] or field != "checkpoint")):
            change = f"{code(values[0] or 'none')} to {code(values[1] or 'none')}"
            text = f"{code(field)} of {name} goes from {change}"
            yield Risk("Guard changed" if is_other else "Check relaxed", text)


def _setting(field: str, current: StepFacts, facts: Facts) -> str | None:
    """A field, with a placeholder taken at its default."""
    step, name = current.step, "fan_in" if field == "fanIn" else field
    value = getattr(rounds_of(step), name, None) or getattr(step.action, name, None)
    if isinstance(value, Ref | Text):
        usual = _usual(value, facts)
        return None if usual == "false" else usual
    return current.fields.get(field)


def _usual(value: Value, facts: Facts) -> str:
    """What a setting is when the run is given no arguments."""
    only = getattr(value, "parts", (value,))
    if len(only) == 1 and isinstance(ref := only[0], Ref) and ref.source == "arg":
        param = facts.pipeline.params.get(ref.name)
        return unparse(param.default if param else None) or unparse(value)
    return unparse(value)


def _of_review(name: str, *versions: tuple[Subtask, Facts]) -> Iterator[Risk]:
    first, second = (_usual(subtask.arguments[0], facts) for subtask, facts in versions)
    if first != second:
        text = f"{name} goes from {code(first)} to {code(second)}"
        yield Risk("Review replaced", text)
        return
    for floor in "pass_floor", "concerns_floor":
        was, now = (_floor(floor, *version) for version in versions)
        if was == now:
            continue
        usual = unparse(dig(built_in_review_templates().get(first), f"judge.{floor}"))
        old, new = (parse_number(each or usual) for each in (was, now))
        if old is None or new is None or new < old:
            change = " to ".join(code(v) if v else "the template's" for v in (was, now))
            text = f"{code(floor)} of {name} goes from {change}"
            yield Risk("Floor lowered", text)


def _floor(floor: str, subtask: Subtask, facts: Facts) -> str:
    floors = subtask.options.get("judge")
    value = floors.entries.get(floor) if isinstance(floors, MapOf) else None
    return "" if value is None else _usual(value, facts)
