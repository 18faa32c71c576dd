"""The rejections that keep the rest of a list of steps from running."""

from collections.abc import Collection
from dataclasses import dataclass, field

from squadron_gen.runtime.gates.problems import Problem


@dataclass
class Stop:
    """A no at a gate with `onReject: stop`."""

    problem: Problem
    has_skipped_steps: bool = False


@dataclass(frozen=True)
class _Entry:
    stop: Stop
    # The step of this list that is the gate, or holds it.
    holder: str
    # The gate's id, or None if it is in a sub-pipeline and so cannot be read from here.
    gate: str | None


@dataclass
class Stops:
    """Those of one list. It starts with none, or its container would not have started."""

    outer: "Stops | None" = None
    _entries: dict[str, _Entry] = field(default_factory=dict)

    @property
    def all(self) -> list[Stop]:
        return [entry.stop for entry in self._entries.values()]

    def add(self, gate_id: str, problem: Problem) -> None:
        self._entries[problem.key] = _Entry(Stop(problem), gate_id, gate_id)

    def lift(self, key: str) -> None:
        """The same gate has asked again, and got a yes."""
        self._entries.pop(key, None)
        if self.outer:
            self.outer.lift(key)

    def take_from(self, inner: "Stops", holder: str, *, is_own_file: bool) -> None:
        for key, entry in inner._entries.items():
            gate = entry.gate if is_own_file else None
            self._entries[key] = _Entry(entry.stop, holder, gate)

    def apply(self, *, besides: Collection[str], later: Collection[str]) -> bool:
        """Whether one stops the next step, which comes before the `later` steps."""
        stopping = [
            entry.stop
            for entry in self._entries.values()
            if entry.gate not in besides and entry.holder not in later
        ]
        for stop in stopping:
            stop.has_skipped_steps = True
        return bool(stopping)
