"""Follow a page of the manual as its reader would, on a pseudo-terminal.

| Fenced block | What is done with it |
|---|---|
| Its first line is `# NAME.yaml` or `# NAME.py` | It is saved as that file |
| A `diff` that starts so | Its `-` lines become its `+` lines in that file |
| `console` | Each `$ ` line is run, and must print the lines below it |
| `console keeps-running` | The same, but the command is left running |
| `console own-server` | Left out where the tests' shared server stands in |

In output, a line of `...` stands for any lines. Times, ids and the folder may differ.
"""

import fcntl
import os
import pty
import re
import select
import signal
import struct
import subprocess
import termios
import time
from contextlib import suppress
from pathlib import Path

from markdown_it import MarkdownIt

from tests.support.project import PATIENCE

FOLDER = "/home/you"
QUESTION = re.compile(r"^(Approve\? \(.*\): )(.+)$", re.MULTILINE)
UUID = r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"
VARYING = {
    UUID: "RUN",
    r"\b[0-9a-f]{56}\b": "TOKEN",
    r"\b[0-9a-f]{8}\b": "ID",
    r"\d{4}-\d\d-\d\dT[\d:]{8}\+00:00": "TIME",
    r"\b(\d+m ?)?\d+(\.\d+)? ?m?s\b": "DURATION",
}


def steady(text):
    for pattern, name in VARYING.items():
        text = re.sub(pattern, name, text)
    return "\n".join(line.rstrip() for line in text.strip("\n").splitlines()).rstrip()


def fits(shown, printed):
    lines = (
        r"(?:.*\n)*" if line == "..." else f"{re.escape(line)}\n"
        for line in steady(shown).split("\n")
    )
    return bool(re.fullmatch("".join(lines), f"{steady(printed)}\n"))


class Command:
    """Runs in bash, which leaves its folder and variables in `state` for the next."""

    def __init__(self, line, cwd, env, state):
        self._terminal, theirs = pty.openpty()
        fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 50, 100, 0, 0))
        self._bytes = b""
        # A reader's shell stays open, so it does not hang up on a background server.
        script = f'trap "" HUP\n{line}\ncode=$?; env -0 > "$0"; exit $code'
        self.process = subprocess.Popen(
            ["bash", "-c", script, state],
            cwd=cwd,
            env=env,
            start_new_session=True,
            **dict.fromkeys(["stdin", "stdout", "stderr"], theirs),
        )
        os.close(theirs)

    def screen(self):
        with suppress(OSError):
            while select.select([self._terminal], [], [], 0)[0] and (
                more := os.read(self._terminal, 65536)
            ):
                self._bytes += more
        text = self._bytes.decode(errors="replace").replace("\r", "")
        return re.sub(r"\x1b\[[0-9;?]*[a-zA-Z]", "", text)

    def wait(self, is_ready=lambda screen: False):
        """Until the screen is ready, or the command has ended."""
        give_up = time.monotonic() + PATIENCE
        while not is_ready(self.screen()) and self.process.poll() is None:
            assert time.monotonic() < give_up, self.screen()
            time.sleep(0.02)

    def type(self, line):
        os.write(self._terminal, f"{line}\n".encode())

    def end(self):
        if self.process.poll() is None:
            os.killpg(self.process.pid, signal.SIGKILL)
            self.process.wait()
        os.close(self._terminal)


class Reader:
    """`changes` are made to the page's text first, such as a port that is free."""

    def __init__(self, folder, env, changes=(), has_own_server=False):
        self.home, self.cwd = folder, folder
        self.env = env | {"TERM": "dumb"}
        self.changes, self.has_own_server = dict(changes), has_own_server
        self.commands, self.latest = [], "latest"

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for command in reversed(self.commands):
            command.end()

    def follow(self, page):
        text = page.read_text()
        for old, new in self.changes.items():
            text = text.replace(old, new)
        for block in MarkdownIt().parse(text):
            if block.type != "fence":
                continue
            kind, _, mark = block.info.partition(" ")
            named = re.match(r"# ([\w./-]+\.(?:yaml|py))\n", block.content)
            if named and kind == "diff":
                self.edit(self.cwd / named[1], block.content.splitlines(True)[1:])
            elif named:
                (self.cwd / named[1]).write_text(block.content)
            elif kind == "console" and (mark != "own-server" or self.has_own_server):
                for part in re.split(r"^\$ ", block.content, flags=re.MULTILINE)[1:]:
                    line, _, shown = part.partition("\n")
                    keeps_running = mark == "keeps-running"
                    self.check(line, shown, self.run(line, shown, keeps_running))

    @staticmethod
    def edit(path, lines):
        old, new = ("".join(x[1:] for x in lines if x[0] != sign) for sign in "+-")
        assert path.read_text().count(old) == 1, old
        path.write_text(path.read_text().replace(old, new))

    def run(self, line, shown, keeps_running):
        state = self.home / f".shell-{len(self.commands)}"
        # On a shared server, the latest run may be another test's.
        if not self.has_own_server:
            line = re.sub(r"\blatest\b", self.latest, line)
        self.commands.append(command := Command(line, self.cwd, self.env, state))
        if keeps_running:
            command.wait(lambda screen: fits(shown, screen))
            assert command.process.poll() is None, command.screen()
            return command.screen()
        for question, answer in QUESTION.findall(shown):
            command.wait(lambda screen, question=question: screen.endswith(question))
            command.type(answer)
        command.wait()
        printed = command.screen().replace(str(self.home), FOLDER)
        assert shown or command.process.returncode == 0, f"$ {line}\n{printed}"
        self.env = dict(x.split("=", 1) for x in state.read_text().split("\0") if x)
        self.cwd = Path(self.env["PWD"])
        self.latest = [self.latest, *re.findall(rf"\(run ({UUID})\)", printed)][-1]
        return printed

    def check(self, line, shown, printed):
        assert fits(shown, printed), f"$ {line}\n{printed}\nThe page shows:\n{shown}"
