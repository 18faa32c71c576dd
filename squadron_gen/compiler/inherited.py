"""What a step inherits from its containers, its pipeline and those that call it.

These are the rules that the runtime follows, as far as they can be told without a run.
"""

from collections.abc import Mapping
from typing import NamedTuple, get_args

from squadron_gen.common.action_kinds import ActionKind
from squadron_gen.common.capabilities import Permissions
from squadron_gen.compiler.model import Const, ListOf, Pipeline, StepNode, Value

Options = Mapping[str, Value]


class Writes(NamedTuple):
    patterns: tuple[str, ...]
    # The `cwd` that they start from. None for the folder of the outermost pipeline.
    cwd: Value | None


class Inherited(NamedTuple):
    """The settings that hold at one point of a pipeline."""

    # Those of the step's own file: a caller's agent and model do not reach into it.
    pipeline_options: Options
    # The nearest that is stated.
    permissions: str | None = None
    # The nearest, apart from that of the outermost pipeline.
    cwd: Value | None = None
    # Whether the outermost pipeline has a `cwd`.
    starts_elsewhere: bool = False
    # All of these hold at once. The outermost comes first.
    writes: tuple[Writes, ...] = ()
    budgets: tuple[Mapping[str, float], ...] = ()

    @staticmethod
    def at_top(pipeline: Pipeline) -> "Inherited":
        """In the pipeline that a run starts with."""
        options = pipeline.options
        start = Inherited(options, starts_elsewhere="cwd" in options)
        permissions = _word(options, "permissions")
        return start._with(permissions, None, _writes(options), pipeline.budget)

    def in_step(self, step: StepNode) -> "Inherited":
        return self._with(step.permissions, step.cwd, step.writes, step.budget)

    def in_called(self, step: StepNode, child: Pipeline) -> "Inherited":
        """In the pipeline that `step` calls. The step's keys override the child's."""
        options = child.options
        return self._replace(pipeline_options=options)._with(
            step.permissions or _word(options, "permissions"),
            step.cwd or options.get("cwd"),
            _writes(options),
            child.budget,
        )

    def _with(
        self,
        permissions: str | None,
        cwd: Value | None,
        patterns: tuple[str, ...] | None,
        budget: Mapping[str, float],
    ) -> "Inherited":
        cwd = cwd or self.cwd
        writes = () if patterns is None else (Writes(patterns, cwd),)
        budgets = (budget,) if budget else ()
        return self._replace(
            permissions=permissions or self.permissions,
            cwd=cwd,
            writes=self.writes + writes,
            budgets=self.budgets + budgets,
        )

    def granted(self, options: Options) -> str | None:
        """What an agent with these options may do. None leaves it to the default."""
        stated = _word(options, "permissions") or self.permissions
        levels = filter(None, (stated, _word(options, "up_to")))
        return min(levels, key=get_args(Permissions).index, default=None)

    def setting(self, name: str, options: Options) -> Value | None:
        """An action's `agent`, `model` or `fallback`, and otherwise its pipeline's."""
        return options.get(name) or self.pipeline_options.get(name)

    def choices(self, name: str, kind: str, options: Options) -> list[Value]:
        """An action's `agent` or `model`, and then what stands in if that is empty."""
        found = [options.get(name)]
        if not (name == "model" and kind == ActionKind.SPAWN):
            found.append(self.pipeline_options.get(name))
        return [value for value in found if value]


def own_permissions(step: StepNode, options: Options) -> str | None:
    """What the step and its agent's options state themselves."""
    return _word(options, "permissions") or step.permissions


def _word(options: Options, name: str) -> str | None:
    stated = options.get(name)
    return str(stated.value) if isinstance(stated, Const) else None


def _writes(options: Options) -> tuple[str, ...] | None:
    if not isinstance(listed := options.get("writes"), ListOf):
        return None
    return tuple(str(each.value) for each in listed.items if isinstance(each, Const))
