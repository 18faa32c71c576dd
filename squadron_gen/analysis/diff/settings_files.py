"""Compare the files beside the pipelines that decide what a run does."""

import functools
from collections.abc import Iterator, Sequence
from pathlib import Path

from squadron_gen.analysis.diff.changes import Risk
from squadron_gen.analysis.diff.facts import Fields, flatten
from squadron_gen.analysis.markup import code
from squadron_gen.analysis.unparsing import unparse
from squadron_gen.common.errors import UserError
from squadron_gen.common.files import read_file
from squadron_gen.common.values import (
    Json,
    JsonMap,
    as_text,
    dig,
    list_at,
    map_at,
    parse_number,
)
from squadron_gen.hooks.manifest import project_manifest
from squadron_gen.lifecycle.documents import layout
from squadron_gen.lifecycle.reviews.verdicts import Thresholds
from squadron_gen.syntax import yaml12

_TEMPLATES = Path(layout.USER, "templates")
_FOLDERS = (_TEMPLATES, Path(layout.USER, "compaction"))


def settings_files(here: Path, then: Path) -> dict[Path, Path]:
    """Each template and manifest by its path from `here`, and its earlier version."""
    names = {
        path.relative_to(root)
        for root in (here, then)
        for folder in _FOLDERS
        for path in (root / folder).glob("[!.]*.y*ml")
    }
    pairs = {name: then / name for name in names}
    # The manifest in force is compared with the one that was, whatever each is called.
    now, was = project_manifest(here), project_manifest(then)
    if now:
        pairs[now.relative_to(here)] = was or then / now.relative_to(here)
    elif was:
        pairs[was.relative_to(then)] = was
    return dict(sorted(pairs.items()))


def read_settings(path: Path) -> JsonMap:
    if not path.is_file():
        return {}
    try:
        data = yaml12.load(read_file(path)) or {}
    except ValueError as error:
        raise UserError(f"{path}: {error}") from None
    if not isinstance(data, dict):
        raise UserError(f"{path}: this file must hold a map")
    return data


@functools.cache
def built_in_review_templates() -> dict[str, JsonMap]:
    """The contents of each, by name."""
    folder = Path(layout.__file__).parents[1] / "review_templates"
    return {
        as_text(data["name"]): data
        for data in map(read_settings, folder.glob("*.yaml"))
    }


def settings_fields(data: JsonMap) -> Fields:
    return flatten({key: value for key, value in data.items() if key != "description"})


def settings_risks(name: Path, old: JsonMap, new: JsonMap) -> list[Risk]:
    if name.parent == Path(layout.USER):
        return list(_of_events(old, new))
    return list(_of_template(old, new)) if name.parent == _TEMPLATES else []


def _only_in(these: Sequence[Json], others: Sequence[Json]) -> list[str]:
    return [as_text(each) for each in these if each not in others]


def _bindings(data: JsonMap) -> list[str]:
    events = map_at(data, "bindings")
    return [
        f"{code(as_text(dig(binding, 'action')))} on {code(event)}"
        + (
            f" with {code(unparse(params))}"
            if (params := dig(binding, "params"))
            else ""
        )
        for event in events
        for binding in list_at(events, event)
    ]


def _of_events(old: JsonMap, new: JsonMap) -> Iterator[Risk]:
    for name in _only_in(list_at(new, "disable"), list_at(old, "disable")):
        yield Risk("Check removed", f"{code(name)} is disabled")
    for binding in _only_in(_bindings(old), _bindings(new)):
        yield Risk("Check removed", f"{binding} no longer runs")
    for name in _only_in(list_at(new, "plugins"), list_at(old, "plugins")):
        yield Risk("New plugin", f"{code(name)} is imported")
    for binding in _only_in(_bindings(new), _bindings(old)):
        yield Risk("New action", f"{binding} now runs")


def _of_template(old: JsonMap, new: JsonMap) -> Iterator[Risk]:
    names = [as_text(data.get("name")) for data in (old, new)]
    if (builder := new.get("prompt_builder")) and builder != old.get("prompt_builder"):
        text = f"{code(as_text(builder))} is imported and called"
        yield Risk("New prompt builder", text)
    built_in = built_in_review_templates()
    if names[0] != names[1] and names[1] in built_in:
        text = f"the built-in {code(names[1])} is no longer used"
        yield Risk("Review replaced", text)
    # Where the file comes or goes, a built-in template of its name stands in.
    old, new = old or built_in.get(names[1], {}), new or built_in.get(names[0], {})
    if old.get("name") == new.get("name"):
        if old.get("model") != new.get("model"):
            models = (code(as_text(d.get("model")) or "none") for d in (old, new))
            yield Risk("Model changed", f"its reviews go from {' to '.join(models)}")
        for key in ("system_prompt", "prompt_template"):
            if key in new and old.get(key) != new[key]:
                text = f"its reviews decide what runs, and its {code(key)} changes"
                yield Risk("Prompt changed", text)
    if old.get("judge") is None or not new:
        return
    if new.get("judge") is None:
        text = "the verdict no longer comes from a score"
        yield Risk("Judge removed", text)
        return
    for floor, default in vars(Thresholds()).items():
        was, now = (parse_number(as_text(dig(d, f"judge.{floor}"))) for d in (old, new))
        was, now = (default if each is None else each for each in (was, now))
        if now < was:
            text = f"{code(floor)} goes from {was} to {now}"
            yield Risk("Floor lowered", text)
