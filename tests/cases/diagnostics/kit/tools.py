from functools import cache
from json import dumps

__all__ = ["cached", "count", "dumps", "only"]


def count(path, *, limit=3):
    return path, limit


def only(value, /):
    return value


@cache
def cached(value):
    return value
