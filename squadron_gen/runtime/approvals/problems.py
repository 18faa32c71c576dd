"""The open problems of a run, and the rejections that stop the rest of a list of steps."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from squadron_gen.common.masking import without_references
from squadron_gen.common.values import Json, as_text
from squadron_gen.lifecycle.reviews.verdicts import Verdict
from squadron_gen.runtime.values import addresses
from squadron_gen.runtime.values.result import shorten

Kind = Literal[
    "rejection", "flagged", "branch", "restart", "round", "verdict", "outdated", "check"
]
_BAD_VERDICTS = (Verdict.FAIL, Verdict.UNKNOWN)
_MESSAGE_CHARACTERS, _MOST_LISTED = 400, 10


@dataclass(frozen=True)
class Problem:
    kind: Kind
    step: str
    address: str
    message: str
    # For a verdict: what was reviewed. A later verdict on the same thing replaces it.
    subject: str = ""
    # False once the work that it is about has been left out of the run's files.
    is_merged: bool = True
    # A person is asked about it before any new step, and not only one that ships.
    holds_all_steps: bool = False
    # It is a no to repeating a step that was cut off.
    forbids_rerun: bool = False

    @property
    def key(self) -> str:
        """The same in every round. Gates' records hold it, so it is stored data."""
        return key_of(self.kind, self.address)

    def is_within(self, address: str) -> bool:
        """Whether it arose in that step, in any round or attempt."""
        own, other = map(addresses.without_counts, (self.address, address))
        return f"{own}/".startswith(f"{other}/")

    def to_json(self) -> dict[str, Json]:
        message = shorten(without_references(self.message).strip(), _MESSAGE_CHARACTERS)
        return {"kind": self.kind, "step": self.step, "message": message}


def key_of(kind: Kind, address: str) -> str:
    return f"{kind} {addresses.without_counts(address)}"


class OpenProblems:
    """Those that a list of steps knows of. A branch or an item works on a copy."""

    def __init__(self, inherited: Mapping[str, Problem] | None = None) -> None:
        self._inherited = dict(inherited or {})
        self._open = dict(self._inherited)

    @property
    def all(self) -> list[Problem]:
        return list(self._open.values())

    @property
    def bearing(self) -> list[Problem]:
        """Those that the next step would build on."""
        return [each for each in self.all if each.is_merged]

    def add(self, problem: Problem) -> None:
        self._open.pop(problem.key, None)
        self._open[problem.key] = problem

    def close(self, keys: Iterable[str]) -> None:
        for key in keys:
            self._open.pop(key, None)

    def _close_if(self, is_over: Callable[[Problem], bool]) -> None:
        self.close([each.key for each in self.all if is_over(each)])

    def step_runs_again(self, address: str) -> None:
        """What it comes to now replaces the last time. A no or a verdict needs a new one."""
        self._close_if(
            lambda each: each.kind != "rejection"
            and not (each.kind == "verdict" and each.is_merged)
            and each.is_within(address)
        )

    def round_ends(self, loop: str) -> None:
        """The loop's `until` decides what the round's failures come to."""
        self._close_if(lambda each: each.kind == "round" and each.is_within(loop))

    def put_aside(self, keys: Iterable[str]) -> None:
        """They stay open, but no step is held up for them."""
        for key in self._open.keys() & keys:
            self._open[key] = replace(self._open[key], is_merged=False)

    # Verdicts

    def note_verdict(
        self, step_id: str, address: str, verdict: Verdict, subject: str
    ) -> None:
        self.close([key_of("verdict", address)])
        if subject:
            self._close_if(lambda each: each.is_merged and each.subject == subject)
        if verdict in _BAD_VERDICTS:
            name = addresses.without_counts(address)
            message = f'the verdict of "{name}" is {verdict}, and nothing acts on it'
            self.add(Problem("verdict", step_id, address, message, subject))

    def read_verdicts(self, address: str) -> None:
        """Something acts on the verdicts given in or at that step."""
        self._close_if(lambda each: each.kind == "verdict" and each.is_within(address))

    def read_last_verdict(self, verdict: Verdict | None) -> None:
        if verdict in _BAD_VERDICTS:
            self.close([p.key for p in self.bearing if p.kind == "verdict"][-1:])

    # Branches and items

    def fork(self) -> "OpenProblems":
        return OpenProblems(self._open)

    def close_as(self, branch: "OpenProblems") -> None:
        """Close what the branch has closed."""
        self.close(
            key
            for key, problem in branch._inherited.items()
            if key not in branch._open and self._open.get(key) is problem
        )

    def join(self, branch: "OpenProblems", *, is_merged: bool) -> None:
        if is_merged:
            self.close_as(branch)
        for key, problem in branch._open.items():
            if branch._inherited.get(key) is not problem:
                self.add(problem if is_merged else replace(problem, is_merged=False))


def subject_of(template: str, inputs: Mapping[str, Json]) -> str:
    """A judge's template is named after the review that it scores: `judge.slice-vs-arch`."""
    kind = template.removeprefix("judge.").partition("-vs-")[0]
    about = (as_text(inputs.get(name, "")) for name in ("slice", "input", "files"))
    return " ".join([kind, *filter(None, about)])


def listed(messages: Sequence[object]) -> str:
    """The messages under a heading, for people."""
    lines = [f"- {' '.join(str(each).split())}" for each in messages[:_MOST_LISTED]]
    if left_out := len(messages) - len(lines):
        lines.append(f"- and {left_out} more")
    return "\n".join([f"Open problem{'s' * (len(messages) > 1)}:", *lines])


@dataclass
class Stop:
    """A no at a gate with `onReject: stop`."""

    problem: Problem
    has_skipped_steps: bool = False
    # False if the gate had nothing to ask about, which is no problem of the run's.
    was_asked: bool = True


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

    def add(self, gate_id: str, problem: Problem, *, was_asked: bool = True) -> None:
        stop = Stop(problem, was_asked=was_asked)
        self._entries[problem.key] = _Entry(stop, gate_id, gate_id)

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
