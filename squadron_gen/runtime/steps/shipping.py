"""Before a step pushes, publishes or merges: run its checks, and ask about open problems."""

from squadron_gen.common.action_kinds import ActionKind
from squadron_gen.common.editions import FIRST_EDITION
from squadron_gen.runtime.approvals.problems import Problem
from squadron_gen.runtime.journal.records import WORK, Records
from squadron_gen.runtime.session.scope import Scope
from squadron_gen.runtime.steps.edits import ask_about_commit, ask_about_edits
from squadron_gen.runtime.steps.gate import ask_to_go_on
from squadron_gen.runtime.steps.holding import asking_before
from squadron_gen.runtime.steps.leaf import LeafCall
from squadron_gen.runtime.values.control_flow import StepFailed

_ROLE = "shipping"


def ask_before_shipping(
    scope: Scope, step_id: str, *, ships_files: bool = True
) -> None:
    """Call in every pass that comes to the step.

    Without `ships_files`, it ships a commit that is pushed already, and so no later edit.
    """
    address = scope.next_address(step_id)
    # A step may say that it ships, and have a command that shows it too.
    if scope.will_pass_over(step_id) or scope.about_to_ship == address:
        return
    scope.about_to_ship = address
    question = f'"{step_id}" is next, and the run has not gone well. Run it anyway?'
    try:
        _update_checks(scope, step_id, address)
        with asking_before(address):
            if scope.problems.bearing:
                ask_to_go_on(scope, step_id, _ROLE, question)
            if ships_files:
                ask_about_edits(scope, step_id)
    except StepFailed:
        if not scope.step_env.ended:
            raise
        # The rest of `finally` still has to clean up.
        scope.refused = step_id


def _update_checks(scope: Scope, step_id: str, address: str) -> None:
    journal, pending = scope.session.journal, scope.session.pending
    question = scope.next_address(f"{step_id} {_ROLE}")
    decision = journal.get(Records.DECISION, question)
    is_refused = bool(decision and not decision["approved"])
    is_over = is_refused or _is_replayed(scope, address)
    # No new question may come before the recorded work of a container.
    has_begun = pending.has_within(f"{address}/") and not pending.provisional
    is_new = not (is_over or has_begun)
    try:
        if has_begun and not is_over:
            scope.checks.run_outdated(address, is_new=True)
        scope.checks.update(address, is_new=is_new)
    except StepFailed as failure:
        if scope.step_env.ended:
            message = f'"{address}" was not done: {failure}'
            scope.problems.add(Problem("check", step_id, question, message))
        raise
    # The edit that it asked about may have been undone.
    if is_new and not scope.problems.bearing and journal.get(Records.GATE, question):
        pending.void([question])


def _is_replayed(scope: Scope, address: str) -> bool:
    """A provisional record does not count, since its step may be about to be redone."""
    journal, provisional = scope.session.journal, scope.session.pending.provisional
    around = scope.cancellation.outwards() if scope.cancellation else ()
    keys = [journal.key(kind, address) for kind in WORK]
    keys += [journal.key(Records.CONTAINER, each.address) for each in around]
    return any(key in journal.records and key not in provisional for key in keys)


def ask_before_leaf(call: LeafCall) -> None:
    """For a step that may ship, though it does not say so itself."""
    scope, problems = call.scope, call.scope.problems.bearing
    is_new, session = not call.is_recorded(), scope.session
    if is_new and problems and session.version:
        # Nobody is to be asked about a step that an edit has led around a no.
        session.rejections.check_new_work(session.version)
    ran_unasked = session.launch.edition == FIRST_EDITION and not is_new
    if not ran_unasked or scope.has_record(f"{call.name} {_ROLE}"):
        is_merge = call.action.kind is ActionKind.MERGE_PULL_REQUEST
        ask_before_shipping(scope, call.name, ships_files=not is_merge)
    ask_about_commit(scope, call.name, call.action)
