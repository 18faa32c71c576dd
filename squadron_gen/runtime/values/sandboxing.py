"""What a command or a Python call says of its sandbox."""

from collections.abc import Sequence
from dataclasses import dataclass

from squadron_gen.common.values import Json


@dataclass(frozen=True, kw_only=True)
class Sandboxing:
    network: Sequence[str] = ()
    # The step's own `writes`, and its `cwd`, from which they start.
    writes: Sequence[str] | None = None
    step_cwd: str | None = None
    # The names in its own `env`. No other variable may hold a secret.
    own_variables: Sequence[str] = ()
    # What a tool writes is checked with the rest of its agent's work.
    is_tool: bool = False
    # The first edition ignored `permissions` on a command, so its records lack it.
    is_fingerprinted: bool = True

    def settings(self) -> dict[str, Json]:
        found: dict[str, Json] = {"permissions": "sandboxed"}
        if self.network:
            found["network"] = list(self.network)
        if self.writes is not None:
            found["writes"] = list(self.writes)
        return found

    def fingerprint_items(self) -> list[Json]:
        return [self.settings()] if self.is_fingerprinted else []
