"""Which run an answer is for, and who gave it. On a real server."""

import pytest

from squadron_gen.common.identity import user_identity
from tests.support.hosts import git

GATED = """
    name: %s
    steps:
      - {id: gate, gate: {prompt: Go?, %s}}
      - {id: after, run: echo after >> log}
"""


def as_user(name):
    """The variables under which git gives this name."""
    setting = {"KEY_0": "user.name", "VALUE_0": name, "COUNT": "1"}
    return {f"GIT_CONFIG_{key}": value for key, value in setting.items()}


def test_latest_is_this_projects(project, name):
    ours, theirs, empty = (project / each for each in ("ours", "theirs", "empty"))
    for folder in ours, theirs:
        project.write(GATED % (name, ""), folder / "main.yaml")
    git(ours, "init")
    # Or one run's write would have the other's gate ask again.
    (ours / ".gitignore").write_text("log\n")
    for folder in empty, ours / "sub":
        folder.mkdir()
    first, other = (
        project.sq("run", "main.yaml", cwd=folder, code=2).json["runId"]
        for folder in (ours, theirs)
    )
    yes = "resume", "latest", "--approve", "yes"
    assert "no runs yet in" in project.sq(*yes, cwd=empty, code=1).stderr

    second = project.sq("run", "main.yaml", cwd=ours, code=2).json["runId"]
    refusal = project.sq(*yes, cwd=ours, code=1).stderr
    assert first in refusal and second in refusal and other not in refusal

    project.sq("resume", first, "--approve", "yes")
    project.sq("run", "main.yaml", cwd=theirs, code=2)
    assert project.sq(*yes, cwd=ours / "sub").json["runId"] == second
    assert not project.lines("theirs/log")


@pytest.mark.parametrize("alias", [[], ["--as", "alias"]])
def test_whoever_started_a_run_is_known_with_no_name_given(project, name, alias):
    project.write(GATED % (name, "allowSelfApproval: false"))
    run = project.sq("run", "main.yaml", *alias, env=as_user("author"), code=2)
    yes = "resume", run.json["runId"], "--approve", "yes"
    assert "started this run" in project.sq(*yes, env=as_user("author"), code=1).stderr
    assert not project.lines()
    done = project.sq(*yes, env=as_user("reviewer"))
    assert done.json["steps"]["gate"]["output"]["approvedBy"] == "reviewer"


def test_only_its_approvers_may_approve(project, name):
    project.write(GATED % (name, "approvers: [lead]"))
    run = project.sq("run", "main.yaml", code=2)
    assert "--as lead" in run.stderr
    yes = "resume", run.json["runId"], "--approve", "yes"
    refusal = project.sq(*yes, "--as", "intern", code=1).stderr
    assert '"intern" may not approve "gate"; it takes one of: lead' in refusal
    project.sq(*yes, env=as_user("lead"))
    assert project.lines() == ["after"]


def test_with_no_name_in_git_it_is_the_systems_user(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(tmp_path / "config"))
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    monkeypatch.setenv("LOGNAME", "operator")
    assert user_identity() == "operator"
    (tmp_path / "config").write_text("[user]\nemail = author@example.invalid\n")
    assert user_identity() == "author@example.invalid"
