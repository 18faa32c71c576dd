"""Wait out a provider's usage limit, and hold the run's other agents on that account."""

import time
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

from squadron_gen.agents.protocol import AccountLimit
from squadron_gen.runtime.journal.records import LimitData, SpendRecord
from squadron_gen.runtime.session.scope import Scope
from squadron_gen.runtime.steps.wait import wait_until
from squadron_gen.runtime.values.control_flow import StepFailed

# In a row, with no reply to any step of the run in between.
_MOST_WAITS = 10


def limit_data(scope: Scope, limit: AccountLimit) -> LimitData:
    """For the record of the pause."""
    tokens = scope.session.link.ledger.total.output_tokens
    return {"until": limit.until, "run_tokens": tokens}


def wait_for_reset(
    scope: Scope, address: str, limit: AccountLimit, stops: Sequence[SpendRecord]
) -> None:
    """`stops` are the step's pauses, with this one. Raises Waiting, or StepFailed.

    A later pass asks the provider at once, since the account may have been changed.
    """
    session, waits = scope.session, _fruitless_waits(stops)
    if not session.mode.clock.keeps_time:
        raise StepFailed.because(limit.cause)
    if waits >= _MOST_WAITS:
        raise StepFailed.because(f"{limit.cause} (waited {waits} times for a reset)")
    # The provider's clock may be ahead of ours, or behind it.
    until = max(limit.until, time.time() + 2**waits)
    session.link.limits[limit.account] = replace(limit, until=until)
    wait_until(scope, address, until, f"a usage limit is reached: {limit.cause}")


def _fruitless_waits(stops: Sequence[SpendRecord]) -> int:
    """One that a resume cut short does not count."""
    count = 0
    for earlier, later in pairwise(stops):
        before, after = earlier.get("limit"), later.get("limit")
        if not (before and after and before["run_tokens"] == after["run_tokens"]):
            count = 0
        elif later["at"] >= before["until"]:
            count += 1
    return count
