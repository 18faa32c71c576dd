"""Keep an agent from its next model call while its deployment's budget is spent."""

from squadron_gen.runtime.session.scope import Scope
from squadron_gen.runtime.steps.wait import wait_until


def cap_refusal(scope: Scope, address: str) -> str | None:
    """Why the step cannot wait, or None once it may spend. Raises Waiting to suspend."""
    host = scope.session.mode.host
    while spent := host.spent_cap():
        if scope.session.is_cancelled:
            return f"Not run, since {spent.why}"
        wait_until(scope, address, spent.until, spent.why, lambda: not host.spent_cap())
    return None
