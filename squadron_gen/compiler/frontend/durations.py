"""Read a length of time."""

from squadron_gen.common.durations import parse_duration
from squadron_gen.common.errors import UserError
from squadron_gen.syntax.diagnostics import Report
from squadron_gen.syntax.document import Item


def read_seconds(item: Item, report: Report) -> float | None:
    """None if it is left out, or has been reported."""
    if not item.is_text:
        return item.scalar(0.0) or None
    try:
        return parse_duration(item.text)
    except UserError as error:
        message, _, hint = str(error).rpartition("; ")
        report.error(item.span, message, hint)
        return None
