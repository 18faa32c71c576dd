"""Find review and compaction templates: the project's, the user's, then ours."""

import pkgutil
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import TypeVar

from squadron_gen.common.errors import UserError, prefixed, suggest
from squadron_gen.common.file_views import ON_DISK, FileView
from squadron_gen.common.folders import config_dir, folders_above
from squadron_gen.common.values import Json, as_text, dig, kind_of, parse_number
from squadron_gen.lifecycle.documents import layout
from squadron_gen.lifecycle.reviews.verdicts import Thresholds
from squadron_gen.syntax import yaml12

_T = TypeVar("_T")
_HERE = Path(__file__).parent
_FLOORS = ("pass_floor", "concerns_floor")
# What a copy of Squadron's own `code` template names; ours needs no builder.
_SQUADRON_BUILDER = "squadron.review.builders."


@dataclass(frozen=True, kw_only=True)
class ReviewTemplate:
    """A review template is a YAML file that says what a review looks for.

    Put your own in `project-documents/user/templates/` or
    `~/.config/squadron/templates/`. It is found by its `name`. A template in the project
    overrides one of the same name in your own folder, and that overrides a built-in one.

        name: tone
        description: Scores how well a page suits its reader
        system_prompt: You judge documentation. The categories are clarity and accuracy.
        prompt_template: Read {input} as {reader} would.
        inputs:
          required:
            - {name: input, description: The page}
          optional:
            - {name: reader, description: Who it is for, default: a new user}
        judge: {pass_floor: 80, concerns_floor: 60}
        model: sonnet

    `judge` makes it a judge, whose floors are 75 and 50 by default. `model` is used when
    nothing else names one.

    Inputs come from the step's fields and the pipeline's params. `{{` and `}}` are
    literal braces. In place of `prompt_template`, `prompt_builder: package.function`
    names a function that takes the inputs and returns the text. The severity scale and
    the reply format are added for you.

    `allowed_tools`, `permission_mode`, `setting_sources`, `hooks` and `profile` are
    accepted and have no effect, since a review is always read-only.
    """

    name: str
    description: str
    path: str
    system_prompt: str
    prompt_template: str | None
    prompt_builder: str | None
    required: tuple[str, ...] = ()
    # The default of each optional input.
    optional: dict[str, str] = field(default_factory=dict)
    model: str | None = None
    # Only a judge has these.
    thresholds: Thresholds | None = None
    diff_exclude_patterns: tuple[str, ...] = ()


def review_template(
    folder: Path, name: str, user_settings: bool = True, files: FileView = ON_DISK
) -> ReviewTemplate:
    """The template whose `name:` this is. An unknown one names the valid choices."""
    listing = partial(_review_files, files=files)
    path, data = _find("review", folder, name, listing, user_settings)
    with prefixed(path, UserError):
        return _review_template(path, data)


def compaction_template(folder: Path, name: str, user_settings: bool = True) -> str:
    """The instructions in `<name>.yaml`. An unknown one names the valid choices."""
    data = _load(
        path := _find("summary", folder, name, _compaction_files, user_settings)
    )
    with prefixed(path, UserError):
        return _text(data, "instructions")


def request_of(template: ReviewTemplate, values: dict[str, str]) -> str:
    """A template's own question, with its inputs filled in."""
    if template.prompt_builder:
        try:
            return str(pkgutil.resolve_name(template.prompt_builder)(dict(values)))
        except Exception as error:
            cause = f"{template.prompt_builder} failed: {error!r}"
            raise UserError(f"{template.path}: prompt_builder {cause}") from error
    try:
        return (template.prompt_template or "").format_map(values)
    except KeyError as error:
        problem = f"uses {{{error.args[0]}}}, which has no value"
    except (ValueError, IndexError, AttributeError, TypeError) as error:
        problem = f"cannot be filled: {error}"
    raise UserError(
        f"{template.path}: prompt_template {problem} (a literal brace is {{{{ or }}}})"
    )


def with_floors(base: Thresholds, floors: Json) -> Thresholds:
    """`base` under a `judge:` map."""
    if not isinstance(floors, dict):
        raise UserError(f"judge must be a map, not {kind_of(floors)}")
    numbers = {key: getattr(base, key) for key in _FLOORS}
    for key, value in floors.items():
        if key not in _FLOORS:
            raise UserError(f'judge has no "{key}"; {suggest(str(key), _FLOORS)}')
        numbers[key] = parse_number(as_text(value))
        if numbers[key] is None:
            raise UserError(f'judge.{key} must be a number, not "{as_text(value)}"')
    return Thresholds(**numbers)


def _find(
    kind: str,
    folder: Path,
    name: str,
    listing: Callable[[Path, bool], dict[str, _T]],
    user_settings: bool = True,
) -> _T:
    """Among the folder's templates, or else those of the nearest folder above it."""
    for each in folder, *folders_above(folder):
        if name in (known := listing(each, user_settings)):
            return known[name]
    choices = ", ".join(sorted(listing(folder, user_settings)))
    raise UserError(f'no {kind} template is called "{name}"; choose from: {choices}')


def _compaction_files(folder: Path, user_settings: bool = True) -> dict[str, Path]:
    return {
        path.stem: path
        for path in _files(folder, "compaction", "compaction", user_settings)
    }


def _files(
    folder: Path,
    built_in: str,
    own: str,
    user_settings: bool = True,
    files: FileView = ON_DISK,
) -> list[Path]:
    """Template files, with those that take precedence last."""
    users = [config_dir() / own] if user_settings else []
    # Ours may be installed inside the project, and later than the run began.
    found = ON_DISK.glob(_HERE / built_in, "[!.]*")
    for place in *users, folder / layout.USER / own:
        found += files.glob(place, "[!.]*")
    return [path for path in found if path.suffix in (".yaml", ".yml")]


def _review_files(
    folder: Path, user_settings: bool = True, files: FileView = ON_DISK
) -> dict[str, tuple[Path, dict[str, Json]]]:
    paths = _files(folder, "review_templates", "templates", user_settings, files)
    loaded = ((p, _load(p, ON_DISK if _HERE in p.parents else files)) for p in paths)
    return {as_text(data.get("name")) or p.stem: (p, data) for p, data in loaded}


def _load(path: Path, files: FileView = ON_DISK) -> dict[str, Json]:
    with prefixed(path, ValueError):
        data = yaml12.load(files.read_text(path))
    if not isinstance(data, dict):
        raise UserError(f"{path}: a template must be a map, not {kind_of(data)}")
    return data


def _review_template(path: Path, data: dict[str, Json]) -> ReviewTemplate:
    text, builder = data.get("prompt_template"), data.get("prompt_builder")
    if (text is None) == (builder is None):
        raise UserError("give exactly one of prompt_template and prompt_builder")
    if as_text(builder).startswith(_SQUADRON_BUILDER):
        ours = _load(_HERE / "review_templates" / "code.yaml")["prompt_template"]
        data, builder = {**data, "prompt_template": ours}, None
    inputs = data.get("inputs") or {}
    if not isinstance(inputs, dict):
        raise UserError("inputs must be a map with `required` and `optional` lists")
    judge = data.get("judge")
    return ReviewTemplate(
        name=_text(data, "name"),
        description=as_text(data.get("description")),
        path=str(path),
        system_prompt=_text(data, "system_prompt"),
        prompt_template=_text(data, "prompt_template") if builder is None else None,
        prompt_builder=None if builder is None else _text(data, "prompt_builder"),
        required=tuple(_inputs(inputs, "required")),
        optional=_inputs(inputs, "optional"),
        model=as_text(data.get("model")) or None,
        thresholds=None if judge is None else with_floors(Thresholds(), judge),
        diff_exclude_patterns=tuple(map(as_text, _list(data, "diff_exclude_patterns"))),
    )


def _text(data: dict[str, Json], key: str) -> str:
    value = data.get(key)
    if value is None:
        raise UserError(f"{key} is missing")
    if not isinstance(value, str):
        raise UserError(f"{key} must be text, not {kind_of(value)}")
    return value


def _list(data: dict[str, Json], key: str) -> list[Json]:
    value = data.get(key) or []
    if not isinstance(value, list):
        raise UserError(f"{key} must be a list, not {kind_of(value)}")
    return value


def _inputs(inputs: dict[str, Json], key: str) -> dict[str, str]:
    items = _list(inputs, key)
    if not all(dig(item, "name") for item in items):
        raise UserError(f"each of inputs.{key} must be a map with a name")
    return {as_text(dig(i, "name")): as_text(dig(i, "default")) for i in items}
