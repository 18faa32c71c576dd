"""The secrets that a step knows of, and the references to them that results hold.

A reference is a mask that says which secret stood there, so that a later task can put
the text back. It carries a tag that is the run's own and is shown to nobody. So no
issue, argument or agent can write one, and have a command given a secret.
"""

import io
import os
import re
import secrets
import zlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import fields, is_dataclass, replace
from functools import cache, cached_property, lru_cache
from itertools import product
from pathlib import Path
from typing import Any, TypeVar, cast
from urllib.parse import quote, unquote

from squadron_gen.agents.protocol import Turn
from squadron_gen.common.credentials import credentials_in
from squadron_gen.common.errors import UserError
from squadron_gen.common.masking import (
    MASK,
    PARSED,
    READ,
    REFERENCE,
    Form,
    Masker,
    Occurrence,
    flags_of,
    replace_references,
    without_references,
)
from squadron_gen.common.values import (
    ABSENT,
    Absent,
    Json,
    as_text,
    compact_json,
    json_or_text,
)
from squadron_gen.runtime.journal.launch import Launch
from squadron_gen.runtime.journal.prefect_blocks import load_secret, save_secret
from squadron_gen.runtime.values.environment import StepEnvironment
from squadron_gen.runtime.values.result import Result

# Starts the name of a Secret block that keeps a credential among a run's arguments.
ARGUMENT_BLOCK = "squadron-argument-"
# Starts a name that was taken by another value.
_ANOTHER = "~"
# Those that hold a project's real keys. Only the first gives commands variables.
_DOTENV_FILES = (".env", ".env.local", ".env.production", ".env.production.local")

T = TypeVar("T", bound=Json)
Record = TypeVar("Record")


class KnownSecrets:
    """`values` are by name, and references hold those names.

    `printed` is shared by the steps of one pass. It keeps each value that a reference
    was made for, since a later step may have another of that name, or none.
    """

    def __init__(
        self, values: Mapping[str, str], tag: str, printed: dict[str, str] | None = None
    ) -> None:
        self._tag, self._printed = tag, {} if printed is None else printed
        self.values = dict(values)
        for name, value in self._printed.copy().items():
            if value not in self.values.values():
                _add(self.values, name, value)

    @cached_property
    def mask(self) -> Masker:
        return _masker(tuple(self.values.values()))

    def to_references(self, value: T, *, was_read: bool = False) -> T:
        """The value as it is stored, with a reference in place of each secret."""

        def reference(found: Occurrence) -> str:
            if not self._tag:
                return MASK  # The step belongs to no run, so none follows it.
            name = next(n for n, text in self.values.items() if text == found.secret)
            name = _add(self._printed, name, found.secret)
            form = Form.of(found, was_read=was_read)
            return f"{MASK}[{self._tag}:{quote(name, safe='')}:{form}]"

        return self.mask.replace(value, reference)

    def mask_result(self, result: Result) -> Result:
        """What later steps may be given holds references, and the rest plain masks."""
        mask, turn = self.mask, result.turn
        if turn:
            turn = Turn(
                turn.adapter, mask(turn.prompt), mask(turn.reply), mask(turn.state)
            )
        stdout = self.to_references(result.stdout)
        return replace(
            result,
            output=self._output(result, stdout),
            stdout=stdout,
            stderr=self.to_references(result.stderr),
            error=mask(result.error),
            turn=turn,
            notes=mask(dict(result.notes)),
        )

    def _output(self, result: Result, stdout: str | Absent) -> Json:
        output = self.to_references(result.output)
        if stdout is ABSENT or stdout == result.stdout:
            return output
        if result.output != json_or_text(str(result.stdout)):
            return output
        # Parsing can reshape a secret that spans several values, and so hide it.
        found = len(REFERENCE.findall(compact_json(output)))
        return output if found >= len(REFERENCE.findall(stdout)) else stdout

    def restore(self, value: Record, *, for_model: bool = False) -> Record:
        """With the true text in place of this run's references, in records too.

        A model gets the mask instead, for a secret that a step had printed.
        """

        def true_text(reference: re.Match[str]) -> str:
            tag, name, form = reference[1], reference[2], Form.read(reference)
            if tag != self._tag:
                return reference[0]
            if for_model and READ not in form.flags:
                return MASK
            return self._text(unquote(name), form)

        def restored(text: str) -> Json:
            true = REFERENCE.sub(true_text, text)
            return json_or_text(true) if PARSED in flags_of(text) else true

        return cast(Record, _in_records(value, restored))

    def _text(self, name: str, form: Form) -> str:
        with suppress(KeyError, IndexError):
            secret = self._printed.get(name) or self.values[name.lstrip(_ANOTHER)]
            if secret.strip():
                return Occurrence(secret, form.line, form.spelling).text()
        if name.startswith(ARGUMENT_BLOCK):
            raise UserError(
                f'an argument of this run was kept in the Secret block "{name}", which'
                " is gone; start a new run"
            )
        raise UserError(
            f'a value that this step reads holds the secret "{name}", which is not set'
            " here; set it as it was for the step that printed it"
        )


def _add(named: dict[str, str], name: str, value: str) -> str:
    """The name that the value has there from now on."""
    while named.setdefault(name, value) != value:
        name = f"{_ANOTHER}{name}"
    return name


@lru_cache(maxsize=16)
def _masker(values: tuple[str, ...]) -> Masker:
    return Masker(values)


def _in_records(value: Any, change: Callable[[str], Json]) -> Any:
    """As `replace_references`, through dataclasses and the collections that hold them."""
    if is_dataclass(value) and not isinstance(value, type):
        old = {f.name: getattr(value, f.name) for f in fields(value) if f.init}
        new = _in_records(old, change)
        return value if new is old else replace(value, **new)
    if isinstance(value, dict):
        keys, items = list(value), list(value.values())
        new_keys, new_items = _in_records(keys, change), _in_records(items, change)
        if new_keys is keys and new_items is items:
            return value
        return dict(zip(map(as_text, new_keys), new_items, strict=True))
    if type(value) in (list, tuple):
        changed = [_in_records(item, change) for item in value]
        is_same = all(a is b for a, b in zip(changed, value, strict=True))
        return value if is_same else type(value)(changed)
    return replace_references(value, change) if isinstance(value, str) else value


def as_shown(result: Result) -> Result:
    """A stored result with plain masks, for people and for programs outside the run."""
    stored = [result.output, result.stdout, result.stderr, result.error]
    if (shown := without_references(stored)) is stored:
        return result
    output, stdout, stderr, error = cast(list[Any], shown)
    return replace(result, output=output, stdout=stdout, stderr=stderr, error=error)


def load_secrets(step_env: StepEnvironment) -> dict[str, str]:
    """The secrets that have a value: from a block, the environment or `.env`."""
    if not step_env.secrets:
        return {}
    known = step_env.with_dotenv(os.environ)
    found = {
        n: load_secret(block) if block else known.get(n)
        for n, block in step_env.secrets.items()
    }
    return {name: value for name, value in found.items() if value is not None}


def stored_variable(name: str, tag: str) -> str | None:
    """A variable of the process, with references in place of its credentials."""
    value = os.environ.get(name)
    known = KnownSecrets(credentials_in({name: value}), tag)
    return known.to_references(value, was_read=True)


def dotenv_secrets(
    folders: Iterable[Path], declared: Sequence[str], start: Path
) -> dict[str, str]:
    """Those in each folder's `.env` files. One that cannot be read hands out none.

    Each is named after its file's path from `start`, which is the same in any clone.
    """
    found: dict[str, str] = {}
    for folder, file_name in product(dict.fromkeys(folders), _DOTENV_FILES):
        if not os.path.isfile(file := folder / file_name):
            continue
        number = zlib.crc32(os.fsencode(os.path.relpath(file, start)))
        with suppress(OSError):
            variables = _parse_dotenv(file.read_text("utf-8-sig", "replace"))
            own = {name: variables[name] for name in declared if name in variables}
            for name, value in (own | credentials_in(variables)).items():
                if file == start / ".env":
                    found[name] = value
                # For when another file, or the process, has a variable of that name.
                found[f"dotenv{number}.{name}"] = value
    return found


@lru_cache(maxsize=16)
def _parse_dotenv(text: str) -> dict[str, str]:
    # Unlike `dotenv_values`, it does not warn of the lines that it cannot read.
    from dotenv.parser import parse_stream

    lines = parse_stream(io.StringIO(text))
    return {line.key: line.value for line in lines if line.key and line.value}


def _plain_texts(args: Mapping[str, Json]) -> dict[str, str]:
    return {
        name: text
        for name, text in args.items()
        if isinstance(text, str) and not REFERENCE.search(text)
    }


def credentials_to_store(args: Mapping[str, Json]) -> set[str]:
    texts = _plain_texts(args)
    masker = Masker(
        [*credentials_in(texts).values(), *credentials_in(os.environ).values()]
    )
    return {found.secret for text in texts.values() for _, found in masker.find(text)}


def with_stored_arguments(launch: Launch) -> Launch:
    """With references to new Secret blocks in place of the credentials in its arguments."""
    args, tag = launch.args, launch.mask_tag
    texts, wanted = _plain_texts(args), credentials_to_store(args)
    blocks = {f"{ARGUMENT_BLOCK}{secrets.token_hex(8)}": value for value in wanted}
    for name, value in blocks.items():
        save_secret(name, value)
    known = KnownSecrets(blocks, tag)
    stored = {
        name: known.to_references(text, was_read=True) for name, text in texts.items()
    }
    return replace(launch, args=args | stored)


def argument_secrets(args: Mapping[str, Json], tag: str) -> dict[str, str]:
    """The credentials among a run's arguments, and those that they refer to."""
    found, written = {}, {}
    for name, value in args.items():
        references = REFERENCE.findall(value) if isinstance(value, str) else []
        blocks = [block for its_tag, block, _ in references if its_tag == tag]
        if not blocks:
            written[f"args.{name}"] = value
        for block in blocks:
            # Only a step that needs the value fails without it.
            with suppress(UserError):
                found[block] = _stored_argument(block)
    return found | credentials_in(written)


@cache
def _stored_argument(block: str) -> str:
    return load_secret(block)
