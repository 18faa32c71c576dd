"""Read the reference's text from the docstrings of modules, classes and fields."""

import ast
import inspect
from collections.abc import Iterable
from itertools import pairwise

from reference_markdown import paragraph


def docstring(thing: object) -> str:
    text = inspect.getdoc(thing)
    assert text, f"{thing} needs a docstring"
    return text


def described(thing: object) -> list[str]:
    """Its whole docstring, as blocks of Markdown."""
    return [paragraph(part) for part in docstring(thing).split("\n\n")]


def rules(thing: object) -> list[str]:
    """What follows the first paragraph, which says a module's job to contributors."""
    blocks = described(thing)[1:]
    assert blocks, f"{thing} states no rules"
    return blocks


def field_docstrings(cls: type) -> dict[str, str]:
    """The string that follows each of the class's own fields."""
    definition = ast.parse(inspect.getsource(cls)).body[0]
    assert isinstance(definition, ast.ClassDef)
    found = {}
    for field, following in pairwise([*definition.body, None]):
        if isinstance(field, ast.AnnAssign):
            name = ast.unparse(field.target)
            assert isinstance(following, ast.Expr), f"{name} of {cls} has no docstring"
            found[name] = ast.literal_eval(following.value)
    return found


def listed(names: Iterable[str]) -> str:
    return ", ".join(f"`{name}`" for name in names)
