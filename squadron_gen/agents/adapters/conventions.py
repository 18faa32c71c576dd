"""Lay out the repository's conventions for a system prompt, within the room for them.

The `anthropic` and `openai` adapters add the repository's `AGENTS.md` to their system
prompt, and reviews quote it. Agent programs read their own files.

- Each folder from the top of the repository down to the step's may have one, and the
  nearest comes last. In a folder with no `AGENTS.md`, `CLAUDE.md` is read, or else
  `.claude/CLAUDE.md`. A file that one of them imports, as with `@docs/style.md`, is
  added too.
- The files are read as the run found them at its start, so one agent cannot instruct
  the next. Outside git, a file that has changed since then is left out with a warning.
  Editing one does not make a finished step run again.
- A file that links to a key file or out of the repository is left out, with a warning.
  Known secrets are masked.
- An agent gets at most 32 KiB in all, and at most about a quarter of a small model's
  window. The step warns if the text is cut.
"""

from squadron_gen.agents.models.catalog import ModelSpec
from squadron_gen.agents.protocol import Request

_MOST_BYTES = 32 * 1024
# In tokens. Ollama loads a model with this window unless it is told otherwise.
_LOCAL_WINDOW = 4096
_LEAD = (
    "The repository's conventions follow. Where two files differ, the later one holds."
    " The task and any instructions after them come first."
)


def conventions_text(request: Request, spec: ModelSpec) -> str:
    """A byte for each token of the window is about a quarter of it."""
    usual = _LOCAL_WINDOW if spec.truncates_input else _MOST_BYTES
    room = most = min(spec.context_window or usual, _MOST_BYTES)
    parts: list[str] = []
    # The nearest file is the last, and has the first claim on the room.
    for name, text in reversed(request.conventions()):
        whole = request.mask(text).encode(errors="replace")
        shown = whole[:room].decode(errors="ignore")
        if len(whole) > room:
            request.warn(
                f"the agent is given only {room:,} of the {len(whole):,} bytes of {name},"
                f" since conventions may take {most:,} in all"
            )
            shown += "\n[The rest of this file is left out.]"
        room -= min(room, len(whole))
        parts.insert(0, f"From {name}:\n\n{shown}")
    return "\n\n".join([_LEAD, *parts]) if parts else ""
