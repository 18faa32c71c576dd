"""Gather the project's written rules and conventions that bear on a review."""

import re
import tempfile
from collections.abc import Sequence
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath

from squadron_gen.common.errors import UserError, prefixed
from squadron_gen.common.file_views import ON_DISK, FileView
from squadron_gen.common.folders import config_dir
from squadron_gen.common.settings import PROJECT_FILE
from squadron_gen.common.values import as_text
from squadron_gen.lifecycle.conventions import possible_files, read_conventions
from squadron_gen.lifecycle.documents import front_matter, layout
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


def rules_for(
    workspace: Workspace, files: FileView, template: str, paths: Sequence[str]
) -> list[str]:
    """The text of each rules file for this template and these files."""
    folder = rules_folder(workspace, files)
    found = []
    for path in files.glob(folder, "*.md") if folder else []:
        if _is_key_file(workspace, files, path):
            raise UserError(f"{path} may hold keys, so no model is shown it")
        text = files.read_text(path)
        if path.stem in ("review", f"review-{template}") or any(
            fnmatchcase(PurePosixPath(file).name, pattern)
            for pattern in _patterns(path, text)
            for file in paths
        ):
            found.append(front_matter.body(text).strip())
    return found


def conventions(workspace: Workspace, files: FileView) -> list[tuple[str, str]]:
    """The title and the text of each file of the project's conventions."""
    found = read_conventions(workspace, files)
    return [(f"The project's conventions: {name}", text) for name, text in found]


def changed_instructions(workspace: Workspace, files: FileView) -> list[Path]:
    """The conventions, rules and templates that are now otherwise than in `files`."""
    folder = rules_folder(workspace, files) or workspace.path("rules")
    paths = set(possible_files(workspace))
    for view in files, ON_DISK:
        paths.update(view.glob(folder, "*.md"))
        paths.update(view.glob(workspace.path(layout.USER), "templates/*.y*ml"))
    return sorted(filter(files.differs, paths))


def _is_key_file(workspace: Workspace, files: FileView, path: Path) -> bool:
    return workspace.hides(str(files.real(path) if files.differs(path) else path))


def rules_folder(workspace: Workspace, files: FileView = ON_DISK) -> Path | None:
    if chosen := as_text(_rules_dir(workspace, files)):
        folder = workspace.path(chosen)
        if not files.is_dir(folder):
            raise UserError(f"rules_dir is {folder}, which is not a folder")
        return folder
    usual = (workspace.path("rules"), workspace.path(".claude/rules"))
    return next(filter(files.is_dir, (*usual, config_dir() / "rules")), None)


def _rules_dir(workspace: Workspace, files: FileView) -> str | int | None:
    if not files.differs(settings := workspace.path(PROJECT_FILE)):
        return workspace.setting("rules_dir")
    with tempfile.TemporaryDirectory() as scratch:
        if files.is_file(settings):
            Path(scratch, PROJECT_FILE).write_bytes(files.read_bytes(settings))
        return workspace.at(Path(scratch)).setting("rules_dir")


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
