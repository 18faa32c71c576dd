"""Tell which changes outdate a check, and which of its own files are only reports."""

from collections import defaultdict
from collections.abc import Iterable

from squadron_gen.lifecycle.documents.layout import is_project_document
from squadron_gen.lifecycle.git.file_kinds import is_scratch_file
from squadron_gen.lifecycle.git.run_change import Change, path_key
from squadron_gen.lifecycle.git.snapshots import Entry
from squadron_gen.runtime.journal.journal import Journal
from squadron_gen.runtime.journal.records import CheckData, Records


def outdating_files(change: Change, journal: Journal) -> list[str]:
    """Those of a change from a check's snapshot after which it has to run again."""
    reports = _contents(_earlier_runs(journal), reports_only=True)
    return [
        path
        for path, (_, new) in change.differences.items()
        if not (is_project_document(path) or is_scratch_file(path))
        and _id(new) not in reports[path_key(path)]
    ]


def what_it_wrote(key: str, change: Change | None, journal: Journal) -> CheckData:
    """For the record of a check, given the change from its start to its end."""
    changed = change.differences.items() if change else ()
    differences = {path_key(path): each for path, each in changed}
    earlier = _earlier_runs(journal) if differences else []
    left = _contents(earlier, reports_only=False)
    reports = _contents(earlier, reports_only=True)
    own = {path for each in earlier if each["key"] == key for path in each["wrote"]}

    def is_report(path: str) -> bool:
        old = _id(differences[path].old)
        # A formatter rewrites a file only after someone else has.
        is_rewritten = path in own and old in left[path]
        return old is None or old in reports[path] or is_rewritten

    return CheckData(
        key=key,
        wrote={path: _id(new) for path, (_, new) in differences.items()},
        reports=list(filter(is_report, differences)),
    )


def _earlier_runs(journal: Journal) -> list[CheckData]:
    """Voided records count, since redoing a check does not undo what it wrote."""
    return [each["check"] for each in journal.every(Records.STEP) if "check" in each]


def _contents(
    runs: Iterable[CheckData], *, reports_only: bool
) -> defaultdict[str, set[str | None]]:
    """By its `path_key`, all that checks have left there. None is for a file that they removed."""
    found = defaultdict[str, set[str | None]](set)
    for each in runs:
        for path in each["reports"] if reports_only else each["wrote"]:
            found[path].add(each["wrote"][path])
    return found


def _id(entry: Entry | None) -> str | None:
    return entry.id if entry else None
