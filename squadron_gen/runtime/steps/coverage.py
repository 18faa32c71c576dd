"""Work out what a gate shows of the run's change, and whether its yes still covers that."""

import os
import time
from collections.abc import Iterable
from dataclasses import replace

from squadron_gen.common.action_kinds import ActionKind
from squadron_gen.common.errors import UserError
from squadron_gen.common.values import Json, text_at
from squadron_gen.lifecycle import git
from squadron_gen.lifecycle.documents.layout import is_project_document
from squadron_gen.lifecycle.git.file_kinds import is_scratch_file
from squadron_gen.lifecycle.git.merging import short_list
from squadron_gen.lifecycle.git.run_change import Change, path_key, written_since
from squadron_gen.lifecycle.workspace import Workspace
from squadron_gen.runtime.approvals import variables
from squadron_gen.runtime.approvals.change_text import first_lines
from squadron_gen.runtime.journal import choices
from squadron_gen.runtime.journal.journal import Journal
from squadron_gen.runtime.journal.records import GateRecord, Records
from squadron_gen.runtime.session.changes import (
    WORKTREE,
    FollowedCheckout,
    TrackedChanges,
)
from squadron_gen.runtime.session.outdating import outdating_files
from squadron_gen.runtime.session.scope import Scope
from squadron_gen.runtime.steps.approvers import for_approvers
from squadron_gen.runtime.values.gate import (
    FileData,
    Gate,
    GatedPullRequest,
    ShownChange,
)
from squadron_gen.runtime.values.result import COMPLETED

_LISTED_FILES = 1000
_EXCERPT_LINES, _EXCERPT_CHARACTERS = 200, 20_000


def with_change(scope: Scope, gate: Gate) -> tuple[Gate, dict[str, Json]]:
    """The gate as it is to be put, and what else its record holds."""
    session, changes = scope.session, scope.session.changes
    if not isinstance(changes, TrackedChanges):
        return gate, {}
    covered, notes = _variables(scope, gate)
    differs = [choices.why_asked_again(session.journal, gate.address), *notes]
    gate = replace(gate, differs="\n".join(filter(None, differs)))
    fields: dict[str, Json] = {"variables": covered} if covered else {}
    checkout, taken = changes.checkout(scope.step_env), time.time()
    if gate.pull_request:
        if not (checkout and checkout.start):
            return gate, fields
        pull = gate.pull_request
        fields |= {"root": checkout.name, "taken": _pushed_at(session.journal, pull)}
        # Of a commit that the run did not make, a yes covers none of the run's edits.
        fields["tree"] = pull.tree or checkout.start.tree
        return replace(gate, left_out=_left_out(changes, checkout, pull)), fields
    try:
        if not checkout:
            raise UserError("the folder is not in a git repository")
        answered = _answered_for(gate, session.journal)
        change, is_since_yes = _change_to_show(scope, changes, checkout, answered)
        change = changes.as_in_files(checkout, change)
        files, patch = changes.describe(checkout, change)
    except UserError as error:
        return replace(gate, changes=ShownChange(obstacle=str(error))), fields
    # With `results:`, what steps have made stays out of Prefect.
    public = "" if session.journal.result_storage else patch
    excerpt = first_lines(public, _EXCERPT_LINES, _EXCERPT_CHARACTERS)
    shown = ShownChange(
        tree=change.new,
        base=change.old,
        digest=change.digest,
        is_since_yes=is_since_yes,
        files=[
            FileData(path=f.path, status=f.status, added=f.added, removed=f.removed)
            for f in files[:_LISTED_FILES]
        ],
        count=len(files),
        added=sum(file.added or 0 for file in files),
        removed=sum(file.removed or 0 for file in files),
        excerpt=excerpt,
        is_cut=excerpt != patch,
    )
    if files:
        url = session.mode.host.publish_patch(replace(gate, changes=shown), public)
        shown = replace(shown, url=url)
    fields |= {"tree": change.new, "root": checkout.name, "taken": taken}
    return replace(gate, changes=shown), fields


def with_changed_files(scope: Scope, gate: Gate) -> Gate:
    """For a question about something that will run on them. Its yes does not cover them."""
    shown = with_change(scope, gate)[0].changes
    return replace(gate, changes=shown) if shown and shown.count else gate


def _pushed_at(journal: Journal, pull: GatedPullRequest) -> float:
    """When the run last proposed that commit, or 0. A later edit is not in it."""
    times = (
        step["at"]
        for step in journal.every(Records.STEP)
        if step["type"] == ActionKind.PULL_REQUEST
        and text_at(step["result"].get("output"), "commit") == pull.commit
    )
    return max(times, default=0)


def _left_out(
    changes: TrackedChanges, checkout: FollowedCheckout, pull: GatedPullRequest
) -> str:
    """In words, the files that have changed during the run and are not as in the commit."""
    if not (pull.tree and (tree := changes.tree_of(checkout))):
        return ""
    unpushed = changes.compare(checkout, pull.tree, tree)
    of_run = changes.since_start(checkout, tree)
    if not (unpushed and of_run):
        return ""
    paths = unpushed.differences.keys() & of_run.differences.keys()
    return changes.masked(short_list(sorted(paths))) if paths else ""


def _change_to_show(
    scope: Scope,
    changes: TrackedChanges,
    checkout: FollowedCheckout,
    approved: list[GateRecord],
) -> tuple[Change, bool]:
    """Also whether it is since one of these. Raises UserError with the reason for none."""
    if not (tree := changes.tree_of(checkout)):
        raise UserError(checkout.obstacle)
    if (folder := scope.step_env.folder().resolve()) != checkout.root and git.ignored(
        Workspace(checkout.root, git.without_locations(os.environ)), [str(folder)]
    ):
        raise UserError("git ignores the folder")
    last = _last_in(approved, checkout.name)
    if last and (change := changes.compare(checkout, last["tree"], tree)) is not None:
        return change, True
    if (change := changes.since_start(checkout, tree)) is None:
        raise UserError("git no longer has the run's first snapshot")
    return change, False


def _approved(journal: Journal) -> list[GateRecord]:
    """Those that showed a snapshot. A yes that was not used was still given for it."""
    pairs = journal.pairs(Records.GATE, Records.DECISION)
    return [gate for gate, decision in pairs if decision["approved"] and "tree" in gate]


def _answered_for(gate: Gate, journal: Journal) -> list[GateRecord]:
    """A yes that others could give must not keep a change from this gate's approvers."""
    if not _is_restricted(gate):
        return _approved(journal)
    return [
        record
        for record in _approved(journal)
        if _limits(Gate.from_record(record)) == _limits(gate)
    ]


def _limits(gate: Gate) -> tuple[set[str], bool]:
    return set(gate.allowed_names), gate.allow_self_approval


def _is_restricted(gate: Gate) -> bool:
    return bool(gate.allowed_names) or not gate.allow_self_approval


def for_last_approvers(scope: Scope, question: Gate) -> Gate:
    """A question before shipping covers later edits, so it takes those who approved."""
    checkout = scope.session.changes.checkout(scope.step_env)
    approved = _approved(scope.session.journal)
    records = _bearing_on(checkout, approved) if checkout else []
    # A pull request's approvers are the forge's users, who may have no way to answer here.
    here = (gate for gate in map(Gate.from_record, records) if not gate.on_forge)
    gates = list(filter(_is_restricted, here))
    return for_approvers(scope, question, gates[-1] if gates else None)


def _bearing_on(
    checkout: FollowedCheckout, gates: list[GateRecord]
) -> list[GateRecord]:
    """Less checkpoints. What another worktree's gates approve has no bearing on this one."""
    is_worktree = checkout.name.startswith(WORKTREE)
    return [
        gate
        for gate in gates
        if not gate.get("is_checkpoint")
        and (
            gate["root"] == checkout.name
            or not (is_worktree and gate["root"].startswith(WORKTREE))
        )
    ]


def _last_in(gates: Iterable[GateRecord], root: str) -> GateRecord | None:
    own = (gate for gate in gates if gate["root"] == root)
    return max(own, key=lambda gate: gate["taken"], default=None)


def _variables(scope: Scope, gate: Gate) -> tuple[dict[str, str], list[str]]:
    """A hash of each that the yes is to cover, and what the person has to know of them."""
    session, journal = scope.session, scope.session.journal
    first_read = choices.variables_read(journal)
    read = variables.read_from(gate.id, session.gate_settings.variables, first_read)
    names = variables.of_the_process(read, scope.step_env)
    covered, notes = variables.hashes(names, session.launch.mask_tag), []
    asked = (g for g in journal.every(Records.GATE) if g["address"] == gate.address)
    earlier = [record.get("variables", {}) for record in asked][-2:]
    for name in sorted(names):
        values = {covered[name], *(each[name] for each in earlier if name in each)}
        if len(values) > 2:
            # Such as a job's number, which would otherwise have the gate ask for ever.
            del covered[name]
            notes.append(
                f"{name} is new at each resume, so this yes does not cover it."
            )
        elif name in first_read and not variables.is_still(name, first_read[name]):
            notes.append(
                f"Finished steps have used the first value of {name}, so the question"
                f" and conditions keep it. {variables.in_words(name, first_read)}"
            )
    return covered, notes


def is_outdated(scope: Scope, record: GateRecord) -> bool:
    """Call with a yes in hand. If its files have changed, the gate's records are voided."""
    session, changes, address = scope.session, scope.session.changes, record["address"]
    journal = session.journal
    if not isinstance(changes, TrackedChanges) or choices.is_used(journal, address):
        return False
    checkout = changes.checkout(scope.step_env)
    is_open_to_edits = checkout and "tree" in record and not changes.is_own_clone
    if (
        checkout
        and is_open_to_edits
        and (edit := _edit_since(scope, changes, checkout, record))
    ):
        journal.void([address])
        choices.note_why_asked_again(journal, address, f"Edited since it asked: {edit}")
        session.warn(
            f'the yes is not used, since files changed after "{address}" asked'
        )
        return True
    choices.mark_used(journal, address)
    return False


def _edit_since(
    scope: Scope, changes: TrackedChanges, checkout: FollowedCheckout, gate: GateRecord
) -> str:
    """In words, the files that are no longer as shown, unless the run's steps wrote them."""
    # Read on both sides of the snapshot, since a step may start or end during it.
    was_busy = bool(checkout.writers)
    if not (tree := changes.tree_of(checkout)):
        return f"perhaps any file, since {checkout.obstacle}"
    if (change := changes.compare(checkout, gate["tree"], tree)) is None:
        return "some files, whose snapshot git no longer has"
    is_busy = was_busy or bool(checkout.writers)
    change = change.only(lambda path: not is_scratch_file(path))
    if is_busy or checkout.written_at > gate["taken"]:
        at_rest = {
            path
            for each in changes.snapshots(checkout.name)
            if each["moment"] == "resume" and each["at"] > gate["taken"]
            for path in each["edited"]
        }

        def is_by_another(path: str) -> bool:
            is_later = written_since(checkout.root, path, checkout.written_at)
            # A folder's time says too little about a file that is gone from it.
            is_there = os.path.lexists(checkout.root / path)
            return path_key(path) in at_rest or (is_later and is_there and not is_busy)

        changes.note_edits(checkout, "busy", _shown_again(scope, gate, change))
        change = change.only(is_by_another)
    if gate.get("is_checkpoint"):
        # A checkpoint is where a person corrects a design, or ticks a task.
        change = change.only(lambda path: not is_project_document(path))
    return changes.masked(short_list(sorted(change.differences))) if change else ""


def _shown_again(scope: Scope, gate: GateRecord, change: Change) -> Change:
    """The edits that the gate showed, and that a step or a person has since edited again.

    A new file does not count, since other branches often add to one log.
    """
    files = shown.files if (shown := Gate.from_record(gate).changes) else ()
    edited = {file["path"] for file in files if file["status"] == "modified"}
    again = edited.intersection(outdating_files(change, scope.session.journal))
    return change.only(again.__contains__)


def has_unapproved_edits(scope: Scope) -> bool:
    """Whether files were edited after a gate's yes: by an agent, or between two passes."""
    changes = scope.session.changes
    if not isinstance(changes, TrackedChanges):
        return False
    approved = _approved(scope.session.journal)
    if not (approved and (checkout := changes.checkout(scope.step_env))):
        return False
    if not _bearing_on(checkout, approved):
        return False
    own, elsewhere = set[str](), set[tuple[str, str | None]]()
    by_agents = set[str]()
    for each in changes.snapshots():
        last = _last_in(approved, each["root"])
        if last and last["taken"] > each["at"]:
            continue
        edited = each.get("edited", {})
        if each["moment"] == "agent":
            by_agents.update(edited)
        if each["root"] == checkout.name:
            own.update(edited)
        else:
            elsewhere.update(edited.items())
    if not (own or elsewhere):
        return False
    try:
        change, _ = _change_to_show(scope, changes, checkout, approved)
    except UserError:
        return bool(own)
    now = {
        (path_key(path), new.id if new else None)
        for path, (_, new) in change.differences.items()
        if path_key(path) in by_agents or not is_scratch_file(path)
    }
    # An edit in a worktree counts here once it has been merged.
    return any(key in own or (key, content) in elsewhere for key, content in now)


def unseen_in_head(scope: Scope) -> list[str]:
    """The files that were committed during the run as no check or gate has had them.

    Those see the working files, and a push sends the commit.
    """
    changes, journal = scope.session.changes, scope.session.journal
    checkout = changes.checkout(scope.step_env)
    if not (isinstance(changes, TrackedChanges) and checkout and checkout.start):
        return []
    start, head = checkout.start, git.head(
        Workspace(checkout.root, git.without_locations(os.environ))
    )
    checks = (step for step in journal.every(Records.STEP) if "check" in step)
    passed = [step["tree"] for step in checks if step["result"]["status"] == COMPLETED]
    approved = [gate["tree"] for gate in _bearing_on(checkout, _approved(journal))]
    if not (head and start.commit and head != start.commit and (passed or approved)):
        return []

    def differing(old: str, new: str) -> set[str]:
        change = changes.compare(checkout, old, new)
        return set(outdating_files(change, journal)) if change else set()

    now = changes.tree_of(checkout) or head
    if not (paths := differing(now, head)):
        return []
    # A commit has only the run's part of a file that was edited before it.
    paths &= differing(start.commit, head) - differing(start.commit, start.tree)

    def unseen_by(trees: list[str]) -> set[str]:
        return paths.intersection(*(differing(t, head) for t in set(trees) if paths))

    return sorted(
        {p for trees in (passed, approved) if trees for p in unseen_by(trees)}
    )
