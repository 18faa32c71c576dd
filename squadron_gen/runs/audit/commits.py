"""Name the commit that an audit is about."""

import hashlib
import os
import subprocess
from pathlib import Path
from typing import IO, NamedTuple

from squadron_gen.common.errors import UserError
from squadron_gen.common.limits import MIB
from squadron_gen.lifecycle import git
from squadron_gen.lifecycle.workspace import Workspace


class AuditedCommit(NamedTuple):
    repository: Workspace
    id: str
    tree: str


def open_repository(folder: Path) -> Workspace:
    # `git replace` would have one object pass for another.
    workspace = Workspace(folder, {**os.environ, "GIT_NO_REPLACE_OBJECTS": "1"})
    if not git.is_repository(workspace):
        raise UserError(f"{folder} is not in a git repository; run this in a clone")
    return git.at_root(workspace)


def find_commit(repository: Workspace, name: str) -> AuditedCommit:
    if not (commit := git.resolve(repository, name)):
        raise UserError(
            f'{repository.folder} has no commit "{name}"; check the name, or fetch it'
        )
    tree = git.git(repository, "rev-parse", f"{commit}^{{tree}}").strip()
    return AuditedCommit(repository, commit, tree)


def damaged_file(commit: AuditedCommit) -> str | None:
    """One that is missing or does not fit its id. Git itself takes an id on trust."""
    repository = commit.repository
    rows = git.paths(repository, "ls-tree", "-r", "-t", commit.tree)
    entries = [row.partition("\t") for row in rows]
    paths = {
        about.split()[2]: path for about, _, path in entries if "commit" not in about
    }
    paths[commit.tree] = "."
    with subprocess.Popen(
        ["git", "cat-file", "--batch"],
        cwd=repository.folder,
        env=repository.env,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
    ) as reader:
        assert reader.stdin and reader.stdout
        for name, path in paths.items():
            os.write(reader.stdin.fileno(), f"{name}\n".encode())
            if _next_id(reader.stdout, is_sha1=len(name) == 40) != name:
                return path
    return None


def _next_id(objects: IO[bytes], *, is_sha1: bool) -> str | None:
    """The hash of the next object that `git cat-file --batch` prints, if it has one."""
    if len(header := objects.readline().split()) != 3:
        return None
    _, kind, size = header
    digest = hashlib.new("sha1" if is_sha1 else "sha256", b"%s %s\0" % (kind, size))
    for done in range(0, int(size), MIB):
        digest.update(objects.read(min(MIB, int(size) - done)))
    objects.readline()
    return digest.hexdigest()
