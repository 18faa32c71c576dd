"""Give a tool's properties names that every provider takes, and map a call's back."""

import re
from urllib.parse import unquote

from squadron_gen.common.hashing import fingerprint
from squadron_gen.common.values import Json, JsonMap, as_map

# Anthropic refuses a whole request for one name that does not fit.
_LONGEST = 64
_UNFIT = re.compile(r"[^A-Za-z0-9_.-]")
# Keywords whose values are arguments, and those that map other names to schemas.
_VALUES = ("default", "const", "enum", "examples")
_NAMED_SCHEMAS = ("$defs", "definitions", "patternProperties")


class PropertyNames:
    """`schema` is the one to offer. A hash keeps apart the names that had to change."""

    def __init__(self, schema: JsonMap) -> None:
        self._originals: dict[str, str] = {}
        self.schema = as_map(self._renamed(schema))

    def restore(self, arguments: JsonMap) -> JsonMap:
        """The arguments as the tool's server knows them."""
        return as_map(self._restored(arguments))

    def _restored(self, value: Json) -> Json:
        if isinstance(value, dict):
            return {
                self._originals.get(name) or name: self._restored(item)
                for name, item in value.items()
            }
        return list(map(self._restored, value)) if isinstance(value, list) else value

    def _renamed(self, node: Json) -> Json:
        if isinstance(node, dict):
            return {key: self._keyword(key, value) for key, value in node.items()}
        return list(map(self._renamed, node)) if isinstance(node, list) else node

    def _keyword(self, key: str, value: Json) -> Json:
        match key, value:
            case "properties", dict():
                return {self._fit(n): self._renamed(own) for n, own in value.items()}
            case "required", list():
                return [self._fit(str(name)) for name in value]
            case "$ref", str():
                return re.sub(r"(?<=/properties/)[^/]+", self._fit_in_pointer, value)
            case _, dict() if key in _NAMED_SCHEMAS:
                return {name: self._renamed(own) for name, own in value.items()}
        return value if key in _VALUES else self._renamed(value)

    def _fit_in_pointer(self, part: re.Match[str]) -> str:
        return self._fit(unquote(part[0]).replace("~1", "/").replace("~0", "~"))

    def _fit(self, name: str) -> str:
        if 0 < len(name) <= _LONGEST and not _UNFIT.search(name):
            return name
        stem = _UNFIT.sub("_", name).strip("_")[: _LONGEST - 7]
        fitting = f"{stem}_{fingerprint(name)[:6]}"
        self._originals[fitting] = name
        return fitting
