"""The environment of an agent and its tools: the basics, and what the pipeline declares."""

import copy
import re
from collections.abc import Mapping

from squadron_gen.common.editions import FIRST_EDITION
from squadron_gen.runtime.task.context import TaskContext

_VARIABLE = re.compile(r"\$\{?#?(\w+)")


def agent_environment(context: TaskContext, own: Mapping[str, str]) -> dict[str, str]:
    """`own` is the `env` of the step."""
    # Imported here, so that a pipeline of commands does not pay for the agents.
    from squadron_gen.agents.environment import basics

    step_env, whole = context.step_env, context.environment(own)
    declared = set(step_env.secrets).union(own, *step_env.layers)
    return basics(whole) | {name: whole[name] for name in declared}


def for_command(context: TaskContext, script: str) -> TaskContext:
    """The same step, for a tool's command. A variable that it names counts as declared."""
    if context.notes.edition == FIRST_EDITION:
        # The run may be pinned to a commit, where its pipeline cannot declare any more.
        return context
    named = context.variables.keys() & _VARIABLE.findall(script)
    narrowed = copy.copy(context)
    narrowed.variables = agent_environment(context, {}) | {
        name: context.variables[name] for name in named
    }
    return narrowed
