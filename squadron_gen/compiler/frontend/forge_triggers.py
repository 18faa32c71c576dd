"""Check the entries of `deploy.triggers` that name an event on the forge, and lower them."""

import re
from collections.abc import Mapping

from squadron_gen.common.forge_triggers import COMMENT, LABELED, NUMBER, ForgeTrigger
from squadron_gen.common.values import JsonMap, maps_at, text_at
from squadron_gen.compiler.model import Param
from squadron_gen.syntax.diagnostics import Report
from squadron_gen.syntax.document import Item

# For an event that takes a word: its key, and an example.
_WORDS = {LABELED: ("label", "agent"), COMMENT: ("command", "/fix")}
# In an agent's text, only a command with a slash is made harmless.
_COMMAND = re.compile(r"/[A-Za-z][\w-]*( [\w-]+)*", re.ASCII)
_ANSWER = re.compile(r"/squadron( (approve|reject)( .*)?)?", re.IGNORECASE)


def check_trigger(trigger: Item, params: Mapping[str, Param], report: Report) -> None:
    keys, event = trigger.entries(), trigger["forge"]
    if "forge" not in keys and "expect" not in keys:
        hint = "for example, {forge: issue.labeled, label: agent}"
        report.error(trigger.span, 'a trigger takes one of "expect" and "forge"', hint)
        return
    if "forge" in keys and not event:
        return  # The schema has said why.
    for other, (key, example) in _WORDS.items():
        if other == event.text and key not in keys:
            report.error(
                event.span, f'{other} needs a "{key}"', f"add {key}: {example}"
            )
        elif other != event.text and trigger[key]:
            message = f'"{key}" is only for forge: {other}'
            report.error(trigger[key].key_span, message, "remove it")
    if not event:
        if trigger["from"]:
            hint = 'remove it, and mark the arguments that it gives "untrusted: true"'
            message = '"from" is only for a trigger on the forge'
            report.error(trigger["from"].key_span, message, hint)
        return
    for key in ("expect", "match", "matchRelated", "args"):
        if trigger[key]:
            hint = 'give them under "deploy.args"' if key == "args" else "remove it"
            message = f'a trigger on the forge takes no "{key}"'
            report.error(trigger[key].key_span, message, hint)
    _check_words(trigger["label"], trigger["command"], report)
    if NUMBER not in params or params[NUMBER].type not in ("integer", "number"):
        hint = "declare it: args: {number: {type: integer, required: true}}"
        report.error(event.span, f'this gives the integer argument "{NUMBER}"', hint)


def _check_words(label: Item, command: Item, report: Report) -> None:
    name = label.text.strip()
    if label and not (name and "\n" not in name and "{{" not in name):
        hint = "write its name, on one line and with no double braces"
        report.error(label.span, "this is no label", hint)
    if command and not _COMMAND.fullmatch(command.text.strip()):
        hint = "write a slash and a word, as in /fix"
        report.error(command.span, "this is no command", hint)
    elif command and _ANSWER.fullmatch(command.text.strip()):
        message = "the answer to a gate would start a run"
        report.error(command.span, message, "choose another command, such as /fix")


def with_forge_triggers_apart(block: JsonMap) -> JsonMap:
    """So that `triggers` holds only those which Prefect looks out for."""
    triggers = maps_at(block, "triggers")
    tags = [_lowered(each).tag for each in triggers if "forge" in each]
    if not tags:
        return block
    others = [each for each in triggers if "forge" not in each]
    return {**block, "triggers": others, "forgeTriggers": list(dict.fromkeys(tags))}


def _lowered(trigger: JsonMap) -> ForgeTrigger:
    word = text_at(trigger, "label") or text_at(trigger, "command")
    is_from_anyone = text_at(trigger, "from") == "anyone"
    return ForgeTrigger(text_at(trigger, "forge"), word.strip(), is_from_anyone)
