"""The YAML block at the top of a Markdown document."""

import re
from collections.abc import Mapping
from datetime import date

import yaml

from squadron_gen.common.values import Json
from squadron_gen.syntax import yaml12

_BLOCK = re.compile(r"\A\s*---[ \t]*\n(.*?)^---[ \t]*$\n?", re.DOTALL | re.MULTILINE)
_REVISION = re.compile(r"^revision_number:(.*)\n", re.MULTILINE)


class _Dumper(yaml.SafeDumper):
    """Also quotes text that only YAML 1.2 would take for a number, such as 1e3."""

    def increase_indent(self, flow: bool = False, indentless: bool = False) -> None:
        super().increase_indent(flow, False)


_Dumper.add_implicit_resolver(
    "tag:yaml.org,2002:binary",
    re.compile(r"(0o[0-7]+|[-+]?(\.\d+|\d+\.?\d*)([eE][-+]?\d+)?)$"),
    list("-+.0123456789"),
)


def fields(text: str) -> dict[str, Json]:
    """A document's front matter, empty if it has none. ValueError if it is not YAML."""
    block = _BLOCK.match(text)
    # The added line stands for the opening `---`, so errors name the file's own lines.
    value = yaml12.load("\n" + block[1]) if block else None
    return value if isinstance(value, dict) else {}


def body(text: str) -> str:
    return _BLOCK.sub("", text)


def document(header: Mapping[str, Json], content: str) -> str:
    dumped = yaml.dump(
        dict(header), Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=10**6
    )
    return f"---\n{dumped}---\n\n{content.strip()}\n"


def today() -> int:
    """The local date as documents write it: YYYYMMDD."""
    return int(date.today().strftime("%Y%m%d"))


# These three work on lines, so that a stamp leaves comments and quoting as they are.
def revision(text: str) -> int:
    """A document's `revision_number`, or 0 if it was never stamped."""
    block = _BLOCK.match(text)
    line = _REVISION.search(block[1]) if block else None
    number = re.match(r"""\s*["']?(\d+)""", line[1]) if line else None
    return int(number[1]) if number else 0


def stamped(text: str, number: int) -> str | None:
    """The document with that `revision_number`, or None if it has no front matter."""
    if not (block := _BLOCK.match(text)):
        return None
    line = f"revision_number: {number}\n"
    header, count = _REVISION.subn(line, block[1])
    header += "" if count else line
    return text[: block.start(1)] + header + text[block.end(1) :]


def unstamped(text: str) -> str:
    return _BLOCK.sub(lambda block: _REVISION.sub("", block[0]), text)
