"""Run the tasks that a container needs for itself, journaled like any step's."""

from collections.abc import Callable
from typing import Any

from prefect import Task

from squadron_gen.runtime.session.scope import Scope
from squadron_gen.runtime.steps.leaf import LeafCall
from squadron_gen.runtime.task.context import Action
from squadron_gen.runtime.task.step import Step
from squadron_gen.runtime.values.result import Result


def beside(scope: Scope) -> Scope:
    """A scope at the same address, whose results and history no step can read."""
    return Scope(scope.session, scope.path, scope.step_env, scope.cancellation, scope)


def _perform(step: Step, action: Action) -> Result:
    return step._perform(action)


def internal_task(name: str) -> Callable[[Scope, Action], dict[str, Any]]:
    """A function that carries an action out as a task of this name, for its output."""
    task = Task(_perform, name=name)

    def run(scope: Scope, action: Action) -> dict[str, Any]:
        call = LeafCall(scope, name, task, {"action": action}, rerun="always")
        scope.step(name, action.kind, call.run, "fail")
        output = scope.own[name].output
        return output if isinstance(output, dict) else {}

    return run
