"""Lower Squadron's steps that repeat others: `loop`, `each` and `fan_out`."""

import re
from collections.abc import Iterator

from squadron_gen.compiler.chores import is_repeat, written
from squadron_gen.compiler.context import Context
from squadron_gen.compiler.model import (
    Action,
    Broken,
    Chore,
    Chores,
    Const,
    Loop,
    Ref,
    Repeat,
    Rounds,
    Step,
    Steps,
    Value,
    bodies,
    chores_of,
    walk,
)
from squadron_gen.compiler.resolver import loop_names
from squadron_gen.errors import suggest
from squadron_gen.syntax.document import Item

_SOURCE = re.compile(r"""\s*(\w+\.\w+)\(\s*(["']?)([^"',]*?)\2\s*\)\s*""")
_SOURCES = {"cf.unfinished_slices": "unfinished_slices"}
_JUDGING = ("review", "most_severe", "findings_addressed")


def lower_loop(context: Context) -> Repeat:
    config, report, (steps,) = context.config, context.report, context.bodies
    for inner in context.entry.bodies[0]:
        if is_repeat(inner) or (inner.is_squadron and inner.config["loop"]):
            hint = "move it out, or into a pipeline of its own"
            report.error(inner.span, "a loop cannot repeat another loop", hint)
    phases = [step for step in walk(steps) if _does(step.action, "commit_phase")]
    commits = config["commit_each_iteration"]
    if commits.data() and phases:
        message = f'"{phases[0].id}" already commits in each round'
        report.error(commits.key_span, message, 'remove "commit_each_iteration"')
    for step in walk(steps) if not (commits.data() or phases) else ():
        if _does(step.action, "findings_addressed"):
            message = "a findings-addressed gate needs a commit in each round"
            report.error(
                step.span, message, 'give the loop "commit_each_iteration: true"'
            )
    consumed = {
        leg.target
        for step in walk(steps)
        for chore in chores_of(step.action)
        for leg in chore.arguments
        if chore.method in _JUDGING[1:] and isinstance(leg, Ref)
    }
    deciders = [step for step in _judging(steps) if step.number not in consumed]
    if config["until"] and deciders[1:]:
        names = " and ".join(f'"{step.id}"' for step in deciders)
        message = f'{names} each give a verdict, so "until" has no one answer'
        report.error(config["until"].span, message, "reduce them to one with a gate")
    if not config["until"] and config["max"].data(1) > 1:
        message = 'with no "until", a loop runs one round'
        report.warn(config["max"].key_span, message, "add until: review.pass")
    decider = deciders[0].id if deciders else None
    return Repeat(steps, _rounds(context, config, decider, None), commits.data(False))


def own_rounds(context: Context, action: Action) -> Rounds | None:
    """The `loop` field, which repeats one step. It goes on until the step completes."""
    if not (context.entry.is_squadron and (config := context.config["loop"])):
        return None
    decider = context.entry.id if _judges(action) else None
    return _rounds(context, config, decider, "action.success")


def _rounds(
    context: Context, config: Item, decider: str | None, usual: str | None
) -> Rounds:
    until = config["until"].text or usual
    if config["strategy"]:
        context.report.warn(
            config["strategy"].key_span, '"strategy" has no effect', "remove it"
        )
    if until and until.startswith("review.") and not decider:
        message = "nothing in this loop gives a verdict, so this is never met"
        context.report.warn(config["until"].span, message, "add a review")
    most = config["max"].data(1) if until else 1
    return Rounds(int(most), until, decider, config["on_exhaust"].text or "fail")


def _does(action: Action, *methods: str) -> bool:
    return any(chore.method in methods for chore in chores_of(action))


def _judges(action: Action) -> bool:
    if isinstance(action, Loop):
        return action.fan_in not in (None, "collect")
    return isinstance(action, Chores) and _does(action, *_JUDGING)


def _judging(steps: Steps) -> Iterator[Step]:
    """The steps whose verdict can be read at the end of a round."""
    for step in steps:
        if _judges(step.action):
            yield step
        elif not isinstance(step.action, Loop):
            for body in bodies(step):
                yield from _judging(body)


def lower_each(context: Context) -> Loop | Broken:
    source, report = context.config["source"], context.report
    found = _SOURCE.fullmatch(source.text)
    if found and found[1] in _SOURCES:
        plan = (written(context, source, *found.span(3)),) if found[3] else ()
        listing = Chore(_SOURCES[found[1]], plan, {})
        item, index = loop_names(context.entry)
        over = _listed_by(context, listing)
        return Loop(over, item, index, context.bodies[0], {}, listing)
    if found:
        message = f'no source is called "{found[1]}"'
        report.error(source.span, message, suggest(found[1], _SOURCES))
    elif source:
        hint = 'write cf.unfinished_slices("{plan}")'
        report.error(source.span, "this is not a source", hint)
    return Broken(tuple(context.bodies))


def _listed_by(context: Context, source: Chore) -> Ref:
    entry = context.entry
    return Ref("step", source.name(entry.id), (), entry.span, "output", entry.number)


def lower_fan_out(context: Context) -> Loop:
    config, report = context.config, context.report
    for inner in context.entry.bodies[0]:
        if inner.kind == "fan_out":
            hint = 'list all the models under one "models"'
            report.error(inner.span, "a fan_out cannot hold another", hint)
    models, count, draw = config["models"], config["n"], None
    over: Value = written(context, models)
    if models.is_text:
        if isinstance(over, Const) and not models.text.startswith("pool:"):
            hint = f"write [{models.text}] or pool:{models.text}"
            report.error(models.span, '"models" is a list, or a pool', hint)
        elif not count and count.location not in count.document.refused:
            hint = 'add "n", the number of models to draw'
            report.error(models.span, 'a pool needs "n"', hint)
        draw = Chore("draw", (over, Const(count.data(1))), {})
        over = _listed_by(context, draw)
    item, index = loop_names(context.entry)
    fan_in = config["fan_in"].text or "collect"
    return Loop(over, item, index, context.bodies[0], {}, draw, fan_in)
