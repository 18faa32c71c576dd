"""Show as escapes the characters that would hide from a person what they approve."""

import functools
import re
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import regex

_PLAIN = re.compile(r"[\t\n -~]*")
# Unicode's own list of what has no glyph, which has the marks of direction too.
_INVISIBLE = r"[\p{Default_Ignorable_Code_Point}\p{Cc}\p{Cs}\p{Zl}\p{Zp}\ufff9-\ufffb]"
# The scripts whose spelling needs a joiner or a non-joiner.
_JOINING = "".join(
    rf"\p{{Script_Extensions={script}}}"
    for script in (
        *("Arabic", "Syriac", "Nko", "Mongolian", "Devanagari", "Bengali", "Gurmukhi"),
        *("Gujarati", "Oriya", "Tamil", "Telugu", "Kannada", "Malayalam", "Sinhala"),
        *("Tibetan", "Myanmar", "Khmer"),
    )
)
_PICTURE = r"\p{Extended_Pictographic}"
_WITHOUT_SPACES = r"\p{Line_Break=Complex_Context}"
# The flags of England, Scotland and Wales spell their codes in invisible letters.
_FLAG_CODES = "|".join(
    "".join(chr(0xE0000 + ord(letter)) for letter in code)
    for code in ("gbeng", "gbsct", "gbwls")
)
# Where such a character is part of ordinary writing. Never two in a row, as a run of
# them can carry a message.
_ORDINARY = (
    r"[\t\n]|\r(?=\n)",
    rf"(?<={_PICTURE})[\ufe0e\ufe0f]|(?<=[0-9#*])\ufe0f(?=\u20e3)",
    rf"(?<={_PICTURE}[\ufe0f\p{{Emoji_Modifier}}]?)\u200d(?={_PICTURE})",
    rf"(?<=\U0001f3f4)(?:{_FLAG_CODES})\U000e007f",
    rf"(?<=[{_JOINING}])[\u200c\u200d]",
    rf"(?<={_WITHOUT_SPACES})\u200b(?={_WITHOUT_SPACES})",
    r"(?<=\p{Han})[\ufe00-\ufe02\U000e0100-\U000e01ef]",
    rf"(?<=\p{{Mongolian}})(?<!{_INVISIBLE})[\u180b-\u180f]",
)


def visible(text: str) -> str:
    r"""The text with `\u202e` and its like written out. Any script stays readable."""
    if _PLAIN.fullmatch(text):
        return text
    return _pattern().sub(lambda found: found[1] or ascii(found[0])[1:-1], text)


def without_invisible(text: str) -> str:
    """The text without the characters that `visible` writes out."""
    if _PLAIN.fullmatch(text):
        return text
    return _pattern().sub(lambda found: found[1] or "", text)


@functools.cache
def _pattern() -> "regex.Pattern[str]":
    # Imported here, since most text is plain.
    import regex

    return regex.compile(f"(?={_INVISIBLE})(?:({'|'.join(_ORDINARY)})|{_INVISIBLE})")
