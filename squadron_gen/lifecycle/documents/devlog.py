"""Add an entry to DEVLOG.md."""

import hashlib
import re

from squadron_gen.common.files import read_file, write_file
from squadron_gen.lifecycle import git
from squadron_gen.lifecycle.documents import front_matter, layout
from squadron_gen.lifecycle.markdown import contained, inline, own_lines, sections
from squadron_gen.lifecycle.records import History, HistoryEntry
from squadron_gen.lifecycle.workspace import Workspace

NEW_LOG = front_matter.document({"docType": "devlog"}, "# Development Log\n\n---")
_DAY = re.compile(r"##\s+(\d{4})-?(\d\d)-?(\d\d)\b")


def write_devlog(
    workspace: Workspace,
    *,
    pipeline: str,
    step: str,
    history: History,
    key: str,
    content: str | None = None,
    title: str | None = None,
    path: str | None = None,
) -> str:
    """Put an entry at the top of today, and return the file's path.

    `key` names this execution of the step, so that running it again adds nothing.
    """
    file = workspace.path(path or layout.DEVLOG)
    marker = f"<!-- entry {hashlib.sha256(key.encode()).hexdigest()[:12]} -->"
    lines = "\n".join(map(_bullet, history.actions)) or "No step ran before this one."
    heading = f"**{inline(title or f'{pipeline}: {step}')}**"
    entry = sections(heading, contained(content, 2) if content else lines, marker)
    with git.locked(workspace):
        text = read_file(file) if file.exists() else ""
        if marker not in text:
            write_file(file, with_entry(text if text.strip() else NEW_LOG, entry))
    return path or layout.DEVLOG


def _bullet(action: HistoryEntry) -> str:
    verdict = f" (verdict: {action.verdict})" if action.verdict else ""
    outcome = "PASS" if action.succeeded else "FAIL"
    return f"- {inline(action.step)}, {action.kind}: {outcome}{verdict}"


def with_entry(text: str, entry: str) -> str:
    today = str(front_matter.today())
    body = front_matter.body(text)
    lines, visible = body.split("\n"), own_lines(body)
    days = {
        n: "".join(m.groups()) for n, s in enumerate(visible) if (m := _DAY.match(s))
    }
    if at := next((n + 1 for n, day in days.items() if day == today), None):
        addition = entry
    else:
        rules = (n + 1 for n, line in enumerate(visible) if line.strip() == "---")
        at = min(days) if days else next(rules, len(lines))
        addition = f"## {today}\n\n{entry}"
    before = text.removesuffix(body) + "\n".join(lines[:at])
    return sections(before, addition, "\n".join(lines[at:])) + "\n"
