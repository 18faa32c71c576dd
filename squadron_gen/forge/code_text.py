"""Find the parts of Markdown that a forge is sure to show as code."""

import re
from collections.abc import Iterator
from itertools import accumulate

from markdown_it import MarkdownIt

_PARSER = MarkdownIt("commonmark").enable("table")
_LINE = re.compile(r"[^\r\n]*(?:\r\n?|\n|\Z)")
_SPAN = re.compile(r"(?<!`)(`+)(?!`)[^\r\n]+?(?<!`)\1(?!`)")
# Each of these can take a backtick for itself, or start something that does.
_RIVALS = re.compile(r"[`<\\$]|\]\(|\]\[|://|www\.")
# Gitea has blocks of mathematics, in which a fence opens nothing.
_MATHEMATICS = re.compile(r"^[ \t>]*(?:\$\$|\\\[)", re.MULTILINE)


def code_ranges(markdown: str) -> Iterator[tuple[int, int]]:
    """The start and end of each block and span, in order. A doubtful one is left out."""
    starts = [0, *accumulate(map(len, _LINE.findall(markdown)))]
    for token in _PARSER.parse(markdown):
        if not token.map:
            continue
        start, end = starts[token.map[0]], starts[token.map[1]]
        text = markdown[start:end]
        if token.type in ("fence", "code_block"):
            yield start, end
        elif token.type == "paragraph_open" and _MATHEMATICS.search(text):
            return
        elif token.type in ("paragraph_open", "heading_open") and _is_plain(text):
            for span in _SPAN.finditer(text):
                yield start + span.start(), start + span.end()


def _is_plain(paragraph: str) -> bool:
    may_be_table = "|" in paragraph and len(paragraph.splitlines()) > 1
    return not (may_be_table or _RIVALS.search(_SPAN.sub(" ", paragraph)))
