"""This package's dataclasses to and from JSON."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar

from pydantic import TypeAdapter

from squadron_gen.common.values import Json

T = TypeVar("T")


_adapter: Callable[[type], TypeAdapter[Any]] = functools.cache(TypeAdapter)


def to_json(value: object) -> Json:
    data: Json = _adapter(type(value)).dump_python(value, mode="json")
    return data


def from_json(kind: type[T], data: Json) -> T:
    value: T = _adapter(kind).validate_python(data)
    return value
