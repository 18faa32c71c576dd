"""The checks that every project gets, unless `events.yaml` disables them."""

import os
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from squadron_gen.common.values import Json
from squadron_gen.hooks.contract import (
    ActionResult,
    CommitContext,
    EventContext,
    EventType,
    PostActionContext,
)
from squadron_gen.lifecycle import git
from squadron_gen.lifecycle.documents import front_matter, layout, slices
from squadron_gen.lifecycle.reviews.verdicts import Verdict
from squadron_gen.lifecycle.workspace import Workspace

# Squadron's other built-ins. A manifest may name them under `disable`, to no effect.
SQUADRONS_OWN = (
    "squadron.dispatch-artifact",
    "squadron.dispatch-branch-work",
    "squadron.revision-stamp",
    "squadron.usage-stamp",
)
_BLOCKED = re.compile(r"^[ \t*+-]*(?:\[.\] )?\**(BLOCKED:.*)", re.MULTILINE)


@dataclass(frozen=True)
class DocumentGate:
    """`fault` says what is wrong with a project document's text, if anything is."""

    name: str
    fails_if: str
    fault: Callable[[str], str | None]
    events = frozenset([EventType.COMMIT])

    def validate(self, config: dict[str, Json]) -> list[Json]:
        return []

    async def execute(self, context: EventContext) -> ActionResult:
        assert isinstance(context, CommitContext)
        workspace, faults = Workspace(Path(context.cwd), os.environ), []
        for path in context.staged_paths:
            name = Path(os.path.relpath(workspace.path(path), context.cwd)).as_posix()
            if not (name.startswith(f"{layout.USER}/") and name.endswith(".md")):
                continue
            if fault := self.fault(_staged(workspace, name)):
                faults.append(f"{name}: {fault}")
        return ActionResult(not faults, self.name, {}, "\n".join(faults) or None)


def _staged(workspace: Workspace, name: str) -> str:
    """What would be committed, which need not be what is on disk."""
    if (text := git.text_in(workspace, "", name)) is None:
        return workspace.read(name) if workspace.exists(name) else ""
    return text + "\n"


def _unreadable_front_matter(text: str) -> str | None:
    try:
        front_matter.fields(text)
    except ValueError as error:
        return f"the front matter cannot be read: {error}"
    return None


def _invalid_verdict(text: str) -> str | None:
    fields = {} if _unreadable_front_matter(text) else front_matter.fields(text)
    if fields.get("docType") != "review" or fields.get("verdict") in list(Verdict):
        return None
    return f"a review needs a verdict, one of {', '.join(Verdict)}"


class BlockedTasks:
    """An implementation that has marked a task as blocked waits for a person."""

    name = "squadron.blocked-tasks"
    fails_if = (
        "After `implement`, a line of the slice's task files starts with `BLOCKED:`."
        " This pauses the run"
    )
    events = frozenset([EventType.POST_ACTION])

    def validate(self, config: dict[str, Json]) -> list[Json]:
        return []

    async def execute(self, context: EventContext) -> ActionResult:
        assert isinstance(context, PostActionContext)
        lines = []
        if context.step_type == "implement" and context.result.success:
            workspace = Workspace(Path(context.cwd), os.environ)
            index = str(context.params["slice"])
            for file in slices.find_slice(workspace, index).task_files:
                found = _BLOCKED.findall(workspace.read(file))
                lines += [f"{file}: {line}" for line in found]
        error = "\n".join(lines) or None
        return ActionResult(not lines, self.name, {}, error, awaits_human=bool(lines))


BUILT_IN: tuple[DocumentGate | BlockedTasks, ...] = (
    DocumentGate(
        "squadron.frontmatter-gate",
        "A project document's front matter is not YAML",
        _unreadable_front_matter,
    ),
    DocumentGate(
        "squadron.review-verdict-gate",
        "A review has no valid verdict",
        _invalid_verdict,
    ),
    BlockedTasks(),
)
