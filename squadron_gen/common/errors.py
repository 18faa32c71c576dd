"""The error that people see as a message, and help in wording it."""

import difflib
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager


class UserError(Exception):
    """Something a person can put right. Shown as its text, never as a traceback."""

    def shown(self) -> str:
        return f"error: {self}"


@contextmanager
def prefixed(lead: object, kind: type[Exception]) -> Iterator[None]:
    """Turn that kind of error into a UserError that starts with `lead`."""
    try:
        yield
    except kind as error:
        raise UserError(f"{lead}: {error}") from None


def closest(word: str, choices: Iterable[str], cutoff: float = 0.6) -> str | None:
    """The choice that `word` is most likely a misspelling of."""
    folded = {choice.casefold(): choice for choice in sorted(choices)}
    matches = difflib.get_close_matches(word.casefold(), folded, n=1, cutoff=cutoff)
    return folded[matches[0]] if matches else None


def suggest(word: str, choices: Iterable[str], most: int = 20) -> str:
    """A hint that names the likely choice, or else lists them."""
    names = list(choices)
    if match := closest(word, names):
        return f'did you mean "{match}"?'
    if not names:
        return "there are none to choose from"
    more = ", ..." if len(names) > most else ""
    return f"choose from: {', '.join(names[:most])}{more}"


def require_known(noun: str, word: str, choices: Collection[str]) -> None:
    if word not in choices:
        raise UserError(f'no {noun} is called "{word}"; {suggest(word, choices)}')
