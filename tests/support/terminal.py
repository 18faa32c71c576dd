"""Run `squadron` on a pseudo-terminal."""

import os
import pty
import select
from contextlib import suppress

from tests.support.project import eventually, fork_squadron


class Terminal:
    def __init__(self, project, *args):
        self._ours, self._theirs = pty.openpty()
        streams = [os.ttyname(self._theirs)] * 3
        env = project.env | {"TERM": "xterm"}
        self._process = fork_squadron([*map(str, args)], project.folder, env, streams)
        self._screen = b""

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._process.kill()
        self._process.join()
        os.close(self._ours)
        os.close(self._theirs)

    @property
    def text(self):
        with suppress(OSError):
            while select.select([self._ours], [], [], 0)[0]:
                self._screen += os.read(self._ours, 4096)
        return self._screen.decode(errors="replace")

    def type(self, text):
        os.write(self._ours, text.encode())

    def await_text(self, text):
        eventually(lambda: text in self.text, f"{text!r} on the terminal")

    def finish(self, code):
        """All that was shown."""
        eventually(lambda: self.text and self._process.exitcode is not None, "the exit")
        assert self._process.exitcode == code, self.text
        return self.text
