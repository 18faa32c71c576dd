"""Keep a value that is posted on a forge from doing anything there.

A space of no width goes into each mention, reference and command, which reads as it did.
Code blocks are no exception: other bots search those too, and so does a squash merge.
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
_ISSUE_LINK = re.compile(r"https?://[\w.:/-]+/(?:issues|pulls?)/\d+(?:#[\w-]+)?")
_AUTHORS_WORD = re.compile(r"[^\W\d_]|\n")


def inert(text: str) -> str:
    return _ACTIVE.sub(rf"\g<0>{_BREAK}", text)


def inert_value(value: str, since_last_value: str | None) -> str:
    """As `inert`, but a value that is one link works where the author has put it.

    `since_last_value` is the author's text since the value before, if there was one.
    """
    is_placed = since_last_value is None or _AUTHORS_WORD.search(since_last_value)
    return value if is_placed and _ISSUE_LINK.fullmatch(value) else inert(value)
