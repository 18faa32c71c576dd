"""The kinds of record in a journal, from their declarations."""

from collections.abc import Iterator
from types import ModuleType
from typing import get_args

from reference_comments import comments
from reference_markdown import prose, table

from squadron_gen.runtime.journal import records
from squadron_gen.runtime.session import evidence, forge_records


def rows(owner: ModuleType | type) -> Iterator[list[str]]:
    meanings = comments(owner)
    for name, kind in vars(owner).items():
        if isinstance(kind, records.Kind):
            (shape,) = get_args(vars(kind)["__orig_class__"])
            file = shape.__module__.replace(".", "/")
            link = f"[`{shape.__name__}`](../../{file}.py)"
            yield [f"`{kind}`", prose(meanings[name]), link]


def pages() -> dict[str, list[str]]:
    owners = records.Records, forge_records, evidence
    kinds = [row for owner in owners for row in rows(owner)]
    return {
        "journal-records": [
            "# The journal: every kind of record",
            "[The journal](journal.md) says how records are stored.",
            table(["Kind", "Meaning", "Shape"], kinds),
        ]
    }
