"""Check, before a resume uses an answer, that the checkout is as the run left it."""

import os
import shlex
from collections.abc import Callable
from pathlib import Path

from squadron_gen.common.action_kinds import ActionKind, Trait
from squadron_gen.common.errors import UserError
from squadron_gen.lifecycle.documents.slices import integration_branch
from squadron_gen.lifecycle.workspace import Workspace
from squadron_gen.runtime.checkouts.claims import Claims
from squadron_gen.runtime.checkouts.state import Switch, last_state, root_of, switches
from squadron_gen.runtime.gates.answers import Refused
from squadron_gen.runtime.journal.journal import Journal
from squadron_gen.runtime.journal.records import Records
from squadron_gen.runtime.place import Place
from squadron_gen.runtime.replay import Replay
from squadron_gen.runtime.versions import Version


def require_folder(folder: Path, run: str) -> None:
    if not folder.is_dir():
        raise Refused(
            f"this run works in {folder}, which is gone. If it has moved, name its new"
            f" place: squadron resume {run} --cwd DIR"
        )


def check_checkout(
    journal: Journal,
    run: str,
    start: str,
    replay: Replay,
    version: Version,
    warn: Callable[[str], None],
    *,
    accept_changes: bool,
) -> None:
    """`start` is the run's folder now, and `replay` shows what it would do next."""
    state, place = last_state(journal), Place(start)
    home = place.folder(replay.session.checkout.home)
    root = root_of(home) if version.facts.switches(home) else None
    if root and (refusal := Claims(root, run).refusal_to_switch()):
        raise Refused(refusal)
    if not state or state.folder is None:
        return
    if (left := place.folder(state.folder)) == home:
        require_folder(home, run)
        problems = [
            (str(switch), _way_back(switch))
            for switch in switches(start, state.branches)
            if not _is_expected(switch, journal, replay)
        ]
    elif left.is_dir():
        problems = [
            (
                f'this run worked in {left}, and its "cwd" is now {home}',
                "Undo that edit",
            )
        ]
    else:
        problems = []
    for problem, remedy in problems[:1]:
        if version.facts.writes:
            raise Refused(f"{problem}. {remedy}, and resume")
        if not accept_changes:
            # Its commands would test or deploy other code than the earlier steps saw.
            raise Refused(
                f"{problem}. {remedy}, and resume; or go on here with --accept-changes"
            )
        warn(problem)


def _way_back(switch: Switch) -> str:
    if switch.found is None:
        return "Put the repository back"
    back = shlex.quote(switch.left) if switch.left else "--detach COMMIT"
    return f"Run `git switch {back}` there"


def _is_expected(switch: Switch, journal: Journal, replay: Replay) -> bool:
    """A person may merge a slice by hand, or do as a failed branch step told them."""
    kinds = {replay.session.rows[address].kind for address in replay.frontier}
    if kinds:
        return all(ActionKind(kind).has(Trait.CHECKS_BRANCH) for kind in kinds)
    steps = journal.every(Records.STEP)
    if not steps or steps[-1]["type"] != ActionKind.CHECK_TASKS:
        return False
    try:
        return switch.found == integration_branch(Workspace(switch.folder, os.environ))
    except UserError:
        return False
