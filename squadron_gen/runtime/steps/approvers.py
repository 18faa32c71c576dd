"""Apply the pipeline's rules for approvers to the questions that a run raises itself."""

from collections.abc import Sequence
from dataclasses import replace

from squadron_gen.common.editions import FIRST_EDITION
from squadron_gen.runtime.approvals.gate import Refused, check_approver
from squadron_gen.runtime.approvals.trust import Trust
from squadron_gen.runtime.journal import choices
from squadron_gen.runtime.journal.drivers import ask_before_rerun
from squadron_gen.runtime.journal.help import Help
from squadron_gen.runtime.journal.records import Decision, Records
from squadron_gen.runtime.session.scope import Scope
from squadron_gen.runtime.session.session import Session
from squadron_gen.runtime.steps.pull_request_gate import issue_to_ask_on
from squadron_gen.runtime.values import addresses
from squadron_gen.runtime.values.gate import Gate
from squadron_gen.runtime.values.gate_settings import Approvers


def for_approvers(scope: Scope, question: Gate, like: Gate | None = None) -> Gate:
    """With the rules of `like`, or else the pipeline's. Once put, it keeps its own."""
    session = scope.session
    has_rules = True
    if asked := session.journal.get(Records.GATE, question.address):
        like = Gate.from_record(asked)
        has_rules = like.has_borrowed_rules
    if like:
        return replace(
            question,
            approvers=like.approvers,
            required_approvers=like.required_approvers,
            allow_self_approval=like.allow_self_approval,
            has_borrowed_rules=has_rules,
            issue=like.issue,
        )
    if not (rules := _rules(session)):
        return question
    question = _with_rules(question, rules)
    # A replay or a test reaches no forge, and nobody answers a cancelled run.
    is_put = session.mode.clock.keeps_time and not session.is_cancelled
    if is_put and _asks_on_forge(session, rules):
        return replace(question, issue=issue_to_ask_on(scope, question.address))
    return question


def _rules(session: Session) -> Approvers | None:
    rules = session.gate_settings.approvers
    if not rules or session.launch.edition == FIRST_EDITION:
        return None
    if rules.names or not rules.allow_self_approval:
        return rules
    # Only the forge knows who may write, and a typed name can be held to no list.
    is_proven = _asks_on_forge(session, rules) or Trust.read(session.journal).signers
    return rules if is_proven else None


def limits_approvers(session: Session) -> bool:
    return _rules(session) is not None


def _with_rules(question: Gate, rules: Approvers) -> Gate:
    return replace(
        question,
        required_approvers=list(rules.names),
        allow_self_approval=rules.allow_self_approval,
        has_borrowed_rules=True,
    )


def _asks_on_forge(session: Session, rules: Approvers) -> bool:
    """Whoever can reach Prefect can answer a deployed run, under any name."""
    is_deployed = bool(session.journal.get(Records.DEPLOYED, 1))
    return rules.on_forge and is_deployed and not Trust.read(session.journal).signers


def check_rerun(session: Session, steps: Sequence[str], driver: int) -> None:
    """`resume --rerun` is a yes given in advance, so it counts only as an approver's."""
    rules = _rules(session)
    if not (rules and steps and choices.allows_rerun(session.journal, driver)):
        return
    name = choices.rerun_allowed_by(session.journal, driver)
    if not _may_approve_unasked(session, rules, name):
        ask_before_rerun(session.journal, steps)
        session.warn(
            "--rerun is not used, since this pipeline limits who may approve; the run"
            " asks before it repeats a step that is not safe to repeat"
        )


def is_from_an_approver(session: Session, step: str, given: Help) -> bool:
    """Help is a yes given in advance too. Unlike `--rerun`, it has a text to sign."""
    rules, trust = _rules(session), Trust.read(session.journal)
    assert rules
    if not trust.signers:
        return _may_approve_unasked(session, rules, given.by)
    if not given.signature:
        return False
    signed = Decision(approved=True, by=given.by, signature=given.signature)
    question = _with_rules(Gate(address=step, id=step, prompt=""), rules)
    statement = trust.help_statement(step, given)
    if objection := trust.objection_to(session.journal, question, signed, statement):
        session.warn_once(f'the help for "{step}" needs a yes, since {objection}')
    return not objection


def _may_approve_unasked(session: Session, rules: Approvers, name: str | None) -> bool:
    # A signature or a comment is for one question, which has to be put first.
    if Trust.read(session.journal).signers or _asks_on_forge(session, rules):
        return False
    launch = session.launch
    if not rules.allow_self_approval and name in (None, launch.identity):
        return False
    question = _with_rules(Gate(address="", id="", prompt=""), rules)
    try:
        check_approver(question, name, launch.initiator)
    except Refused:
        return False
    return True


def standing_hold(session: Session, step: str) -> str | None:
    """The objection of a check, if the step has failed at a no to running it again.

    Anyone may say no and resume, which must not do what only an approver's yes does.
    """
    if not (limits_approvers(session) and session.journal.generation(step)):
        return None
    journal, prefix = session.journal, addresses.sub_address(step, "hold-")
    decisions = journal.every(Records.DECISION)
    answers = [d["approved"] for d in decisions if d["address"].startswith(prefix)]
    if not (answers[-1:] == [False] or journal.get(Records.GATE, f"{prefix}0")):
        return None
    holds = journal.every(Records.HOLD)
    return [h["error"] for h in holds if h["address"].startswith(f"{step}!")][-1]
