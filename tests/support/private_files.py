"""A repository for an agent to work in, and files that it must not see."""

import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

BWRAP = Path(shutil.which("bwrap") or "/").parent
PATH = os.pathsep.join([str(Path(sys.executable).parent), str(BWRAP), os.defpath])
PRIVATE = "private-pelican"


def put(path, text=f"KEY={PRIVATE}\n", mode=0o644):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    path.chmod(mode)
    return path


def git(folder, *arguments):
    settings = ["user.name=T", "user.email=t@example.com", "protocol.file.allow=always"]
    options = [word for each in settings for word in ("-c", each)]
    subprocess.run(
        ["git", *options, *arguments], cwd=folder, check=True, capture_output=True
    )


def repository(folder):
    put(folder / "a.txt", "a\n")
    git(folder, "init")
    git(folder, "add", "a.txt")
    git(folder, "commit", "-m", "First")
    return folder


def quoted(path):
    return shlex.quote(str(path))
