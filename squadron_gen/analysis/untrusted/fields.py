"""Tell which parts of a step's result cannot hold text that the step was given."""

from squadron_gen.common.action_kinds import ActionKind, Trait
from squadron_gen.common.values import Json, as_list, as_map, dig
from squadron_gen.compiler import model

# In a path: any one item of a list.
ANY_ITEM = "*"
NO_TEXT_TYPES = ("number", "integer", "boolean", "null")

_OF_THE_RUN = ("status", "exit_code", "duration", "approved", "skipped")
# The keys of an output that the forge, the author or our own code chooses.
_FIXED_KEYS = {
    ActionKind.ISSUE: (
        *("number", "url", "state", "labels"),
        *("leftOut", "isPullRequest", "base"),
    ),
    ActionKind.PULL_REQUEST: ("number", "url", "repository", "branch", "base"),
    ActionKind.MERGE_PULL_REQUEST: ("number", "url"),
    ActionKind.COMMENT: ("id", "number", "url"),
    ActionKind.COMMIT: ("committed", "sha"),
}
_OF_A_VERDICT = ("verdict", "score")


def holds_no_text(step: model.StepNode, field: str, path: tuple[str, ...]) -> bool:
    is_count = field in ("passed", "flagged") and path == ("length",)
    if is_count or field in _OF_THE_RUN:
        return True
    if isinstance(step.action, model.GateNode):
        # The person who answered wrote these.
        return field in ("output", "comment") and not step.untrusted
    if field != "output":
        return False
    if isinstance(step.action, model.Ask):
        return _is_closed_at(step.action.schema, step.action.schema, path, ())
    if any(each.method == "issues" for each in model.subtasks_of(step.action)):
        # It lists only numbers.
        return True
    kinds = [subtask.kind for subtask in model.subtasks_of(step.action)]
    keys = [key for kind in kinds for key in _FIXED_KEYS.get(kind, ())]
    keys += _OF_A_VERDICT * any(kind.has(Trait.JUDGES) for kind in kinds)
    return isinstance(step.action, model.Subtasks) and bool(path) and path[0] in keys


def _is_closed_at(
    root: Json, schema: Json, path: tuple[str, ...], followed: tuple[str, ...]
) -> bool:
    """Whether all that fits has only enums, booleans and numbers at this path.

    Every keyword narrows what fits, so one that proves it is enough.
    """
    if not isinstance(schema, dict):
        return schema is False
    if "enum" in schema or "const" in schema:
        return True

    def is_closed(inner: Json, rest: tuple[str, ...] = path) -> bool:
        return _is_closed_at(root, inner, rest, followed)

    pointer = schema.get("$ref")
    is_local = isinstance(pointer, str) and pointer.startswith("#/")
    if is_local and pointer not in followed and "$id" not in str(root):
        target = dig(root, str(pointer)[2:].replace("/", "."))
        if _is_closed_at(root, target, path, (*followed, str(pointer))):
            return True
    alternatives = (as_list(schema[key]) for key in ("anyOf", "oneOf") if key in schema)
    if any(all(map(is_closed, each)) for each in alternatives):
        return True
    if any(map(is_closed, as_list(schema.get("allOf")))):
        return True

    def is_closed_as(kind: Json) -> bool:
        key, rest = path[0] if path else ANY_ITEM, path[1:]
        if kind == "object":
            listed = as_map(schema.get("properties"))
            if key in listed and key != ANY_ITEM:
                return is_closed(listed[key], rest)
            # The name of a key is text too.
            has_no_others = schema.get("additionalProperties") is False
            if not has_no_others or "patternProperties" in schema:
                return False
            return all(is_closed(each, rest) for each in listed.values())
        if kind == "array" and (key.isdecimal() or key == ANY_ITEM):
            items = [*as_list(schema.get("prefixItems")), schema.get("items")]
            return all(is_closed(each, rest) for each in items)
        if kind == "string" and path:
            return key != ANY_ITEM
        return kind == "array" or kind in NO_TEXT_TYPES

    named = schema.get("type", ["object", "array", "string"])
    return all(map(is_closed_as, [named] if isinstance(named, str) else as_list(named)))
