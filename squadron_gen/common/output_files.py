"""Find the files that this process's own output is redirected to."""

import fcntl
import os
import stat
from contextlib import suppress
from pathlib import Path

import psutil

_STREAMS = (1, 2)


def output_files() -> set[Path]:
    """Those that it has open for writing, and those of a `tee` that it is piped to."""
    process, found = psutil.Process(), set[Path]()
    with suppress(psutil.Error, OSError):
        found |= {Path(f.path) for f in process.open_files() if _is_written(f.fd)}
        if any(stat.S_ISFIFO(os.fstat(fd).st_mode) for fd in _STREAMS):
            found |= _files_of_tee()
    return found


def _is_written(fd: int) -> bool:
    with suppress(OSError):
        return fcntl.fcntl(fd, fcntl.F_GETFL) & os.O_ACCMODE == os.O_WRONLY
    return False


def _files_of_tee() -> set[Path]:
    """A shell puts the programs of a pipeline in one process group."""
    found = set[Path]()
    for other in psutil.process_iter(["name"]):
        with suppress(psutil.Error, OSError):
            if other.info["name"] == "tee" and os.getpgid(other.pid) == os.getpgrp():
                found |= {Path(file.path) for file in other.open_files() if file.fd}
    return found
