"""Gather the project's written rules that bear on a review."""

import re
from collections.abc import Sequence
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath

from squadron_gen.common.errors import UserError, prefixed
from squadron_gen.common.folders import config_dir
from squadron_gen.common.values import as_text
from squadron_gen.lifecycle.documents import front_matter
from squadron_gen.lifecycle.workspace import Workspace

# A rules file with no `paths` is matched by its name; `go.md` and `sql.md` need no row.
_EXTENSIONS = {
    "python": "py pyi",
    "typescript": "ts tsx",
    "javascript": "js jsx mjs cjs",
    "rust": "rs",
    "ruby": "rb",
    "kotlin": "kt kts",
    "csharp": "cs",
    "c": "c h",
    "cpp": "cpp cc cxx hpp h",
    "shell": "sh bash",
}


def rules_for(workspace: Workspace, template: str, paths: Sequence[str]) -> list[str]:
    """The text of each rules file for this template and these files."""
    folder = rules_folder(workspace)
    found = []
    for path in sorted(folder.glob("*.md")) if folder else []:
        text = workspace.read_for_model(str(path))
        if path.stem in ("review", f"review-{template}") or any(
            fnmatchcase(PurePosixPath(file).name, pattern)
            for pattern in _patterns(path, text)
            for file in paths
        ):
            found.append(front_matter.body(text).strip())
    return found


def rules_folder(workspace: Workspace) -> Path | None:
    if chosen := as_text(workspace.setting("rules_dir")):
        folder = workspace.path(chosen)
        if not folder.is_dir():
            raise UserError(f"rules_dir is {folder}, which is not a folder")
        return folder
    usual = (workspace.path("rules"), workspace.path(".claude/rules"))
    return next((f for f in (*usual, config_dir() / "rules") if f.is_dir()), None)


def _patterns(path: Path, text: str) -> list[str]:
    """Patterns for the names of the files that a rules file is about."""
    with prefixed(f"{path}: its front matter is not valid YAML", ValueError):
        globs = front_matter.fields(text).get("paths")
    if not globs:
        return [f"*.{end}" for end in _EXTENSIONS.get(path.stem, path.stem).split()]
    if not isinstance(globs, list):
        globs = re.split(r",(?![^{]*\})", as_text(globs))
    patterns = []
    for glob in globs:
        name = as_text(glob).strip().rpartition("/")[2]
        before, options, after = re.split(r"\{(.*)\}|$", name, maxsplit=1)
        patterns += [before + each + after for each in (options or "").split(",")]
    return patterns
