"""Lower Squid's `spawn`, which gives an agent a task."""

import re

from squadron_gen.common.action_kinds import ActionKind
from squadron_gen.common.capabilities import BUILT_IN, able_to, refusal
from squadron_gen.compiler.frontend.context import Context
from squadron_gen.compiler.frontend.grants import lower_grants
from squadron_gen.compiler.frontend.model_settings import check_adapter, fallback_option
from squadron_gen.compiler.frontend.network import network_option, stated_network
from squadron_gen.compiler.frontend.prompt_files import read_prompt
from squadron_gen.compiler.frontend.reply_schemas import check_reply_schema
from squadron_gen.compiler.frontend.step_settings import permissions
from squadron_gen.compiler.frontend.writes import stated_writes, writes_option
from squadron_gen.compiler.model import Ask, Const, Value

_TEXTS = {"agent": "agent", "agentId": "agent_id", "model": "model"}
_WORDS = ("thinking", "runtime", "mode", "sandbox")
# A wildcard, a placeholder, an exception, the home folder or a folder.
_NOT_ONE_FILE = re.compile(r"[*?{]|\A[!~]|/\Z")
_ATTACHMENT = {
    "name": "name",
    "content": "content",
    "encoding": "encoding",
    "mimeType": "mime_type",
}


def lower_spawn(context: Context) -> Ask:
    config, read = context.config, context.read
    prompt = read_prompt(context.main("task"), read)
    options: dict[str, Value] = {
        name: read.text(config[key]) for key, name in _TEXTS.items() if config[key]
    }
    options |= fallback_option(config, read)
    options |= context.constants({key: key for key in _WORDS}) | permissions(context)
    options |= writes_option(stated_writes(context)) | conversation_options(context)
    options |= network_option(stated_network(context))
    attachments = tuple(
        {name: read.text(item[key]) for key, name in _ATTACHMENT.items() if item[key]}
        for item in config["attachments"].items()
    )
    check_adapter(config["agent"], context.report)
    _check_options(context)
    schema = check_reply_schema(config["schema"], context.report)
    tools = lower_grants(config["tools"], read)
    return Ask(ActionKind.SPAWN, prompt, options, attachments, schema, tools)


def conversation_options(context: Context) -> dict[str, Value]:
    """`system`, `maxTurns` and `allowKeyFiles`, which a dispatch has too."""
    system = read_prompt(context.config["system"], context.read)
    found: dict[str, Value] = {} if system == Const("") else {"system": system}
    _check_key_files(context)
    keys = {"maxTurns": "max_turns", "allowKeyFiles": "allow_key_files"}
    return found | context.constants(keys)


def _check_key_files(context: Context) -> None:
    """Whoever reviews the pipeline has to see which files an agent is shown."""
    for path in context.config["allowKeyFiles"].items():
        if _NOT_ONE_FILE.search(path.text):
            message = f'"{path.text}" is not the path of one file'
            hint = "write out each file, from the step's working folder"
            context.report.error(path.span, message, hint)


def _check_options(context: Context) -> None:
    config = context.config
    adapter = (config["agent"] or config.document.root["agent"]).text
    for key in ("agentId", "model", "attachments", *_WORDS):
        able = able_to(key)
        if config[key] and (not able or adapter in BUILT_IN.keys() - able):
            who = f'the "{adapter}" adapter' if able else "a built-in adapter"
            hint = (
                f"remove it, or use one of: {', '.join(able)}" if able else "remove it"
            )
            if able or not adapter or adapter in BUILT_IN:
                message = f'{who} cannot honour "{key}"'
                if (key, config[key].text) == ("sandbox", "require"):
                    hint = 'write "permissions: sandboxed" in its place'
                    context.report.error(config[key].key_span, message, hint, since=2)
                else:
                    context.report.warn(config[key].key_span, message, hint)
    for key in ("system", "maxTurns", "tools"):
        if config[key].data() and adapter in BUILT_IN.keys() - able_to(key):
            context.report.error(config[key].key_span, *refusal(adapter, key))
