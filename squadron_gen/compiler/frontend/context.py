"""What a front end has at hand while it lowers one step."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from squadron_gen.compiler.frontend.outline import OutlineEntry, Shape
from squadron_gen.compiler.frontend.reader import Reader
from squadron_gen.compiler.model import Action, Const, Pipeline, Steps, Value
from squadron_gen.syntax.diagnostics import Report
from squadron_gen.syntax.document import Item


class Context(NamedTuple):
    entry: OutlineEntry
    read: Reader
    # The step's lists of inner steps, already lowered.
    bodies: list[Steps]
    load_child: Callable[[str, Item], Pipeline | None]

    @property
    def config(self) -> Item:
        return self.entry.config

    @property
    def report(self) -> Report:
        return self.read.report

    def main(self, key: str) -> Item:
        """The key's value, or the whole configuration in its short form."""
        return self.config[key] if self.config.is_map else self.config

    def constants(self, keys: Mapping[str, str]) -> dict[str, Value]:
        """The keys that are set, as plain values under the runtime's names."""
        found = {name: self.config[key] for key, name in keys.items()}
        return {name: Const(item.data()) for name, item in found.items() if item}


@dataclass(frozen=True, eq=False, repr=False)
class Form(Shape):
    """One step type, as a front end describes it: its shape, and how it is lowered."""

    lower: Callable[[Context], Action]
