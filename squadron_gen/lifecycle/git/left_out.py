"""Keep the files that no commit may take, when their place in a tree is about to go."""

import shutil
from collections.abc import Collection

from squadron_gen.common.folders import state_dir
from squadron_gen.lifecycle.git.merging import short_list
from squadron_gen.lifecycle.workspace import Workspace


def keep(root: Workspace, paths: Collection[str], name: str) -> None:
    """Copy them to the folder `name` under `left-out/`, and say so."""
    if not paths:
        return
    folder = state_dir() / "left-out" / name
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    for path in paths:
        (copy := folder / path).parent.mkdir(parents=True, exist_ok=True)
        copy.unlink(missing_ok=True)
        shutil.copy2(root.folder / path, copy, follow_symlinks=False)
    root.warn(
        f"moved to {folder}, since it may not be committed: {short_list(sorted(paths))}"
    )
