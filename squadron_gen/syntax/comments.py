"""Report where a ` #` that was meant as part of a value begins a comment."""

import re

from squadron_gen.syntax.diagnostics import Report, Span
from squadron_gen.syntax.document import Document
from squadron_gen.syntax.yaml12 import Node

_COMMENT = re.compile(r"[ \t]+(#.*)")
_QUOTED = re.compile(r"""(?<!\w)(?:"[^"]*"|'[^']*'|(["']))""")
_REMEDY = (
    'put the whole value after "|" or in quotes, and in a command quote the "#" too;'
    ' for a comment, write "# "'
)


def check_comments(document: Document, report: Report) -> None:
    source = document.source
    waiting, seen = [document.node], set[Node]()
    while waiting:
        if (node := waiting.pop()) in seen:
            continue
        seen.add(node)
        if isinstance(node.value, dict):
            waiting += node.value.values()
        elif isinstance(node.value, list):
            waiting += node.value
        elif (found := _COMMENT.match(source.text, node.end)) and _is_cut(
            node, source.text, found[1]
        ):
            problem = (
                Span(source, *found.span(1)),
                'YAML takes this for a comment, so the value ends before the "#"',
                _REMEDY,
            )
            # After a single word, as in `model: opus #best`, it is most likely a comment.
            if " " in node.text or found[1][1:2].isdigit():
                report.error(*problem, since=2)
            else:
                report.warn(*problem)


def _is_cut(node: Node, text: str, comment: str) -> bool:
    """The comment closes a quote that the value opens, or follows it as `#7` would."""
    if not isinstance(node.value, str) or text[node.start] in "\"'|>":
        return False
    unclosed = (found[1] for found in _QUOTED.finditer(node.text) if found[1])
    return comment[1:2].strip("# \t") != "" or any(q in comment for q in unclosed)
