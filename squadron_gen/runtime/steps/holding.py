"""What a branch does at a gate that has no answer yet."""

import functools
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Concatenate, ParamSpec, TypeVar

from squadron_gen.runtime.journal.records import Records
from squadron_gen.runtime.session.scope import Scope
from squadron_gen.runtime.steps.pull_request_gate import look_while_held
from squadron_gen.runtime.values import addresses
from squadron_gen.runtime.values.control_flow import Waiting
from squadron_gen.runtime.values.gate import Gate

P = ParamSpec("P")
T = TypeVar("T")

# The address of the step that ships, while a question before it is open.
_SHIPPING: ContextVar[str | None] = ContextVar("squadron_shipping", default=None)


@contextmanager
def asking_before(shipping_step: str | None) -> Iterator[None]:
    """Other branches may edit files while such a question holds this one.

    So its yes has the step's outdated checks run again, as a later pass would.
    """
    token = _SHIPPING.set(shipping_step)
    try:
        yield
    finally:
        _SHIPPING.reset(token)


def holding_its_branch(
    decide: Callable[Concatenate[Scope, Gate, P], T],
) -> Callable[Concatenate[Scope, Gate, P], T]:
    """While other branches work, wait for the answer and call `decide` again.

    It then meets its record as a later pass would, so it checks the same things.
    """

    @functools.wraps(decide)
    def held(scope: Scope, question: Gate, /, *args: P.args, **more: P.kwargs) -> T:
        while True:
            try:
                return decide(scope, question, *args, **more)
            except Waiting as waiting:
                own = [g for g in waiting.gates if g.address == question.address]
                if not (own and _gets_an_answer(scope, own[0])):
                    raise
            _check_again(scope, question)

    return held


def _check_again(scope: Scope, gate: Gate) -> None:
    decision = scope.session.journal.get(Records.DECISION, gate.address)
    if decision and decision["approved"] and (step := _SHIPPING.get()):
        with asking_before(None):
            scope.checks.run_outdated(step, is_new=True)


def _gets_an_answer(scope: Scope, gate: Gate) -> bool:
    session = scope.session
    if scope.was_left_waiting(gate.address):
        return False
    if session.is_cancelled:
        return bool(scope.step_env.ended) and _decline(scope, gate)
    if not scope.cancellation:
        return False
    look = functools.partial(look_while_held, scope, gate) if gate.on_forge else None
    return session.scheduler.hold(gate, scope.cancellation, look)


def _decline(scope: Scope, gate: Gate) -> bool:
    """Nobody answers a cancelled run, and the rest of `finally` still has to clean up.

    A gate that the author wrote guards what follows it, so the list ends there.
    """
    is_shipping = addresses.is_about_shipping(gate.address)
    if not (is_shipping or addresses.is_sub_address(gate.address)):
        return False
    session = scope.session
    no = {"approved": False, "by": None, "via": "cancellation"}
    if is_declined := session.journal.claim(Records.DECISION, gate.address, **no):
        session.warn(
            f"a cancelled run waits for nobody, so the answer is no: {gate.prompt}"
        )
    return is_declined
