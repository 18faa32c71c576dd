"""Find secrets in text and JSON values, however they are spelt, and replace them."""

import functools
import json
import re
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple, TypeVar, cast

from squadron_gen.common.surrogates import to_bytes
from squadron_gen.common.values import Json, as_text, json_or_text

MASK = "***"
# A mask that says which secret stood there: the run's tag, the secret and its form.
REFERENCE = re.compile(r"\*\*\*\[([0-9a-f]+):([\w.%~-]+):([\w.]+)\]", re.ASCII)
_REFERENCE_START = f"{MASK}["
_FORM = re.compile(r"(\d{1,9})\.([0-9a-f]+)\.(\d{1,9})\.(\d{1,9})\.(\w*)")
# A form's flags. The secret stood as the JSON value that it spells; that value is a
# list or a map; the pipeline read the secret itself, and so may hand it to a model.
PARSED, COLLECTION, READ = "p", "c", "r"
# A line of a longer secret is masked alone too, unless it is as slight as "}".
_SHORTEST_LINE = 4
_ALPHANUMERIC = re.compile(r"[A-Za-z0-9]+")

T = TypeVar("T", bound=Json)


class Occurrence(NamedTuple):
    """How a secret stood in a value. With the secret, that gives the text back."""

    secret: str
    # The number of the one line of it that stood there, or 0 for the whole.
    line: int = 0
    # Which spelling each character had, as one number. 0 is the plain text.
    spelling: int = 0
    # It stood as the number, list or map that it spells.
    is_parsed: bool = False

    def text(self) -> str:
        """Raises IndexError if the secret has no such line."""
        rest, characters = self.spelling, []
        for char in _parts(self.secret)[self.line]:
            rest, choice = divmod(rest, len(_spellings(char)))
            characters.append(_spellings(char)[choice])
        return "".join(characters)


class Form(NamedTuple):
    """What a reference tells of its text, so that a filter needs no secret."""

    line: int
    spelling: int
    length: int
    line_breaks: int
    flags: str

    @classmethod
    def of(cls, found: Occurrence, *, was_read: bool) -> "Form":
        text = found.text()
        is_collection = found.is_parsed and text.startswith(("[", "{"))
        flags = PARSED * found.is_parsed + COLLECTION * is_collection + READ * was_read
        return cls(found.line, found.spelling, len(text), text.count("\n"), flags)

    @classmethod
    def read(cls, reference: re.Match[str]) -> "Form":
        """Text that only looks like a reference stands for itself."""
        if not (parts := _FORM.fullmatch(reference[3])):
            return cls(0, 0, len(reference[0]), 0, "")
        line, spelling, length, breaks, flags = parts.groups()
        return cls(int(line), int(spelling, 16), int(length), int(breaks), flags)

    def __str__(self) -> str:
        size = f"{self.length}.{self.line_breaks}"
        return f"{self.line}.{self.spelling:x}.{size}.{self.flags}"


class Masker:
    def __init__(
        self,
        secrets: Iterable[str],
        mask: str = MASK,
        *,
        shortest_line: int = _SHORTEST_LINE,
    ) -> None:
        self._mask = mask
        # A secret that is JSON is no longer text once a step's output has been parsed.
        self._parsed: list[tuple[Json, str]] = []
        self._parts: dict[str, Occurrence] = {}
        for secret in secrets:
            if isinstance(parsed := json_or_text(secret), dict | list) and parsed:
                self._parsed.append((parsed, secret))
            for line, part in enumerate(_parts(secret)):
                if len(part) >= (shortest_line if line else 1):
                    # Bytes that the locale could not decode are printed as other text.
                    printed = to_bytes(part).decode(errors="replace")
                    for text in (part, printed):
                        self._parts.setdefault(text, Occurrence(secret, line))
        self._ordered = sorted(self._parts, key=len, reverse=True)
        # The most characters that one secret can take up.
        self.longest = max(map(_longest_spelling, self._parts), default=0)
        # Letters and digits have one spelling, and a search for them is far quicker.
        self._clues = {
            max(_ALPHANUMERIC.findall(part), key=len, default="")
            for part in self._parts
        }

    def __call__(self, value: T) -> T:
        """The value with the mask in place of every secret and reference, at any depth.

        A number, list or map that is a secret as a whole becomes text.
        """
        return self.replace(without_references(value), lambda _: self._mask)

    def replace(self, value: T, substitute: Callable[[Occurrence], str]) -> T:
        if not self._parts:
            return value
        return cast(T, self._replaced(value, substitute))

    def find(self, text: str) -> Iterator[tuple[str, Occurrence]]:
        """Each different text that spells a secret, and what it spells."""
        if self._may_hold_one(text):
            for found in dict.fromkeys(self._pattern.findall(text)):
                yield found, self._occurrence(found)

    def _replaced(self, value: Json, substitute: Callable[[Occurrence], str]) -> Json:
        if isinstance(value, str):
            if not self._may_hold_one(value):
                return value
            once = functools.cache(lambda found: substitute(self._occurrence(found)))
            return self._pattern.sub(lambda found: once(found[0]), value)
        if type(value) in (int, float) and as_text(value) in self._parts:
            return substitute(self._parts[as_text(value)]._replace(is_parsed=True))
        for parsed, secret in self._parsed:
            if value == parsed:
                return substitute(Occurrence(secret, is_parsed=True))
        if isinstance(value, dict):
            return {
                str(self._replaced(key, substitute)): self._replaced(item, substitute)
                for key, item in value.items()
            }
        if isinstance(value, list | tuple):
            return [self._replaced(item, substitute) for item in value]
        return value

    def _may_hold_one(self, text: str) -> bool:
        return any(clue in text for clue in self._clues)

    @functools.cached_property
    def _pattern(self) -> re.Pattern[str]:
        return re.compile("|".join(_expression(part, "?:") for part in self._ordered))

    def _occurrence(self, found: str) -> Occurrence:
        if found in self._parts:
            return self._parts[found]
        matches = ((p, re.fullmatch(_expression(p, ""), found)) for p in self._ordered)
        part, chosen = next((part, match.groups()) for part, match in matches if match)
        choices = [each for each in map(_spellings, part) if each[1:]]
        number = 0
        for spellings, spelt in reversed(list(zip(choices, chosen, strict=True))):
            number = number * len(spellings) + spellings.index(spelt)
        return self._parts[part]._replace(spelling=number)


def without_references(value: T) -> T:
    """The value as people and models are shown it."""
    return replace_references(value, lambda text: REFERENCE.sub(MASK, text))


def comparable(text: str) -> str:
    """Without what only says how each secret came to be there."""
    return REFERENCE.sub(lambda found: f"{found[0].rpartition('.')[0]}]", text)


def forms_in(text: str) -> list[Form]:
    return [Form.read(reference) for reference in REFERENCE.finditer(text)]


def flags_of(value: Json) -> str:
    """Those of a value that is one reference and no more."""
    reference = REFERENCE.fullmatch(value) if isinstance(value, str) else None
    return Form.read(reference).flags if reference else ""


def true_length(text: str) -> int:
    """Its length with each secret back in place."""
    references = REFERENCE.finditer(text)
    return len(text) + sum(Form.read(r).length - len(r[0]) for r in references)


def start_of(text: str, length: int) -> str:
    """At most that much of the true text, and never a part of a secret."""
    end = length
    for reference in REFERENCE.finditer(text):
        true_end = reference.start() + Form.read(reference).length
        if end < true_end:
            return text[: min(end, reference.start())]
        end += reference.end() - true_end
    return text[:end]


def replace_references(value: T, change: Callable[[str], Json]) -> T:
    """Change each text that may hold a reference. With none, it is the same object."""
    if not has_reference(value):
        return value
    if isinstance(value, dict):
        pairs = (
            (as_text(replace_references(key, change)), replace_references(item, change))
            for key, item in value.items()
        )
        return cast(T, dict(pairs))
    if isinstance(value, list | tuple):
        return cast(T, [replace_references(item, change) for item in value])
    return cast(T, change(str(value)))


def has_reference(value: Json) -> bool:
    if isinstance(value, str):
        return _REFERENCE_START in value
    if isinstance(value, dict):
        return any(map(has_reference, (*value, *value.values())))
    return isinstance(value, list | tuple) and any(map(has_reference, value))


def _parts(secret: str) -> list[str]:
    """The whole secret, and then each of its lines."""
    return [secret.strip(), *(line.strip() for line in secret.splitlines())]


@functools.cache
def _spellings(char: str) -> tuple[str, ...]:
    """The character, and the ways in which JSON, a URL, HTML or a quoted string write it.

    References in journals hold positions in these lists, so they are stored data.
    """
    if char.isascii() and char.isalnum():
        return (char,)
    # Imported here, since its table of entities would slow every `validate`.
    import html

    units = char.encode("utf-16-be", "surrogatepass").hex(" ", 2).split()
    octets = char.encode(errors="surrogatepass").hex(" ").split()
    escapes = {json.dumps(char, ensure_ascii=False)[1:-1]}
    escapes |= {f"\\{char}"} if char in "/'" else set()
    forms = {html.escape(char), *(["+"] if char == " " else [])}
    for case in (str.lower, str.upper):
        escapes.add("".join(f"\\u{case(unit)}" for unit in units))
        forms.add("".join(f"%{case(octet)}" for octet in octets))
    # JSON inside a JSON string is escaped a second time.
    forms |= escapes | {json.dumps(e, ensure_ascii=False)[1:-1] for e in escapes}
    forms |= {"\\\\\\/"} if char == "/" else set()
    return (char, *sorted(forms - {char}))


def _longest_spelling(text: str) -> int:
    return sum(max(map(len, _spellings(char))) for char in text)


def _expression(text: str, group: str) -> str:
    """Matches any spelling. Each character that has several is a group of that kind."""

    def any_of(spellings: tuple[str, ...]) -> str:
        choices = "|".join(map(re.escape, sorted(spellings, key=len, reverse=True)))
        return f"({group}{choices})" if spellings[1:] else choices

    return "".join(any_of(_spellings(char)) for char in text)
