import re

import pytest

from squadron_gen.lifecycle.documents import front_matter
from squadron_gen.lifecycle.documents.devlog import write_devlog
from squadron_gen.lifecycle.records import History, HistoryEntry
from squadron_gen.lifecycle.reviews.verdicts import Verdict
from tests.support.repositories import as_windows_saves, read, write

HISTORY = History(
    (
        HistoryEntry("design-0", "review", verdict=Verdict.CONCERNS),
        HistoryEntry("tasks-1", "review", succeeded=False),
    )
)


@pytest.fixture(autouse=True)
def fixed_day(monkeypatch):
    monkeypatch.setattr(front_matter, "today", lambda: 20260813)


def log(workspace, key, content=None):
    options = {"pipeline": "p", "step": "log", "history": HISTORY}
    path = write_devlog(workspace, key=key, content=content, **options)
    return re.sub(r"\n\n<!-- entry \w+ -->", "", read(workspace, path))


def test_a_new_log_and_a_second_entry(plain):
    assert log(plain, "one") == log(plain, "one")
    assert log(plain, "two", "Shipped.") == (
        "---\ndocType: devlog\n---\n\n# Development Log\n\n---\n\n## 20260813\n\n"
        "**p: log**\n\nShipped.\n\n**p: log**\n\n"
        "- design-0, review: PASS (verdict: CONCERNS)\n- tasks-1, review: FAIL\n"
    )


@pytest.mark.parametrize(
    "before, after",
    [
        ("# Log\n\n", "## 20260101\n\nOld.\n\n---\n\n## 20251231\n"),
        ("# Log\n\n```\n## 20260813\n```\n\n", ""),
        ("---\na: b\n---\n# Log\n\n---\n\n", "Notes.\n"),
    ],
)
def test_a_new_day_goes_first_and_nothing_is_lost(plain, before, after):
    path = write(plain, "DEVLOG.md", as_windows_saves(before + after))
    entry = "## 20260813\n\n**p: log**\n\nNew.\n"
    assert log(plain, "k", "New.") == before + entry + (after and f"\n{after}")
    assert b"New.\r\n" in path.read_bytes()


def test_content_cannot_start_a_day(plain):
    assert "```\n## 20990101\n```" in log(plain, "k", "## 20990101")
