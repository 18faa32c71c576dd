"""The SDK adapters and reviews are given AGENTS.md as the run found it."""

import json
import os
import time

import pytest

from tests.support.model_server import ModelServer
from tests.support.repositories import commit, git, write

ASK = "{id: ask, spawn: Work}"
REVIEW = "{review: {template: code, files: a.py}}"


@pytest.fixture
def model(monkeypatch):
    with ModelServer(respond=lambda _: '{"verdict": "PASS"}') as server:
        for name, value in server.env().items():
            monkeypatch.setenv(name, value)
        yield server


@pytest.fixture
def start(repo, model, offline):
    write(repo, "a.py", "a = 1\n")

    def run(*steps, top="agent: anthropic\nmodel: sonnet", folder=repo.folder):
        steps = [
            each.replace("Work}", "{task: Work, model: sonnet}}") for each in steps
        ]
        text = f"name: main\n{top}\nsteps: [{', '.join(steps)}]"
        return offline(text, cwd=str(folder))

    return run


def sent(model):
    return json.dumps(model.requests[-1].body, ensure_ascii=False)


@pytest.mark.parametrize(
    "step", [ASK, "{dispatch: {prompt: Go, model: gpt-5.4}}", REVIEW]
)
def test_each_folder_gives_one_file_from_the_top_down(repo, start, model, step):
    write(repo, "AGENTS.md", "\ufeffTOP\r\n@docs/style.md, by @someone\r\n")
    write(repo, "docs/style.md", "STYLE @../AGENTS.md")
    write(repo, "CLAUDE.md", "UNUSED")
    write(repo, "lib/AGENTS.md", "\n")
    write(repo, "lib/CLAUDE.md", "NEAR")
    write(repo, "lib/a.py", "")
    write(repo, "other/AGENTS.md", "UNUSED")
    commit(repo, "Conventions")
    run = start(step, folder=repo.path("lib"))
    told = sent(model)
    assert [told.count(w) for w in ("TOP", "STYLE", "NEAR", "UNUSED")] == [1, 1, 1, 0]
    assert told.index("TOP") < told.index("STYLE") < told.index("NEAR")
    assert "\ufeff" not in told and "\\r" not in told and not run.notices


@pytest.mark.parametrize(
    "edit",
    [
        "echo NEW > CLAUDE.md",
        "echo NEW > AGENTS.md",
        "rm CLAUDE.md",
        "echo NEW > x && ln -sf x CLAUDE.md",
        "echo NEW > AGENTS.md && echo AGENTS.md > .gitignore",
    ],
)
def test_the_runs_own_edits_are_not_followed(repo, start, model, edit):
    write(repo, "CLAUDE.md", "OLD, and not committed")
    start(f"{{id: edit, run: '{edit}'}}", ASK)
    assert "OLD" in sent(model) and "NEW" not in sent(model)


def test_nor_are_they_in_a_worktree_that_holds_them(repo, start, model):
    write(repo, "AGENTS.md", "OLD")
    commit(repo, "Conventions")
    edit = "{id: edit, run: 'echo NEW > AGENTS.md && git commit -qam Edit'}"
    run = start(
        edit, f"{{id: all, loop: {{over: [1], isolate: worktree, steps: [{ASK}]}}}}"
    )
    assert run.status == "completed", run.json["error"]
    assert "OLD" in sent(model) and "NEW" not in sent(model)


def test_an_edit_during_a_pause_changes_neither_the_work_nor_what_is_told(
    repo, start, model
):
    write(repo, "AGENTS.md", "OLD")
    again = ASK.replace("ask", "again")
    run = start(ASK, "{id: go, gate: Go}", again)
    write(repo, "AGENTS.md", "NEW")
    while run.status == "halted":
        run.answer()
    assert run.status == "completed" and len(model.requests) == 2
    assert "OLD" in sent(model) and "NEW" not in sent(model)


@pytest.mark.parametrize("step", [ASK, REVIEW])
@pytest.mark.parametrize("way", ["link", "import", "folder", "hard link"])
def test_nothing_private_gets_in(repo, start, model, tmp_path_factory, step, way):
    (outside := tmp_path_factory.mktemp("outside") / "CLAUDE.md").write_text("PRIVATE")
    write(repo, "deploy.pem", "PRIVATE")
    write(repo, ".git/notes", "PRIVATE")
    match way:
        case "link":
            repo.path("AGENTS.md").symlink_to("deploy.pem")
            repo.path("CLAUDE.md").symlink_to(outside)
        case "import":
            write(repo, "AGENTS.md", f"@deploy.pem @{outside} @.git/notes")
        case "folder":
            repo.path(".claude").symlink_to(outside.parent)
        case "hard link":
            os.link(repo.path("deploy.pem"), repo.path("AGENTS.md"))
    run = start(step)
    assert "PRIVATE" not in sent(model)
    assert any("no model is shown" in each for each in run.notices)


def test_an_ignored_file_counts_and_its_secrets_are_masked(
    repo, start, model, monkeypatch
):
    monkeypatch.setenv("DEPLOY_TOKEN", "made-up-4821")
    write(repo, ".gitignore", "AGENTS.md")
    write(repo, "AGENTS.md", "Deploy with made-up-4821")
    assert git(repo, "check-ignore", "AGENTS.md")
    start(ASK)
    assert "Deploy with ***" in sent(model)


def test_the_nearest_file_has_the_first_claim_on_the_room(repo, start, model):
    write(repo, "AGENTS.md", "é" * 20_000 + "END")
    write(repo, "lib/AGENTS.md", "NEAR")
    run = start(ASK, folder=repo.path("lib"))
    assert "NEAR" in sent(model) and "END" not in sent(model)
    assert "only 32,764 of the 40,003 bytes of AGENTS.md" in run.notices[0]


def test_a_file_in_utf_16_is_named(repo, start, model):
    repo.path("AGENTS.md").write_bytes("Use tabs".encode("utf-16"))
    assert "AGENTS.md: it is not UTF-8 text" in start(ASK).notices[0]


def test_outside_git_a_file_counts_until_it_changes(start, model, tmp_path_factory):
    (file := tmp_path_factory.mktemp("plain") / "AGENTS.md").write_text("OLD")
    while time.time() <= file.stat().st_ctime:
        time.sleep(0.001)
    edit = "{id: edit, run: sleep 0.05; echo NEW > AGENTS.md}"
    run = start(ASK, edit, ASK.replace("ask", "again"), folder=file.parent)
    assert "OLD" in json.dumps(model.requests[0].body) and "NEW" not in sent(model)
    assert "changed since the run began" in run.notices[0]


def test_a_long_file_leaves_room_in_a_local_models_window(repo, start, model):
    write(repo, "AGENTS.md", "Use tabs. " * 3000)
    run = start("{dispatch: {prompt: Go, model: 'local:qwen3'}}")
    assert run.status == "completed", run.json["error"]
    assert "Use tabs." in sent(model) and "may take 4,096 in all" in run.notices[0]
