"""Note how the repository stood when a run began."""

import os
from contextlib import suppress
from dataclasses import replace

from squadron_gen.common.errors import UserError
from squadron_gen.common.values import as_text
from squadron_gen.lifecycle import git
from squadron_gen.lifecycle.git.commits import detached_warning, dirty_tree_warning
from squadron_gen.lifecycle.git.slice_branches import check_entry
from squadron_gen.lifecycle.workspace import Workspace
from squadron_gen.runtime import addresses
from squadron_gen.runtime.control_flow import StepFailed
from squadron_gen.runtime.journal.records import Records
from squadron_gen.runtime.scope import Scope


def mark_repository(scope: Scope, *, commits: bool, enters_branch: bool) -> None:
    session, address = scope.session, addresses.aside(scope.path, "repository")
    if not session.reads_repository:
        return
    if not (record := session.journal.get(Records.CHOICE, address)):
        workspace, mark = Workspace(scope.place.folder(), os.environ), None
        # A dry run changes nothing, so the state of the tree is no reason to refuse it.
        if enters_branch and not session.dry_values.verdict:
            try:
                check_entry(workspace)
            except UserError as error:
                raise StepFailed.because(str(error)) from None
        # The folder may be one that a step has yet to make. Steps report a real lack.
        with suppress(UserError, OSError):
            mark = git.baseline(workspace)
            for check in (dirty_tree_warning, detached_warning) if commits else ():
                if warning := check(workspace):
                    session.warn(warning)
        record = session.journal.put(Records.CHOICE, address, value=mark)
    notes = scope.sequence.notes
    scope.sequence.notes = replace(
        notes, since=notes.since or as_text(record["value"]) or None
    )
