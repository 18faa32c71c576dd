"""Where a project keeps its documents, and how they are named."""

import re
from pathlib import Path

DOCUMENTS = "project-documents"
USER = f"{DOCUMENTS}/user"
GUIDES = f"{USER}/project-guides"
ARCHITECTURE = f"{USER}/architecture"
SLICES = f"{USER}/slices"
TASKS = f"{USER}/tasks"
REVIEWS = f"{USER}/reviews"
DEVLOG = "DEVLOG.md"

_FOLDERS = {
    "concept": GUIDES,
    "initiative-plan": GUIDES,
    "arch": ARCHITECTURE,
    "slices": ARCHITECTURE,
    "slice": SLICES,
    "tasks": TASKS,
}


def is_project_document(path: str) -> bool:
    """At any depth, since a project may lie in a folder of its repository."""
    *folders, name = path.split("/")
    return name == DEVLOG or DOCUMENTS in folders


def find_documents(folder: Path, kind: str, index: int | None = None) -> list[str]:
    """The files called `<index>-<kind>.<name>.md`, by name. None is any index."""
    number = "[0-9]+" if index is None else f"0*{index}"
    pattern = re.compile(rf"{number}-{kind}\..+\.md")
    paths = (folder / _FOLDERS[kind]).glob("*.md")
    # By stem, so that `name.md` comes before `name-2.md`.
    found = sorted(
        (p for p in paths if pattern.fullmatch(p.name)), key=lambda p: p.stem
    )
    return [f"{_FOLDERS[kind]}/{path.name}" for path in found]


def first_document(folder: Path, kind: str, index: int | None = None) -> str | None:
    return next(iter(find_documents(folder, kind, index)), None)


def document_path(kind: str, index: int, name: str) -> str:
    return f"{_FOLDERS[kind]}/{index:03}-{kind}.{name}.md"


def document_index(path: str) -> int:
    return int(Path(path).name.partition("-")[0])


def document_name(path: str) -> str:
    """The `name` of `142-slice.name.md`."""
    return Path(path).stem.partition(".")[2]


def slug(name: str) -> str:
    return re.sub(r"[\W_]+", "-", name.lower()).strip("-")[:60] or "unnamed"


def file_part(name: str) -> str:
    """A name made fit to be part of a file name, changed no more than it must be."""
    return re.sub(r"[^\w.-]+", "-", name).strip(".-")[:60] or "unnamed"
