"""This package's dataclasses to and from JSON."""

from typing import TypeVar

from pydantic import TypeAdapter

from squadron_gen.values import Json

T = TypeVar("T")


def to_json(value: object) -> Json:
    return TypeAdapter(type(value)).dump_python(value, mode="json")


def from_json(kind: type[T], data: Json) -> T:
    return TypeAdapter(kind).validate_python(data)
