"""The risks that `squadron diff` reports, from the groups of their titles."""

import ast
import inspect
from itertools import pairwise
from typing import get_args

from reference_markdown import paragraph

from squadron_gen.analysis.diff import changes

OPENING = (
    "[`squadron diff`](commands.md#squadron-diff) lists these changes first, in this"
    " order, and with `--fail-on-risk` exits with 1 if it finds any."
    " [The guide](../guides/reviewing-changes.md#see-what-an-edit-risks) has an example."
)


def groups() -> dict[tuple[str, ...], str]:
    """The titles of each group, and its docstring, which only the source keeps."""
    found = {}
    for pair in pairwise(ast.parse(inspect.getsource(changes)).body):
        match pair:
            case ast.Assign([ast.Name(name)]), ast.Expr(ast.Constant(str(text))):
                found[get_args(getattr(changes, name))] = text
    return found


def pages() -> dict[str, list[str]]:
    blocks = ["# Risky changes", OPENING]
    explained: set[str] = set()
    for titles, text in groups().items():
        summary, *rules = text.strip().split("\n\n")
        named = ", ".join(f"**{title}**" for title in titles)
        blocks += [f"## {summary.removesuffix('.')}", f"Reported as {named}."]
        blocks += map(paragraph, rules)
        explained.update(titles)
    missing = set(get_args(changes.RiskTitle)) - explained
    assert not missing, f"the group of {missing} needs a docstring"
    return {"risks": blocks}
