"""A prompt in a file is compiled in, and every command follows it."""

import os
from pathlib import Path

import pytest

from squadron_gen.analysis.diff.edits import Edits
from squadron_gen.project.programs import Program
from squadron_gen.runs.sources import version_of
from tests.support.project import eventually

MAIN = """\
name: main
args: {issue: {default: 7}}
steps:
  - {id: go, gate: {prompt: {file: prompts/go.md}, onReject: fail}}
  - {id: fix, spawn: {task: {file: prompts/fix.md}}}
  - {id: kid, pipeline: stages/kid.yaml}
"""
KID = """\
name: kid
params: {topic: cats}
steps:
  - dispatch: {prompt: {file: prompts/fix.md}, system: {file: ../prompts/go.md}}
"""
FIX = "Fix ${args.issue}.\nKeep $${this} and {that}.\n"


@pytest.fixture
def repo(here):
    here.write(MAIN)
    here.write(KID, "stages/kid.yaml")
    here.write("Go on?\n", "prompts/go.md")
    here.write(FIX, "prompts/fix.md")
    here.write("Write of {topic}.\n", "stages/prompts/fix.md")
    here.write('pipelines = "."', ".squadron.toml")
    return here


def test_each_file_becomes_one_constant_and_is_found_from_its_own_pipeline(repo):
    program = Program(Path("main.yaml"))
    constants = {n: v for n, v in program.namespace.items() if "PROMPT" in n}
    assert constants == {
        "FIX_PROMPT": "Write of ${topic}.\n",
        "GO_PROMPT": "Go on?\n",
        "FIX_PROMPT_2": "Fix ${issue}.\nKeep $${this} and {that}.\n",
    }
    assert "# From prompts/fix.md\nFIX_PROMPT = " in program.module.text


def test_a_byte_order_mark_and_windows_line_ends_change_no_byte(repo):
    plain = Program(Path("main.yaml")).module.code
    (repo / "prompts/fix.md").write_bytes(FIX.replace("\n", "\r\n").encode("utf-8-sig"))
    assert Program(Path("main.yaml")).module.code == plain


def test_a_file_that_is_not_utf_8_is_refused(repo):
    (repo / "prompts/fix.md").write_bytes("Fix\nthe café".encode("latin-1"))
    said = repo.sq("validate", "main.yaml", code=1).stderr
    assert "main.yaml:5:36: error: prompts/fix.md is not UTF-8 text (line 2)" in said


def test_any_name_and_text_stay_text(here):
    name, text = "1 coding: x\nimport os.md", 'a """ \\N{X} \x1b\x00 \\'
    (here / name).write_text(text)
    task = '{file: "1 coding: x\\nimport os.md"}'
    here.write(f"name: a\nsteps: [{{id: a, spawn: {{task: {task}}}}}]")
    namespace = Program(Path("main.yaml")).namespace
    assert text in namespace.values() and "os" not in namespace


def test_compile_check_and_diff_follow_an_edit(repo):
    repo.sq("compile", "main.yaml")
    repo.commit()
    repo.edit("Write of", "Sing of", "stages/prompts/fix.md")
    assert "is stale" in repo.sq("compile", "--check", "main.yaml", code=1).stderr
    repo.commit()
    report = repo.sq("diff", "HEAD~1", "--fail-on-risk").stdout
    assert "-Write of ${args.topic}.\n    +Sing of ${args.topic}." in report


def test_diff_reads_the_earlier_text_through_a_link(repo):
    os.renames("prompts/fix.md", "shared/fix.txt")
    (repo / "prompts/fix.md").symlink_to("../shared/fix.txt")
    repo.commit()
    repo.edit("Fix", "Mend", "shared/fix.txt")
    assert "-Fix ${args.issue}." in repo.sq("diff", "--fail-on-risk").stdout


def test_moving_a_prompt_into_a_file_is_no_change(repo):
    repo.edit("{file: prompts/go.md}", '"Go on?\\n"')
    repo.commit()
    repo.write(MAIN)
    assert repo.sq("diff").stdout == ""


def test_the_version_that_a_gate_records_holds_the_prompts(repo):
    def sources():
        return version_of(Program(Path("main.yaml")), {}, str(repo.folder)).sources

    then = sources()
    repo.edit("Fix", "Delete", "prompts/fix.md")
    (file,) = Edits(then, sources()).behind("go")
    ((_, step, (edit,)),) = file.changes
    assert (step, edit.old[:3], edit.new[:6]) == ("fix", "Fix", "Delete")


def test_dev_follows_a_prompt(project):
    project.write("name: m\nsteps: [{id: a, spawn: {task: {file: prompts/a.md}}}]")
    project.write("First", "prompts/a.md")
    dev = project.start("dev", "main.yaml")
    for count, text in enumerate(["${slip.json}", "Third"], 1):
        eventually(lambda count=count: dev.stderr.count("Watching") >= count)
        project.write(text, "prompts/draft")
        os.replace(project / "prompts/draft", project / "prompts/a.md")
    eventually(lambda: '"Third' in (project / "generated/main.py").read_text())
    assert 'prompts/a.md:1:1: error: no step is called "slip"' in dev.stderr
