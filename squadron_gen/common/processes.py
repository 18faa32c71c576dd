"""Run a program in a process group that never outlives its deadline or its caller."""

import os
import secrets
import selectors
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Literal

import psutil

from squadron_gen.common import descendants, limits
from squadron_gen.common.surrogates import for_system, to_bytes

Stream = Literal["stdout", "stderr"]
Ending = Literal["exit", "timeout", "stopped", "overflow"]

_POLL_SECONDS = 0.1
_GRACE_SECONDS = 2.0
_REPLACEMENT = "\ufffd"

# The group's leader. Its background half reads a pipe that only the caller can write:
# a line dismisses it, and end of file means that the caller died, even by kill -9.
# Until then the caller writes the labels of the processes that it has tracked.
_KEEPER = """\
{
  trap '' TERM
  read -r labels <"/dev/fd/$0" || {
    printf %s "$labels" | "$1" -E -P "$2" "$3" -
    kill -KILL 0
  }
} >/dev/null 2>&1 &
shift 3
trap : TERM
"$@"
status=$?
exec >&- 2>&-
wait
exit $status
"""

_OWNER: ContextVar[str] = ContextVar("squadron_process_owner", default="")


@contextmanager
def owned_by(mark: str) -> Iterator[None]:
    """Mark the programs that are run meanwhile, so that `descendants.find` finds them."""
    token = _OWNER.set(mark)
    try:
        yield
    finally:
        _OWNER.reset(token)


@dataclass(frozen=True)
class ProcessResult:
    """How a program ended. `exit_code` is None unless it ended by itself."""

    ending: Ending
    exit_code: int | None
    stdout: str
    stderr: str
    # Whether stdout held bytes that are not UTF-8, which have been replaced.
    is_lossy: bool = field(default=False, kw_only=True)
    # The white space that `trims` has taken off each end of stdout.
    margins: tuple[str, str] = field(default=("", ""), kw_only=True)


def run_process(
    argv: Sequence[str],
    *,
    cwd: Path,
    env: Mapping[str, str],
    timeout: float,
    stdin: str = "",
    pass_fds: Sequence[int] = (),
    on_output: Callable[[Stream, bytes], None] = lambda stream, data: None,
    should_stop: Callable[[], bool] = lambda: False,
    trims: bool = False,
) -> ProcessResult:
    """Run `argv` to its end. A program that is not on PATH exits 127.

    `should_stop` is asked ten times a second, and `on_output` is given each piece
    of output as it arrives. `trims` takes ASCII white space off the ends of stdout
    while it is still bytes, since text can take four times the memory to copy.
    """
    watched, held = os.pipe()
    # A command that has killed the reader must not block its caller on a full pipe.
    os.set_blocking(held, False)
    mark = secrets.token_hex(8)
    inherited = env.get(descendants.MARKS, os.environ.get(descendants.MARKS))
    marks = [*(inherited or "").split(), *_OWNER.get().split(), mark]
    marked = {**env, descendants.MARKS: " ".join(marks)}
    reaper = sys.executable, descendants.__file__, mark
    with (
        open(watched, "rb"),
        open(held, "wb", buffering=0) as lifeline,
        unnamed_file(stdin) as source,
        subprocess.Popen(
            ["/bin/sh", "-c", _KEEPER, str(watched), *reaper, *map(for_system, argv)],
            cwd=cwd,
            env={name: for_system(value) for name, value in marked.items()},
            stdin=source,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            pass_fds=(watched, *pass_fds),
            start_new_session=True,
        ) as process,
    ):
        output: dict[Stream, bytearray] = {"stdout": bytearray(), "stderr": bytearray()}
        ending: Ending = "stopped"
        tracker = descendants.Tracker(process.pid, marks)

        def poll() -> bool:
            lifeline.writelines(
                f"{descendants.label(each)} ".encode() for each in tracker.look()
            )
            return should_stop()

        try:
            ending = _collect(process, output, timeout, on_output, poll)
        finally:
            if ending == "exit":
                lifeline.write(b"\n")
            else:
                _end_group(process, lifeline, mark)
        code = process.wait()
    margins = _trim(output["stdout"]) if trims else ("", "")
    return _result(ending, code, output["stdout"], output["stderr"], margins)


def run_directly(
    argv: Sequence[str], *, cwd: Path, env: Mapping[str, str], stdin: str = ""
) -> ProcessResult:
    """As `run_process`, for a program that ends at once and leaves nothing running."""
    try:
        done = subprocess.run(
            list(map(for_system, argv)),
            cwd=cwd,
            env={name: for_system(value) for name, value in env.items()},
            input=to_bytes(stdin),
            capture_output=True,
            check=False,
            # Or Ctrl-C would end it, which its caller could take for an answer.
            start_new_session=True,
        )
    except FileNotFoundError:
        return ProcessResult("exit", 127, "", f"{argv[0]}: not found")
    return _result("exit", done.returncode, done.stdout, done.stderr)


def _trim(data: bytearray) -> tuple[str, str]:
    """In place. Returns what was taken from the start, and from the end."""
    after = data[len(data.rstrip()) :]
    del data[len(data) - len(after) :]
    before = data[: len(data) - len(data.lstrip())]
    del data[: len(before)]
    return before.decode(), after.decode()


def _result(
    ending: Ending,
    code: int,
    stdout: bytes | bytearray,
    stderr: bytes | bytearray,
    margins: tuple[str, str] = ("", ""),
) -> ProcessResult:
    text = stdout.decode(errors="replace")
    # Counted, since a comparison would take another copy of what may be very long.
    replaced = text.count(_REPLACEMENT) - stdout.count(_REPLACEMENT.encode())
    return ProcessResult(
        ending,
        (code if code >= 0 else 128 - code) if ending == "exit" else None,
        text,
        stderr.decode(errors="replace"),
        is_lossy=replaced > 0,
        margins=margins,
    )


def unnamed_file(content: str) -> IO[bytes]:
    """An open file with no name on disk, for handing text of any size to a child."""
    file = tempfile.TemporaryFile()  # noqa: SIM115 (the caller closes it)
    file.write(to_bytes(content))
    file.seek(0)
    return file


def _collect(
    process: "subprocess.Popen[bytes]",
    output: dict[Stream, bytearray],
    timeout: float,
    on_output: Callable[[Stream, bytes], None],
    should_stop: Callable[[], bool],
) -> Ending:
    deadline = time.monotonic() + timeout
    assert process.stdout and process.stderr
    with selectors.DefaultSelector() as selector:
        selector.register(process.stdout, selectors.EVENT_READ, "stdout")
        selector.register(process.stderr, selectors.EVENT_READ, "stderr")
        while selector.get_map():
            if should_stop():
                return "stopped"
            if time.monotonic() >= deadline:
                return "timeout"
            for key, _ in selector.select(_POLL_SECONDS):
                if not (data := os.read(key.fd, 65536)):
                    selector.unregister(key.fileobj)
                    continue
                output[key.data] += data
                if sum(map(len, output.values())) > limits.OUTPUT_BYTES:
                    return "overflow"
                on_output(key.data, data)
    return "exit"


def _end_group(
    process: "subprocess.Popen[bytes]", lifeline: IO[bytes], mark: str
) -> None:
    """Ask the whole group to end, then make sure."""
    # Descendants too: `timeout` and agent programs start groups of their own.
    family = descendants.find(mark, process.pid)
    _signal(process.pid, family, signal.SIGTERM)
    # Output closes when the last process that could write it has gone.
    discarded: dict[Stream, bytearray] = {"stdout": bytearray(), "stderr": bytearray()}
    try:
        _collect(process, discarded, _GRACE_SECONDS, lambda *_: None, lambda: False)
    finally:
        _signal(process.pid, family, signal.SIGKILL)
        descendants.kill(lambda: descendants.find(mark))
        lifeline.close()


def _signal(group: int, family: list[psutil.Process], number: signal.Signals) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(group, number)
    for member in family:
        with suppress(psutil.Error, OSError):
            if number == signal.SIGKILL or os.getpgid(member.pid) != group:
                member.send_signal(number)


def identify(process: psutil.Process | None = None) -> dict[str, float]:
    """A process, or this one, in a form that a reused process id cannot match."""
    process = process or psutil.Process()
    return {"pid": process.pid, "started": process.create_time()}


def find_process(identity: Mapping[str, float]) -> psutil.Process | None:
    """The live process that `identify` described, on this machine."""
    with suppress(psutil.Error):
        process = psutil.Process(int(identity["pid"]))
        same = abs(process.create_time() - identity["started"]) < 2
        if same and process.status() != psutil.STATUS_ZOMBIE:
            return process
    return None
