"""Take out of Markdown what a person who reads it on a forge does not see."""

import html
import re
from bisect import bisect_right
from itertools import accumulate
from typing import Any, NamedTuple

from markdown_it import MarkdownIt
from markdown_it.common.utils import normalizeReference

from squadron_gen.common.invisible import without_invisible

_PARSER = MarkdownIt("commonmark")
_WITHIN_PARAGRAPH = r"(?:(?!\n[ \t]*\n).)"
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
    \\. | (?P<ticks>`+)(?!`)(?:{_WITHIN_PARAGRAPH}+?(?<!`)(?P=ticks)(?!`))?
    | {_MARKUP}
    | (?P<image>!\[(?:\\.|\[[^\[\]]*\]|[^\[\]\\])*\])(?=[(\[])
    | (?P<link>\]\(\s*(?:<[^<>\n]*>|[^\s<]\S*))\s+(?:{_LINK_TITLE})\s*\)
    """,
    _FLAGS,
)
_START = re.compile(r"[\\`<!\]]")
_TARGET = re.compile(r"""\s(?:href|src)\s*=\s*(?:"[^"\s]*"|'[^'\s]*'|[^\s"']+)""")
_FENCE_INFO = re.compile(r"((?:```+|~~~+)[ \t]*[\w+#.-]{0,20}).*")
_ENTITY = re.compile(r"&#?\w+;")
_LABEL = re.compile(r"\[([^\[\]]+)\](?!:)")


class _Line(NamedTuple):
    text: str
    # Either `code`, `html` or `prose`.
    kind: str


def without_hidden_text(markdown: str) -> str:
    """Code is shown as it is written, so an HTML comment in it stays."""
    lines = _lines(re.sub(r"\r\n?", "\n", markdown))
    text = "".join(line.text for line in lines)
    starts = [0, *accumulate(len(line.text) for line in lines)]
    kept, at = [], 0
    while found := _START.search(text, at):
        kind = lines[bisect_right(starts, found.start()) - 1].kind
        pattern = _IN_HTML if kind == "html" else _IN_PROSE
        markup = None if kind == "code" else pattern.match(text, found.start())
        if markup:
            kept += [text[at : markup.start()], _seen_part(markup)]
        else:
            kept.append(text[at : found.end()])
        at = (markup or found).end()
    # Last, since taking a character out could make a code block of what was none.
    shown = _ENTITY.sub(_unless_invisible, "".join([*kept, text[at:]]))
    return without_invisible(shown).strip()


def _lines(text: str) -> list[_Line]:
    """Without the links' titles and the unused links that definitions hold."""
    definitions: dict[str, Any] = {}
    tokens = _PARSER.parse(text, definitions)
    lines = [_Line(f"{line}\n", "prose") for line in text.split("\n")]
    kinds = {"fence": "code", "code_block": "code", "html_block": "html"}
    for token in tokens:
        if token.map and token.type in kinds:
            for number in range(*token.map):
                lines[number] = lines[number]._replace(kind=kinds[token.type])
        if token.map and token.type == "fence":
            opening = _FENCE_INFO.sub(r"\1", lines[token.map[0]].text, count=1)
            lines[token.map[0]] = _Line(opening, "code")
    references = definitions.get("references", {})
    for each in (*references.values(), *definitions.get("duplicate_refs", ())):
        for number in range(*each["map"]):
            lines[number] = _Line("", "prose")
    used = {normalizeReference(label) for label in _LABEL.findall(text)}
    for label in used & references.keys():
        link = references[label]
        lines[link["map"][0]] = _Line(f"[{label.lower()}]: {link['href']}\n", "code")
    return lines


def _seen_part(markup: re.Match[str]) -> str:
    parts = markup.groupdict()
    if parts["unseen"] or parts.get("open"):
        return ""
    if parts["tag"]:
        return f"<{parts['tag']}{''.join(_TARGET.findall(parts['attributes']))}>"
    if parts.get("image"):
        return "![]"
    return f"{parts['link']})" if parts.get("link") else markup[0]


def _unless_invisible(entity: re.Match[str]) -> str:
    return entity[0] if without_invisible(html.unescape(entity[0])) else ""
