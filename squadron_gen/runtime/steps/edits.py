"""Ask a person before a step ships an edit that no yes has covered."""

import itertools

from squadron_gen.runtime.journal.records import Records
from squadron_gen.runtime.session.scope import Scope
from squadron_gen.runtime.steps.coverage import unapproved_edits
from squadron_gen.runtime.steps.gate import ask_to_go_on
from squadron_gen.runtime.values import addresses


def ask_about_edits(scope: Scope, step_id: str) -> None:
    """Call in every pass, just before the step. A no raises StepFailed.

    The step may fail and be resumed after more edits, so it can have several questions.
    """
    execution, _ = addresses.counts(scope.next_address(step_id))
    question = f'"{step_id}" is next, and files were edited after the last yes. Run it?'
    for number in itertools.count(1):
        role = "edits" if execution == number == 1 else f"edits {execution}.{number}"
        was_asked = scope.has_record(f"{step_id} {role}")
        is_due = was_asked or _was_refused(scope, f"{step_id} {role}")
        if not is_due and (_has_run(scope, step_id) or not unapproved_edits(scope)):
            return
        ask_to_go_on(scope, step_id, role, question)
        # Its yes covered the files as they are, or git cannot tell how they are.
        if not was_asked:
            return


def _was_refused(scope: Scope, question_id: str) -> bool:
    """A resume asks again after a no, even if the edit has been undone."""
    journal, address = scope.session.journal, scope.next_address(question_id)
    decisions = journal.every(Records.DECISION) if journal.generation(address) else ()
    answers = [each["approved"] for each in decisions if each["address"] == address]
    return answers[-1:] == [False]


def _has_run(scope: Scope, step_id: str) -> bool:
    is_replayed = scope.replaying and not scope.session.pending.provisional
    return is_replayed or scope.has_record(step_id) or scope.will_pass_over(step_id)
