"""Write a comparison as Markdown for a pull request, risks first."""

import difflib
from collections.abc import Iterator, Sequence

from squadron_gen.analysis.diff.changes import Change, FieldEdit
from squadron_gen.analysis.diff.comparison import FileChanges
from squadron_gen.analysis.markup import block, code

_LONGEST_INLINE = 70


def summarise(files: Sequence[FileChanges]) -> str:
    risks = [(risk, file.name) for file in files for risk in file.risks]
    sections = []
    if risks:
        risks.sort(key=lambda pair: pair[0].level)
        lines = (f"- **{r.title}** in {code(name)}: {r.text}" for r, name in risks)
        sections += ["## Risky changes", "\n".join(lines)]
    for file in files:
        state = "" if file.state == "changed" else f" ({file.state})"
        lines = (line for change in file.changes for line in _change(change))
        sections += [f"## {code(file.name)}{state}", _reach(file), "\n".join(lines)]
    return "".join(f"{section}\n\n" for section in sections if section)[:-1]


def _reach(file: FileChanges) -> str:
    if file.reaches is None:
        return ""
    return f"Environments reached: {', '.join(map(code, file.reaches)) or 'none'}"


def _change(change: Change) -> Iterator[str]:
    edits, subject = change.edits, code(change.step) if change.step else "settings"
    if change.step and change.verb != "Changed":
        kind, *edits = edits
        subject += f" ({kind.old or kind.new})"
    yield f"- {change.verb} {subject}"
    for edit in edits:
        yield from (f"  {line}" for line in _edit(edit, change.verb == "Added"))


def _edit(edit: FieldEdit, all_new: bool) -> Iterator[str]:
    field, old, new = edit
    texts = [text for text in (old, new) if text is not None]
    if any("\n" in text or len(text) > _LONGEST_INLINE for text in texts):
        before, after = ([] if t is None else t.split("\n") for t in (old, new))
        _, _, *lines = difflib.unified_diff(before, after, lineterm="", n=2)
        lines = ["..." if line.startswith("@@") else line for line in lines[1:]]
        yield f"- {code(field)}:"
        yield from (f"  {line}" for line in block(lines, "diff"))
    elif old is None:
        yield f"- {code(field)}: {'' if all_new else 'added '}{code(texts[0])}"
    elif new is None:
        yield f"- {code(field)}: removed {code(old)}"
    else:
        yield f"- {code(field)}: {code(old)} → {code(new)}"
