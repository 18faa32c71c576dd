"""Show a model text with its secrets masked, and keep the masks out of files."""

from collections.abc import Callable

from squadron_gen.common.masking import MASK

# What a byte that is not UTF-8 is shown as.
NOT_UTF8 = "\ufffd"
_STANDS_FOR = {MASK: "a secret", NOT_UTF8: "a byte that is not UTF-8"}


class MaskedLines:
    """Remembers the lines that one agent was not shown as they are.

    Markdown has `***` too, so a mask is known only by the line that it came in.
    """

    def __init__(self, mask: Callable[[str], str]) -> None:
        self._mask = mask
        self._shown: dict[str, set[str]] = {mark: set() for mark in _STANDS_FOR}

    def show(self, text: str) -> str:
        """The text as the model may see it."""
        masked = self._mask(text)
        self._shown[MASK] |= _lines_with(MASK, masked) - _lines_with(MASK, text)
        self._shown[NOT_UTF8] |= _lines_with(NOT_UTF8, masked)
        return masked

    def check(self, name: str, old: str, new: str) -> None:
        """Raises ValueError if a file's new text has a mask in place of the real thing."""
        for mark, meaning in _STANDS_FOR.items():
            for line in _lines_with(mark, new) - _lines_with(mark, old):
                if any(_is_copy(line, shown) for shown in self._shown[mark]):
                    raise ValueError(_refusal(name, mark, meaning))
        if new.count(MASK) > old.count(MASK) and self._mask(old) != old:
            raise ValueError(_refusal(name, MASK, _STANDS_FOR[MASK]))


def real_offset(text: str, masked: str, offset: int) -> int:
    """Where an offset into `masked` is in `text`. Raises ValueError within a mask."""
    if masked == text:
        return offset
    first, *pieces = masked.split(MASK)
    # The two offsets of the place up to which the texts have been compared.
    shown = real = len(first)
    for number, piece in enumerate(pieces, 1):
        if offset <= shown:
            break
        if text.startswith(MASK, real):
            real += len(MASK)
        elif offset < shown + len(MASK):
            raise ValueError(
                f"`old` begins or ends within a {MASK} that hides a secret"
            )
        elif number == len(pieces):
            real = len(text) - len(piece)
        else:
            real = text.index(piece, real + 1)
        shown, real = shown + len(MASK) + len(piece), real + len(piece)
    return real - (shown - offset)


def _lines_with(mark: str, text: str) -> set[str]:
    if mark not in text:
        return set()
    return {line.strip() for line in text.split("\n") if mark in line}


def _is_copy(line: str, shown: str) -> bool:
    """Either may have more around it, such as a line number or a comment."""
    shorter, longer = sorted((line, shown), key=len)
    has_words = any(char.isalnum() for char in shorter)
    return line == shown or (has_words and shorter in longer)


def _refusal(name: str, mark: str, meaning: str) -> str:
    return (
        f"{name} was not changed: {mark} stands for {meaning}, and would be written in "
        f"its place. Use `edit` on the text around it, with no {mark} in `new`"
    )
