"""Find the values of secrets, and keep them out of what is written."""

import functools
import html
import json
import os
import re
from collections.abc import Iterable
from typing import TypeVar, cast

from squadron_gen.common.values import Json, as_text, json_or_text
from squadron_gen.runtime.backend.prefect_blocks import load_secret
from squadron_gen.runtime.place import Place

MASK = "***"
# A line of a longer secret is masked alone too, unless it is as slight as "}".
_SHORTEST_LINE = 4

T = TypeVar("T", bound=Json)


class Masker:
    def __init__(self, secrets: Iterable[str], mask: str = MASK) -> None:
        self._mask, forms = mask, set()
        # A secret that is JSON is no longer text once a step's output has been parsed.
        self._parsed: list[Json] = []
        for secret in secrets:
            if isinstance(parsed := json_or_text(secret), dict | list) and parsed:
                self._parsed.append(parsed)
            lines = [line.strip() for line in secret.splitlines()]
            forms |= {secret.strip(), *(s for s in lines if len(s) >= _SHORTEST_LINE)}
        ordered = sorted(filter(None, forms), key=len, reverse=True)
        spelt = [[_spellings(char) for char in text] for text in ordered]
        self.longest = max((sum(len(c[0]) for c in text) for text in spelt), default=0)
        self._pattern = re.compile(
            "|".join("".join(map(_any_of, text)) for text in spelt)
        )

    def __call__(self, value: T) -> T:
        """The value with every secret in it replaced, at any depth.

        A number, list or map that is a secret as a whole becomes text.
        """
        return cast(T, self._masked(value))

    def _masked(self, value: Json) -> Json:
        if not self.longest:
            return value
        if type(value) in (int, float) and self._pattern.fullmatch(as_text(value)):
            return self._mask
        if isinstance(value, dict | list) and value in self._parsed:
            return self._mask
        if isinstance(value, dict):
            return {self(key): self._masked(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [self._masked(item) for item in value]
        if isinstance(value, str):
            return self._pattern.sub(lambda _: self._mask, value)
        return value


@functools.cache
def _spellings(char: str) -> tuple[str, ...]:
    """The ways in which JSON, a URL, HTML or a quoted string write it, longest first."""
    if char.isascii() and char.isalnum():
        return (char,)
    units = char.encode("utf-16-be", "surrogatepass").hex(" ", 2).split()
    octets = char.encode(errors="surrogatepass").hex(" ").split()
    escapes = {json.dumps(char, ensure_ascii=False)[1:-1]}
    escapes |= {f"\\{char}"} if char in "/'" else set()
    forms = {char, html.escape(char), *(["+"] if char == " " else [])}
    for case in (str.lower, str.upper):
        escapes.add("".join(f"\\u{case(unit)}" for unit in units))
        forms.add("".join(f"%{case(octet)}" for octet in octets))
    # JSON inside a JSON string is escaped a second time.
    forms |= escapes | {json.dumps(e, ensure_ascii=False)[1:-1] for e in escapes}
    forms |= {"\\\\\\/"} if char == "/" else set()
    return tuple(sorted(forms, key=lambda form: (-len(form), form)))


def _any_of(spellings: tuple[str, ...]) -> str:
    choices = "|".join(map(re.escape, spellings))
    return f"(?:{choices})" if spellings[1:] else choices


def load_secrets(place: Place) -> dict[str, str]:
    """The secrets that have a value: from a block, the environment or `.env`."""
    if not place.secrets:
        return {}
    known = place.with_dotenv(os.environ)
    found = {
        n: load_secret(block) if block else known.get(n)
        for n, block in place.secrets.items()
    }
    return {name: value for name, value in found.items() if value is not None}
