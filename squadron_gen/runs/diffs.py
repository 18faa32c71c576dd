"""Find the patch of a run's change, or of the part of it that a gate showed."""

from squadron_gen.common.errors import UserError
from squadron_gen.runs.lookup import gates_named
from squadron_gen.runtime.journal.journal import Journal
from squadron_gen.runtime.journal.records import Records
from squadron_gen.runtime.session.changes import WORKTREE
from squadron_gen.runtime.session.patch_store import PatchStore
from squadron_gen.runtime.values.gate import Gate


def patch_of_run(journal: Journal) -> str:
    """As the run last stopped. It is empty if nothing had changed by then."""
    snapshots = journal.every(Records.SNAPSHOT)
    if not any(each["tree"] for each in snapshots):
        causes = (each["obstacle"] for each in snapshots if "obstacle" in each)
        cause = next(causes, "it works outside git, or an earlier release began it")
        raise UserError(f"this run has no record of its change: {cause}")
    digests = [each["patch"] for each in snapshots if "patch" in each]
    return _stored(journal, digests[-1]) if digests and digests[-1] else ""


def patch_of_gate(journal: Journal, token: str) -> str:
    if not (found := gates_named(journal, token)):
        raise UserError(
            f'this run has no gate "{token}"; give its token or its short id'
        )
    if pull := found[0].pull_request:
        raise UserError(
            f'"{found[0].id}" is about commit {pull.commit}; see {pull.url}'
        )
    if not (change := found[0].changes) or change.obstacle:
        cause = f": {change.obstacle}" if change else ""
        raise UserError(f'"{found[0].id}" shows no change to files{cause}')
    return _stored(journal, change.digest) if change.count else ""


def gates_in_worktrees(journal: Journal) -> list[Gate]:
    """Those that wait with a change which the run's own checkout does not have yet."""
    waiting = (
        Gate.from_record(record)
        for record in journal.current(Records.GATE).values()
        if record.get("root", "").startswith(WORKTREE)
        and not journal.get(Records.DECISION, record["address"])
    )
    return [gate for gate in waiting if gate.changes and gate.changes.count]


def _stored(journal: Journal, digest: str) -> str:
    if (patch := PatchStore(journal).read(digest)) is None:
        raise UserError("the patch is no longer stored with the run")
    return patch
