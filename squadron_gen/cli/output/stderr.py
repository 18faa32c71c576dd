"""Keep a full disk or a closed pipe behind stderr from ending a run."""

import io
import sys
from typing import Any


class _Lossy(io.FileIO):
    def write(self, data: Any, /) -> int:
        try:
            return super().write(data)
        except OSError:
            return len(data)


def drop_what_cannot_be_written() -> None:
    """Only progress and messages go there, and a run's own records have those too."""
    if (stream := sys.__stderr__) and stream is sys.stderr:
        file = io.BufferedWriter(_Lossy(stream.fileno(), "w", closefd=False))
        sys.stderr = io.TextIOWrapper(
            file, stream.encoding, stream.errors, line_buffering=True
        )
