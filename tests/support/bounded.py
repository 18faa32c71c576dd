"""A small repository, and a scripted agent that works in it."""

import os
import re
import stat
import textwrap
from pathlib import Path

from tests.support.hosts import git
from tests.support.model_server import call
from tests.support.project import write_files

SETTINGS = {".squadron.toml": 'default_model = "sonnet"\n'}
FILES = {
    **SETTINGS,
    "src/app.py": "x = 1\n",
    "src/vendor/lib.py": "y = 1\n",
    "test.sh": "exit 1\n",
    "README.md": "Read me\n",
    ".github/workflows/ci.yml": "on: push\n",
    ".gitignore": ".venv/\nbuild/\n",
}
IDENTITY = {
    f"GIT_{role}_{part}": value
    for role in ("AUTHOR", "COMMITTER")
    for part, value in (("NAME", "Test"), ("EMAIL", "test@example.com"))
}


def committed(folder, files=FILES):
    folder.mkdir(exist_ok=True)
    write_files(folder, files)
    git(folder, "init", "-q", "-b", "main")
    git(folder, "add", "-A")
    git(folder, "commit", "-qm", "Start")
    return folder


def agent(fields="", step="", head=""):
    """A pipeline of one agent, with a shell unless `fields` says otherwise."""
    level = "" if "permissions" in fields else "permissions: full, "
    return pipeline(f"- {{id: fix, {step} spawn: {{task: Go, {level}{fields}}}}}", head)


def pipeline(steps, head=""):
    top = f"name: main\nagent: anthropic\n{head}\nsteps:\n"
    return top + textwrap.dedent(steps)


def shell(command):
    return call("shell", command=command)


def play(model, *script):
    """Each item is a reply, or a function that is called while the model thinks."""
    left = list(script)

    def respond(_):
        while callable(item := left.pop(0) if left else "Done."):
            item()
        return item

    model.respond = respond


def error_of(run):
    assert run.status == "failed"
    return run.json["error"]


def patch_of(run):
    return Path(re.search(r"kept in (.*\.patch)$", error_of(run), re.MULTILINE)[1])


def listed(run, heading, step=None):
    """The files that the error names under the heading which starts so."""
    error = run.json["steps"][step]["error"] if step else error_of(run)
    block = re.search(rf"^{heading}.*:\n((?:  .*\n?)+)", error, re.MULTILINE)
    rows = block[1].splitlines() if block else []
    return [re.split(" is (?:outside|protected)", row.strip())[0] for row in rows]


def files_of(folder):
    """By path, each link's target, and each file's bytes and whether it can be run."""
    found = {}
    for parent, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if name != ".git"]
        for path in (Path(parent, name) for name in (*names, *folders)):
            name = path.relative_to(folder).as_posix()
            if path.is_symlink():
                found[name] = os.readlink(path)
            elif path.is_file():
                found[name] = path.read_bytes(), bool(
                    path.stat().st_mode & stat.S_IXUSR
                )
    return found
