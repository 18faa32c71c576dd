"""A git merge driver for the two files that every slice writes to.

Devlog entries go in at the same line, and a plan's boxes are ticked on neighbouring
lines. Git alone calls both a conflict.
"""

import os
import re
import subprocess
import sys
from pathlib import Path

from squadron_gen.common.errors import UserError
from squadron_gen.common.files import read_file, write_file
from squadron_gen.lifecycle.documents.devlog import NEW_LOG, with_entry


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


def main(kind: str, base: str, ours: str, theirs: str) -> int:
    try:
        texts = [read_file(Path(name)) for name in (base, ours, theirs)]
        merged = (_devlog if kind == "devlog" else _plan)(*texts)
    except UserError:
        merged = None
    if merged is None:
        return subprocess.call(["git", "merge-file", "--", ours, base, theirs])
    write_file(Path(ours), merged)
    return 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
