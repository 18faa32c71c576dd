"""Look up slices with whichever reader the configuration selects."""

import re

from squadron_gen.common.errors import UserError, prefixed, suggest
from squadron_gen.common.settings import KEYS, read_toml
from squadron_gen.common.values import as_text, dig
from squadron_gen.lifecycle import git
from squadron_gen.lifecycle.documents import context_forge, front_matter, project
from squadron_gen.lifecycle.git.default_branch import default_branch
from squadron_gen.lifecycle.records import Slice
from squadron_gen.lifecycle.workspace import Workspace

_READERS = KEYS["project.reader"].choices
# As in `101`, `101-slice.name`, `Slice 101`, `#101` or the path of a design.
_INDEX = re.compile(r"(?:slice\W*|#|\S*/(?=\d+-slice\.))?(\d+)", re.IGNORECASE)


def uses_cf(workspace: Workspace) -> bool:
    chosen = workspace.env.get("SQUADRON_PROJECT_READER")
    reader = chosen or as_text(workspace.setting("project.reader")) or "builtin"
    if reader not in _READERS:
        raise UserError(
            f'the project reader is "{reader}"; {suggest(reader, _READERS)}'
        )
    return reader == "cf"


def project_name(workspace: Workspace) -> str:
    if uses_cf(workspace):
        return context_forge.project_name(workspace)
    return project.project_name(workspace.folder)


def find_slice(workspace: Workspace, wanted: str) -> Slice:
    """The slice with that index or name. An unknown one names the valid choices."""
    if not uses_cf(workspace):
        return project.find_slice(workspace.folder, wanted)
    known = context_forge.slices(workspace)
    for each in known:
        if project.is_called(each.index, each.name, wanted):
            return each
    raise UserError(project.no_such_slice(wanted, [(s.index, s.name) for s in known]))


def select_plan(workspace: Workspace, plan: str | None, wanted: str) -> None:
    """Make a step's `plan` the active one, and refuse a slice that is not in it."""
    if plan and uses_cf(workspace):
        context_forge.select_plan(workspace, plan)
    elif plan and wanted:
        path = project.find_plan(workspace.folder, plan)
        if (found := find_slice(workspace, wanted)).plan != path:
            raise UserError(
                f"slice {found.index} is in {found.plan}, not in plan {plan}"
            )


def of_plan(workspace: Workspace, plan: str = "") -> list[Slice]:
    if uses_cf(workspace):
        return context_forge.slices(workspace, plan)
    path = project.find_plan(workspace.folder, plan)
    if not (known := project.slices_of(workspace.folder, path)):
        raise UserError(f"{path} has no entry such as `1. [ ] **(142) Name**`")
    for warning in project.unread_entries(workspace.folder, path):
        workspace.warn(warning)
    return known


def dependencies_of(workspace: Workspace, found: Slice) -> list[int]:
    """The slices that its design's `dependencies` name."""
    if not found.design_file:
        return []
    with prefixed(
        f"the dependencies in {found.design_file} cannot be read", ValueError
    ):
        header = front_matter.fields(workspace.read(found.design_file))
    written = header.get("dependencies")
    entries = written if isinstance(written, list) else as_text(written).split(",")
    indices = []
    for text in (as_text(entry).strip() for entry in entries):
        if number := _INDEX.match(text):
            indices.append(int(number[1]))
        elif text.lower() in ("", "none"):
            continue
        elif named := _called(workspace, found, text):
            indices += named
        else:
            workspace.warn(
                f'{found.design_file}: the dependency "{text}" is ignored, since it'
                " is neither the index nor the name of a slice"
            )
    return indices


def _called(workspace: Workspace, found: Slice, name: str) -> list[int]:
    """The slices with this name, in the plan of `found`."""
    siblings = project.slices_of(workspace.folder, found.plan) if found.plan else []
    return [s.index for s in siblings if project.is_called(s.index, s.name, name)]


def chosen_branch(workspace: Workspace) -> str | None:
    """The integration branch, if one is set. In a run's worktree it is that one's own."""
    if own := git.worktree_branch(workspace):
        return own
    if uses_cf(workspace):
        return context_forge.integration_branch(workspace) or None
    settings = read_toml(workspace.folder / ".context-forge.toml").unwrap()
    return as_text(dig(settings, "git.integration_branch")) or None


def integration_branch(workspace: Workspace) -> str:
    """The branch that slices are merged into."""
    if chosen := chosen_branch(workspace):
        return chosen
    if git.tip(workspace, "main"):
        return "main"
    return default_branch(workspace) or "main"
