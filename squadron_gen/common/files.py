"""Read and replace text files, with failures that name the file."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from squadron_gen.common.errors import UserError

PIPELINE_SUFFIXES = (".yaml", ".yml", ".json")
_TEST_SUFFIXES = (".test.yaml", ".test.yml")


def is_test_name(name: str) -> bool:
    return name.lower().endswith(_TEST_SUFFIXES)


def is_pipeline_name(name: str) -> bool:
    return name.lower().endswith(PIPELINE_SUFFIXES) and not is_test_name(name)


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """For a file that a library opens itself."""
    try:
        yield
    except UnicodeDecodeError:
        raise UserError(f"{path} is not UTF-8 text; save it as UTF-8") from None
    except OSError as error:
        raise UserError(f"cannot read {path}: {error.strerror}") from None


def read_file(path: Path) -> str:
    with reading(path):
        return path.read_text(encoding="utf-8-sig")


def write_file(path: Path, text: str) -> None:
    """Replace a file in one move, so that an interrupted write loses nothing.

    It keeps its mode and its line endings, and a link to it stays a link.
    """
    real = Path(os.path.realpath(path))
    draft = real.with_name(f".{os.urandom(16).hex()}.tmp")
    try:
        real.parent.mkdir(parents=True, exist_ok=True)
        # Other line endings would make git show every line as changed.
        if real.is_file() and b"\r\n" in real.read_bytes():
            text = text.replace("\r\n", "\n").replace("\n", "\r\n")
        try:
            draft.write_bytes(text.encode(errors="replace"))
            if real.is_file():
                draft.chmod(real.stat().st_mode)
            draft.replace(real)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise UserError(f"cannot write {path}: {error.strerror}") from None
