"""Fill the templates."""

import functools
from importlib import resources

import jinja2


@functools.cache
def _environment() -> jinja2.Environment:
    folder = resources.files("squadron_gen.templates")
    return jinja2.Environment(
        loader=jinja2.FunctionLoader(lambda name: (folder / name).read_text("utf-8")),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        optimized=False,
    )


def render(construct: str, /, **fields: object) -> str:
    """Every field is Python source already; templates only lay it out."""
    return _environment().get_template(f"{construct}.py.jinja").render(fields).rstrip()
