"""Ask a person before a step ships an edit, or a commit, that nobody has seen."""

import itertools

from squadron_gen.lifecycle.git.merging import short_list
from squadron_gen.runtime.journal.records import Records
from squadron_gen.runtime.session.scope import Scope
from squadron_gen.runtime.steps.coverage import has_unapproved_edits, unseen_in_head
from squadron_gen.runtime.steps.gate import ask_to_go_on
from squadron_gen.runtime.steps.holding import asking_before
from squadron_gen.runtime.task.context import Action
from squadron_gen.runtime.task.shell import Command
from squadron_gen.runtime.values import addresses
from squadron_gen.runtime.values.control_flow import StepFailed


def ask_about_edits(scope: Scope, step_id: str) -> None:
    """Call in every pass, just before the step. A no raises StepFailed.

    The step may fail and be resumed after more edits, so it can have several questions.
    """
    scope.checks.step_ships()
    execution, _ = addresses.counts(scope.next_address(step_id))
    question = f'"{step_id}" is next, and files were edited after the last yes. Run it?'
    for number in itertools.count(1):
        role = "edits" if execution == number == 1 else f"edits {execution}.{number}"
        was_asked = scope.has_record(f"{step_id} {role}")
        is_due = was_asked or _was_refused(scope, f"{step_id} {role}")
        if not is_due and (_has_run(scope, step_id) or not has_unapproved_edits(scope)):
            return
        ask_to_go_on(scope, step_id, role, question)
        # Its yes covered the files as they are, or git cannot tell how they are.
        if not was_asked:
            return


def ask_about_commit(scope: Scope, step_id: str, action: Action) -> None:
    """Call in every pass, after the other questions before a step. A no raises StepFailed."""
    if scope.refused == step_id or not (
        isinstance(action, Command) and action.only_pushes()
    ):
        return
    role = "uncommitted"
    question_id = f"{step_id} {role}"
    if not (scope.has_record(question_id) or _was_refused(scope, question_id)):
        if _has_run(scope, step_id) or not (paths := unseen_in_head(scope)):
            return
        names = scope.session.changes.masked(short_list(paths))
        scope.session.warn(f"the last commit has another version of {names}")
    question = (
        f'"{step_id}" is next, and the last commit does not have the files as they were'
        " checked or shown; `git diff HEAD` has the difference. Run it anyway?"
    )
    try:
        with asking_before(scope.next_address(step_id)):
            ask_to_go_on(scope, step_id, role, question)
    except StepFailed:
        if not scope.step_env.ended:
            raise
        # The rest of `finally` still has to clean up.
        scope.refused = step_id


def _was_refused(scope: Scope, question_id: str) -> bool:
    """A resume asks again after a no, even if the edit has been undone."""
    journal, address = scope.session.journal, scope.next_address(question_id)
    decisions = journal.every(Records.DECISION) if journal.generation(address) else ()
    answers = [each["approved"] for each in decisions if each["address"] == address]
    return answers[-1:] == [False]


def _has_run(scope: Scope, step_id: str) -> bool:
    is_replayed = scope.replaying and not scope.session.pending.provisional
    return is_replayed or scope.has_record(step_id) or scope.will_pass_over(step_id)
