"""This package's dataclasses to and from JSON."""

import functools
from typing import Any, TypeVar

from pydantic import TypeAdapter

from squadron_gen.common.values import Json

T = TypeVar("T")


@functools.cache
def _adapter(kind: Any) -> TypeAdapter[Any]:
    return TypeAdapter(kind)


def to_json(value: object) -> Json:
    kind: Any = type(value)
    return _adapter(kind).dump_python(value, mode="json")


def from_json(kind: type[T], data: Json) -> T:
    key: Any = kind
    value: T = _adapter(key).validate_python(data)
    return value
