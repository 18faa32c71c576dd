"""Tell a Markdown text's own words from what it quotes, and quote others' safely."""

import re
from itertools import pairwise
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from markdown_it.token import Token

_HTML_QUOTE = re.compile(r"^<(blockquote|pre)\b.*?</\1>", re.DOTALL | re.MULTILINE)


def _parse(text: str) -> "list[Token]":
    # Imported here, since every run loads this module and few read Markdown.
    from markdown_it import MarkdownIt

    return MarkdownIt().parse(text)


def own_lines(text: str, *, indent_quotes: bool = False) -> list[str]:
    """The lines of `text`, with code fences, block quotes and comments made blank."""
    text = _HTML_QUOTE.sub(lambda found: "\n" * found[0].count("\n"), text)
    lines = text.split("\n")
    quoting = ["fence", "blockquote_open", *(["code_block"] if indent_quotes else [])]
    for token in _parse(text):
        comment = token.type == "html_block" and token.content.lstrip()[:4] == "<!--"
        if token.map and (comment or token.type in quoting):
            start, end = token.map
            lines[start:end] = [""] * (end - start)
    return lines


def headings(text: str, deepest: int) -> dict[int, str]:
    """The text of each heading down to that level, by its line, from 0."""
    return {
        token.map[0]: content.content
        for token, content in pairwise(_parse(text))
        if token.type == "heading_open" and token.map and int(token.tag[1]) <= deepest
    }


def unwrapped(text: str) -> str:
    """The inside of a text that is one code fence and nothing else, or else the text."""
    tokens = _parse(text)
    return tokens[0].content if [t.type for t in tokens] == ["fence"] else text


def last_fence(text: str) -> str:
    """The inside of the last code fence, if there is one."""
    fences = [t.content for t in _parse(text) if t.type == "fence"]
    return fences[-1] if fences else ""


def fenced(text: str, language: str = "") -> str:
    """A code block that nothing in `text` can close."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}{language}\n{text.rstrip()}\n{fence}"


def contained(text: str, level: int) -> str:
    """Text to put under a heading of `level`, fenced if it would reach beyond it."""
    # A fence or comment that is left open swallows the heading that is added here.
    tokens = _parse(f"{text}\n\n# end\n")
    closed = tokens[-1].type == "heading_close"
    intrudes = any(
        token.type in ("hr", "html_block")
        or (token.type == "heading_open" and int(token.tag[1]) <= level)
        for token in tokens[:-3]
    )
    return text if closed and not intrudes else fenced(text)


def one_line(text: str) -> str:
    return " ".join(text.split())


def inline(text: str) -> str:
    """Text for a heading or a list item: one line, in which `<T>` is not a tag."""
    return re.sub(r"(`[^`]*`)|<", lambda found: found[1] or r"\<", one_line(text))


def sections(*parts: str | None) -> str:
    """The parts that are not empty, with a blank line between them."""
    return "\n\n".join(part.strip("\n") for part in parts if part and part.strip())
