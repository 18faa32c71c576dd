"""Pass on text that UTF-8 cannot carry: half of a UTF-16 pair, or an undecoded byte."""

import os
import re
from typing import TypeVar, cast

from squadron_gen.common.values import Json

_SURROGATE = re.compile("[\ud800-\udfff]")

T = TypeVar("T", bound=Json)


def well_formed(value: T) -> T:
    """At any depth, two halves are joined and a lone one becomes U+FFFD."""
    if isinstance(value, dict):
        return cast(T, {well_formed(k): well_formed(v) for k, v in value.items()})
    if isinstance(value, list):
        return cast(T, [well_formed(item) for item in value])
    if isinstance(value, str) and not value.isascii() and _SURROGATE.search(value):
        units = value.encode("utf-16-le", "surrogatepass")
        return cast(T, units.decode("utf-16-le", "replace"))
    return value


def to_bytes(text: str) -> bytes:
    """As UTF-8. A byte that Python could not decode, in a variable say, is that byte again."""
    try:
        return text.encode(errors="surrogateescape")
    except UnicodeEncodeError:
        return well_formed(text).encode()


def for_system(text: str) -> bytes:
    """For a program's argument or variable, even where the locale has only ASCII."""
    try:
        return os.fsencode(text)
    except UnicodeEncodeError:
        return to_bytes(text)
