"""Sum what runs have spent by what became of their pull requests."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from os.path import commonprefix
from typing import Any, NamedTuple

from squadron_gen.agents.protocol import Usage
from squadron_gen.common.action_kinds import ActionKind
from squadron_gen.common.values import JsonMap, int_at, text_at
from squadron_gen.runtime.journal.journal import Journal
from squadron_gen.runtime.journal.launch import Launch
from squadron_gen.runtime.journal.records import Records, usage_from_json, usage_to_json
from squadron_gen.runtime.session.outcome import usage_by_address, usage_to_envelope
from squadron_gen.runtime.values import addresses
from squadron_gen.runtime.values.result import COMPLETED

UNKNOWN, NONE = "unknown", "none"
_OUTCOMES = ("merged", "closed", "open", UNKNOWN)


@dataclass
class ProposedWork:
    """One pull request, and what each run spent on it."""

    url: str
    repository: str
    number: int
    outcome: str = UNKNOWN
    spent: dict[str, Usage] = field(default_factory=dict)


class RunProposals(NamedTuple):
    """All that `Outcomes` needs of one run. As JSON it is stored data."""

    # By each step's address, the URL, repository and number of its pull request.
    opened: dict[str, tuple[str, str, int]]
    merged: list[str]
    # By address.
    spent: dict[str, Usage]
    source: str | None

    @classmethod
    def read(cls, journal: Journal) -> "RunProposals":
        opened = {
            address: (text_at(o, "url"), text_at(o, "repository"), int_at(o, "number"))
            for address, o in _outputs(journal, ActionKind.PULL_REQUEST)
        }
        spent = usage_by_address(journal)
        if not opened:
            return cls({}, [], {"": sum(spent.values(), Usage())}, None)
        merges = _outputs(journal, ActionKind.MERGE_PULL_REQUEST)
        source = Launch.read(journal).source if journal.get(Records.RUN, 1) else None
        return cls(opened, [text_at(o, "url") for _, o in merges], spent, source)

    def to_json(self) -> dict[str, Any]:
        spent = {address: usage_to_json(each) for address, each in self.spent.items()}
        return self._asdict() | {"spent": spent}

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> "RunProposals":
        opened = {address: tuple(each) for address, each in stored["opened"].items()}
        spent = {address: usage_from_json(u) for address, u in stored["spent"].items()}
        return cls(opened, stored["merged"], spent, stored["source"])


@dataclass
class Outcomes:
    # By URL.
    pulls: dict[str, ProposedWork] = field(default_factory=dict)
    # By run, what those spent that opened none.
    others: dict[str, Usage] = field(default_factory=dict)
    # The pipeline files of the local runs that opened one.
    sources: set[str] = field(default_factory=set)

    def add(self, run: str, journal: Journal) -> None:
        self.include(run, RunProposals.read(journal))

    def include(self, run: str, work: RunProposals) -> None:
        if not work.opened:
            self.others[run] = sum(work.spent.values(), Usage())
            return
        for url, repository, number in work.opened.values():
            pull = self.pulls.setdefault(url, ProposedWork(url, repository, number))
            pull.spent[run] = Usage()
        for url in work.merged:
            if merged := self.pulls.get(url):
                merged.outcome = "merged"
        proposed = {address: url for address, (url, _, _) in work.opened.items()}
        for address, usage in work.spent.items():
            urls = _nearest(address, proposed)
            for url, share in zip(urls, _shares(usage, len(urls)), strict=True):
                self.pulls[url].spent[run] += share
        if work.source:
            self.sources.add(work.source)

    def to_json(self) -> JsonMap:
        pulls = sorted(self.pulls.values(), key=_order)
        rows: list[JsonMap] = []
        for outcome in _OUTCOMES:
            group = [each for each in pulls if each.outcome == outcome]
            if group or outcome != UNKNOWN:
                head: JsonMap = {"outcome": outcome, "pullRequests": len(group)}
                rows.append(head | _sum(each.spent for each in group))
        if self.others:
            rows.append({"outcome": NONE, "pullRequests": 0, **_sum([self.others])})
        listed: list[JsonMap] = [
            {"url": each.url, "outcome": each.outcome, **_sum([each.spent])}
            for each in pulls
        ]
        whole = _sum([self.others, *(each.spent for each in pulls)])
        return {"by": "outcome", **whole, "rows": rows, "pullRequests": listed}


def read_for_outcomes(journal: Journal) -> Journal:
    """No more of it than `Outcomes` needs."""
    # The costs are in Prefect even if the outputs are not.
    journal.lenient = True
    for kind in Records.RUN, Records.STEP, Records.SPEND, Records.METER:
        journal.refresh(kind)
    return journal


def _outputs(journal: Journal, kind: ActionKind) -> Iterator[tuple[str, JsonMap]]:
    """Of voided steps too, since redoing one does not take its pull request back."""
    for step in journal.every(Records.STEP):
        result = step["result"]
        output, is_done = result.get("output"), result.get("status") == COMPLETED
        if step["type"] == kind and is_done and isinstance(output, dict):
            yield step["address"], output


def _nearest(address: str, proposed: Mapping[str, str]) -> list[str]:
    """The pull requests that a step worked for: its item's or branch's, or else all."""

    def around(step: str) -> list[str]:
        return addresses.without_counts(step).split("/")[:-1]

    depths = {
        step: len(commonprefix([around(step), around(address)])) for step in proposed
    }
    deepest = max(depths.values())
    return sorted({proposed[step] for step in depths if depths[step] == deepest})


def _shares(usage: Usage, count: int) -> Iterator[Usage]:
    """They add up to the whole."""
    for position in range(count):
        yield replace(
            usage,
            input_tokens=(usage.input_tokens + position) // count,
            output_tokens=(usage.output_tokens + position) // count,
            cost_usd=usage.cost_usd / count,
        )


def _order(pull: ProposedWork) -> tuple[int, str, int]:
    return _OUTCOMES.index(pull.outcome), pull.repository, pull.number


def _sum(by_run: Iterable[Mapping[str, Usage]]) -> JsonMap:
    entries = [entry for each in by_run for entry in each.items()]
    whole = sum((usage for _, usage in entries), Usage())
    return {"runs": len({run for run, _ in entries}), **usage_to_envelope(whole)}
