"""Count a step's restarts, and act when they run out while its condition holds."""

from typing import Literal

from squadron_gen.runtime.control_flow import StepFailed
from squadron_gen.runtime.gates.checkpoints import ask_to_go_on
from squadron_gen.runtime.gates.problems import Problem
from squadron_gen.runtime.result import FAILED, Result
from squadron_gen.runtime.scope import Scope

OnExhaust = Literal["report", "continue", "fail", "ask"]


def restart(
    scope: Scope, step_id: str, limit: int, on_exhaust: OnExhaust | None
) -> bool:
    sequence = scope.sequence
    if scope.passes_over(step_id):
        return False
    if sequence.restarts[step_id] < limit:
        sequence.restarts[step_id] += 1
        sequence.restarted_at[step_id] = len(scope.session.rows)
        sequence.restarting = step_id
        scope.go_back()
        return True
    reason = (
        f'"{step_id}" has used up its maxRestarts of {limit}, and its condition to'
        " restart still holds"
    )
    if on_exhaust == "fail":
        raise StepFailed(Result(FAILED, error=reason), _last_pass(scope, step_id))
    if on_exhaust == "ask":
        ask_to_go_on(scope, step_id, "checkpoint", f"{reason}. Go on anyway?")
    elif on_exhaust == "report":
        address = scope.own[step_id].address
        scope.problems.add(Problem("restart", step_id, address, reason))
    return False


def _last_pass(scope: Scope, step_id: str) -> list[str]:
    """The addresses since the step's last restart, which a resume takes again."""
    rows, own = list(scope.session.rows), scope.own[step_id].address
    first = scope.sequence.restarted_at.get(step_id) or rows.index(own)
    # From a branch's arm, the restart may have gone back into the list around it.
    while scope.outer and scope.outer.sequence is scope.sequence:
        scope = scope.outer
    return [address for address in rows[first:] if address.startswith(scope.path)]
