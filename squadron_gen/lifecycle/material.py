"""Put documents and diffs into a prompt, within the configured sizes."""

from squadron_gen.lifecycle.markdown import fenced, one_line, sections
from squadron_gen.lifecycle.workspace import Workspace


def quoted_material(
    workspace: Workspace, items: list[tuple[str, str]]
) -> tuple[str, list[str]]:
    """Each (title, text) as a section, and a warning for each that was cut short."""
    each = int(workspace.setting("review.max_file_size_bytes") or 100_000)
    left = int(workspace.setting("review.max_total_injection_bytes") or 500_000)
    parts, warnings = [], []
    for title, text in items:
        whole = text.encode(errors="replace")
        shown = whole[: min(each, left)]
        left -= len(shown)
        parts += [f"### {one_line(title)}", fenced(shown.decode(errors="ignore"))]
        if len(shown) < len(whole):
            sizes = f"{len(shown):,} of its {len(whole):,} bytes"
            parts.append(
                f"Only the first {sizes} are shown. Read the rest from the project if "
                "you can; if you cannot, report that it went unread."
            )
            warnings.append(f"{title}: the prompt holds only {sizes}")
    return sections(*parts), warnings
