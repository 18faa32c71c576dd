"""Settings: the project's `.squadron.toml` over the user's files.

    squadron config set model.default sonnet            # for you
    squadron config set --project model.default haiku   # for this folder
    squadron config get model.default
    squadron config list                                # every setting and its meaning

The first file that has a setting wins: `./.squadron.toml`, then
`~/.config/squadron/config.toml`, then `~/.config/squadron/squadron.toml`. A dotted key
may be quoted or nested, and `default_model` is another name for `model.default`. `set`
keeps the file's comments.
"""

import functools
import logging
from collections.abc import Iterator, Mapping, MutableMapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from squadron_gen.common.durations import parse_duration
from squadron_gen.common.errors import UserError, closest, suggest
from squadron_gen.common.files import reading, write_file
from squadron_gen.common.folders import config_dir
from squadron_gen.common.values import Json

if TYPE_CHECKING:
    from tomlkit import TOMLDocument

PROJECT_FILE = ".squadron.toml"
# Squadron's program reads the first and its guide names the second.
_USER_FILES = ("config.toml", "squadron.toml")
_SYNONYMS = {"default_model": "model.default"}
# Squadron's other commands read these, so a shared file may hold them.
_FOREIGN = ("cwd", "verbosity", "default_", "metrology.")


@dataclass(frozen=True)
class SettingSpec:
    """What a setting is for and what it may hold."""

    meaning: str
    kind: type[str] | type[int] = str
    choices: tuple[str, ...] = ()
    # A number of seconds, which may also be written as 10m.
    is_duration: bool = False
    # What the reference adds to `meaning`.
    rules: str = ""


KEYS: Mapping[str, SettingSpec] = {
    "model.default": SettingSpec(
        "The model for a dispatch that names none",
        rules="A `spawn` on `anthropic` or `openai` uses it too.",
    ),
    "claude.adapter": SettingSpec(
        "How a Claude alias is reached",
        choices=("auto", "anthropic", "claude-code"),
        rules="With `auto`, the default, a `dispatch` uses `anthropic` when"
        " `ANTHROPIC_API_KEY` is set, and `claude-code` otherwise.",
    ),
    "compact.template": SettingSpec("The template for compacting a conversation"),
    "compact.instructions": SettingSpec(
        "Instructions for compacting, in place of a template"
    ),
    "project.reader": SettingSpec(
        "What reads project documents", choices=("builtin", "cf")
    ),
    "events.timeout_seconds": SettingSpec(
        "How long one event action may take", int, is_duration=True
    ),
    "wait.suspend_after": SettingSpec(
        "The longest wait for which a deployed run keeps its worker",
        int,
        is_duration=True,
    ),
    "budget.usd": SettingSpec(
        "The cost in dollars at which a run with no budget asks a person; 0 for never",
        int,
    ),
    "budget.unpriced_tokens": SettingSpec(
        "How many tokens of models with no price a run uses before it asks; 0 for never",
        int,
    ),
    "pipelines": SettingSpec(
        "The folders of the project's pipelines, separated by commas"
    ),
    "key_files": SettingSpec(
        "More files that hold keys, as git's patterns separated by commas"
    ),
    "rules_dir": SettingSpec("The folder of rules that reviews apply"),
    "review.max_file_size_bytes": SettingSpec(
        "The most bytes of one file that a review quotes", int
    ),
    "review.max_total_injection_bytes": SettingSpec(
        "The most bytes that a review quotes from all files", int
    ),
}


@dataclass(frozen=True)
class Setting:
    """A value and the file that gives it."""

    value: str | int
    source: Path


def read_toml(path: Path) -> "TOMLDocument":
    """The file's contents, which are empty if there is no such file."""
    import tomlkit
    from tomlkit.exceptions import TOMLKitError

    with reading(path):
        text = path.read_text(encoding="utf-8-sig") if path.exists() else ""
    try:
        return tomlkit.parse(text)
    except TOMLKitError as error:
        raise UserError(f"{path} is not valid TOML: {error}") from None


def load_settings(cwd: Path, user_settings: bool = True) -> dict[str, Setting]:
    """Every setting that some file gives, by its name in `KEYS`."""
    settings: dict[str, Setting] = {}
    users = [config_dir() / name for name in _USER_FILES if user_settings]
    for path in (cwd / PROJECT_FILE, *users):
        for name, table, field in _entries(read_toml(path).unwrap()):
            if name in KEYS:
                value = _checked(name, table[field], f"{path}: ")
                settings.setdefault(name, Setting(value, path))
            elif not name.startswith(_FOREIGN):
                message = f'{path}: no setting is "{name}"; {suggest(name, KEYS)}'
                # A slip must not switch off a limit. Other names may be Squadron's.
                if closest(name, [*KEYS, *_SYNONYMS], cutoff=0.85):
                    raise UserError(message)
                _warn_once(message)
    return settings


def get_setting(name: str, cwd: Path, user_settings: bool = True) -> str | int | None:
    """A setting's value, or None where no file gives one."""
    found = load_settings(cwd, user_settings).get(known_key(name))
    return found.value if found else None


def set_setting(name: str, text: str, project: Path | None = None) -> Path:
    """Write a setting for the user, or for `project`, and keep the rest of the file."""
    name = known_key(name)
    value = _checked(name, text)
    paths = [config_dir() / each for each in _USER_FILES]
    paths = [project / PROJECT_FILE] if project else paths
    # Change it where it already stands, so that nothing hides the new value.
    for path in paths:
        document = read_toml(path)
        if places := [(t, field) for n, t, field in _entries(document) if n == name]:
            break
    else:
        path = next((each for each in paths if each.exists()), paths[0])
        document = read_toml(path)
        spelling = {ours: theirs for theirs, ours in _SYNONYMS.items()}.get(name, name)
        places = [(document, spelling)]
    for table, field in places:
        table[field] = value
    write_file(path, document.as_string())
    return path


def known_key(name: str) -> str:
    """The name in `KEYS` for either spelling of a setting."""
    name = _SYNONYMS.get(name, name)
    if name not in KEYS:
        raise UserError(f'no setting is "{name}"; {suggest(name, KEYS)}')
    return name


def _entries(
    table: MutableMapping[str, Json], prefix: str = ""
) -> Iterator[tuple[str, MutableMapping[str, Json], str]]:
    """Each value's dotted name and its place, whether it is quoted or nested."""
    for field, value in table.items():
        name = prefix + field
        if isinstance(value, MutableMapping):
            yield from _entries(value, f"{name}.")
        else:
            yield _SYNONYMS.get(name, name), table, field


def _checked(name: str, value: Json, where: str = "") -> str | int:
    key = KEYS[name]
    if key.kind is int:
        if str(value).isdecimal():
            return int(str(value))
        with suppress(UserError):
            if key.is_duration and isinstance(seconds := parse_duration(value), int):
                return seconds
        wanted = "a whole number" + " of seconds, or such as 10m" * key.is_duration
    elif isinstance(value, str) and (value in key.choices or not key.choices):
        return value
    else:
        wanted = f"one of {', '.join(key.choices)}" if key.choices else "text"
    raise UserError(f"{where}{name} must be {wanted}, not {value!r}")


@functools.cache
def _warn_once(message: str) -> None:
    logging.getLogger(__name__).warning(message)
