"""Cut a long text into values that Prefect Cloud accepts as a flow run's inputs."""

from collections.abc import Iterable, Iterator

# Cloud's cap is 500,000, and it does not say whether that counts the escapes.
VALUE_BYTES = 450_000


def size_as_sent(text: str) -> int:
    """Of JSON in ASCII, which a request escapes once more."""
    return len(text) + text.count('"') + text.count("\\")


def fits(text: str) -> bool:
    return size_as_sent(text) <= VALUE_BYTES


def in_parts(pieces: Iterable[str]) -> Iterator[str]:
    """Joined, the parts are the joined pieces. Each of them fits."""
    rest = ""
    for piece in pieces:
        text, start = rest + piece, 0
        while not fits(rest := text[start : start + VALUE_BYTES + 1]):
            excess = size_as_sent(rest) - VALUE_BYTES
            # No character takes more than two bytes, so half always fits.
            length = max(len(rest) - excess, VALUE_BYTES // 2)
            yield rest[:length]
            start += length
    yield rest
