"""Fill `${name}` placeholders in one pass. Before a `{`, `$$` is a literal `$`."""

import json
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import reduce

from squadron_gen.common.errors import UserError
from squadron_gen.common.filters import apply_filter
from squadron_gen.common.masking import PARSED, flags_of
from squadron_gen.common.values import ABSENT, Json, as_text
from squadron_gen.syntax.placeholders import parse_filters

_OPENING = re.compile(r"(?<!\$)(\$+)\{")
_QUOTE_OR_ESCAPE = re.compile(r'\\.|"', re.DOTALL)


class Placeholder(str):
    """Stands for a variable that has not been read: `${env.NAME}`."""


def _pieces(template: str) -> Iterator[tuple[str, str | None]]:
    """Each stretch of literal text, and the name of the value after it."""
    at, literal = 0, ""
    while found := _OPENING.search(template, at):
        pairs, opens = divmod(len(found[1]), 2)
        literal += template[at : found.start()] + "$" * pairs
        at = found.end()
        if opens:
            end = template.index("}", at)
            yield literal, template[at:end]
            at, literal = end + 1, ""
        else:
            literal += "{"
    yield literal + template[at:], None


def fill(template: str, lookup: Callable[[str], Json]) -> str:
    pieces = _pieces(template)
    return "".join(s + as_text(lookup(name)) if name else s for s, name in pieces)


def text(template: str, /, **values: Json) -> str:
    """Fill in a template. Maps and lists become JSON, and an absent value becomes ""."""
    return fill(template, values.__getitem__)


def fill_json(template: str, values: Mapping[str, Json], *, nothing: str) -> str:
    """A value between quotes is escaped. Elsewhere, absent and null become `nothing`."""
    out, in_string = [], False
    for literal, name in _pieces(template):
        in_string ^= _QUOTE_OR_ESCAPE.findall(literal).count('"') % 2 == 1
        value = values[name] if name else ""
        if in_string:
            value = json.dumps(as_text(value), ensure_ascii=False)[1:-1]
        elif PARSED in flags_of(value):
            value = json.dumps(value)  # A masked number is text until a task gets it.
        out += [
            literal,
            nothing if value is None or value is ABSENT else as_text(value),
        ]
    return "".join(out)


def no_value(written: str, reason: str = "") -> str:
    """The error of a step that needs the value of this reference."""
    because = f": {reason}" if reason else ""
    return (
        f"${{{written}}} has no value{because}."
        f' If it may be missing, write ${{{written} | default("...")}}'
    )


@dataclass(frozen=True)
class Deferred:
    """Text whose `${env.NAME}` is filled in by each task, and so is never stored."""

    template: str
    values: Mapping[str, Json]

    def fingerprint_data(self) -> Json:
        return {"template": self.template, "values": self.values}

    @property
    def variables(self) -> dict[str, str]:
        """Each reference to a variable that has no `default`, and that variable's name."""
        names = (name for _, name in _pieces(self.template) if name)
        return {
            name: name[4:].partition(" ")[0]
            for name in names
            if name.startswith("env.") and " | default(" not in name
        }

    def resolve(self, variable: Callable[[str], Json]) -> str:
        def lookup(name: str) -> Json:
            if not name.startswith("env."):
                return self.values[name]
            try:
                value = variable(name[4:].partition(" ")[0])
                return reduce(apply_filter, parse_filters(name), value)
            except ValueError as error:
                raise UserError(f"${{{name}}} has no value: {error}") from None

        return fill(self.template, lookup)


def deferred(template: str, /, **values: Json) -> Deferred:
    """Fill in a template as `text` does, for an environment variable that reads others."""
    return Deferred(template, values)
