"""Keep a value that is posted on a forge from doing anything there.

A space of no width goes into each mention, reference and command, which reads as it did.
Code is left fit to be copied, but for what acts even there.
"""

import re

_BREAK = "\u200b"
_ACTIVE = re.compile(
    r"""
    (?<![A-Za-z0-9])@(?!\s)                 # A mention, but no e-mail address.
    | \#(?![\s\#A-Za-z]) | !(?=\d) | (?i:gh-)(?=\d)   # A reference, which may close.
    | (?i:/(?:issues|pulls?)/)(?=\d)        # The same, as a link.
    | ^[ \t>]*/(?=[A-Za-z][\w-]*(?:\s|$))   # A command for a bot,
    | /(?=(?i:squadron)\s)                  # or for us, wherever it stands.
    | <(?=!--)                              # It could pose as one of our marks.
    | &(?=\#|\w+;)                          # Any of these, spelt as an entity.
    """,
    re.VERBOSE | re.MULTILINE,
)
# Up to the number of the issue that it closes.
_CLOSING = r"""
    (?i:\b(?:close[sd]?|fix(?:e[sd])?|resolve[sd]?|reopen(?:s|ed)?):?\s+
        (?P<prefix>(?:[\w.-]+/[\w.-]+)?[\#!] | gh- | \S*/(?:issues|pulls?)/)(?=\d))
"""
# A squash merge may make a commit's message of a description, and bots read every line.
_ACTIVE_IN_CODE = re.compile(
    rf"""
    {_CLOSING}
    | ^[ \t>]*/(?=[A-Za-z][\w-]*(?:\s|$))
    | /(?=(?i:squadron)\s)
    """,
    re.VERBOSE | re.MULTILINE,
)
_INSERTED = re.compile(rf"(?<=[-@#!/<&]){_BREAK}")
_ISSUE_LINK = re.compile(r"https?://[\w.:/-]+/(?:issues|pulls?)/\d+(?:#[\w-]+)?")
_AUTHORS_WORD = re.compile(r"[^\W\d_]|\n")


def inert(text: str) -> str:
    return _ACTIVE.sub(rf"\g<0>{_BREAK}", text)


def with_usable_code(markdown: str) -> str:
    """Undo `inert` in the code of a whole comment or description, where nobody is pinged."""
    if _BREAK not in markdown:
        return markdown
    # Imported here, so that other pipelines do not pay for it.
    from squadron_gen.forge.code_text import code_ranges

    parts, at = [], 0
    for start, end in code_ranges(markdown):
        code = _INSERTED.sub("", markdown[start:end])
        parts += [markdown[at:start], _ACTIVE_IN_CODE.sub(rf"\g<0>{_BREAK}", code)]
        at = end
    return "".join([*parts, markdown[at:]])


def closed_by(text: str) -> set[str]:
    """The issues that a description or a commit's message closes, such as `#12`."""
    found = re.finditer(rf"{_CLOSING}(?P<number>\d+)", text, re.VERBOSE)
    return {each["prefix"] + each["number"] for each in found}


def inert_value(value: str, since_last_value: str | None) -> str:
    """As `inert`, but a value that is one link works where the author has put it.

    `since_last_value` is the author's text since the value before, if there was one.
    """
    is_placed = since_last_value is None or _AUTHORS_WORD.search(since_last_value)
    return value if is_placed and _ISSUE_LINK.fullmatch(value) else inert(value)
