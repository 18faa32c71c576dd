"""Ask Context Forge's `cf` program about the project, in place of the built-in reader."""

from pathlib import Path
from typing import NotRequired, TypedDict, cast

from squadron_gen.common.errors import UserError, prefixed
from squadron_gen.common.values import Json, as_text, dig, parse_json
from squadron_gen.lifecycle import git
from squadron_gen.lifecycle.documents import layout
from squadron_gen.lifecycle.records import Slice
from squadron_gen.lifecycle.workspace import Workspace


class _CfSlice(TypedDict):
    index: int | str
    name: str
    status: str
    designFile: NotRequired[str | None]


class _CfTasks(TypedDict):
    index: int | str
    files: list[str]


def project_name(workspace: Workspace) -> str:
    return as_text(dig(_json(workspace, "get"), "name")) or workspace.folder.name


def integration_branch(workspace: Workspace) -> str:
    try:
        answer = _json(workspace, "config", "get", "git.integration_branch")
    except UserError:
        return ""
    return as_text(dig(answer, "value"))


def slices(workspace: Workspace, plan: str = "") -> list[Slice]:
    """The slices of a plan, or of the active one."""
    chosen = [_index(plan)] if plan.strip() else []
    active = _json(workspace, "get")
    listing = cast(
        dict[str, list[_CfSlice]], _json(workspace, "list", "slices", *chosen)
    )
    tasks = cast(list[_CfTasks], _json(workspace, "list", "tasks"))
    try:
        files = {int(item["index"]): item["files"] for item in tasks}
        return [_slice(active, entry, files) for entry in listing["entries"]]
    except (KeyError, TypeError, ValueError) as error:
        raise UserError(f"`cf list` answered in an unknown form: {error!r}") from None


def select_plan(workspace: Workspace, plan: str) -> None:
    _cf(workspace, "set", "arch", _index(plan))


def build_context(workspace: Workspace, phase: int, index: int | None) -> str:
    """The prompt for a phase."""
    # cf keeps one active phase and slice, so another step must not come between these.
    with git.locked(workspace):
        _cf(workspace, "set", "phase", str(phase))
        if index is not None:
            _cf(workspace, "set", "slice", str(index))
        context = as_text(dig(_json(workspace, "build"), "context"))
    if not context.strip():
        raise UserError(f"`cf build` gave no context for phase {phase}")
    return context


def _index(plan: str) -> str:
    if not (index := plan.strip().partition("-")[0]).isdecimal():
        raise UserError(f'cf finds a plan by its index, and "{plan}" is not one')
    return str(int(index))


def _slice(active: Json, entry: _CfSlice, files: dict[int, list[str]]) -> Slice:
    index, name, design = int(entry["index"]), entry["name"], entry.get("designFile")
    return Slice(
        index=index,
        name=name,
        slug=layout.document_name(design or "") or layout.slug(name),
        status=entry["status"],
        project=as_text(dig(active, "name")),
        plan=_planning_file(as_text(dig(active, "fileSlicePlan"))),
        architecture=_planning_file(as_text(dig(active, "fileArch"))),
        design_file=design,
        task_files=tuple(
            f"{layout.TASKS}/{Path(f).name}" for f in files.get(index, [])
        ),
    )


def _planning_file(name: str) -> str | None:
    if not name:
        return None
    return name if name.endswith(".md") else f"{layout.ARCHITECTURE}/{name}.md"


def _cf(workspace: Workspace, *args: str) -> str:
    done = workspace.run(["cf", *args])
    if done.exit_code == 127:
        raise UserError(
            'the project reader is "cf", but no cf is on PATH; install Context '
            "Forge, or remove the setting to use the built-in reader"
        )
    if done.exit_code != 0:
        cause = (done.stderr or done.stdout).strip() or done.ending
        raise UserError(f"`cf {' '.join(args)}` failed: {cause}")
    return done.stdout


def _json(workspace: Workspace, *args: str) -> Json:
    with prefixed(f"`cf {' '.join(args)}` did not print JSON", ValueError):
        return parse_json(_cf(workspace, *args, "--json"))
