"""Lower Squadron's `gate`, which reduces the verdicts of steps that it names."""

from squadron_gen.compiler.frontend.choices import chosen, is_placeholder
from squadron_gen.compiler.frontend.context import Context
from squadron_gen.compiler.frontend.outline import REPEATING, OutlineEntry
from squadron_gen.compiler.frontend.step_settings import (
    ancestors,
    loop_around,
    param,
    written,
)
from squadron_gen.compiler.frontend.work_steps import with_checkpoint
from squadron_gen.compiler.model import Const, Reading, Ref, Subtask, Subtasks, Value


def lower_verdict_gate(context: Context) -> Subtasks:
    config, entry, report = context.config, context.entry, context.report
    policy = config["policy"].text or "most-severe"
    if is_placeholder(config["policy"]):
        # Each policy refuses a field of the other, so the fields leave only one.
        policy = "most-severe" if config["judge_from"] else "findings-addressed"
        chosen(context, config["policy"], policy, [policy])
    is_addressed = policy == "findings-addressed"
    refused = config["judge_from" if is_addressed else "judge"]
    if refused:
        message = f'the policy "{policy}" takes no "{refused.location[-1]}"'
        report.error(refused.key_span, message, 'remove it, or change the "policy"')
    if not is_addressed:
        legs = tuple(
            _leg(context, k, "judgment") for k in ("judge_from", "review_from")
        )
        return with_checkpoint(context, Subtask("most_severe", legs, {}))
    fresh, options = _leg(context, "review_from", "review"), dict[str, Value]()
    if loop := loop_around(entry):
        # The gate's own result from the round before holds every finding still open.
        options["prior"] = Ref("step", entry.id, (), entry.span, "review", entry.number)
        steps = context.read.names.outline.all
        if isinstance(fresh, Ref) and loop not in ancestors(steps[fresh.target]):
            message = (
                f'"{fresh.name}" is outside the loop, so it is the same every round'
            )
            report.error(fresh.span, message, "name a review in the loop's steps")
    if slice := _reviewed_slice(context, fresh):
        options["slice"] = slice
    if model := config["judge"]["model"]:
        options["model"] = written(context, model)
    return with_checkpoint(context, Subtask("findings_addressed", (fresh,), options))


def _reviewed_slice(context: Context, review: Value) -> Value | None:
    """It names the evidence file in a round whose review has failed."""
    steps = context.read.names.outline.all
    own = steps[review.target].config["slice"] if isinstance(review, Ref) else None
    return written(context, own) if own else param(context, "slice")


def _leg(context: Context, key: str, field: str) -> Value:
    item, entry, report = context.config[key], context.entry, context.report
    outline = context.read.names.outline
    if not item:
        wrong = {item.location, context.config["policy"].location}
        if not wrong & item.document.refused:
            hint = "add it, with the name of an earlier review"
            report.error(context.config.key_span, f'this gate needs "{key}"', hint)
        return Const(None)
    if not (found := outline.find(item.text, entry)):
        earlier = (other.id for other in outline.all if _is_in_sight(other, entry))
        message = f'no step is called "{item.text}"'
        hint = report.suggest(item.text, earlier)
    elif found[0].number >= entry.number or found[0] in ancestors(entry):
        message = f'"{item.text}" has not run when this gate decides'
        hint = "put the gate after the steps that it names"
    elif not _is_in_sight(found[0], entry):
        message = f'"{item.text}" has no verdict outside its loop'
        hint = "move the gate into that loop, or name the loop"
    else:
        ref = Ref("step", found[1], (), item.span, field, found[0].number)
        context.read.readings.append(Reading(ref, "value"))
        return ref
    report.error(item.span, message, hint)
    return Const(None)


def _is_in_sight(other: OutlineEntry, gate: OutlineEntry) -> bool:
    ours = ancestors(gate)
    left = any(e.kind in REPEATING and e not in ours for e in ancestors(other))
    return other.number < gate.number and other not in ours and not left
