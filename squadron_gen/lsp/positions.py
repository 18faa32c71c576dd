"""Convert between the compiler's offsets and an editor's lines and columns."""

from collections.abc import Callable

from lsprotocol import types

from squadron_gen.common.files import plain_text

# The compiler never sees it, but an editor counts it as a column.
_BOM = "\ufeff"


class Positions:
    """The places in one text. `units` measures text in the editor's encoding."""

    def __init__(self, text: str, units: Callable[[str], int]) -> None:
        self.text, self._units = plain_text(text), units
        self._bom = units(_BOM) if text.startswith(_BOM) else 0

    def position(self, offset: int) -> types.Position:
        before = self.text[:offset]
        line = before.count("\n")
        column = self._units(before[before.rfind("\n") + 1 :])
        return types.Position(line, column if line else column + self._bom)

    def range(self, start: int, end: int) -> types.Range:
        return types.Range(self.position(start), self.position(end))

    def offset(self, position: types.Position) -> int:
        """A position past the end of its line, or of the text, means that end."""
        lines = self.text.split("\n")
        if position.line >= len(lines):
            return len(self.text)
        offset = sum(len(line) + 1 for line in lines[: position.line])
        left = position.character - (0 if position.line else self._bom)
        for char in lines[position.line]:
            if (left := left - self._units(char)) < 0:
                break
            offset += 1
        return offset
