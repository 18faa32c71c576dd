"""Read the comment above each constant, since a constant has no docstring."""

import ast
import inspect
from itertools import takewhile
from types import ModuleType


def comments(owner: ModuleType | type) -> dict[str, str]:
    """By name, for those constants of a module or a class that have a comment."""
    source = inspect.getsource(owner)
    lines = [line.strip() for line in source.splitlines()]
    body = ast.parse(source).body
    if inspect.isclass(owner):
        assert isinstance(body[0], ast.ClassDef)
        body = body[0].body
    found = {}
    for statement in body:
        match statement:
            case ast.Assign([ast.Name(name)]) | ast.AnnAssign(ast.Name(name)):
                upwards = reversed(lines[: statement.lineno - 1])
                above = list(takewhile(lambda line: line.startswith("# "), upwards))
                if above:
                    found[name] = " ".join(line[2:] for line in reversed(above))
    return found
