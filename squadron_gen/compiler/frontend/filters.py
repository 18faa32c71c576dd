"""Check the filters that a placeholder is written with."""

from squadron_gen.common.errors import Fix, Hint, suggest
from squadron_gen.common.filters import FILTERS, Filter
from squadron_gen.syntax.diagnostics import Report, Span
from squadron_gen.syntax.placeholders import WrittenReference

RAW = Filter("raw")


def read_filters(
    mention: WrittenReference, span: Span, report: Report
) -> tuple[Filter, ...]:
    """Those that are sound. The others are reported."""
    sound = []
    for each in mention.filters:
        if fault := _fault(each):
            report.error(span, *fault)
        else:
            sound.append(each)
    return tuple(sound)


def _fault(written: Filter) -> tuple[str, str] | None:
    name, arguments = written
    if name == RAW.name:
        return '"| raw" has no meaning here', "it comes last, and only in a command"
    if name not in FILTERS:
        return f'there is no filter "{name}"', suggest(name, [*FILTERS, RAW.name])
    example = FILTERS[name]
    match example, arguments:
        case (None, ()) | (str(), (str(),)):
            return None
        case _, (_,) if name == "default":
            return None
        case int(), (int(count),) if count > 0 and not isinstance(count, bool):
            return None
    wanted = "a whole number above 0" if isinstance(example, int) else "text in quotes"
    sound = Filter(name, () if example is None else (example,))
    hint = Hint(f"write {sound}", Fix(str(written), str(sound)))
    return f'"{name}" takes {wanted if example else "no argument"}', hint
