"""Check the filters that a placeholder is written with."""

from squadron_gen.common.errors import Fix, Hint, suggest
from squadron_gen.common.filters import FILTERS, Filter
from squadron_gen.syntax.diagnostics import Report, Span
from squadron_gen.syntax.placeholders import BareWord, WrittenReference

RAW = Filter("raw")
NO_REFERENCES = "a filter's arguments are written out, and cannot be references"
_WANTED = {
    **dict.fromkeys(["truncate", "tail"], "a whole number above 0"),
    **dict.fromkeys(["join", "default"], "text in quotes"),
    "map": "a key in quotes",
    "where": "a key in quotes, and a value",
}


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
    match name, arguments:
        case _, () if not FILTERS[name]:
            return None
        case ("default", (_,)) | ("join", (str(),)):
            return None
        case "where", (_, BareWord() as word):
            return f"{word} needs quotes if it is text", NO_REFERENCES
        case ("map", (str(key),)) | ("where", (str(key), _)) if key:
            return None
        case "truncate" | "tail", (int(count),) if count > 0 and count is not True:
            return None
    sound = Filter(name, FILTERS[name])
    hint = Hint(f"write {sound}", Fix(str(written), str(sound)))
    return f'"{name}" takes {_WANTED.get(name, "no argument")}', hint
