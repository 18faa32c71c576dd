"""The names that can be written in a reference or as a model, each with a description."""

from squadron_gen.common.errors import UserError
from squadron_gen.common.filters import FILTERS, Filter
from squadron_gen.common.values import Json, as_map, as_text, compact_json
from squadron_gen.compiler.frontend.outline import OutlineEntry
from squadron_gen.compiler.frontend.reply_schemas import (
    check_reply_schema,
    properties_at,
)
from squadron_gen.compiler.frontend.resolver import result_fields
from squadron_gen.compiler.model import Param
from squadron_gen.syntax.diagnostics import Report
from squadron_gen.syntax.document import Location

RESULT_FIELDS = {
    "json": "The step's output",
    "output": "The step's output, the same as json",
    "stdout": "What a command printed, trimmed, or an agent's whole reply",
    "rawStdout": "What the command printed, not trimmed. Reading it fails if it is not UTF-8",
    "stderr": "What the command wrote to stderr",
    "exitCode": "The command's exit code, whether it failed or not",
    "status": "completed, failed or skipped",
    "error": "The message of the step's failure",
    "duration": "How long the step took, in milliseconds",
    "approved": "Whether the gate was approved",
    "skipped": "Whether the step was skipped",
    "comment": "What the person said with their answer to a gate",
    "passed": "The items that passed, each as {item, reason, output}",
    "flagged": "The items that failed or were rejected, each as {item, reason, output}",
}
RUN_FIELDS = {
    "id": "Prefect's id of the run",
    "url": "The URL of the run's page in Prefect. It is empty in a test",
    "costUsd": "What the run had spent on models when it first came to this point",
    "status": 'How the run ended: completed, failed or cancelled; only under "finally"',
    "error": 'Why the run failed; only under "finally"',
}
_FILTERS = {
    "lines": "The lines of text that are not blank, as a list",
    "json": "The text, parsed as JSON",
    "first": "The first item of a list",
    "last": "The last item of a list",
    "length": "The size of a list, a map or text. A number counts as its text",
    "join": "A list's items as one text",
    "default": "Its argument, for a value that is absent, null or empty text",
    "truncate": "At most that many characters, ending in ... if the text was cut",
    "tail": "The last lines of text, or the last items of a list",
    "map": (
        "The value of that key in each item of a list. The key may be a dotted path. An"
        " item that lacks it makes the value missing, and a null item stays null"
    ),
    "where": (
        "The items of a list whose key equals the value, by the rules of ==. The value is"
        " written out, and cannot be a reference"
    ),
}
_COMMANDS = ("run", "wait", "python")
# The compiler warns if one of these is read from another type of step.
_ONLY_OF = {
    "approved": ("gate",),
    "stderr": _COMMANDS,
    "stdout": (*_COMMANDS, "spawn", "dispatch"),
    "childSessionKey": (),
}
_REVIEW_KEYS = ("verdict", "score", "criteria", "summary", "findings", "file")
_PHASE_KEYS = ("reply", "documents", *_REVIEW_KEYS, "committed", "sha")
_SQUADRON_KEYS = {
    **dict.fromkeys(["design", "tasks", "implement"], _PHASE_KEYS),
    "review": _REVIEW_KEYS,
    "gate": ("verdict", "findings", "metadata", "evidence"),
    "loop": ("rounds", "accepted", "verdict"),
    "fan_out": ("branches", "verdict"),
    "compact": ("compacted",),
    "devlog": ("file",),
    "branch": ("branch", "target", "created", "merged", "sha"),
    "commit": ("committed", "message", "sha"),
    "squash": ("squashed", "sha", "backup"),
}
_GATE_KEYS = ("approved", "input", "approvedBy", "comment")


def filters() -> dict[str, str]:
    described = {
        name: f"{Filter(name, example)}: {_FILTERS[name]}"
        for name, example in FILTERS.items()
    }
    return described | {"raw": "raw: Splices the value into a command as shell code"}


def fields(step: OutlineEntry, path: tuple[str, ...]) -> dict[str, str]:
    """What may follow the step's name and then `path`."""
    own = result_fields(step.kind, has_items=step.has_items)
    if path and path[0] in own:
        return _output_keys(step, path[1:]) if own[path[0]] == "output" else {}
    usable = (name for name in own if step.kind in _ONLY_OF.get(name, (step.kind,)))
    of_result = {} if path else {name: RESULT_FIELDS[name] for name in usable}
    return _output_keys(step, path) | of_result


def _output_keys(step: OutlineEntry, path: tuple[str, ...]) -> dict[str, str]:
    config = step.config
    if schema := check_reply_schema(config["schema"], Report()):
        return {k: _about(inner) for k, inner in properties_at(schema, path).items()}
    is_question = step.kind == "gate" and not step.is_squadron
    if is_question and path == ("input",):
        inputs = (field for field in config["input"].items() if field["name"])
        return {field["name"].text: _about(field.data()) for field in inputs}
    keys: tuple[str, ...] = ()
    if is_question:
        keys = _GATE_KEYS
    elif step.is_squadron:
        keys = _SQUADRON_KEYS.get(step.kind, ())
    elif step.kind == "pipeline":
        keys = step.output_names
    elif step.kind == "transform":
        keys = tuple(config.entries())
    elif step.kind == "parallel" and config["merge"].text in ("", "object"):
        keys = tuple(config["branches"].entries())
    return {} if path else dict.fromkeys(keys, "A key of the step's output")


def _about(declared: Json) -> str:
    entries = as_map(declared)
    stated = (entries.get(key) for key in ("type", "label", "description"))
    return ": ".join(as_text(each) for each in stated if each)


def describe_step(step: OutlineEntry) -> str:
    kind = f"{step.kind} step".strip()
    return f"{kind} on line {step.span.line}. {step.item['description'].text}".strip()


def describe_argument(param: Param) -> str:
    stated = param.declaration
    about = as_text(stated.pop("description", ""))
    facts = ", ".join(f"{key}: {compact_json(value)}" for key, value in stated.items())
    return f"argument ({facts}). {about}".strip() if facts else f"argument. {about}"


def models_at(location: Location) -> dict[str, str]:
    """The aliases and pools, if a model is named at that place."""
    match location:
        case (*_, "model" | "models") | (*_, "models", int()):
            takes_pool = True
        case (*_, "fallback", int()) | (*_, "require", "model", int()):
            takes_pool = False
        case _:
            return {}
    # Imported here, since pydantic is slow to import and diagnostics do not need it.
    from squadron_gen.agents.models import catalog

    try:
        aliases, pools = catalog.aliases().entries, catalog.pools().entries
    except UserError:
        return {}
    found = {name: f"{a.model}, through {a.profile}" for name, a in aliases.items()}
    for name, pool in pools.items() if takes_pool else ():
        found[f"pool:{name}"] = f"{pool.strategy}: {', '.join(pool.models)}"
    return found
