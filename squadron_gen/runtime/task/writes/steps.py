"""Make a step that is no agent's known to the agents that work beside it."""

from contextlib import AbstractContextManager
from functools import partial
from pathlib import Path

from squadron_gen.lifecycle.documents import layout
from squadron_gen.runtime.task.context import TaskContext
from squadron_gen.runtime.task.writes.activity import Activity, Call, at_work
from squadron_gen.runtime.task.writes.targets import words_of


def running(
    context: TaskContext, cwd: str | None, script: str | None
) -> AbstractContextManager[None]:
    """`script` is a command's text, and None for one of Squadron's own steps."""
    folder = context.step_env.folder(cwd)
    call = Call(folder, partial(words_of, script or ""))
    if script is not None:
        return at_work(Activity(context.execution, folder, [call]))
    return at_work(Activity(context.execution, folder, [call], _is_document))


def _is_document(path: Path) -> bool:
    return path.name == layout.DEVLOG or f"/{layout.USER}/" in path.as_posix()
