"""Take out of Markdown what a person who reads it on a forge does not see."""

import html
import re
from bisect import bisect_right
from itertools import accumulate
from typing import Any, NamedTuple

from markdown_it import MarkdownIt
from markdown_it.common.utils import normalizeReference

from squadron_gen.common.invisible import without_invisible

_PARSER = MarkdownIt("commonmark").enable("table")
_KINDS = {
    "fence": "code",
    "code_block": "code",
    "html_block": "html",
    "tr_open": "row",
    "paragraph_open": "prose",
    "heading_open": "prose",
}
_LINK_TITLE = r""""(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|\((?:\\.|[^()\\])*\)"""
_MARKUP = r"""
    (?P<unseen>
        <!--(?:-?>|.*?-->) | <\?.*?\?> | <!\[CDATA\[.*?\]\]> | <![A-Za-z][^>]*>
        | <(?P<element>script|style|template|noscript)\b.*?</(?P=element)\s*>
    )
    | <(?P<tag>[A-Za-z][\w-]*)(?P<attributes>\s(?:"[^"]*"|'[^']*'|[^<>"'])*)>
"""
_FLAGS = re.VERBOSE | re.DOTALL | re.IGNORECASE
# A comment that starts here hides all the rest, if nothing closes it.
_IN_HTML = re.compile(rf"{_MARKUP} | (?P<open><!--.*)", _FLAGS)
_IN_PROSE = re.compile(
    rf"""
    \\. | (?P<ticks>`+)(?!`)(?:.+?(?<!`)(?P=ticks)(?!`))?
    | {_MARKUP}
    | (?P<image>!\[(?:\\.|\[[^\[\]]*\]|[^\[\]\\])*)(?=\])
    | (?P<link>\]\(\s*(?:<[^<>\n]*>|[^\s<]\S*))\s+(?:{_LINK_TITLE})\s*\)
    """,
    _FLAGS,
)
_START = re.compile(r"[\\`<!\]]")
_CELL_END = re.compile(r"(?<!\\)\|")
_TARGET = re.compile(r"""\s(?:href|src)\s*=\s*(?:"[^"\s]*"|'[^'\s]*'|[^\s"']+)""")
_FENCE_INFO = re.compile(r"((?:```+|~~~+)[ \t]*[\w+#.-]{0,20}).*")
_ENTITY = re.compile(r"&#?\w+;")
_LABEL = re.compile(r"\[([^\[\]]+)\](?!:)")


class _Line(NamedTuple):
    text: str
    # One of `_KINDS`, and the number of the first line after its block.
    kind: str
    block_end: int


def without_hidden_text(markdown: str) -> str:
    """Code is shown as it is written, so an HTML comment in it stays."""
    lines = _lines(re.sub(r"\r\n?", "\n", markdown))
    text = "".join(line.text for line in lines)
    starts = [0, *accumulate(len(line.text) for line in lines)]
    kept, at = [], 0
    while found := _START.search(text, at):
        line = lines[bisect_right(starts, found.start()) - 1]
        if markup := _markup(text, found.start(), line.kind, starts[line.block_end]):
            kept += [text[at : markup.start()], _seen_part(markup)]
        else:
            kept.append(text[at : found.end()])
        at = (markup or found).end()
    # Last, since taking a character out could make a code block of what was none.
    shown = _ENTITY.sub(_unless_invisible, "".join([*kept, text[at:]]))
    return without_invisible(shown).strip()


def _markup(text: str, start: int, kind: str, block_end: int) -> re.Match[str] | None:
    if kind == "code":
        return None
    if kind == "html":
        return _IN_HTML.match(text, start)
    cell_end = _CELL_END.search(text, start, block_end) if kind == "row" else None
    return _IN_PROSE.match(text, start, cell_end.start() if cell_end else block_end)


def _lines(text: str) -> list[_Line]:
    """Without the links' titles and the unused links that definitions hold."""
    definitions: dict[str, Any] = {}
    tokens = _PARSER.parse(text, definitions)
    lines = [_Line(f"{t}\n", "prose", n) for n, t in enumerate(text.split("\n"), 1)]
    for token in tokens:
        if token.map and token.type in _KINDS:
            for number in range(*token.map):
                lines[number] = _Line(
                    lines[number].text, _KINDS[token.type], token.map[1]
                )
        if token.map and token.type == "fence":
            opening = _FENCE_INFO.sub(r"\1", lines[token.map[0]].text, count=1)
            lines[token.map[0]] = lines[token.map[0]]._replace(text=opening)
    references = definitions.get("references", {})
    for each in (*references.values(), *definitions.get("duplicate_refs", ())):
        for number in range(*each["map"]):
            lines[number] = lines[number]._replace(text="")
    used = {normalizeReference(label) for label in _LABEL.findall(text)}
    for label in used & references.keys():
        first, href = references[label]["map"][0], references[label]["href"]
        lines[first] = _Line(f"[{label.lower()}]: {href}\n", "code", first + 1)
    return lines


def _seen_part(markup: re.Match[str]) -> str:
    parts = markup.groupdict()
    if parts["unseen"] or parts.get("open"):
        return ""
    if parts["tag"]:
        return f"<{parts['tag']}{''.join(_TARGET.findall(parts['attributes']))}>"
    if parts.get("image"):
        return "!["
    return f"{parts['link']})" if parts.get("link") else markup[0]


def _unless_invisible(entity: re.Match[str]) -> str:
    return entity[0] if without_invisible(html.unescape(entity[0])) else ""
