"""Name the commit that an audit is about."""

import os
from pathlib import Path
from typing import NamedTuple

from squadron_gen.common.errors import UserError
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
