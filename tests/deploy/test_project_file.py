"""prefect.yaml is the user's file, with some entries of ours in it."""

import pytest
import yaml

from squadron_gen.common.errors import UserError
from squadron_gen.deploy.project_file import updated

ENTRY = {"name": "ours", "entrypoint": "x.py:ours", "work_pool": {"name": "new"}}
THEIRS = """\
# Deployments of the data team.
name: project

definitions:
  pool: &pool
    name: old
    work_queue_name: fast

deployments:
- name: theirs  # Do not rename.
  entrypoint: "etl.py:main"
  paused: yes
  work_pool: *pool
"""


def test_other_entries_and_comments_stay_as_written():
    once = updated(THEIRS, [ENTRY])
    assert once.startswith(THEIRS)
    assert yaml.safe_load(once)["deployments"][1] == ENTRY
    assert updated(once, [ENTRY]) == once


def test_an_update_keeps_what_the_user_added_and_drops_what_the_pipeline_did():
    text = THEIRS + (
        "- name: ours  # Nightly.\n  entrypoint: old/x.py:ours\n  tags: [gone]\n"
        "  version: '2'\n  work_pool: *pool\n"
    )
    result = updated(text, [ENTRY])
    assert result.startswith(THEIRS)
    assert "# Nightly." in result
    assert yaml.safe_load(result)["deployments"][1] == ENTRY | {
        "version": "2",
        "work_pool": {"name": "new", "work_queue_name": "fast"},
    }


@pytest.mark.parametrize("start", ["", "# Only a comment.", "deployments:\n"])
def test_text_is_still_text_to_prefect(start):
    words = [
        "no",
        "on",
        "12:30",
        "1_000",
        "2026-01-01",
        "0o7",
        "~",
        "",
        "a: b\n# c",
        "=",
    ]
    entry = ENTRY | {"parameters": {word: word for word in words}}
    result = updated(start, [entry])
    assert result.startswith(start)
    assert yaml.safe_load(result)["deployments"] == [entry]


@pytest.mark.parametrize(
    ("text", "why"),
    [
        ("a: [", "not valid YAML"),
        ("- a", "must be a map"),
        ("deployments: {a: 1}", "must be a map"),
        ("deployments: [{name: ours, entrypoint: 'etl.py:main'}]", "of another flow"),
        (
            "deployments:\n- &e {name: ours, entrypoint: 'x.py:ours'}\n- {<<: *e, name: b}",
            "through an anchor",
        ),
    ],
)
def test_a_file_that_would_be_harmed_is_refused(text, why):
    with pytest.raises(UserError, match=why):
        updated(text, [ENTRY])
