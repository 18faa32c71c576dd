"""Lower Squadron's steps that do work: phases, dispatches, reviews, summaries and logs."""

from squadron_gen.common.action_kinds import ActionKind
from squadron_gen.common.choices import NUMBERS
from squadron_gen.common.values import as_text
from squadron_gen.compiler.frontend import step_settings
from squadron_gen.compiler.frontend.agent_steps import conversation_options
from squadron_gen.compiler.frontend.choices import (
    as_value,
    chosen,
    chosen_options,
    is_placeholder,
)
from squadron_gen.compiler.frontend.context import Context
from squadron_gen.compiler.frontend.grants import lower_grants
from squadron_gen.compiler.frontend.model_settings import fallback_option
from squadron_gen.compiler.frontend.network import network_option, stated_network
from squadron_gen.compiler.frontend.outline import OutlineEntry
from squadron_gen.compiler.frontend.reply_schemas import check_reply_schema
from squadron_gen.compiler.frontend.step_settings import (
    SUBJECTS,
    run_value,
    settings,
    written,
)
from squadron_gen.compiler.frontend.writes import stated_writes, writes_option
from squadron_gen.compiler.model import (
    Ask,
    Const,
    ListOf,
    MapOf,
    Ref,
    Subtask,
    Subtasks,
    Text,
    Value,
)
from squadron_gen.syntax.document import Item

# The phases before this one work on a project or an initiative, not on a slice.
_FIRST_SLICE_PHASE = 4


def with_checkpoint(context: Context, *work: Subtask) -> Subtasks:
    trigger = chosen(context, context.config["checkpoint"], "never")
    return Subtasks(work, None if trigger == "never" else trigger)


def _phase(context: Context) -> tuple[Value, int]:
    """The phase, and a number that the rest of the step can be lowered for."""
    config, item = context.config, context.config["phase"]
    if not is_placeholder(item):
        return Const(number := item.scalar(_FIRST_SLICE_PHASE)), number
    param = context.read.names.params.get(item.text.strip("{}"))
    is_early = param and as_text(param.default) in map(str, range(_FIRST_SLICE_PHASE))
    number = int(as_text(param.default)) if param and is_early else _FIRST_SLICE_PHASE
    # These fields mean one thing for a slice, and another for the phases before.
    takes_sides = config["review"] or config["plan"] or config["existing"]
    side = (n for n in NUMBERS["phase"] if (n < _FIRST_SLICE_PHASE) == bool(is_early))
    return as_value(chosen(context, item, number, side if takes_sides else ())), number


def lower_phase(context: Context) -> Subtasks:
    config, entry = context.config, context.entry
    phase, number = _phase(context)
    subject = settings(context, config, "slice")
    plan = {"plan": written(context, config["plan"])} if config["plan"] else {}
    if plan and not config["slice"] and number < _FIRST_SLICE_PHASE:
        subject = {"slice": plan["plan"]}
    if not subject and number > 1:
        subject = {"slice": step_settings.slice_of(context, "slice")}
    arguments = (phase, *subject.values())
    model = settings(context, config, "model")
    options = (
        model | _phase_permissions(context) | step_settings.fragment(context) | plan
    )
    options |= writes_option(stated_writes(context))
    options |= network_option(stated_network(context))
    only = ["create"] if number < _FIRST_SLICE_PHASE else []
    if isinstance(existing := chosen(context, config["existing"], "", only), Text):
        options["existing"] = existing
    elif existing == "keep":
        options["existing"] = Const("keep")
        if number < _FIRST_SLICE_PHASE:
            problem = f'"keep" is for the phases of a slice, and this is phase {number}'
            context.report.error(config["existing"].span, problem, 'remove "existing"')
    if step_settings.loop_around(entry):
        options["feedback"] = run_value(context, "last_review")
    work = [Subtask("phase", arguments, options)]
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
    return with_checkpoint(context, *work, Subtask("commit_phase", arguments, message))


def _phase_permissions(context: Context) -> dict[str, Value]:
    """An implementation has to run its tests, unless anything says what agents may do."""
    own = step_settings.permissions(context)
    is_open = context.entry.kind == "implement" and not own
    usual: dict[str, Value] = {"up_to": Const("full")} if is_open else {}
    return own | usual | step_settings.tools(context.config)


def lower_review(context: Context) -> Subtasks:
    config = context.config
    looks_at = settings(context, config, *SUBJECTS)
    model = settings(context, config, "model")
    return with_checkpoint(context, _review(context, config, looks_at, model))


def _review(
    context: Context, config: Item, looks_at: dict[str, Value], model: dict[str, Value]
) -> Subtask:
    template = written(context, config["template"] if config.is_map else config)
    options = looks_at | step_settings.other_params(
        context, besides=(*SUBJECTS, "template")
    )
    floors = {
        name: written(context, item) if item.is_text else Const(item.data())
        for name, item in config["judge"].entries().items()
        if item
    }
    if floors:
        options["judge"] = MapOf(floors)
    if config["prompt"]:
        options["prompt"] = step_settings.written_prompt(context, config["prompt"])
    options |= model | fallback_option(config, context.read)
    return Subtask("review", (template,), options)


def lower_dispatch(context: Context) -> Ask:
    config = context.config
    prompt = step_settings.param(context, "prompt") or Const("")
    if config["prompt"]:
        prompt = step_settings.written_prompt(context, config["prompt"])
    options = settings(context, config, "model") | fallback_option(config, context.read)
    options |= step_settings.permissions(context) | conversation_options(context)
    options |= writes_option(stated_writes(context))
    options |= network_option(stated_network(context))
    in_loop = step_settings.loop_around(context.entry)
    if in_loop or prompt == Const("") or config["feedback"] or config["artifact"]:
        options["feedback"] = run_value(context, "last_review")
    if config["feedback"]:
        chosen(context, config["feedback"], "")
        options["revise"] = Const(True)
    elif in_loop:
        options |= _next_review(context)
    if config["artifact"]:
        options |= chosen_options(context, artifact="artifact")
        options |= settings(context, config, "slice")
    options |= step_settings.tools(config) | step_settings.fragment(context)
    schema = check_reply_schema(config["schema"], context.report)
    tools = lower_grants(config["tools"], context.read)
    return Ask(ActionKind.DISPATCH, prompt, options, schema=schema, tools=tools)


def _next_review(context: Context) -> dict[str, Value]:
    """The review that follows in the loop, which tells round 1 what to work on."""
    later: OutlineEntry | None = context.entry
    while later and (later := later.next_review):
        config = later.config["inner"]["review"] or later.config
        if config["template"]:
            found = step_settings.other_params(context, besides=("template",)).get(
                "inputs"
            )
            inputs = dict(found.entries) if isinstance(found, MapOf) else {}
            inputs |= settings(context, config, *SUBJECTS)
            template = {"next_review": written(context, config["template"])}
            return template | ({"review_inputs": MapOf(inputs)} if inputs else {})
    return {}


def lower_summary(context: Context) -> Subtasks:
    config, history = context.config, (run_value(context, "history"),)
    if (restore := chosen(context, config["restore"], False)) is True:
        return with_checkpoint(context, Subtask("restore", history, {}))
    options = settings(context, config, "model")
    if config["template"]:
        options = {"template": written(context, config["template"]), **options}
    emit = config["emit"]
    targets = tuple(
        (
            MapOf({"file": written(context, to["file"])})
            if to.is_map
            else as_value(chosen(context, to, ""))
        )
        for to in ([emit] if emit.is_text else emit.items())
    )
    if restore:
        options["restore"] = as_value(restore)
    if targets:
        options["emit"] = ListOf(targets)
    options |= step_settings.other_params(context)
    return with_checkpoint(context, Subtask("summary", history, options))


def lower_compact(context: Context) -> Subtasks:
    options = settings(context, context.config, "instructions", "model")
    options |= step_settings.other_params(context, besides=("instructions",))
    return Subtasks((Subtask("compact", (run_value(context, "history"),), options),))


def lower_devlog(context: Context) -> Subtasks:
    options = settings(context, context.config, "content", "title", "path")
    # A step that needs a clean tree would refuse an entry that is not committed.
    kinds = context.read.names.outline.squadron_kinds
    if context.config["slice"] or kinds & {"branch", "squash"}:
        options |= settings(context, context.config, "slice") | {"commit": Const(True)}
    mode = context.main("mode")
    only = [] if "content" in options else ["auto"]
    if chosen(context, mode, "", only) == "explicit" and "content" not in options:
        message = 'an explicit devlog entry needs "content"'
        context.report.error(mode.span, message, 'add it, or write "auto"')
    return Subtasks((Subtask("devlog", (run_value(context, "history"),), options),))
