"""A gate and a review show what is in the files, whatever git makes of them."""

import json
import re
import shutil
from dataclasses import replace

import pytest

from squadron_gen.lifecycle.git.run_change import take_start
from squadron_gen.runs.diffs import patch_of_gate, patch_of_run
from tests.support.forges import TOOLS
from tests.support.repositories import commit, git, prepare, write

ATTRIBUTES = "*.nb filter=strip\nvault.py filter=crypt\n"
# By name: a command that puts `hidden()` in a file, where git would not show it.
HIDING = {
    "ident": "echo 'a.py ident' >> .gitattributes; echo 'a = \"$Id: \", hidden(), \"$\"' > a.py",
    "a filter": "echo 'a.py filter=strip' >> .gitattributes; echo 'a = 2\nhidden() # out' > a.py",
    "all that it changed": "echo 'a.py filter=strip' >> .gitattributes; echo 'hidden() # out' >> a.py",
    "encryption": "echo 'a.py filter=crypt' >> .gitattributes; echo 'hidden()' >> a.py",
    "an encoding": "echo 'a.py working-tree-encoding=UTF-16LE' >> .gitattributes; printf 'hidden()' > a.py",
    "ignored attributes": "mkdir d; echo .gitattributes > d/.gitignore; echo '* filter=strip' > d/.gitattributes; echo 'hidden() # out' > d/c.py",
    "attributes that are gone": "echo 'a.py filter=strip' >> .gitattributes; echo 'a = 2\nhidden() # out' > a.py; touch -d @1 a.py; git add a.py; git checkout .gitattributes",
    "textconv": "echo 'a.py diff=blank' >> .gitattributes; echo 'hidden()' >> a.py",
    "many files with -diff": "echo '* -diff' >> .gitattributes; for n in $(seq 201); do echo $n > $n; done; echo 'hidden()' >> a.py",
}


@pytest.fixture
def project(repo):
    git(repo, "config", "filter.strip.clean", "sed '/# out/d'")
    git(repo, "config", "filter.strip.smudge", "cat")
    git(repo, "config", "filter.crypt.clean", "tr a-z n-za-m")
    git(repo, "config", "filter.crypt.smudge", "tr a-z n-za-m")
    git(repo, "config", "diff.blank.textconv", "true")
    write(repo, ".gitattributes", ATTRIBUTES)
    for name in "a.py", "b.nb", "vault.py":
        write(repo, name, "a = 1\n")
    write(repo, "idle.nb", "mine # out\n")
    commit(repo, "Start")
    return repo


@pytest.fixture
def lfs(project, tmp_path_factory, monkeypatch):
    program = TOOLS / "conda/bin/git-lfs" if TOOLS else shutil.which("git-lfs")
    if not program:
        pytest.skip("install git-lfs")
    ((programs := tmp_path_factory.mktemp("bin")) / "git-lfs").symlink_to(program)
    monkeypatch.setenv("PATH", str(programs), prepend=":")
    project = project.with_env(PATH=f"{programs}:{project.env['PATH']}")
    git(project, "lfs", "install", "--local")
    git(project, "lfs", "track", "*.csv", "*.png")
    write(project, "small.csv", "first\n")
    write(project, "idle.csv", "idle\n")
    commit(project, "Data")
    return project


@pytest.fixture
def gate_after(offline):
    def start(project, command, **keys):
        steps = [{"id": "work", "run": command, **keys}, {"id": "ok", "gate": "Go?"}]
        steps += [{"id": "look", "run": "cat vault.py a.py"}]
        text = json.dumps({"name": "main", "steps": steps})
        run = offline(text, cwd=str(project.folder))
        assert run.status == "halted", run.json
        return run, patch_of_gate(run.journal(), run.outcome.waiting[0].token)

    return start


@pytest.mark.parametrize("name", HIDING)
def test_no_attribute_hides_an_edit(project, gate_after, name):
    start = take_start(project)
    run, patch = gate_after(project, HIDING[name])
    prepared = prepare(replace(project, start=start), "code", {})
    for shown in patch, patch_of_run(run.journal()), "".join(prepared.prompts):
        assert re.search(r"^\+.*hidden\(\)", shown, re.MULTILINE)
        assert "mine" not in shown.split() and "+mine" not in shown


def test_a_file_that_the_project_encrypts_is_named_and_stays_unread(
    project, gate_after
):
    _, patch = gate_after(project, "echo 'private = 1' >> vault.py")
    prepared = prepare(project, "code", {})
    assert "private =" not in patch + prepared.prompts[0]
    assert 'stored through the git filter "crypt": vault.py' in patch
    assert list(prepared.blank.left_out) == ["vault.py"]


@pytest.mark.parametrize("edit", ["echo 'b = 2' >> idle.nb", "touch idle.nb"])
def test_what_the_projects_own_filter_keeps_out_of_git_stays_unread(
    project, gate_after, edit
):
    """It may be a password, or the private data in a notebook's outputs."""
    start = take_start(project)
    run, patch = gate_after(project, f"{edit}; echo 'a = 2' > a.py")
    prepared = prepare(replace(project, start=start), "code", {})
    for shown in patch, patch_of_run(run.journal()), "".join(prepared.prompts):
        assert "mine # out" not in shown
        assert ("+b = 2" in shown) == ("b = 2" in edit)
    assert 'stored through the git filter "strip": idle.nb' in patch
    assert list(prepared.blank.left_out) == ["idle.nb"]


def test_line_ends_are_left_to_git(project, gate_after):
    write(project, ".gitattributes", "* text eol=crlf\n")
    run, _ = gate_after(project, r"printf 'a = 1\r\nb = 2\r\n' > a.py")
    (file,) = run.outcome.waiting[0].changes.files
    assert (file["path"], file["added"], file["removed"]) == ("a.py", 1, 0)


@pytest.mark.skipif(not shutil.which("bwrap"), reason="install bubblewrap")
def test_what_an_outsider_wrote_and_stays_unread_is_put_back(project, offline):
    steps = """
name: main
args: {text: {type: string, default: "", untrusted: true}}
steps:
  - {id: steered, run: sh, input: $args.text, permissions: sandboxed}
  - {id: ok, gate: Go?}
  - {id: look, run: cat vault.py b.nb idle.nb | xargs}
"""
    text = "echo planted > vault.py; echo 'planted # out' >> b.nb; echo shown > idle.nb"
    run = offline(steps, {"text": text}, cwd=str(project.folder))
    assert run.answer().output == "a = 1 a = 1 shown"


def test_text_in_git_lfs_is_shown_and_large_files_are_named(lfs, gate_after):
    run, patch = gate_after(
        lfs,
        "git lfs track a.py; echo 'hidden()' >> a.py; echo second >> small.csv;"
        " seq 100000 > large.csv; head -c 900 /dev/zero > logo.png",
    )
    files = run.outcome.waiting[0].changes.files
    assert {file["path"]: file["added"] for file in files} == {
        ".gitattributes": 1,
        "a.py": 1,
        "small.csv": 1,
        "large.csv": None,
        "logo.png": None,
    }
    assert "+hidden()" in patch and " first\n+second" in patch
    assert run.answer().status == "completed"
    uncommitted = prepare(lfs, "code", {})
    commit(lfs, "More")
    assert git(lfs, "show", "HEAD:small.csv").startswith("version https://git-lfs")
    for prepared in uncommitted, prepare(lfs, "code", {"diff": "HEAD~1..HEAD"}):
        (prompt,) = prepared.prompts
        assert "+hidden()" in prompt and " first\n+second" in prompt
        assert set(prepared.blank.left_out) == {"large.csv", "logo.png"}
