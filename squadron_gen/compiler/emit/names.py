"""Valid, distinct Python names for whatever people call things."""

import keyword
import re
import unicodedata
from collections.abc import Iterable

# Names that Prefect or the generated code gives a meaning to in any function.
RESERVED = frozenset(
    list(keyword.kwlist)
    + ["run", "self", "cls", "wait_for", "return_state", "int", "l", "I", "O"]
    # Prefect checks a flow's parameters as the fields of a pydantic model.
    + ["Config", "model_config", "model_extra", "model_fields_set"]
    + ["v__args", "v__kwargs", "v__positional_only", "v__duplicate_kwargs"]
)
_RESERVED_STARTS = ("model_dump", "model_validate")
# What module-level code needs, and the builtins that a reader would miss most.
MODULE_RESERVED = frozenset(
    ["flow", "task", "step", "str", "float", "bool", "dict", "list", "print", "id"]
    + ["compile", "open", "input", "type", "format", "filter", "set", "exec", "eval"]
    + ["all", "any", "map", "max", "min", "next", "range", "sum", "sorted", "object"]
)


def identifier(text: str) -> str:
    """The text itself if Python allows it as a public name, else the nearest name."""
    # Python compares names in this normal form.
    text = unicodedata.normalize("NFKC", text)
    name = "".join(char if f"a{char}".isidentifier() else "_" for char in text)
    if name != text or name.startswith("_"):
        name = re.sub("_+", "_", name).strip("_")
    name = f"the_{name}" if name.startswith(_RESERVED_STARTS) else name
    name = name if name.isidentifier() else f"n{name}" if name else "value"
    return unicodedata.normalize("NFKC", name)


def snake(text: str) -> str:
    return identifier(re.sub(r"(?<=[a-z\d])(?=[A-Z])", "_", text).lower())[:60]


def joined(first: str, second: str) -> str:
    """One name from two, without saying the word at which they meet twice."""
    before, after = snake(first).split("_"), snake(second).split("_")
    return "_".join(before + after[before[-1] == after[0] :])


def ascii_snake(text: str) -> str:
    """For shell variables, which cannot hold other letters."""
    plain = unicodedata.normalize("NFKD", text.casefold()).encode("ascii", "ignore")
    return re.sub(r"\W+", "_", plain.decode()).strip("_") or "value"


def module_name(stem: str) -> str:
    name = identifier(stem)
    # A module named like a package that it imports would import itself.
    unusable = keyword.iskeyword(name) or name in ("prefect", "squadron_gen")
    return f"{name}_" if unusable else name


class Namespace:
    """Hands out names that nothing else in it has."""

    def __init__(self, taken: Iterable[str] = ()) -> None:
        self.taken = {*RESERVED, *taken}
        self._counts: dict[str, int] = {}

    def claim(self, name: str, role: str = "") -> str:
        """`name`, or failing that `name_role`, or that with a number."""
        base = f"{name}_{role}" if role and name in self.taken else name
        chosen = f"{base}_" if base in RESERVED else base
        while chosen in self.taken:
            self._counts[base] = self._counts.get(base, 1) + 1
            chosen = f"{base}_{self._counts[base]}"
        self.taken.add(chosen)
        return chosen

    def claim_all(self, written: Iterable[str]) -> dict[str, str]:
        """Names that are valid as written keep their spelling; the rest come after."""
        names = list(dict.fromkeys(written))
        order = sorted(
            names, key=lambda name: identifier(name) != name or name in RESERVED
        )
        chosen = {name: self.claim(identifier(name)) for name in order}
        return {name: chosen[name] for name in names}
