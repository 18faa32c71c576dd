"""Tell whether a pipeline lets an outsider's text in. `analysis/untrusted/` follows it."""

from squadron_gen.common.forge_triggers import triggers_in
from squadron_gen.compiler.model import (
    Pipeline,
    StepNode,
    family,
    subtasks_of,
    walk,
)


def has_sources(root: Pipeline) -> bool:
    """Whether it, or a pipeline that it names, has a source of untrusted text."""
    return anyone_may_start(root) or any(map(_declares_one, family(root)))


def anyone_may_start(root: Pipeline) -> bool:
    """Whether a trigger has `from: anyone`, in any environment."""
    blocks = (root.deploy, *root.deploy.get("environments", {}).values())
    tags = (tag for block in blocks for tag in block.get("forgeTriggers", ()))
    return any(trigger.is_from_anyone for trigger in triggers_in(tags))


def reads_from_anyone(step: StepNode) -> bool:
    return any("from_anyone" in each.options for each in subtasks_of(step.action))


def _declares_one(pipeline: Pipeline) -> bool:
    return (
        any(param.untrusted for param in pipeline.params.values())
        or any(tool.untrusted for tool in pipeline.tools.values())
        or any(s.untrusted or reads_from_anyone(s) for s in walk(pipeline.steps))
    )
