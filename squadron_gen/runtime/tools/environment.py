"""The environment of an agent and its tools: the basics, and what the pipeline declares."""

import copy
from collections.abc import Mapping

from squadron_gen.runtime.task_context import TaskContext


def agent_environment(context: TaskContext, own: Mapping[str, str]) -> dict[str, str]:
    """`own` is the `env` of the step."""
    # Imported here, so that a pipeline of commands does not pay for the agents.
    from squadron_gen.agents.environment import basics

    place, whole = context.place, context.environment(own)
    declared = set(place.secrets).union(own, *place.layers)
    return basics(whole) | {name: whole[name] for name in declared}


def with_agent_environment(context: TaskContext) -> TaskContext:
    """The same step, for a command that its agent calls."""
    narrowed = copy.copy(context)
    narrowed.variables = agent_environment(context, {})
    return narrowed
