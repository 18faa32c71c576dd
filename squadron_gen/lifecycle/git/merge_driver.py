"""A git merge driver for the files that every slice, or every item, writes to.

Devlog entries go in at the same line, and a plan's boxes are ticked on neighbouring
lines. Items of one slice write the same review file. Git alone calls each a conflict.
"""

import os
import re
import subprocess
import sys
from pathlib import Path

from squadron_gen.common.errors import UserError
from squadron_gen.common.files import read_file, write_file
from squadron_gen.lifecycle.documents import front_matter
from squadron_gen.lifecycle.documents.devlog import NEW_LOG, with_entry
from squadron_gen.lifecycle.reviews.verdicts import Verdict


def _devlog(base: str, ours: str, theirs: str) -> str | None:
    """Ours with their new entries on top, if entries are all that they added."""
    old, new = (
        (text.strip() or NEW_LOG.strip()).split("\n") for text in (base, theirs)
    )
    # From the end first: entries may start alike, but each ends in its own marker.
    tail = len(os.path.commonprefix([old[::-1], new[::-1]]))
    head = len(old) - tail
    added = "\n".join(new[head : len(new) - tail]).strip()
    if old[:head] != new[:head] or not added.endswith("-->"):
        return None
    return with_entry(ours, re.sub(r"\A## \d{8}\s+", "", added))


def _plan(base: str, ours: str, theirs: str) -> str | None:
    """Each side's changed lines, if no line was added, removed or changed by both."""
    sides = [text.split("\n") for text in (base, ours, theirs)]
    rows = list(zip(*sides, strict=False))
    if len(set(map(len, sides))) > 1 or any(len(set(row)) > 2 for row in rows):
        return None
    boxless = ({re.sub(r"\[[ xX~]?\]", "", line) for line in row} for row in rows)
    if any(len(forms) > 1 for forms in boxless):
        return None
    return "\n".join(other if own == old else own for old, own, other in rows)


def _review(base: str, ours: str, theirs: str) -> str | None:
    """Of two new reviews the worse, since later runs go by it. The run has them both."""
    old, own, other = map(front_matter.fields, (base, ours, theirs))
    # An edit by hand is no new review.
    if base and old.get("reviewedSha") in (
        own.get("reviewedSha"),
        other.get("reviewedSha"),
    ):
        return None
    own_rank, other_rank = (
        Verdict(str(each.get("verdict"))).rank for each in (own, other)
    )
    return ours if own_rank > other_rank else theirs


_MERGERS = {"devlog": _devlog, "plan": _plan, "review": _review}


def main(kind: str, base: str, ours: str, theirs: str) -> int:
    try:
        texts = [read_file(Path(name)) for name in (base, ours, theirs)]
        merged = _MERGERS[kind](*texts)
    except (UserError, ValueError):
        merged = None
    if merged is None:
        return subprocess.call(["git", "merge-file", "--", ours, base, theirs])
    write_file(Path(ours), merged)
    return 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
