"""Tell which steps may make a git commit. The scripts that they run are not read."""

import re

from squadron_gen.common.action_kinds import ActionKind, Trait
from squadron_gen.compiler.model import ShellCommand, StepNode, subtasks_of

_GIT_COMMIT = re.compile(r"\bgit\b[^\n;&|]{0,200}\bcommit\b")


def may_commit(step: StepNode) -> bool:
    if isinstance(step.action, ShellCommand):
        texts = (part for part in step.action.parts if isinstance(part, str))
        return bool(_GIT_COMMIT.search(" ".join(texts)))
    kinds = {subtask.kind for subtask in subtasks_of(step.action)}
    return any(kind.has(Trait.COMMITS) for kind in kinds - {ActionKind.SQUASH})
