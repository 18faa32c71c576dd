"""What must hold of the scanners for any text. Run this file to fuzz them with atheris."""

import inspect
import re
import sys
from contextlib import suppress

from squadron_gen.compiler.emit.expressions import format_string
from squadron_gen.runtime.values.text import fill
from squadron_gen.syntax.conditions import parse_condition
from squadron_gen.syntax.diagnostics import ParseError
from squadron_gen.syntax.placeholders import WrittenReference, scan
from squadron_gen.syntax.shell import ShellError, Slot, insert_variables


def check(text):
    """In the text, each § stands for a value."""
    try:
        parse_condition(text)
    except ParseError as error:
        assert 0 <= error.start <= error.end <= len(text)

    for piece in scan(text, params=True):
        if isinstance(piece, WrittenReference):
            assert piece.path[0] in text[piece.start : piece.end]

    first, *rest = text.split("§")
    parts = [first, *(piece for after in rest for piece in (("v",), after))]
    assert fill(format_string(parts), lambda name: "§") == text

    with suppress(ShellError):
        woven = insert_variables(
            [part if isinstance(part, str) else Slot("§") for part in parts]
        ).text
        # No value is lost, none is doubled, and each is read as a variable.
        assert len(re.findall(r"\$\{?§", woven)) == len(rest)
        assert rest or "\0" in text or woven == text


if __name__ == "__main__":
    import atheris

    for module in "conditions", "placeholders", "shell":
        for thing in vars(sys.modules[f"squadron_gen.syntax.{module}"]).values():
            members = vars(thing).values() if isinstance(thing, type) else [thing]
            for function in filter(inspect.isfunction, members):
                atheris.instrument_func(function)
    atheris.Setup(
        sys.argv, lambda data: check(data.decode(errors="ignore").replace("@", "§"))
    )
    atheris.Fuzz()
