"""The parts of a prompt: the texts in `prompts/`, and quoted documents and diffs."""

from pathlib import Path

from squadron_gen.common.masking import Masker
from squadron_gen.lifecycle.markdown import fenced, one_line, sections
from squadron_gen.lifecycle.workspace import Workspace

_REST = "Read the rest from the project if you can; if not, report that it went unread."


def prompt(file: str, /, **values: object) -> str:
    path = Path(__file__).with_name("prompts") / f"{file}.md"
    return path.read_text(encoding="utf-8").format(**values).strip()


def quoting_limits(workspace: Workspace) -> tuple[int, int]:
    """In bytes, the most of one item and the most of all that a prompt quotes."""
    each = int(workspace.setting("review.max_file_size_bytes") or 100_000)
    return each, int(workspace.setting("review.max_total_injection_bytes") or 500_000)


def quoted_material(
    workspace: Workspace, items: list[tuple[str, str]]
) -> tuple[str, list[str]]:
    """Each (title, text) as a section within the set sizes, and a warning for each cut."""
    each, left = quoting_limits(workspace)
    mask = Masker(workspace.secrets.values())
    parts, warnings = [], []
    for number, (title, text) in enumerate(items):
        if not left:
            rest = f"{len(items) - number} more, from {one_line(title)}"
            parts.append(f"There was no room for {rest}. {_REST}")
            warnings.append(f"the prompt had no room for {rest}")
            break
        whole = mask(text).encode(errors="replace")
        shown = whole[: min(each, left)]
        left -= len(shown)
        parts += [f"### {one_line(title)}", fenced(shown.decode(errors="ignore"))]
        if len(shown) < len(whole):
            sizes = f"{len(shown):,} of its {len(whole):,} bytes"
            parts.append(f"Only the first {sizes} are shown. {_REST}")
            warnings.append(f"{title}: the prompt holds only {sizes}")
    return sections(*parts), warnings
