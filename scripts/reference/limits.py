"""The limits on a pipeline's size, from the constants that enforce them."""

from reference_comments import comments
from reference_markdown import prose, table

from squadron_gen.common import limits


def amount(value: int) -> str:
    mebibytes, rest = divmod(value, limits.MIB)
    return f"{value:,}" if rest else f"{mebibytes} MiB"


def pages() -> dict[str, list[str]]:
    rows = [
        [amount(getattr(limits, name)), prose(meaning)]
        for name, meaning in comments(limits).items()
    ]
    others = (
        "There are also limits on [the steps that run at once]"
        "(pipeline.md#parallel-maxconcurrent), and on the time for checking"
        " [a gate's field](pipeline.md#gate-field-validation)."
    )
    return {"limits": ["# Limits", table(["At most", "What"], rows), others]}
