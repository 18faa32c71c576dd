"""The one way in which users' text and data become Python source."""

import re
import textwrap

from squadron_gen.common.values import Json

# What is invisible, reorders a line, or ends one for some reader. A fixed list, so
# that the output does not depend on the Unicode version.
_UNSAFE = (
    r"\x00-\x09\x0b-\x1f\x7f-\xa0\xad\u061c\u1680\u2000-\u200f\u2028-\u202f"
    r"\u205f-\u206f\u3000\ud800-\udfff\ufeff\ufffe\uffff"
)
_IN_LINE = re.compile(rf"[{_UNSAFE}\n\\]")
_IN_BLOCK = re.compile(rf'[{_UNSAFE}\\]|"(?=""|"?\Z)| (?=\n)')
_IN_COMMENT = re.compile(rf"[{_UNSAFE}\n]")
_PRAGMA = re.compile(
    r"(^|#)\s*(?=noqa|!|(?:type|fmt|ruff|mypy|isort|flake8|yapf|pyright)\s*:)|(?<=coding)(?=[:=])",
    re.IGNORECASE,
)
_NAMED = {"\n": r"\n", "\t": r"\t", "\r": r"\r", "\\": "\\\\", '"': r"\""}
_QUOTES = ('"', "'", '"""', "'''")
WIDTH = 76


def _escape(found: re.Match[str]) -> str:
    code = ord(found[0])
    return _NAMED.get(found[0]) or (
        f"\\x{code:02x}" if code < 256 else f"\\u{code:04x}"
    )


def literal(value: Json) -> str:
    """An expression for a JSON value. Text stays on one line."""
    if isinstance(value, dict):
        pairs = (f"{literal(key)}: {literal(item)}" for key, item in value.items())
        return "{" + ", ".join(pairs) + "}"
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(literal, value)) + "]"
    if not isinstance(value, str):
        return repr(value)
    is_raw = "\\" in value and not (_IN_COMMENT.search(value) or value.endswith("\\"))
    for quote in _QUOTES:
        if quote not in value and not value.endswith(quote[0]):
            body = value if is_raw else _IN_LINE.sub(_escape, value)
            return f"{'r' * is_raw}{quote}{body}{quote}"
    return '"' + _IN_LINE.sub(_escape, value).replace('"', '\\"') + '"'


def long_text(text: str) -> str:
    """An expression for text that deserves lines of its own."""
    if "\n" in text.rstrip("\n"):
        return '"""\\\n' + _IN_BLOCK.sub(_escape, text) + '"""'
    rows = re.findall(rf".{{1,{WIDTH}}}(?: |\Z)|[^ ]+ ?| ", text, re.DOTALL)
    if not rows[1:] or any(len(row) < WIDTH // 2 for row in rows[:-1]):
        return literal(text)
    return "(\n" + "\n".join(map(literal, rows)) + "\n)"


def docstring(text: str) -> str:
    rows = [row.rstrip() for row in text.strip().split("\n")]
    body = _IN_BLOCK.sub(_escape, "\n".join(rows))
    return f'"""{body}\n"""' if rows[1:] else f'"""{body}"""'


def sentences(text: str, indent: str = "") -> str:
    """A description as wrapped prose that ends in a full stop."""
    rows = (
        textwrap.fill(row, WIDTH, subsequent_indent=indent)
        for row in text.strip().split("\n")
    )
    prose = f"\n{indent}".join(rows)
    return prose + "." if prose[-1:].isalnum() or prose.endswith(")") else prose


def comment(text: str) -> str:
    """One line for after a `#`, which no tool will take as an instruction."""
    return _PRAGMA.sub(lambda found: found[0] + "\\", _IN_COMMENT.sub(_escape, text))
