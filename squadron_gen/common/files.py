"""Read and replace text files, with failures that name the file."""

import io
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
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


def decode_text(content: bytes) -> str:
    """As `read_file` gives text: with no byte order mark, and with plain line ends."""
    return io.TextIOWrapper(io.BytesIO(content), "utf-8-sig", "replace").read()


def plain_text(text: str) -> str:
    """As `decode_text`, for text that a program or an editor has decoded already."""
    return decode_text(text.encode(errors="replace"))


def line_ends(text: str) -> set[str]:
    """The kinds that the text has."""
    decoder = io.IncrementalNewlineDecoder(None, translate=False)
    decoder.decode(text, final=True)
    found = decoder.newlines or ()
    return {found} if isinstance(found, str) else set(found)


def write_file(path: Path, text: str) -> None:
    """As `replace_file`, for text. The file keeps its line endings too."""
    try:
        old = path.read_bytes().decode(errors="replace") if path.is_file() else ""
        # Other line endings would make git show every line as changed.
        if "\r\n" in line_ends(old):
            text = text.replace("\r\n", "\n").replace("\n", "\r\n")
        replace_file(path, text.encode(errors="replace"))
    except OSError as error:
        raise UserError(f"cannot write {path}: {error.strerror}") from None


def replace_file(path: Path, content: bytes) -> None:
    """Replace a file in one move, so that an interrupted write loses nothing.

    It keeps its mode and its owner, and a link to it stays a link. Raises OSError.
    """
    real = Path(os.path.realpath(path))
    draft = real.with_name(f".{os.urandom(16).hex()}.tmp")
    real.parent.mkdir(parents=True, exist_ok=True)
    try:
        with draft.open("xb") as file:
            if real.is_file():
                old = real.stat()
                # Only root may give a file away, as it must in a container.
                with suppress(OSError):
                    os.fchown(file.fileno(), old.st_uid, old.st_gid)
                draft.chmod(old.st_mode)
            file.write(content)
        draft.replace(real)
    finally:
        draft.unlink(missing_ok=True)
