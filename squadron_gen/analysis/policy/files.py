"""Find a project's policy files."""

import os
from pathlib import Path

from squadron_gen.common.folders import folders_above

POLICY_FILES = ("squadron-policy.yaml", "squadron-policy.yml")


def policy_paths(*folders: Path) -> list[Path]:
    """Where a policy may be: in these folders, and above them in their repositories."""
    starts = (Path(os.path.abspath(folder)) for folder in folders)
    places = dict.fromkeys(p for s in starts for p in (s, *folders_above(s)))
    paths = (p / name for p in places for name in POLICY_FILES)
    return [Path(os.path.relpath(path)) for path in paths]


def policies_of(pipeline_file: Path, folder: Path = Path()) -> list[Path]:
    """Those that cover a pipeline which runs in this folder."""
    paths = policy_paths(pipeline_file.parent, Path(), folder)
    return [path for path in paths if os.path.lexists(path)]
