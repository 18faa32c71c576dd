"""Lower the `forge` key, and the steps that talk to a forge."""

import re

from squadron_gen.common.action_kinds import ActionKind, Trait
from squadron_gen.common.values import JsonMap
from squadron_gen.compiler.frontend.context import Context, Form
from squadron_gen.compiler.frontend.prompt_files import read_prompt
from squadron_gen.compiler.model import (
    Const,
    GateNode,
    HostingKeys,
    Pipeline,
    Ref,
    StepNode,
    Subtask,
    Subtasks,
    Text,
    Value,
    family_steps,
    subtasks_of,
)
from squadron_gen.compiler.untrusted import anyone_may_start
from squadron_gen.syntax.diagnostics import Report
from squadron_gen.syntax.document import Item
from squadron_gen.syntax.placeholders import bare_reference

_URL = re.compile(r"https?://[^\s/?#@${}]+(/[^\s?#${}]*)?")
_REPOSITORY = re.compile(r"(?!\.+/)[\w.-]+/(?!\.+$)[\w.-]+", re.ASCII)
_VARIABLE = re.compile(r"[A-Z_][A-Z0-9_]*")
_BLOCK = re.compile(r"(secret/)?[a-z0-9-]+")
_A_TOKEN = re.compile(r"[0-9a-f]{40}")
# The steps whose result is never a pull request.
_OTHERS = ("run", "spawn", "dispatch", "review", "gate", "wait", "merge", "comment")


def lower_forge(root: Item, report: Report) -> HostingKeys:
    """Under the runtime's names."""
    if not (forge := root["forge"]).is_map:
        return {}
    settings = {k: forge[k].text.strip() for k in ("kind", "repository") if forge[k]}
    if url := forge["url"]:
        settings["url"] = url.text.strip().rstrip("/")
        if not _URL.fullmatch(settings["url"]):
            hint = "write it out, with no user or token, as in https://git.example.com"
            report.error(url.span, "this is not the address of a forge", hint)
    elif settings.get("kind") == "gitea":
        hint = "add url: https://git.example.com"
        report.error(forge["kind"].span, 'a Gitea needs its "url"', hint)
    if forge["repository"] and not _REPOSITORY.fullmatch(settings["repository"]):
        message = "this does not name a repository"
        report.error(forge["repository"].span, message, "write OWNER/NAME")
    if forge["token"]:
        settings |= _token(forge["token"], root["secrets"], report)
    return {"forge": settings}


def _token(token: Item, secrets: Item, report: Report) -> dict[str, str]:
    name = token.text.strip()
    if name in (*secrets.texts(), *secrets.entries()) or _VARIABLE.fullmatch(name):
        return {"token": name}
    if _A_TOKEN.fullmatch(name) or not _BLOCK.fullmatch(name):
        hint = (
            "name a variable, such as BOT_TOKEN, or a Secret block, such as bot-token"
        )
        report.error(token.span, "this has to name a secret, and never be one", hint)
    return {"token_block": name}


def check_same_forge(
    child: Pipeline, own: HostingKeys, at: Item, report: Report
) -> None:
    """A run has one forge, which is that of the pipeline that it starts with."""
    if child.hosting.get("forge") not in (None, own.get("forge", {})):
        message = (
            f"{child.path.name} names a forge, and only the top pipeline's is used"
        )
        report.error(at.span, message, 'give both files the same "forge"')


def asks_on_forge(step: StepNode) -> bool:
    return isinstance(step.action, GateNode) and "pull_request" in step.action.options


def forge_actions(step: StepNode) -> list[ActionKind]:
    """What it does on the forge. A gate there reads a discussion and comments on it."""
    if asks_on_forge(step):
        return [ActionKind.ISSUE, ActionKind.COMMENT]
    return [
        each.kind for each in subtasks_of(step.action) if each.kind.has(Trait.FORGE)
    ]


def forge_of(root: Pipeline) -> JsonMap | None:
    """The run's settings for it. None if the run has nothing to do with one."""
    if (settings := _stated_or_implied(root)) is None:
        return None
    return {
        **settings,
        **({"anyone_may_start": True} if anyone_may_start(root) else {}),
    }


def _stated_or_implied(root: Pipeline) -> dict[str, str] | None:
    is_used = any(map(forge_actions, family_steps(root)))
    blocks = (root.deploy, *root.deploy.get("environments", {}).values())
    is_triggered = any("forgeTriggers" in block for block in blocks)
    settings = root.hosting.get("forge", {} if is_used or is_triggered else None)
    if settings is None or "token_block" in settings:
        return settings
    # A worker needs the token for its clone, before it has read the pipeline's secrets.
    name = settings.get("token") or f"{settings.get('kind', 'github').upper()}_TOKEN"
    block = root.secrets.get(name)
    return settings | {"token": name, "token_block": block} if block else settings


def _issue(context: Context) -> Subtasks:
    if label := context.config["label"]:
        for key in context.config.entries().keys() - {"label"}:
            message = (
                f'with "label", this step only lists numbers, so it takes no "{key}"'
            )
            hint = 'read each issue in a "loop" over them'
            context.report.error(context.config[key].key_span, message, hint)
        return Subtasks((Subtask("issues", (_name(context, label),), {}),))
    number = _number(context, context.main("number"))
    options = {"from_anyone": Const(True)} if context.config["from"] else {}
    return Subtasks((Subtask("issue", (number,), options),))


def _pull_request(context: Context) -> Subtasks:
    config = context.config
    options = {
        key: _text(context, config[key]) for key in ("title", "body") if config[key]
    }
    if config["base"]:
        options["base"] = _name(context, config["base"])
    if config["draft"].scalar(False):
        options["draft"] = Const(True)
    if labels := config["labels"]:
        options["labels"] = context.read.value(labels)
    branch = _name(context, config["branch"])
    if config["branch"] and config["branch"].text == config["base"].text:
        message = "a branch cannot be merged into itself"
        context.report.error(config["base"].span, message, 'change "branch" or "base"')
    return Subtasks((Subtask("pull_request", (branch,), options),))


def _merge(context: Context) -> Subtasks:
    pull = read_pull_request(context, context.main("pullRequest"))
    return Subtasks((Subtask("merge_pull_request", (pull,), {}),))


def _comment(context: Context) -> Subtasks:
    config, options = context.config, dict[str, Value]()
    if config["number"]:
        options["number"] = _number(context, config["number"])
    if config["pullRequest"]:
        options["pull_request"] = read_pull_request(context, config["pullRequest"])
    if config.is_map and len(options) != 1:
        message = 'a comment takes one of "number" and "pullRequest"'
        context.report.error(config.key_span, message, "for example, pullRequest: $pr")
    return Subtasks((Subtask("comment", (_text(context, config["body"]),), options),))


def read_pull_request(context: Context, item: Item) -> Value:
    """A reference to the result of a `pullRequest` step, or to a value that holds one."""
    if not item:
        return Const(None)
    hint = 'give the result of a "pullRequest" step, as in $pr'
    if not (item.is_text and bare_reference(item.text)):
        context.report.error(item.span, "this is not a pull request", hint)
        return Const(None)
    value = context.read.value(item)
    if not (isinstance(value, Ref) and value.source == "step"):
        return value
    found = context.read.names.outline.find(value.name, context.entry)
    kind, is_whole = found and found[0].kind, value.field == "output" and not value.path
    if kind in _OTHERS or (kind in ("pullRequest", "issue") and not is_whole):
        context.report.error(item.span, f"{item.text} is not a pull request", hint)
    return value._replace(as_printed=False)


def _number(context: Context, item: Item) -> Value:
    value = context.read.value(item)
    if item and isinstance(value, Const) and not item.text.lstrip("#").isdecimal():
        message = f'"{item.text}" is not the number of an issue or a pull request'
        context.report.error(item.span, message, "write one such as 12 or $args.number")
    return value


def _name(context: Context, item: Item) -> Value:
    """Text, for which a bare reference will do too."""
    if item.is_text and bare_reference(item.text):
        value = context.read.value(item)
        return Text((value,)) if isinstance(value, Ref) else value
    return context.read.text(item)


def _text(context: Context, item: Item) -> Value:
    return read_prompt(item, context.read) if item.is_map else _name(context, item)


FORMS = {
    "issue": Form("issue", _issue),
    "pullRequest": Form("pullRequest", _pull_request),
    "merge": Form("merge", _merge),
    "comment": Form("comment", _comment),
}
