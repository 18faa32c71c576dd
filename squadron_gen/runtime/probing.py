"""Find out what a task would do, by calling it with a step that only takes note."""

from collections.abc import Callable, Mapping

from squadron_gen.common.values import Json
from squadron_gen.runtime.formatting import Placeholder
from squadron_gen.runtime.result import Result
from squadron_gen.runtime.step import Step
from squadron_gen.runtime.task_context import Action, TaskContext


class _Asked(Exception):
    def __init__(self, action: Action) -> None:
        super().__init__()
        self.action = action


class _Probe(Step):
    def __init__(self, context: TaskContext, *, reveal: bool) -> None:
        super().__init__(context)
        self._reveal = reveal

    def env(self, name: str) -> Json:
        return super().env(name) if self._reveal else Placeholder(f"${{env.{name}}}")

    def _perform(self, action: Action) -> Result:
        raise _Asked(action)


def action_of(
    function: Callable[..., Result],
    context: TaskContext,
    arguments: Mapping[str, Json],
    *,
    reveal: bool = False,
) -> Action:
    """What a task would do, without doing it. Variables are read only with `reveal`."""
    try:
        function(_Probe(context, reveal=reveal), **arguments)
    except _Asked as asked:
        return asked.action
    raise TypeError(f"{function.__name__} must call a method of its step")
