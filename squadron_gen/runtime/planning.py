"""Plan a resume that no person attends, so that nobody can be shown an edit."""

import logging
from functools import partial

from squadron_gen.runtime.checkouts.resuming import check_checkout
from squadron_gen.runtime.gates.trust import rests_on_signature
from squadron_gen.runtime.journal.journal import Journal
from squadron_gen.runtime.replay import Invocation, Plan, plan_and_replay
from squadron_gen.runtime.reporting import log
from squadron_gen.runtime.versions import outdated_gates

_warn = partial(log, logging.WARNING)


def plan_unattended(
    journal: Journal,
    run: str,
    call: Invocation,
    folder: str | None,
    *,
    accept_changes: bool = False,
    is_moved: bool = False,
    flagged: bool = False,
) -> Plan:
    """A gate that other code asked asks again. Nothing is written.

    `folder` is None for a clone of the run's own. With `is_moved` a person has moved
    the run to this code, and only a signed approval is void.
    """
    assert call.version
    again = [
        gate["address"]
        for gate, _ in outdated_gates(journal, call.version)
        if not is_moved or rests_on_signature(journal, gate)
    ]
    plan, replay = plan_and_replay(
        journal, call, accept_changes=accept_changes, ask_again=again, flagged=flagged
    )
    if folder and plan.frontier:
        check_checkout(
            journal,
            run,
            folder,
            replay,
            call.version,
            _warn,
            accept_changes=accept_changes,
        )
    for address in again:
        _warn(f'the pipeline has changed since "{address}" asked, so it asks again')
    return plan
