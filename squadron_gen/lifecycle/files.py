"""Read and replace a project's text files."""

import shutil
import uuid
from pathlib import Path

from squadron_gen.errors import UserError


def read_file(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise UserError(f"{path} is not UTF-8 text; save it as UTF-8") from None
    except OSError as error:
        raise UserError(f"cannot read {path}: {error.strerror}") from None


def write_file(path: Path, text: str) -> None:
    """Replace a file in one move, so that an interrupted write loses nothing."""
    path = path.resolve()
    draft = path.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        # Other line endings would make git show every line as changed.
        crlf = path.is_file() and b"\r\n" in path.read_bytes()
        try:
            draft.write_text(text, "utf-8", "replace", "\r\n" if crlf else "\n")
            if path.is_file():
                shutil.copymode(path, draft)
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise UserError(f"cannot write {path}: {error.strerror}") from None
