"""Keep the transcripts of failed tries, as text files in the local state."""

import itertools
import shutil
import tempfile
import time
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path

from squadron_gen.common.files import write_file
from squadron_gen.common.folders import state_dir
from squadron_gen.common.invisible import visible
from squadron_gen.common.masking import without_references
from squadron_gen.runtime.session.executions import ExecutionLog
from squadron_gen.runtime.session.transcript_text import blocks, indented

_KEPT_SECONDS = 14 * 24 * 3600


class Transcripts:
    """Those of one command, in a folder that is made on first need."""

    def __init__(self) -> None:
        self._numbers = itertools.count(1)

    def save(
        self, title: str, problems: Sequence[str], executions: Sequence[ExecutionLog]
    ) -> Path:
        lines = [title, *map(indented, problems), *_lines(executions)]
        path = self._folder / f"{next(self._numbers)}.txt"
        write_file(path, visible(without_references("\n".join(lines))) + "\n")
        return path

    @cached_property
    def _folder(self) -> Path:
        (every := state_dir() / "tries").mkdir(exist_ok=True)
        for old in every.iterdir():
            if old.stat().st_mtime < time.time() - _KEPT_SECONDS:
                shutil.rmtree(old, ignore_errors=True)
        return Path(tempfile.mkdtemp(prefix=time.strftime("%Y-%m-%d-"), dir=every))


def _lines(executions: Sequence[ExecutionLog]) -> Iterator[str]:
    for execution in executions:
        yield f"\n{execution.address}  {execution.kind}"
        for block in blocks(execution, full=True):
            yield f"  {' '.join(block.title.split())}"
            if block.body:
                yield indented(block.body)
