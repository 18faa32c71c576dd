"""Write JSON in pieces, so that a very long text is never held twice."""

import json
import secrets
from collections.abc import Iterator

from squadron_gen.common.limits import MIB


def json_pieces(value: object, encoder: json.JSONEncoder) -> Iterator[str]:
    """Joined, they are `encoder.encode(value)`."""
    mark, long_texts = secrets.token_hex(16), []

    def marked(item: object) -> object:
        if isinstance(item, str) and len(item) > MIB:
            long_texts.append(item)
            return mark
        if isinstance(item, dict):
            return dict(zip(item, map(marked, item.values()), strict=True))
        return list(map(marked, item)) if isinstance(item, list | tuple) else item

    # `encode` is much the quicker, except where it must indent.
    outline = marked(value)
    chunks = (
        encoder.iterencode(outline) if encoder.indent else [encoder.encode(outline)]
    )
    texts = iter(long_texts)
    for chunk in chunks:
        first, *others = chunk.split(mark)
        yield first
        for after, text in zip(others, texts, strict=False):
            for start in range(0, len(text), MIB):
                yield encoder.encode(text[start : start + MIB])[1:-1]
            yield after
