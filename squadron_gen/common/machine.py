"""Tell this machine from others. A host's name is neither unique nor lasting."""

import os
import secrets
import tempfile
from contextlib import suppress

from squadron_gen.common.folders import state_dir


def machine_id() -> str | None:
    """A random text that stays in the state folder. None if that cannot be written to."""
    with suppress(OSError):
        file = state_dir() / "machine-id"
        if not file.exists():
            # A link appears whole, and fails if another process was quicker.
            with tempfile.NamedTemporaryFile(dir=file.parent) as draft:
                draft.write(secrets.token_hex(16).encode())
                draft.flush()
                with suppress(FileExistsError):
                    os.link(draft.name, file)
        return file.read_text(errors="replace")
    return None
