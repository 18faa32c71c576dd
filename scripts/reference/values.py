"""The fields of references, and the filters, as the language server describes them."""

from reference_markdown import prose, table

from squadron_gen.lsp import vocabulary

OPENING = (
    "[The language](language.md#references) says how these are written."
    " An editor shows the same text for each name."
)


def fields(start: str, meanings: dict[str, str]) -> str:
    rows = [[f"`{start}.{name}`", prose(text)] for name, text in meanings.items()]
    return table(["Reference", "Value"], rows)


def filters() -> str:
    rows = []
    for described in vocabulary.filters().values():
        example, meaning = described.split(": ", 1)
        rows.append([f"`{example}`", prose(meaning)])
    return table(["Filter", "Meaning"], rows)


def pages() -> dict[str, list[str]]:
    return {
        "values": [
            "# References and filters: every name",
            OPENING,
            "## A step's result",
            fields("$id", vocabulary.RESULT_FIELDS),
            "## The run",
            fields("$run", vocabulary.RUN_FIELDS),
            "## Filters",
            filters(),
        ]
    }
