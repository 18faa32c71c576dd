"""The front end for Squid's step types."""

import re

from squadron_gen.common.arguments import conform
from squadron_gen.common.errors import closest, suggest
from squadron_gen.common.values import JsonMap, json_or_text
from squadron_gen.compiler import model
from squadron_gen.compiler.frontend.agent_steps import lower_spawn
from squadron_gen.compiler.frontend.choices import chosen_options
from squadron_gen.compiler.frontend.commands import lower_command
from squadron_gen.compiler.frontend.context import Context, Form
from squadron_gen.compiler.frontend.durations import read_seconds
from squadron_gen.compiler.frontend.isolation import isolate_options, written_count
from squadron_gen.compiler.frontend.loop_outcomes import failure_options, read_best
from squadron_gen.compiler.frontend.needs import passed_on
from squadron_gen.compiler.frontend.outline import NEAR_MISS
from squadron_gen.compiler.frontend.prompt_files import read_prompt
from squadron_gen.compiler.frontend.pull_request_gates import pull_request_options
from squadron_gen.compiler.frontend.python_calls import lower_python
from squadron_gen.compiler.frontend.resolver import loop_names
from squadron_gen.compiler.frontend.waits import lower_wait
from squadron_gen.compiler.model import Const, Pipeline, Text, Value
from squadron_gen.syntax.document import Item


def _gate(context: Context) -> model.GateNode:
    config, read = context.config, context.read
    if isinstance(config.data(), bool):
        options: dict[str, Value] = (
            {"auto_approve": Const(True)} if config.data() else {}
        )
        return model.GateNode(Const(f"Continue past {context.entry.id}?"), options, ())
    options = {
        key: read.value(config[key]) for key in ("preview", "items") if config[key]
    }
    lists = {"approvers": "approvers", "requiredApprovers": "required_approvers"}
    for key, name in lists.items():
        if config[key].texts():
            options[name] = Const(list(config[key].texts()))
    options |= context.constants(
        {
            "allowSelfApproval": "allow_self_approval",
            "autoApprove": "auto_approve",
            "onReject": "on_reject",
        }
    )
    if remind := read_seconds(config["remind"], context.report):
        options["remind"] = Const(remind)
    options |= pull_request_options(context)
    fields: dict[str, JsonMap] = {}
    for item in config["input"].items():
        if item["name"] and item["name"].text in fields:
            message = f'two fields are called "{item["name"].text}"'
            context.report.error(item["name"].span, message, "rename one of them")
        fields[item["name"].text] = _field(context, item)
    return model.GateNode(
        read_prompt(context.main("prompt"), read), options, tuple(fields.values())
    )


def _field(context: Context, item: Item) -> JsonMap:
    keys = ("name", "type", "label", "description", "validation")
    field: JsonMap = {key: item[key].text for key in keys if item[key]}
    if item["options"]:
        field["options"] = list(item["options"].texts())
    elif field.get("type") == "select":
        hint = "add options: [one, two]"
        context.report.error(item["type"].span, 'a select field needs "options"', hint)
    if item["required"]:
        field["required"] = item["required"].data()
    if default := item["default"]:
        is_text = field.get("type", "string") in ("string", "select")
        field["default"] = default.text if is_text else default.data()
    try:
        re.compile(item["validation"].text)
    except (re.error, OverflowError, RecursionError) as error:
        message = f"this is not a regular expression: {error}"
        context.report.error(item["validation"].span, message, "use Python's syntax")
    return field


def _transform(context: Context) -> model.Transform:
    value = context.read.value(context.config)
    written = context.config.text.lstrip() if context.config.is_text else ""
    if written.startswith(("{", "[")):
        if isinstance(value, Text):
            value = value._replace(is_json=True)
        elif isinstance(value, Const):
            value = Const(json_or_text(str(value.value)))
    elif isinstance(value, Const) and not context.config.is_text:
        value = Const(context.config.text)
    return model.Transform(value)


def _parallel(context: Context) -> model.Parallel:
    names = context.config["branches"].entries()
    keys = {
        "maxConcurrent": "max_concurrent",
        "failFast": "fail_fast",
        "merge": "merge",
        "isolate": "isolate",
    }
    branches = dict(zip(names, context.bodies, strict=True))
    options = context.constants(keys) | isolate_options(context, len(branches))
    return model.Parallel(branches, options)


def _loop(context: Context) -> model.Loop:
    config = context.config
    over = context.read.value(config["over"])
    if isinstance(over, Text) and len(over.parts) == 1:
        assert isinstance(over.parts[0], model.Ref)
        over = over.parts[0]
    elif isinstance(over, Text) or (
        isinstance(over, Const) and isinstance(over.value, str)
    ):
        hint = "write a reference such as $step.json, or a list"
        context.report.error(config["over"].span, '"over" is text, not a list', hint)
    item, index = loop_names(context.entry)
    if item == index:
        message = f'the item and its position are both called "{item}"'
        context.report.error(config.key_span, message, 'change "as" or "index"')
    for key in ("as", "index"):
        if config[key].text in ("args", "env", "state"):
            message = f"${config[key].text} already has a meaning"
            hint = f"choose another name, or read it as $state.{config[key].text}"
            context.report.warn(config[key].span, message, hint)
    options = chosen_options(context, max_concurrent="maxConcurrent")
    options |= context.constants(
        {"maxIterations": "max_iterations", "isolate": "isolate"}
    )
    options |= isolate_options(context, written_count(config["over"]))
    options |= failure_options(context)
    best = read_best(context)
    return model.Loop(over, item, index, context.bodies[0], options, best=best)


def _group(context: Context) -> model.Group:
    options: dict[str, Value] = {}
    if context.entry.item["isolate"]:
        options = {"isolate": Const("worktree")} | isolate_options(context, 1)
    return model.Group(((Const(True), context.bodies[0]),), options)


def _end(context: Context) -> model.End:
    message = context.read.value(context.config)
    if isinstance(message, model.Ref):
        message = Text((message,))
    elif not context.config.is_text:
        message = Const(context.config.text)
    return model.End(message, fails=context.entry.kind == "fail")


def _branch(context: Context) -> model.Branch:
    written = context.config["conditions"].items()
    tests = [context.read.condition(arm["when"]) for arm in written]
    return model.Branch(tuple(zip([*tests, Const(True)], context.bodies, strict=False)))


def _branch_bodies(config: Item) -> list[Item]:
    arms = [arm["steps"] for arm in config["conditions"].items()]
    return [*arms, config["default"]] if config["default"].items() else arms


def _call(context: Context) -> model.Call | model.InvalidStep:
    file, given = context.main("file"), context.config["args"].entries()
    args = {
        name: (
            passed_on(context.read.value(item)) if item.is_text else Const(item.data())
        )
        for name, item in given.items()
        if item
    }
    name = context.read.text(file)
    if isinstance(name, Text):
        hint = "write the file's path as plain text, so that it is checked and reviewed with this one"
        context.report.warn(file.span, "this file is compiled only at run time", hint)
        return model.Call(name, args)
    child = context.load_child(str(name.value), file) if name.value else None
    if not child:
        return model.InvalidStep()
    context.entry.output_names = child.output_names
    return model.Call(child, _fit(context, child, args))


def _fit(context: Context, child: Pipeline, args: dict[str, Value]) -> dict[str, Value]:
    """Check the arguments against what the child takes."""
    report, fitted = context.report, {}
    for name, value in args.items():
        item = context.config["args"][name]
        if not (param := child.params.get(name)):
            since = 1 if closest(name, child.params, NEAR_MISS) else 2
            message = f'{child.path.name} has no argument "{name}"'
            report.error(
                item.key_span, message, suggest(name, child.params), since=since
            )
            continue
        try:
            if isinstance(value, Const) and value.value is not None:
                is_text = param.type == "string" and item.text and not item.is_text
                value = Const(
                    conform(item.text if is_text else value.value, param.type)
                )
        except ValueError as error:
            report.error(item.span, f'"{name}" {error}', f"see {child.path.name}")
        fitted[name] = value
    for name, param in child.params.items():
        if param.must_be_given and name not in args:
            message = f'{child.path.name} needs the argument "{name}"'
            report.error(context.main("file").span, message, 'add it under "args"')
    return fitted


def _parallel_bodies(config: Item) -> list[Item]:
    return list(config["branches"].entries().values())


FORMS = {
    **dict.fromkeys(["run", "command", "exec"], Form("run", lower_command)),
    "spawn": Form("spawn", lower_spawn),
    "gate": Form("gate", _gate),
    "parallel": Form("parallel", _parallel, bodies=_parallel_bodies),
    "loop": Form("loop", _loop, bodies=lambda config: [config["steps"]]),
    "branch": Form("branch", _branch, bodies=_branch_bodies),
    "transform": Form("transform", _transform),
    "pipeline": Form("pipeline", _call),
    "wait": Form("wait", lower_wait),
    "python": Form("python", lower_python),
    "steps": Form("group", _group, bodies=lambda config: [config], needs_id=False),
    "fail": Form("fail", _end, needs_id=False),
    "stop": Form("stop", _end, needs_id=False),
}
