"""Where a pipeline asks people, and whom it lets approve."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from squadron_gen.common.values import Json, as_text
from squadron_gen.compiler import model
from squadron_gen.compiler.model import Const, Pipeline, StepNode


class ApproverRule(NamedTuple):
    """What one gate, or one tool's `confirm`, asks of those who approve."""

    step: StepNode
    # With none, anyone may approve, or on the forge whoever may write.
    names: tuple[str, ...]
    allows_self_approval: bool
    is_on_forge: bool

    @property
    def restricts(self) -> bool:
        return bool(self.names) or self.is_on_forge or not self.allows_self_approval


def _rules_of(step: StepNode) -> Iterator[ApproverRule]:
    if isinstance(gate := step.action, model.GateNode):
        known = {k: v.value for k, v in gate.options.items() if isinstance(v, Const)}
        if not known.get("auto_approve"):
            yield _rule(step, known, is_on_forge="pull_request" in gate.options)
    for grant in model.grants_of(step):
        if grant.tool and grant.tool.confirm is not None:
            yield _rule(step, grant.tool.confirm, is_on_forge=False)


def _rule(
    step: StepNode, options: Mapping[str, Json], *, is_on_forge: bool
) -> ApproverRule:
    listed = options.get("required_approvers") or options.get("approvers")
    names = tuple(map(as_text, listed)) if isinstance(listed, list | tuple) else ()
    allows_self_approval = bool(options.get("allow_self_approval", True))
    return ApproverRule(step, names, allows_self_approval, is_on_forge)


def restricting_rules(root: Pipeline) -> list[ApproverRule]:
    """Those that keep somebody from approving, in the pipeline and all that it calls."""
    rules = (rule for step in model.family_steps(root) for rule in _rules_of(step))
    return [rule for rule in rules if rule.restricts]


def rules_for_own_questions(root: Pipeline) -> list[ApproverRule]:
    """The forge's logins count only if no other gate has a rule."""
    every = restricting_rules(root)
    return [rule for rule in every if not rule.is_on_forge] or every


def asks_a_person(step: StepNode) -> bool:
    """Whether it is written to. A spent budget or a crash can make any step ask."""
    has_ask_tool = any(not grant.tool for grant in model.grants_of(step))
    return has_ask_tool or model.has_checkpoint(step) or any(_rules_of(step))


def has_gates(root: Pipeline) -> bool:
    return any(map(asks_a_person, model.family_steps(root)))
