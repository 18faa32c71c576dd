"""Fill the templates with views."""

import functools
import re
import textwrap
from collections.abc import Sequence
from importlib import resources
from typing import TYPE_CHECKING

import jinja2
from jinja2.runtime import Context

from squadron_gen.compiler.emit import views

if TYPE_CHECKING:
    from squadron_gen.compiler.emit.unit import Unit

# Marks a template's line as one to join. Literals and comments escape this character.
_JOIN = "\0"
_JOINS = re.compile(rf"(?<=\(){_JOIN}\s*|,{_JOIN}\s*(?=\))|({_JOIN}\s*)")
_ONLY_A_WITH = re.compile(
    r"(?P<comment>(?:#.*\n)*)with (?P<items>.*):\n(?P<body>(?: .*|\n)*+)"
)


def render(view: views.View, unit: "Unit") -> str:
    if isinstance(view, views.VariablesView) and not (view.not_run or view.lookups):
        return ""
    text = _template(view.template).render(vars(view), unit=unit, use=unit.use)
    return _JOINS.sub(lambda found: " " if found[1] else "", text).rstrip()


@jinja2.pass_context
def _block(context: Context, statements: Sequence[views.View]) -> str:
    """Single lines stay together; anything longer gets room around it."""
    out: list[str] = []
    is_apart = False
    for view in statements:
        if text := render(view, context["unit"]):
            was_apart = is_apart
            is_apart = "\n" in text or isinstance(view, views.OpeningView)
            out += ["\n\n" if is_apart or was_apart else "\n", text]
    return "".join(out[1:])


def _unnested(body: str) -> tuple[str, str]:
    """For a `with` statement: further items, and its body. Linters want two as one."""
    if found := _ONLY_A_WITH.fullmatch(body):
        return f", {found['items']}", found["comment"] + textwrap.dedent(found["body"])
    return "", body


def _is_short(code: str) -> bool:
    """Whether it could stand on one line of a function."""
    return len(code) <= 84 and "\n" not in code


def _assign(result: views.StepResult) -> str:
    return f"{result.variable} = " if result.variable else ""


@jinja2.pass_context
def _bound(context: Context, function: views.FunctionView) -> str:
    """The function, with the values that it reads from outside."""
    if not function.captured:
        return function.name
    values = ", ".join(f"{name}={name}" for name in function.captured)
    return f"{context['unit'].use_partial()}({function.name}, {values})"


@functools.cache
def _template(name: str) -> jinja2.Template:
    file = resources.files("squadron_gen.templates") / f"{name}.py.jinja"
    source = re.sub(r"(?<=[(,])$", _JOIN, file.read_text("utf-8"), flags=re.MULTILINE)
    return _environment().from_string(source)


@functools.cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        optimized=False,
    )
    environment.filters |= {
        "block": _block,
        "assign": _assign,
        "bound": _bound,
        "unnested": _unnested,
    }
    environment.tests["short"] = _is_short
    return environment
