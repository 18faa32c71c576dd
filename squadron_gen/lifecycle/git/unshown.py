"""Tell which files of a checkout a gate's patch does not let a person read."""

import os
from collections.abc import Collection, Mapping
from dataclasses import replace

from squadron_gen.common.key_files import KeyFiles
from squadron_gen.lifecycle import git
from squadron_gen.lifecycle.git.conversions import as_in_files
from squadron_gen.lifecycle.git.file_kinds import may_be_run
from squadron_gen.lifecycle.git.patches import describe
from squadron_gen.lifecycle.git.run_change import run_change
from squadron_gen.lifecycle.git.snapshots import Entry, taking_snapshots
from squadron_gen.lifecycle.run_start import RunStart
from squadron_gen.lifecycle.workspace import Workspace

# How `git ls-files -v` marks a tracked file that it looks at, and an untracked one.
_LOOKED_AT = "HM?"


def files_in_view(top: Workspace) -> set[str]:
    """Not ignored files, key files, assumed-unchanged files or another repository's."""
    rows = git.paths(top, "ls-files", "-v", "-co", "--exclude-standard")
    key_files = KeyFiles.load(top.folder)
    paths = (row[2:] for row in rows if row[0] in _LOOKED_AT)
    return {path for path in paths if not key_files.matches(path)}


def unread_programs(
    top: Workspace, among: Collection[str], withheld: Collection[str]
) -> dict[str, Entry | None]:
    """Those that a gate only calls binary, each with what stood there before the run.

    Those that are `withheld` from the gate count, whatever they hold.
    """
    if not among:
        return {}
    if not top.start:
        head = git.head(top)
        tree = head or git.empty_tree(top)
        start = RunStart(root=str(top.folder), tree=tree, commit=head, began=0)
        top = replace(top, start=start)
    shown = as_in_files(top, stored := run_change(top))
    differences = {**shown.differences, **stored.differences}
    programs = (
        file.path
        for file in describe(top, shown).files
        if file.added is None and file.path in among
        if os.path.isfile(whole := top.folder / file.path) and may_be_run(whole)
    )
    unread = (*programs, *filter(differences.__contains__, withheld))
    return {path: differences[path].old for path in unread}


def put_back(top: Workspace, earlier: Mapping[str, Entry | None]) -> None:
    if entries := {path: entry for path, entry in earlier.items() if entry}:
        with taking_snapshots(top) as snapshots:
            snapshots.check_out(entries)
