"""Read a project's files through a view, which may show them as they once were."""

import os
from pathlib import Path

from squadron_gen.common.files import read_file


class FileView:
    """The files as they are on disk. `lifecycle/git/base_files.py` has the other view."""

    # Whether any file is shown otherwise than it is on disk.
    has_differences = False

    def differs(self, path: Path) -> bool:
        return False

    def real(self, path: Path) -> Path:
        """Where the path leads, once its links have been followed."""
        return Path(os.path.realpath(path))

    def is_file(self, path: Path) -> bool:
        return os.path.isfile(path)

    def is_dir(self, path: Path) -> bool:
        return os.path.isdir(path)

    def read_bytes(self, path: Path) -> bytes:
        return path.read_bytes()

    def read_text(self, path: Path) -> str:
        return read_file(path)

    def glob(self, folder: Path, pattern: str) -> list[Path]:
        """Files, in order. Only the last name may be wild, and `**/` may precede it."""
        return sorted(filter(self.is_file, folder.glob(pattern)))


ON_DISK = FileView()
