"""Run `squadron` in this process, for the commands that need no server."""

import os
import subprocess
import sys

from squadron_gen.cli import _exit_code
from tests.support.project import Done, write_files


class Here:
    def __init__(self, folder, monkeypatch, capfd):
        self.folder, self._monkeypatch, self._capfd = folder, monkeypatch, capfd
        monkeypatch.chdir(folder)

    def __truediv__(self, name):
        return self.folder / name

    def write(self, text, name="main.yaml"):
        write_files(self.folder, {name: text})

    def edit(self, old, new, name="main.yaml"):
        text = (self / name).read_text()
        assert old in text
        (self / name).write_text(text.replace(old, new, 1))

    def sq(self, *args, code=0):
        self._monkeypatch.setattr(sys, "argv", ["squadron", *map(str, args)])
        self._capfd.readouterr()
        done = Done(_exit_code(), *self._capfd.readouterr())
        assert code in (None, done.code), done.stderr + done.stdout
        return done

    def git(self, *args):
        who = ("-c", "user.name=test", "-c", "user.email=test@example.com")
        command = ["git", *who, "-c", "init.defaultBranch=main", *args]
        return subprocess.check_output(command, text=True)

    def commit(self):
        if not os.path.exists(".git"):
            self.git("init", "-q")
        self.git("add", "-A")
        self.git("commit", "-qm", "next")

    def files(self):
        return {p: p.read_bytes() for p in self.folder.rglob("*") if p.is_file()}
