"""The pieces of Markdown that the generated reference is made of."""

import re
import textwrap


def prose(text: str) -> str:
    """One line of Markdown, with nothing outside backticks read as markup."""
    parts = re.split(r"(`[^`]*`)", " ".join(text.split()))
    parts[::2] = [re.sub(r"([*<$\[])", r"\\\1", part) for part in parts[::2]]
    return "".join(parts)


def paragraph(text: str) -> str:
    """Prose, a list, or lines that stay as they are."""
    if text.startswith("\b\n"):  # click's mark for such lines
        lines = textwrap.dedent(text[2:])
        if not re.match(r"(-|1\.) ", lines):
            return textwrap.indent(lines, "    ")
        text = lines
    if text.startswith("    "):
        return text
    return "\n".join(map(prose, re.split(r"\n(?=(?:-|\d\.) )", text)))


def anchor(heading: str) -> str:
    return re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-")


def table(heads: list[str], rows: list[list[str]]) -> str:
    lines = [heads, ["---"] * len(heads), *rows]
    return "\n".join(
        "| " + " | ".join(cell.replace("|", r"\|") for cell in line) + " |"
        for line in lines
    )
