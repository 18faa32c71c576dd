"""Fill the templates with views."""

import functools
from collections.abc import Iterable, Mapping, Sequence
from importlib import resources

import jinja2
from jinja2.runtime import Context

from squadron_gen.compiler.emit import views
from squadron_gen.compiler.emit.expressions import keywords
from squadron_gen.compiler.emit.unit import Unit


def render(view: views.View, unit: Unit) -> str:
    template = _template(view.template)
    return template.render(view.variables(), unit=unit, use=unit.use).rstrip()


@jinja2.pass_context
def _render(context: Context, view: views.View) -> str:
    return render(view, context["unit"])


@jinja2.pass_context
def _block(context: Context, statements: Sequence[views.View]) -> str:
    """Single lines stay together; anything longer gets room around it."""
    out: list[str] = []
    is_apart = False
    for view in views.written(statements):
        text = render(view, context["unit"])
        was_apart = is_apart
        is_apart = "\n" in text or view.stands_apart
        out += ["\n\n" if is_apart or was_apart else "\n", text]
    return "".join(out[1:])


def _unnested(
    body: Sequence[views.View],
) -> tuple[list[views.ContainerView], Sequence[views.View]]:
    """For a `with` statement: further items, and its body. Linters want two as one."""
    match views.written(body):
        case [views.BlockView(container, inner)] if not container.result.variable:
            containers, statements = _unnested(inner)
            return [container, *containers], statements
        case [views.CommentView(lines, inner)]:
            containers, statements = _unnested(inner)
            if containers and views.written(statements):
                return containers, [views.CommentView(lines, statements)]
    return [], body


def _arguments(*items: str | Mapping[str, str] | Iterable[str]) -> str:
    """What stands between a call's brackets. A map gives keywords."""
    pieces: list[str] = []
    for item in items:
        if isinstance(item, str):
            pieces.append(item)
        elif isinstance(item, Mapping):
            pieces += keywords(item)
        else:
            pieces += item
    return ", ".join(filter(None, pieces))


def _annotated(parameters: Mapping[str, str]) -> list[str]:
    return [f"{name}: {annotation}" for name, annotation in parameters.items()]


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
    partial = context["unit"].use_partial()
    return f"{partial}({_arguments(function.name, function.captured)})"


@functools.cache
def _template(name: str) -> jinja2.Template:
    file = resources.files("squadron_gen.templates") / f"{name}.py.jinja"
    return _environment().from_string(file.read_text("utf-8"))


@functools.cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        optimized=False,
    )
    environment.globals["arguments"] = _arguments
    environment.filters |= {
        "annotated": _annotated,
        "assign": _assign,
        "block": _block,
        "bound": _bound,
        "render": _render,
        "unnested": _unnested,
    }
    environment.tests["short"] = _is_short
    return environment
