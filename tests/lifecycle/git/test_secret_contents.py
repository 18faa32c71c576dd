"""No commit of ours adds a known secret or a private key, and no reviewer is shown one."""

import json
import re
import subprocess
from dataclasses import replace
from pathlib import Path

import pytest

from squadron_gen.lifecycle.git.commits import commit_all, commit_file
from squadron_gen.lifecycle.git.secret_scan import SecretFound
from tests.support.keys import PRIVATE_KEY
from tests.support.paths import ROOT
from tests.support.repositories import commit, git, read, tracked, write

SECRET = "made/up-5ecret"
KEY_LINE = PRIVATE_KEY.splitlines()[1]


@pytest.fixture
def guarded(sample):
    return replace(sample, secrets={"NPM_TOKEN": SECRET})


@pytest.fixture(autouse=True)
def token(monkeypatch):
    monkeypatch.setenv("NPM_TOKEN", SECRET)


def objects(workspace):
    command = ["git", "cat-file", "--batch-all-objects", "--batch"]
    return subprocess.check_output(command, cwd=workspace.folder)


def moved_to(run):
    (notice,) = [text for text in run.notices if " moved to " in text]
    return Path(notice.partition(" moved to ")[2].partition(", since")[0])


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("README.md", f"token={SECRET}\n", "the secret NPM_TOKEN"),
        ("new é.txt", "https://x/?t=made%2Fup-5ecret", "the secret NPM_TOKEN"),
        pytest.param("big", "x" * (2**20 - 5) + SECRET, "the secret", id="split"),
        ("account.json", json.dumps({"key": PRIVATE_KEY}), "a private key"),
        ("app.yaml", "k: |\r\n" + PRIVATE_KEY.replace("\n", "\r\n  "), "a private key"),
    ],
)
def test_a_file_with_a_secret_fails_the_commit(guarded, name, text, cause):
    before = objects(guarded)
    write(guarded, name, text)
    with pytest.raises(SecretFound, match=f'"{name}" holds {cause}'):
        commit_all(guarded, "All")
    with pytest.raises(SecretFound):
        commit_file(guarded, name, "One")
    assert objects(guarded) == before and guarded.exists(name)


def test_what_the_last_commit_has_already_may_be_added_again(guarded):
    write(guarded, "old", f"{SECRET}\n{PRIVATE_KEY}")
    commit(guarded, "By hand")
    write(guarded, "new", f"{SECRET} {json.dumps(PRIVATE_KEY)}")
    assert commit_all(guarded, "All").committed


def test_code_that_only_speaks_of_keys_is_committed(sample):
    first, *_, last = PRIVATE_KEY.splitlines()
    account = json.dumps({"type": "service_account", "key": PRIVATE_KEY}, indent=1)
    write(sample, "keys.py", f'A = "{first}"\nB = "{last}"\n"type": "service_account",')
    knowing = replace(sample, secrets={"KEY": PRIVATE_KEY, "ACCOUNT": account})
    assert commit_all(knowing, "All").committed


def test_a_file_that_git_encrypts_is_committed(guarded):
    git(guarded, "config", "filter.crypt.clean", "tr a-z b-za")
    write(guarded, ".gitattributes", "vault filter=crypt\n")
    write(guarded, "vault", SECRET)
    assert commit_all(guarded, "All").committed
    assert "vault" in tracked(guarded) and SECRET.encode() not in objects(guarded)


def test_the_commit_step_fails_until_the_secret_is_out(play, sample):
    run = play("""
        - {id: work, run: 'echo "$NPM_TOKEN" | tee notes; echo A=1 > .env.local'}
        - {id: save, commit: 'Use ${work.stdout} for {slice}'}
    """)
    assert '"notes" holds the secret NPM_TOKEN' in run.json["error"]
    write(sample, "notes", "nothing\n")
    assert run.resume().output["sha"] == git(sample, "rev-parse", "HEAD")
    assert git(sample, "show", "--format=%s", "--name-only").split("\n\n") == [
        "Use *** for 101",
        "notes",
    ]


def test_work_is_set_aside_without_it(play, sample):
    readme = read(sample, "README.md")
    run = play("""
        - each:
            name: all
            source: [bad, good]
            as: job
            on_item_failure: continue
            steps:
              - id: work
                run: touch ${job}; [ ${job} = good ] || echo "$NPM_TOKEN" >> README.md
              - {id: save, commit: Work}
    """)
    branch = run.outcome.steps["all report"].output["items"][0]["branch"]
    assert git(sample, "show", "--format=", "--name-only", branch) == "bad"
    assert git(sample, "show", "--format=", "--name-only") == "good"
    assert read(sample, "README.md") == readme
    assert SECRET in (moved_to(run) / "README.md").read_text()


def test_the_branch_of_a_failed_worktree_is_kept_without_it(play, sample):
    run = play("""
        - id: all
          parallel:
            isolate: worktree
            failFast: false
            branches:
              a: [{id: a, run: 'touch work; echo "$NPM_TOKEN" >> README.md; exit 1'}]
              b: [{id: b, run: touch other}]
    """)
    assert "work" in git(sample, "log", "--all", "--format=", "--name-only").split()
    assert SECRET not in git(sample, "log", "--all", "--patch")
    assert SECRET in (moved_to(run) / "README.md").read_text()


def test_a_review_is_shown_the_change_without_its_keys(play, team, sample):
    write(sample, "tests/server.pem", "first\n")
    commit(sample, "Add a fixture")
    write(sample, "tests/server.pem", "unknown-value\n")
    write(sample, "app.py", f'TOKEN = "{SECRET}"\nKEY = """{PRIVATE_KEY}"""\n')
    assert play("- review: {template: code, diff: HEAD}").status == "completed"
    (prompt,) = team.prompts("review")
    assert '+TOKEN = "***"' in prompt and "tests/server.pem (may hold keys)" in prompt
    assert not any(each in prompt for each in (SECRET, KEY_LINE, "unknown-value"))


def test_no_example_starter_or_doc_stages_every_file():
    root = ROOT
    folders = ("examples", "docs", "skills", "squadron_gen")
    files = [path for folder in folders for path in (root / folder).rglob("*")]
    texts = [p for p in (*files, root / "README.md") if p.suffix in (".md", ".yaml")]
    everything = re.compile(r"git add (--all|-A|\.)(\s|$)")
    assert texts and not [path for path in texts if everything.search(path.read_text())]
