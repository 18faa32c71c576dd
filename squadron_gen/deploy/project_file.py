"""Write our entries into prefect.yaml, and leave all else in it as it was."""

import io
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import yaml
from ruamel.yaml import YAML
from ruamel.yaml.comments import CommentedMap
from ruamel.yaml.error import YAMLError
from ruamel.yaml.scalarstring import DoubleQuotedScalarString
from ruamel.yaml.util import load_yaml_guess_indent

from squadron_gen.common.errors import UserError
from squadron_gen.common.values import Json, JsonMap, as_map, maps_at
from squadron_gen.compiler.emit.module import HEADER
from squadron_gen.deploy.stale_entries import STEP

FILE = Path("prefect.yaml")
# What the pipeline decides. Any other key in one of our entries is the user's.
_OURS = {
    (): ("tags", "parameters", "schedules", "triggers", "concurrency_limit"),
    ("work_pool",): (),
}


def entries_in(text: str) -> list[JsonMap]:
    """Call on a text that `updated` has taken."""
    return maps_at(yaml.safe_load(text), "deployments")


def updated(text: str, entries: Sequence[JsonMap], removed: Sequence[str] = ()) -> str:
    writer = YAML()
    writer.preserve_quotes, writer.width = True, 4096
    try:
        document, before = writer.load(text), yaml.safe_load(text) or {}
        _, indent, offset = load_yaml_guess_indent(text)
    except (YAMLError, yaml.YAMLError) as error:
        raise UserError(
            f"{FILE} is not valid YAML, so it is left alone: {error}"
        ) from None
    comments = ""
    if document is None:
        document, comments = CommentedMap(), text and text.rstrip("\n") + "\n"
    listed = (document.get("deployments") or []) if isinstance(document, dict) else None
    if not isinstance(listed, list) or not all(isinstance(e, dict) for e in listed):
        raise UserError(f'{FILE} must be a map whose "deployments" is a list of maps')
    for entry in entries:
        _place(listed, entry)
    for index in reversed(range(len(listed))):
        if listed[index].get("name") in removed:
            del listed[index]
    document["deployments"] = listed
    if offset is None:
        indent, offset = 4, 2
    writer.indent(mapping=2, sequence=max(indent, offset + 2), offset=offset)
    writer.dump(document, written := io.StringIO())
    result = comments + written.getvalue()
    names = [*(entry["name"] for entry in entries), *removed]
    if _others(yaml.safe_load(result), names) != _others(before, names):
        raise UserError(
            f"other parts of {FILE} share values with the entry for {names[0]} through"
            " an anchor, and would change with it; write them out"
        )
    return result


def _place(listed: list[Any], entry: JsonMap) -> None:
    old = next((each for each in listed if each.get("name") == entry["name"]), None)
    if old is None:
        listed.append(_for_prefect(entry))
    elif _function(old) != _function(entry) or is_hand_written(old):
        raise UserError(
            f'{FILE} has a deployment "{entry["name"]}" of another flow,'
            f" {old.get('entrypoint')}; rename it or the pipeline"
        )
    else:
        _merge(old, _with_own_build(old, entry), ())


def _with_own_build(old: Any, entry: JsonMap) -> JsonMap:
    """Our build step goes before any that the user has given the entry."""
    if "build" not in old:
        return entry
    before, ours = maps_at(old, "build"), maps_at(entry, "build")
    theirs = [step for step in before if STEP not in step]
    earlier = [as_map(step[STEP]) for step in before if STEP in step]
    if earlier and not theirs and earlier[0].get("shared_steps", True):
        if not ours:
            del old["build"]
        return entry
    ours = [{STEP: as_map(step[STEP]) | {"shared_steps": False}} for step in ours]
    return entry | {"build": [*ours, *theirs]} if ours or earlier else entry


def _function(entry: JsonMap) -> str:
    return str(entry.get("entrypoint")).rpartition(":")[2]


def is_hand_written(entry: JsonMap) -> bool:
    file = Path(str(entry.get("entrypoint")).rpartition(":")[0])
    return file.is_file() and not file.read_text("utf-8-sig", "replace").startswith(
        HEADER
    )


def _merge(old: Any, new: Json, path: tuple[str, ...]) -> object:
    """`old` changed in place where it can be, since its comments hang on it."""
    anchor = getattr(old, "anchor", None)
    if path and anchor and anchor.value and old != new:
        # Others use it too, so ours gets a copy.
        theirs = dict(old) if path in _OURS and isinstance(old, dict) else None
        return _for_prefect(new if theirs is None else theirs | as_map(new))
    if isinstance(old, dict) and isinstance(new, dict):
        for key in _OURS.get(path, list(old)):
            if key in old and key not in new:
                del old[key]
        for key, value in new.items():
            old[key] = _merge(old.get(key), value, (*path, key))
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        for index, value in enumerate(new):
            old[index] = _merge(old[index], value, (*path, ""))
    elif old != new or isinstance(old, bool) != isinstance(new, bool):
        return _for_prefect(new)
    return old


def _for_prefect(value: Json) -> object:
    """Prefect reads YAML 1.1, in which a bare `no` or `12:30` is not text."""
    if isinstance(value, dict):
        return {_for_prefect(key): _for_prefect(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_for_prefect(item) for item in value]
    if isinstance(value, str):
        resolver: Any = yaml.resolver.Resolver()
        if (
            resolver.resolve(yaml.ScalarNode, value, (True, False))
            != resolver.DEFAULT_SCALAR_TAG
        ):
            return DoubleQuotedScalarString(value)
    return value


def _others(document: JsonMap, names: Sequence[Json]) -> Json:
    listed = maps_at(document, "deployments")
    return document | {"deployments": [e for e in listed if e.get("name") not in names]}
