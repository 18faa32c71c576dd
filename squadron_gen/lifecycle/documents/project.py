"""Find a project's plans and slices by reading `project-documents/`."""

from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from squadron_gen.common.errors import UserError, prefixed
from squadron_gen.common.files import read_file
from squadron_gen.common.folders import folders_above
from squadron_gen.common.values import Json, as_text
from squadron_gen.lifecycle.documents import front_matter, layout, plans
from squadron_gen.lifecycle.documents.layout import (
    document_index,
    document_name,
    find_documents,
)
from squadron_gen.lifecycle.records import Slice


class NotInProject(UserError):
    """A plan, a slice or an architecture is not among a folder's documents."""


def project_folder(folder: Path, check: Callable[[Path], object]) -> Path:
    """`folder`, unless `check` misses a document there that a folder above it has."""

    def is_enough(candidate: Path) -> bool:
        try:
            check(candidate)
        except UserError as error:
            return not isinstance(error, NotInProject)
        return True

    above = [up for up in folders_above(folder) if (up / layout.ARCHITECTURE).is_dir()]
    if not above or is_enough(folder):
        return folder
    return next(filter(is_enough, above), folder)


def project_name(folder: Path) -> str:
    """The `project` of the first planning document that has one, or the folder's name."""
    kinds = ("slices", "arch", "initiative-plan", "concept")
    paths = (path for kind in kinds for path in find_documents(folder, kind))
    names = (as_text(fields_of(folder / path).get("project")) for path in paths)
    return next(filter(None, names), folder.resolve().name)


def find_plan(folder: Path, wanted: str) -> str:
    """The plan with that index, name or file name. Nothing means the only one."""
    known = _plans(folder)
    wanted = wanted.strip()
    if wanted.isdecimal():
        found = [plan for plan in known if document_index(plan) == int(wanted)]
    else:
        stem = Path(wanted).name.removesuffix(".md")
        found = [p for p in known if stem in ("", Path(p).stem, document_name(p))]
    if len(found) == 1 or (found and wanted.isdecimal()):
        return found[0]
    choices = ", ".join(f"{document_index(p)} ({document_name(p)})" for p in known)
    problem = "name one slice plan" if found else f'there is no slice plan "{wanted}"'
    raise (UserError if found else NotInProject)(f"{problem}; choose from: {choices}")


def slices_of(folder: Path, plan: str) -> list[Slice]:
    return [_slice(folder, plan, entry) for entry in _entries(folder, plan)]


def find_slice(folder: Path, wanted: str) -> Slice:
    """The slice with that index or name, from whichever plan lists it."""
    listed: list[tuple[str, plans.PlanEntry]] = []
    faults: list[str] = []
    readable = []
    for plan in _plans(folder):
        try:
            listed += [(plan, entry) for entry in _entries(folder, plan)]
            readable.append(plan)
        except UserError as error:
            # One broken plan does not hold up work on the others.
            faults.append(str(error))
    found = [pair for pair in listed if is_called(pair[1].index, pair[1].name, wanted)]
    if not found:
        names = [(entry.index, entry.name) for _, entry in listed]
        faults += [text for plan in readable for text in unread_entries(folder, plan)]
        raise NotInProject("; ".join([no_such_slice(wanted, names), *faults]))
    if len(found) > 1:
        places = ", ".join(f'"{entry.name}" in {plan}' for plan, entry in found)
        raise UserError(f"slice {wanted} is listed more than once: {places}")
    return _slice(folder, *found[0])


def unread_entries(folder: Path, plan: str) -> list[str]:
    """A message for each line of a plan that may have been meant as a slice."""
    return [
        f'{plan}: line {number}, "{line}", is not read as a slice; a slice is'
        " written `1. [ ] **(142) Name**`"
        for number, line in plans.unread_lines(read_file(folder / plan)).items()
    ]


def is_called(index: int, name: str, wanted: str) -> bool:
    if wanted.strip().isdecimal():
        return index == int(wanted)
    return layout.slug(wanted) == layout.slug(name)


def no_such_slice(wanted: str, names: Sequence[tuple[int, str]]) -> str:
    choices = ", ".join(f"{index} ({name})" for index, name in names)
    hint = (
        f"choose from: {choices}"
        if names
        else "no plan has an entry such as `1. [ ] **(142) Name**`"
    )
    return f'there is no slice "{wanted}"; {hint}'


def architecture_of(folder: Path, plan: str) -> str | None:
    """The architecture that has the plan's index, or else the plan's `parent`."""
    parent = Path(as_text(fields_of(folder / plan).get("parent"))).name
    named = (
        path
        for path in find_documents(folder, "arch")
        if Path(path).stem == parent.removesuffix(".md")
    )
    return layout.first_document(folder, "arch", document_index(plan)) or next(
        named, None
    )


def _plans(folder: Path) -> list[str]:
    if found := find_documents(folder, "slices"):
        return found
    above = (up for up in folders_above(folder) if find_documents(up, "slices"))
    hint = f"one is a file such as {layout.document_path('slices', 100, 'name')}"
    if other := next(above, None):
        hint = f"check the name against the plans of {other}, or work from there"
    raise NotInProject(f"{folder} has no slice plan; {hint}")


def _entries(folder: Path, plan: str) -> list[plans.PlanEntry]:
    with prefixed(plan, ValueError):
        return plans.read_plan(read_file(folder / plan))


def _slice(folder: Path, plan: str, entry: plans.PlanEntry) -> Slice:
    design = layout.first_document(folder, "slice", entry.index)
    tasks = find_documents(folder, "tasks", entry.index)
    return Slice(
        index=entry.index,
        name=entry.name,
        slug=document_name(design) if design else layout.slug(entry.name),
        status=plans.slice_status(
            entry.status,
            _design_status(folder / design) if design else None,
            _tasks_status(folder / path for path in tasks) if tasks else None,
        ),
        project=as_text(fields_of(folder / plan).get("project"))
        or project_name(folder),
        description=entry.description,
        plan=plan,
        architecture=architecture_of(folder, plan),
        design_file=design,
        task_files=tuple(tasks),
    )


def _design_status(path: Path) -> str | None:
    try:
        word = as_text(front_matter.fields(read_file(path)).get("status"))
    except (UserError, ValueError):
        return "degraded"
    return plans.status_named(word) if word else None


def _tasks_status(paths: Iterable[Path]) -> str:
    try:
        return plans.status_of_tasks(map(read_file, paths))
    except UserError:
        return "degraded"


def fields_of(path: Path) -> dict[str, Json]:
    """Front matter for keys that have a fallback, so a faulty block counts as none."""
    try:
        return front_matter.fields(read_file(path))
    except (UserError, ValueError):
        return {}
