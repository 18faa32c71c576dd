"""Read a policy's rules."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from squadron_gen.compiler.frontend.network import check_entries, entries_of
from squadron_gen.compiler.frontend.steps import lower_budget
from squadron_gen.compiler.frontend.writes import check_patterns, patterns_of
from squadron_gen.syntax.comments import check_comments
from squadron_gen.syntax.diagnostics import Report
from squadron_gen.syntax.document import Item, read_document
from squadron_gen.syntax.schema import check_schema


class Selector(NamedTuple):
    """Which steps are meant. A key that is empty asks nothing."""

    kind: tuple[str, ...] = ()
    id: tuple[str, ...] = ()
    tags: tuple[str, ...] = ()
    permissions: tuple[str, ...] = ()
    run: str = ""

    def __str__(self) -> str:
        stated = self._asdict() | {"run": (self.run,) if self.run else ()}
        return ", ".join(f"{k}: {' or '.join(v)}" for k, v in stated.items() if v)


class Rule(NamedTuple):
    name: str
    steps: Selector
    # None if no approval is needed, and empty if anyone's will do.
    approvers: tuple[str, ...] | None
    after: Selector | None
    models: tuple[str, ...]
    budget: Mapping[str, float]
    # The widest bound that its agents may have. None if they need none.
    writes: tuple[str, ...] | None = None
    # The most that its sandboxes may reach. None if its commands need no sandbox.
    network: tuple[str, ...] | None = None
    # Each `id` and tag under `steps`, with its key and its place in the file.
    labels: tuple[tuple[str, Item], ...] = ()


def read_policy(path: Path, report: Report) -> list[Rule]:
    """The rules, or none if the file has an error."""
    own, rules = Report(), []
    if document := read_document(path, own, None):
        check_schema(document, "policy", own)
        check_comments(document, own)
        rules = [_rule(item, own) for item in document.root["rules"].items()]
    for found in own.sorted():
        tell = report.error if found.severity == "error" else report.warn
        tell(found.span, found.message, found.hint)
    return [] if own.failed else rules


def _rule(item: Item, report: Report) -> Rule:
    require = item["require"]
    for each in item, require, require["budget"]:
        _check_filled(each, report)
    check_patterns(require["writes"], report)
    check_entries(require["network"], report)
    return Rule(
        name=item["name"].text,
        steps=_selector(item["steps"], report),
        approvers=require["approval"].texts() if require["approval"] else None,
        after=_selector(require["after"], report) if require["after"] else None,
        models=_one_or_many(require["model"]),
        budget=lower_budget(require["budget"]),
        writes=patterns_of(require["writes"]),
        network=entries_of(require["network"]) if require["network"] else None,
        labels=tuple(
            (key, label)
            for key in ("id", "tags")
            for label in _items(item["steps"][key])
        ),
    )


def _selector(item: Item, report: Report) -> Selector:
    _check_filled(item, report)
    try:
        re.compile(item["run"].text)
    except (re.error, OverflowError, RecursionError) as error:
        message = f"this is not a regular expression: {error}"
        report.error(
            item["run"].span,
            message,
            "write \\ before a special character to match it as text",
        )
    lists = (_one_or_many(item[key]) for key in ("kind", "id", "tags", "permissions"))
    return Selector._make((*lists, item["run"].text))


def _items(item: Item) -> list[Item]:
    return [item] if item.is_text else item.items()


def _one_or_many(item: Item) -> tuple[str, ...]:
    return (item.text,) if item.is_text else item.texts()


def _check_filled(item: Item, report: Report) -> None:
    """Elsewhere a null counts as left out, which here would drop a rule in silence."""
    for key, value in item.entries().items():
        is_refused = value.location in value.document.refused
        if not (value or is_refused or key in ("name", "require")):
            report.error(value.key_span, f'"{key}" is empty', "give it a value")
