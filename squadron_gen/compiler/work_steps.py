"""Lower Squadron's steps that do work: phases, dispatches, reviews, summaries and logs."""

from squadron_gen.compiler import chores
from squadron_gen.compiler.chores import SUBJECTS, recall, settings, written
from squadron_gen.compiler.context import Context
from squadron_gen.compiler.fallback import fallback_option
from squadron_gen.compiler.model import (
    Ask,
    Chore,
    Chores,
    Const,
    ListOf,
    MapOf,
    Ref,
    Value,
)
from squadron_gen.compiler.outline import Entry
from squadron_gen.compiler.reply_schemas import check_reply_schema
from squadron_gen.syntax.document import Item

# The phases before this one work on a project or an initiative, not on a slice.
_FIRST_SLICE_PHASE = 4


def with_checkpoint(context: Context, *work: Chore) -> Chores:
    trigger = context.config["checkpoint"].text
    return Chores(work, None if trigger in ("", "never") else trigger)


def lower_phase(context: Context) -> Chores:
    config, entry = context.config, context.entry
    number = config["phase"].data(_FIRST_SLICE_PHASE)
    subject = settings(context, config, "slice")
    plan = {"plan": written(context, config["plan"])} if config["plan"] else {}
    if plan and not config["slice"] and number < _FIRST_SLICE_PHASE:
        subject = {"slice": plan["plan"]}
    if not subject and number > 1:
        subject = {"slice": chores.slice_of(context, "slice")}
    arguments = (Const(number), *subject.values())
    model = settings(context, config, "model")
    options = model | _phase_permissions(context) | chores.fragment(context) | plan
    if config["existing"].text == "keep":
        options["existing"] = Const("keep")
        if number < _FIRST_SLICE_PHASE:
            problem = f'"keep" is for the phases of a slice, and this is phase {number}'
            context.report.error(config["existing"].span, problem, 'remove "existing"')
    if chores.loop_around(entry):
        options["feedback"] = recall(context, "last_review")
    work = [Chore("phase", arguments, options)]
    if review := config["review"]:
        looks_at = subject | settings(context, review, *SUBJECTS[1:])
        if number < _FIRST_SLICE_PHASE:
            looks_at.pop("slice", None)
            path = ("documents", "0")
            document = Ref("step", entry.id, path, entry.span, "output", entry.number)
            looks_at.setdefault("input", document)
        own = {"model": written(context, review["model"])} if review["model"] else model
        work.append(_review(context, review, looks_at, own))
    message = settings(context, config, "message")
    return with_checkpoint(context, *work, Chore("commit_phase", arguments, message))


def _phase_permissions(context: Context) -> dict[str, Value]:
    """An implementation has to run its tests, unless anything says what agents may do."""
    own = chores.permissions(context)
    is_open = context.entry.kind == "implement" and not own
    usual: dict[str, Value] = {"up_to": Const("full")} if is_open else {}
    return own | usual | chores.tools(context.config)


def lower_review(context: Context) -> Chores:
    config = context.config
    looks_at = settings(context, config, *SUBJECTS)
    model = settings(context, config, "model")
    return with_checkpoint(context, _review(context, config, looks_at, model))


def _review(
    context: Context, config: Item, looks_at: dict[str, Value], model: dict[str, Value]
) -> Chore:
    template = written(context, config["template"] if config.is_map else config)
    options = looks_at | chores.other_params(context, besides=(*SUBJECTS, "template"))
    floors = {
        name: written(context, item) if item.is_text else Const(item.data())
        for name, item in config["judge"].entries().items()
        if item
    }
    if floors:
        options["judge"] = MapOf(floors)
    options |= model | fallback_option(config, context.read)
    return Chore("review", (template,), options)


def lower_dispatch(context: Context) -> Ask:
    config = context.config
    prompt = settings(context, config, "prompt").get("prompt", Const(""))
    options = settings(context, config, "model") | fallback_option(config, context.read)
    options |= chores.permissions(context)
    in_loop = chores.loop_around(context.entry)
    if in_loop or prompt == Const("") or config["feedback"] or config["artifact"]:
        options["feedback"] = recall(context, "last_review")
    if config["feedback"]:
        options["revise"] = Const(True)
    elif in_loop:
        options |= _next_review(context)
    if config["artifact"]:
        options["artifact"] = Const(config["artifact"].text)
        options |= settings(context, config, "slice")
    options |= chores.tools(config) | chores.fragment(context)
    schema = check_reply_schema(config["schema"], context.report)
    return Ask("dispatch", prompt, options, schema=schema)


def _next_review(context: Context) -> dict[str, Value]:
    """The review that follows in the loop, which tells round 1 what to work on."""
    later: Entry | None = context.entry
    while later and (later := later.next_review):
        config = later.config["inner"]["review"] or later.config
        if config["template"]:
            found = chores.other_params(context, besides=("template",)).get("inputs")
            inputs = dict(found.entries) if isinstance(found, MapOf) else {}
            inputs |= settings(context, config, *SUBJECTS)
            template = {"next_review": written(context, config["template"])}
            return template | ({"review_inputs": MapOf(inputs)} if inputs else {})
    return {}


def lower_summary(context: Context) -> Chores:
    config, history = context.config, (recall(context, "history"),)
    if config["restore"].data():
        return with_checkpoint(context, Chore("restore", history, {}))
    options = settings(context, config, "model")
    if config["template"]:
        options = {"template": written(context, config["template"]), **options}
    targets = tuple(
        MapOf({"file": written(context, to["file"])}) if to.is_map else Const(to.text)
        for to in config["emit"].items()
    )
    if targets:
        options["emit"] = ListOf(targets)
    options |= chores.other_params(context)
    return with_checkpoint(context, Chore("summary", history, options))


def lower_compact(context: Context) -> Chores:
    options = settings(context, context.config, "instructions", "model")
    return Chores((Chore("compact", (recall(context, "history"),), options),))


def lower_devlog(context: Context) -> Chores:
    options = settings(context, context.config, "content", "title", "path")
    # A step that needs a clean tree would refuse an entry that is not committed.
    kinds = context.read.names.outline.squadron_kinds
    if context.config["slice"] or kinds & {"branch", "squash"}:
        options |= settings(context, context.config, "slice") | {"commit": Const(True)}
    mode = context.main("mode")
    if mode.text == "explicit" and "content" not in options:
        message = 'an explicit devlog entry needs "content"'
        context.report.error(mode.span, message, 'add it, or write "auto"')
    return Chores((Chore("devlog", (recall(context, "history"),), options),))
