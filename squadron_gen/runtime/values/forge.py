"""What the steps that talk to a forge are given: text to post, and the run's state."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from squadron_gen.common.values import Json, as_text
from squadron_gen.forge.inert_text import inert_value
from squadron_gen.forge.values import Trigger
from squadron_gen.runtime.values.text import fill


@dataclass(frozen=True)
class Posted:
    """The author's text, and the values in it, which an agent may have written."""

    template: str
    values: Mapping[str, Json]

    def __str__(self) -> str:
        return fill(self.template, self.values.__getitem__)

    def for_forge(self, mask: Callable[[str], str]) -> str:
        """Each value is masked first, since a secret that is made inert is not found."""
        # No text that is posted may hold a NUL, so that can mark the values' places.
        with_names = fill(self.template.replace("\0", ""), lambda name: f"\0{name}\0")
        parts = with_names.split("\0")
        for at in range(1, len(parts), 2):
            value = mask(as_text(self.values[parts[at]]))
            parts[at] = inert_value(value, parts[at - 1] if at > 1 else None)
        return mask("".join(parts))


def posted(template: str, /, **values: Json) -> Posted:
    """Fill in a template as `text` does, for posting on a forge.

    A value in it cannot mention anyone, close an issue or act as a command.
    """
    return Posted(template, values)


@dataclass(frozen=True, kw_only=True)
class ForgeNotes:
    """What only the flow knows."""

    run_url: str = ""
    trigger: Trigger | None = None
    # The git branch that the run left the step's folder on, where that is followed.
    branch: str | None = None
    # The run's own checks and reviews: each one's step, kind and verdict.
    verdicts: tuple[tuple[str, str, str], ...] = ()
