"""Apply the pipeline's rules for approvers to the questions that a run raises itself."""

from dataclasses import replace

from squadron_gen.common.editions import FIRST_EDITION
from squadron_gen.runtime.journal.records import Records
from squadron_gen.runtime.session.scope import Scope
from squadron_gen.runtime.values.gate import Gate


def for_approvers(scope: Scope, question: Gate, like: Gate | None = None) -> Gate:
    """With the rules of `like`, or else the pipeline's. Once put, it keeps its own."""
    session = scope.session
    if asked := session.journal.get(Records.GATE, question.address):
        like = Gate.from_record(asked)
    if like:
        return replace(
            question,
            approvers=like.approvers,
            required_approvers=like.required_approvers,
            allow_self_approval=like.allow_self_approval,
        )
    rules = session.gate_settings.approvers
    if not rules or session.launch.edition == FIRST_EDITION:
        return question
    return replace(
        question,
        required_approvers=list(rules.names),
        allow_self_approval=rules.allow_self_approval,
    )
