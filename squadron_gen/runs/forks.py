"""Begin a new run with the results that another had before a step."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from squadron_gen.common.errors import UserError, suggest
from squadron_gen.common.values import Json
from squadron_gen.runs.driver import create_run
from squadron_gen.runs.fork_files import (
    ForkedFiles,
    StartEarlier,
    earlier_start,
    files_for_fork,
)
from squadron_gen.runs.lookup import RunHandle
from squadron_gen.runs.runnables import Runnable
from squadron_gen.runtime.journal.journal import Journal
from squadron_gen.runtime.journal.launch import Launch
from squadron_gen.runtime.journal.records import Addressed, Kind, Records
from squadron_gen.runtime.session.mode import Changed
from squadron_gen.runtime.session.replay import Invocation, Replay, failure_to_redo
from squadron_gen.runtime.values import addresses
from squadron_gen.server.connection import Connection


def fork(
    connection: Connection,
    run: RunHandle,
    runnable: Runnable,
    launch: Launch,
    step_id: str,
    *,
    accept_changes: bool,
    warn: Callable[[str], None],
) -> RunHandle:
    """A new run whose journal starts with the work that came before a step."""
    launch, starts, kept = prepare_fork(
        run.journal,
        runnable.invocation,
        launch,
        step_id,
        accept_changes=accept_changes,
        warn=warn,
    )
    new = create_run(
        connection, runnable, replace(launch, forked_from=str(run.id), until=None)
    )
    new.journal.result_storage = run.journal.result_storage
    inherit(new.journal, kept, starts)
    return new


def prepare_fork(
    journal: Journal,
    call: Invocation,
    launch: Launch,
    step_id: str,
    *,
    accept_changes: bool,
    warn: Callable[[str], None],
) -> ForkedFiles:
    """A refusal names an earlier step that would not be refused in its turn."""
    kept = reusable_work(journal, call, step_id, accept_changes=accept_changes)
    try:
        return files_for_fork(journal, launch, kept, step_id, warn)
    except StartEarlier as refusal:
        named, tried = refusal.step_id, {step_id}
        while named not in tried:
            tried.add(named)
            kept = reusable_work(journal, call, named, accept_changes=True)
            named = earlier_start(journal, launch, kept, named) or named
        raise StartEarlier(refusal.reason, named) from None


def reusable_work(
    journal: Journal, call: Invocation, step_id: str, *, accept_changes: bool
) -> Sequence[Addressed]:
    old = journal.copy()
    old.void(failure_to_redo(old))
    replay = Replay(old, call, until=step_id)
    # A container that the step stands in is entered again, so it has not changed.
    entered = {
        s[:-1] for address in replay.stops for s in addresses.scopes_around(address)
    }
    changes = {a: why for a, why in replay.changes.items() if a not in entered}
    if changes and not accept_changes:
        raise Changed(changes)
    if not replay.stops:
        reached = dict.fromkeys(row.id for row in replay.session.rows.values())
        raise UserError(
            f'the run did not reach a step called "{step_id}"; {suggest(step_id, reached)}'
        )
    kept = [
        record
        for key, record in old.current(Records.STEP, Records.CONTAINER).items()
        if key not in replay.session.pending.remaining
        and record["address"] not in entered
    ]
    asked = {
        s[:-1]
        for g in old.current(Records.GATE).values()
        for s in addresses.scopes_around(g["address"])
    }
    # A gate may be answered otherwise this time, and then what follows it is redone.
    return [record for record in kept if record["address"] not in asked]


def inherit(
    journal: Journal,
    records: Sequence[Addressed],
    starts: Sequence[Mapping[str, Json]],
) -> None:
    """`starts` are the snapshots that the fork's change is measured from."""
    for start in starts:
        journal.append(Records.SNAPSHOT, moment="start", **start)
    journal.append(
        Records.ACCEPT, keys=[journal.key(r["kind"], r["address"]) for r in records]
    )
    for record in records:
        # The fork takes the checkout as it finds it, and has a graph of its own.
        fields = {k: v for k, v in record.items() if k not in ("checkout", "task_run")}
        if isinstance(result := fields.get("result"), dict):
            # The first run paid for it.
            fields["result"] = {k: v for k, v in result.items() if k != "usage"}
        journal.claim(Kind(record["kind"]), record["address"], **fields)
