"""Lower Squadron's steps that repeat others: `loop`, `each` and `fan_out`."""

import re
from collections.abc import Iterator
from itertools import cycle, islice

from squadron_gen.common import limits
from squadron_gen.common.action_kinds import ActionKind, Trait
from squadron_gen.common.choices import WORDS
from squadron_gen.common.editions import FIRST_EDITION
from squadron_gen.common.errors import Fix, Hint, suggest
from squadron_gen.compiler.frontend.choices import (
    as_value,
    chosen,
    chosen_options,
    is_placeholder,
)
from squadron_gen.compiler.frontend.context import Context
from squadron_gen.compiler.frontend.isolation import isolate_options, written_count
from squadron_gen.compiler.frontend.resolver import loop_names
from squadron_gen.compiler.frontend.sources import read_source
from squadron_gen.compiler.frontend.step_settings import (
    is_repeat,
    run_value,
    settings,
    tools,
    written,
    written_prompt,
)
from squadron_gen.compiler.model import (
    Action,
    Condition,
    Const,
    InvalidStep,
    ListOf,
    Loop,
    Ref,
    Repeat,
    RoundLimits,
    RoundTest,
    StepNode,
    Steps,
    Subtask,
    Subtasks,
    Text,
    Value,
    bodies,
    subtasks_of,
    walk,
)
from squadron_gen.syntax.document import Item

_CONDITIONS = ("review.pass", "review.concerns_or_better", "action.success")
# The built-in review templates that have no `judge`.
UNSCORED_TEMPLATES = ("arch", "code", "slice", "tasks", "judge.findings-addressed")
_PLACEHOLDER = re.compile(r"\$?\{[^{}|]*\}")
_OF_A_CONDITION = re.compile(r"[$=<>!|]")


def lower_loop(context: Context) -> Repeat:
    config, report, (steps,) = context.config, context.report, context.bodies
    for inner in context.entry.bodies[0]:
        if is_repeat(inner) or (inner.is_squadron and inner.config["loop"]):
            hint = "move it out, or into a pipeline of its own"
            report.error(inner.span, "a loop cannot repeat another loop", hint)
    phases = [step for step in walk(steps) if _does(step.action, "commit_phase")]
    gates = [step for step in walk(steps) if _does(step.action, "findings_addressed")]
    item, only = config["commit_each_iteration"], [not phases] * bool(phases or gates)
    commits = chosen(context, item, False, only)
    if commits is True and phases:
        message = f'"{phases[0].id}" already commits in each round'
        report.error(item.key_span, message, 'remove "commit_each_iteration"')
    for step in gates if not (commits or phases) else ():
        message = "a findings-addressed gate needs a commit in each round"
        report.error(step.span, message, 'give the loop "commit_each_iteration: true"')
    consumed = {
        leg.target
        for step in walk(steps)
        for subtask in subtasks_of(step.action)
        for leg in subtask.arguments
        if subtask.kind.has(Trait.JUDGES)
        and subtask.kind is not ActionKind.REVIEW
        and isinstance(leg, Ref)
    }
    deciders = [step for step in _judging(steps) if step.number not in consumed]
    goals = config["until"], config["accept_if"]
    goal = next((each for each in goals if each and not _is_condition(each)), None)
    if goal and deciders[1:]:
        names = " and ".join(f'"{step.id}"' for step in deciders)
        message = (
            f'{names} each give a verdict, so "{goal.location[-1]}" has no one answer'
        )
        report.error(goal.span, message, "reduce them to one with a gate")
    if not config["until"] and config["max"].text not in ("", "1"):
        message = 'with no "until", a loop runs one round'
        report.warn(config["max"].key_span, message, "add until: review.pass")
    decider = deciders[0].id if deciders else None
    rounds = _rounds(context, config, decider, None)
    resolve = _resolve(context, commits=bool(phases) or commits)
    return Repeat(steps, rounds, False if phases else commits, resolve)


def _resolve(context: Context, *, commits: bool | Text) -> Subtask | None:
    if not (config := context.config["resolve"]):
        return None
    options = settings(context, config, "model") | tools(config)
    for key in filter(config.__getitem__, ("prompt", "permissions")):
        options[key] = written_prompt(context, config[key])
    if commits:
        options["commit"] = as_value(commits)
    return Subtask("resolve", (run_value(context, "last_review"),), options)


def own_rounds(context: Context, action: Action) -> RoundLimits | None:
    """The `loop` field, which repeats one step. It goes on until the step completes."""
    if not (context.entry.is_squadron and (config := context.config["loop"])):
        return None
    decider = context.entry.id if _judges(action) else None
    return _rounds(context, config, decider, "action.success")


def _rounds(
    context: Context, config: Item, decider: str | None, usual: str | None
) -> RoundLimits:
    until = _condition(context, config["until"]) or usual
    for key in ("accept_if", "skip_if_met"):
        if config[key].data() and not config["until"]:
            message = f'"{key}" needs "until"'
            context.report.error(
                config[key].key_span, message, "add until: review.pass"
            )
    if config["skip_if_met"].data() and isinstance(until, RoundTest):
        message = '"skip_if_met" is for a verdict, and "until" is a condition'
        hint = 'remove it, and give the loop a "when"'
        context.report.error(config["skip_if_met"].key_span, message, hint)
    if config["strategy"]:
        context.report.warn(
            config["strategy"].key_span, '"strategy" has no effect', "remove it"
        )
    if isinstance(until, str) and until.startswith("review.") and not decider:
        message = "nothing in this loop gives a verdict, so this is never met"
        context.report.warn(config["until"].span, message, "add a review")
    most = _most(context, config["max"])
    return RoundLimits(
        most if until else 1,
        until,
        decider,
        chosen(context, config["on_exhaust"], "fail"),
        _condition(context, config["accept_if"]),
        chosen(context, config["skip_if_met"], False),
    )


def _is_condition(item: Item) -> bool:
    """As distinct from one of the three words, which a placeholder may give."""
    return bool(_OF_A_CONDITION.search(_PLACEHOLDER.sub("", item.text)))


def _condition(context: Context, item: Item) -> str | Value | RoundTest | None:
    if not item:
        return None
    if _is_condition(item):
        return RoundTest(_read_at_end(context, item), " ".join(item.text.split()))
    match value := written(context, item):
        case Text((Ref(source="step"),)):
            message = f"this has to give one of: {', '.join(_CONDITIONS)}"
            bare = f"${item.text.strip()[2:-1]}"
            hint = Hint(f"to test the value itself, write {bare}", Fix(None, bare))
            context.report.warn(item.span, message, hint)
        case Const():
            if item.text not in _CONDITIONS:
                message = f'"{item.location[-1]}" cannot be "{item.text}"'
                context.report.error(
                    item.span, message, suggest(item.text, _CONDITIONS)
                )
            return item.text
    return value


def _read_at_end(context: Context, item: Item) -> Condition:
    """From inside the loop, since a step's name need only be unique in its list."""
    resolver, entry = context.read.resolver, context.entry
    inside = entry.bodies[0] if is_repeat(entry) else []
    resolver.entry = inside[-1] if inside else entry
    condition = context.read.condition(item, restart=True)
    resolver.entry = entry
    return condition


def _most(context: Context, item: Item) -> int | Value:
    if not item.is_text:
        return int(item.scalar(1))
    if not isinstance(value := written(context, item), Const):
        return value
    if item.text.isdecimal() and len(item.text) < 10 and int(item.text):
        return int(item.text)
    message = f'"max" must be a whole number of 1 or more, not "{item.text}"'
    context.report.error(item.span, message, 'write a number, or "{a-param}"')
    return 1


def _does(action: Action, *methods: str) -> bool:
    return any(subtask.method in methods for subtask in subtasks_of(action))


def _judges(action: Action) -> bool:
    if isinstance(action, Loop):
        return action.fan_in not in (None, "collect")
    return isinstance(action, Subtasks) and any(
        each.kind.has(Trait.JUDGES) for each in action.subtasks
    )


def _judging(steps: Steps) -> Iterator[StepNode]:
    """The steps whose verdict can be read at the end of a round."""
    for step in steps:
        if _judges(step.action):
            yield step
        elif not isinstance(step.action, Loop):
            for body in bodies(step):
                yield from _judging(body)


def lower_each(context: Context) -> Loop | InvalidStep:
    config = context.config
    most = config["maxConcurrent"]
    if (is_placeholder(most) or most.scalar(1) > 1) and not config["isolate"]:
        message = "items that run at once would share one working tree"
        hint = 'add "isolate: worktree"'
        context.report.error(most.key_span, message, hint)
    if (source := read_source(context)) is None:
        return InvalidStep(tuple(context.bodies))
    options = chosen_options(
        context,
        on_item_failure="on_item_failure",
        isolate="isolate",
        max_concurrent="maxConcurrent",
        max_flagged="max_flagged",
    )
    options |= isolate_options(context, written_count(config["source"]))
    if config["max_flagged"]:
        on_failure = options.setdefault("on_item_failure", Const("continue"))
        if on_failure == Const("stop"):
            message = 'with "on_item_failure: stop", the first failure ends the step'
            hint = 'remove one; "max_flagged" goes on until that many have failed'
            context.report.error(config["max_flagged"].key_span, message, hint)
    item, index = loop_names(context.entry)
    if isinstance(source, Subtask):
        over = _listed_by(context, source)
        return Loop(over, item, index, context.bodies[0], options, source)
    return Loop(source, item, index, context.bodies[0], options)


def _listed_by(context: Context, source: Subtask) -> Ref:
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
            listed, pool = f"[{models.text}]", f"pool:{models.text}"
            hint = Hint(f"write {listed} or {pool}", Fix(None, listed), Fix(None, pool))
            report.error(models.span, '"models" is a list, or a pool', hint)
        elif not count and count.location not in count.document.refused:
            hint = 'add "n", the number of models to draw'
            report.error(models.span, 'a pool needs "n"', hint)
        draw = Subtask("draw", (over, as_value(chosen(context, count, 1))), {})
        over = _listed_by(context, draw)
    # An earlier run has made one attempt with each model, and makes no more.
    elif count and report.edition > FIRST_EDITION:
        over = _in_turn(context, over, count)
    item, index = loop_names(context.entry)
    steps = list(walk(context.bodies[0]))
    reviews = [
        subtask
        for step in steps
        for subtask in subtasks_of(step.action)
        if subtask.kind is ActionKind.REVIEW
    ]
    has_child = any(step.kind == "pipeline" for step in steps)
    scores = bool(reviews) or has_child
    only = () if scores else (name for name in WORDS["fan_in"] if name != "best_score")
    fan_in = chosen(context, config["fan_in"], "collect", only)
    only_reviews = all(step.kind == "review" for step in walk(context.bodies[0]))
    if fan_in == "best_score" and not (config["isolate"] or only_reviews):
        message = "in one working tree, the changes of every attempt are kept"
        report.error(config["fan_in"].span, message, 'add "isolate: worktree"', since=2)
    if fan_in == "best_score" and not scores:
        hint = 'put a review with a judge\'s template under "inner"'
        report.error(config["fan_in"].span, "nothing here scores an attempt", hint)
    is_unscored = reviews and not has_child and all(map(_gives_no_score, reviews))
    if fan_in in ("best_score", "median_score") and is_unscored:
        message = f"{fan_in} needs a score, and this review's template gives none"
        hint = "use a judge's template, such as judge.slice-vs-arch or one of your own"
        report.error(config["fan_in"].span, message, hint, since=2)
    options = chosen_options(context, isolate="isolate")
    options |= isolate_options(context, written_count(models))
    return Loop(over, item, index, context.bodies[0], options, draw, fan_in)


def _gives_no_score(review: Subtask) -> bool:
    """Other templates are files, which are looked at when a run starts."""
    template = review.arguments[0]
    return isinstance(template, Const) and template.value in UNSCORED_TEMPLATES


def _in_turn(context: Context, models: Value, count: Item) -> Value:
    """The models of `count` attempts, which go round the list."""
    if not (isinstance(models, ListOf) and models.items):
        return models
    listed, attempts = len(models.items), count.data()
    if is_placeholder(count):
        hint = 'write a number, or draw the models from a "pool:"'
        context.report.error(count.span, 'with a list, "n" cannot be a param', hint)
    elif not isinstance(attempts, int):
        return models
    elif attempts < listed:
        message = f'"n" is {attempts}, but {listed} models are listed'
        context.report.error(count.span, message, 'leave "n" out to use each once')
    elif attempts > limits.STEPS:
        message = f'"n" is over the limit of {limits.STEPS:,} steps'
        context.report.error(count.span, message, "make fewer attempts")
    else:
        return ListOf(tuple(islice(cycle(models.items), attempts)))
    return models
