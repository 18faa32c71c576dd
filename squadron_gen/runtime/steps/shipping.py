"""Ask a person before a step pushes, publishes or merges over an open problem."""

from squadron_gen.common.action_kinds import ActionKind
from squadron_gen.common.editions import FIRST_EDITION
from squadron_gen.runtime.session.scope import Scope
from squadron_gen.runtime.steps.gate import ask_to_go_on
from squadron_gen.runtime.steps.leaf import LeafCall
from squadron_gen.runtime.task.agent import Question
from squadron_gen.runtime.task.context import Action
from squadron_gen.runtime.task.shell import Command
from squadron_gen.runtime.task.tools.declarations import CommandTool
from squadron_gen.runtime.values.control_flow import StepFailed
from squadron_gen.syntax.commands import ships


def ask_before_shipping(scope: Scope, step_id: str) -> None:
    if not scope.problems.bearing or scope.will_pass_over(step_id):
        return
    question = f'"{step_id}" is next, and the run has not gone well. Run it anyway?'
    try:
        ask_to_go_on(scope, step_id, "shipping", question)
    except StepFailed:
        if not scope.step_env.ended:
            raise
        # The rest of `finally` still has to clean up.
        scope.refused = step_id


def ask_if_it_ships(call: LeafCall) -> None:
    """For a step that does not say so itself, in a run that has an open problem."""
    scope, problems = call.scope, call.scope.problems.bearing
    is_held = any(each.holds_all_steps for each in problems)
    if not (is_held or _ships(call.action)):
        return
    is_new, session = not call.is_recorded(), scope.session
    if is_new and session.version:
        # Nobody is to be asked about a step that an edit has led around a no.
        session.rejections.check_new_work(session.version)
    ran_unasked = session.launch.edition == FIRST_EDITION and not is_new
    if not ran_unasked or scope.has_record(f"{call.name} shipping"):
        ask_before_shipping(scope, call.name)


def _ships(action: Action) -> bool:
    match action:
        case Command():
            return action.ships()
        case Question(tools=tools):
            return any(ships(t.run) for t in tools if isinstance(t, CommandTool))
    return action.kind is ActionKind.MERGE
