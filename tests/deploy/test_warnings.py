"""What `deploy` warns about, without refusing."""

import pytest

from squadron_gen.deploy import checks, sources
from squadron_gen.project.programs import Program

COMMIT = "{id: save, commit: Update}"
CLONE = "deploy: {repository: {url: 'https://example.invalid/x.git'}}"


@pytest.mark.parametrize(
    ("steps", "top", "is_warned"),
    [
        (COMMIT, CLONE, True),
        ("{id: save, run: 'git commit -m ${run.id}'}", CLONE, True),
        (COMMIT, "", False),
        ("{id: look, run: git log}", CLONE, False),
        (COMMIT + ", {id: push, run: git push}", CLONE, False),
        (COMMIT + ", {id: push, run: ./send, ships: true}", CLONE, False),
        (COMMIT + ", {id: pr, pullRequest: {branch: b, title: T}}", CLONE, False),
    ],
)
def test_commits_that_no_step_pushes(here, steps, top, is_warned):
    here.write(f"name: main\n{top}\nsteps: [{steps}]")
    source = sources.find_source(str(here.folder), None)
    warning = checks.unpushed_commits(Program(here.folder / "main.yaml"), source)
    assert ('"save" commits but no step pushes' in (warning or "")) == is_warned


def test_a_dry_run_says_what_it_could_not_check(here, monkeypatch):
    monkeypatch.setattr("squadron_gen.server.connection.own_api_url", lambda: None)
    here.write(f"name: main\n{CLONE}\nsteps: [{COMMIT}]")
    here.sq("compile", "main.yaml")
    options = "--pool=absent", f"--directory={here.folder}", "--dry-run"
    said = here.sq("deploy", "main.yaml", *options).stderr
    assert "has not checked that the work pool and the blocks exist" in said
    assert "no step pushes" in said
