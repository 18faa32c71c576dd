"""Find the values of secrets, and keep them out of what is written."""

import json
import os
import re
from collections.abc import Iterable

from squadron_gen.errors import UserError
from squadron_gen.runtime.place import Place
from squadron_gen.values import Json, as_text, json_or_text

MASK = "***"
# A line of a longer secret is masked alone too, unless it is as slight as "}".
_SHORTEST_LINE = 4


class Masker:
    def __init__(self, secrets: Iterable[str]) -> None:
        forms = set()
        # A secret that is JSON is no longer text once a step's output has been parsed.
        self._parsed: list[Json] = []
        for secret in secrets:
            if isinstance(parsed := json_or_text(secret), dict | list) and parsed:
                self._parsed.append(parsed)
            lines = [line.strip() for line in secret.splitlines()]
            for text in (
                secret.strip(),
                *(s for s in lines if len(s) >= _SHORTEST_LINE),
            ):
                escaped = (
                    json.dumps(text, ensure_ascii=only)[1:-1] for only in (True, False)
                )
                forms |= {text, *escaped}
        ordered = sorted(filter(None, forms), key=len, reverse=True)
        self.longest = len(ordered[0]) if ordered else 0
        self._pattern = re.compile("|".join(map(re.escape, ordered)))

    def __call__(self, value: Json) -> Json:
        """The value with every secret in it replaced, at any depth."""
        if not self.longest:
            return value
        if type(value) in (int, float) and self._pattern.fullmatch(as_text(value)):
            return MASK
        if isinstance(value, dict | list) and value in self._parsed:
            return MASK
        if isinstance(value, dict):
            return {self(key): self(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [self(item) for item in value]
        return self._pattern.sub(MASK, value) if isinstance(value, str) else value


def load_secrets(place: Place) -> dict[str, str]:
    """The secrets that have a value: from a block, the environment or `.env`."""
    if not place.secrets:
        return {}
    known = place.with_dotenv(os.environ)
    found = {
        n: load_block(block) if block else known.get(n)
        for n, block in place.secrets.items()
    }
    return {name: value for name, value in found.items() if value is not None}


def load_block(name: str) -> str:
    from prefect.blocks.system import Secret  # Slow to import, and seldom needed.

    try:
        block: Json = Secret.load(name.removeprefix("secret/"), _sync=True)  # type: ignore[call-arg]
    except ValueError:
        raise UserError(f'Prefect has no Secret block called "{name}"') from None
    value = block.get()
    return value if isinstance(value, str) else json.dumps(value)
