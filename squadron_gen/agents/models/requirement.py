"""Something that a step needs of this machine."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Requirement:
    """A program, a package or a key, and how to get it."""

    what: str
    present: bool
    remedy: str
    # False where the machine may have it in a way that shows only in a call.
    is_certain: bool = True

    @property
    def blocks(self) -> bool:
        return self.is_certain and not self.present

    @classmethod
    def variable(
        cls, noun: str, names: Sequence[str], env: Mapping[str, str], cwd: Path
    ) -> "Requirement":
        """Any one of `names` will do."""
        remedy = f"set {' or '.join(names)} in the environment or in {cwd / '.env'}"
        return cls(f"{noun} {names[0]}", any(map(env.get, names)), remedy)
