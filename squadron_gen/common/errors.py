"""The error that people see as a message, and help in wording it."""

from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from typing import NamedTuple, Self


class UserError(Exception):
    """Something a person can put right. Shown as its text, never as a traceback."""

    def shown(self) -> str:
        return f"error: {self}"


class Fix(NamedTuple):
    """An edit that does what a hint says.

    `old` is looked for in the faulty text, then on its line. None stands for all of the
    faulty text, and "" for the place before it.
    """

    old: str | None
    new: str


class Hint(str):
    """Advice in words, with the edits that an editor can offer for it."""

    fixes: tuple[Fix, ...]

    def __new__(cls, text: str, *fixes: Fix) -> Self:
        hint = super().__new__(cls, text)
        hint.fixes = fixes
        return hint

    def __add__(self, more: str) -> "Hint":
        return Hint(f"{self}{more}", *self.fixes, *fixes_of(more))


def fixes_of(hint: str) -> tuple[Fix, ...]:
    return hint.fixes if isinstance(hint, Hint) else ()


@contextmanager
def prefixed(lead: object, kind: type[Exception]) -> Iterator[None]:
    """Turn that kind of error into a UserError that starts with `lead`."""
    try:
        yield
    except kind as error:
        raise UserError(f"{lead}: {error}") from None


def closest(word: str, choices: Iterable[str], cutoff: float = 0.6) -> str | None:
    """The choice that `word` is most likely a misspelling of."""
    import difflib

    folded = {choice.casefold(): choice for choice in sorted(choices)}
    matches = difflib.get_close_matches(word.casefold(), folded, n=1, cutoff=cutoff)
    return folded[matches[0]] if matches else None


def suggest(word: str, choices: Iterable[str], most: int = 20) -> str:
    """A hint that names the likely choice, or else lists them."""
    names = list(choices)
    if match := closest(word, names):
        return Hint(f'did you mean "{match}"?', Fix(word, match))
    if not names:
        return "there are none to choose from"
    more = ", ..." if len(names) > most else ""
    return f"choose from: {', '.join(names[:most])}{more}"


def require_known(noun: str, word: str, choices: Collection[str]) -> None:
    if word not in choices:
        raise UserError(f'no {noun} is called "{word}"; {suggest(word, choices)}')
