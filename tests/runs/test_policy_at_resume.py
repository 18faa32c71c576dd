"""A resume holds an edited pipeline to the policy, and leaves an unedited one alone."""

import os
from pathlib import Path

import pytest

from squadron_gen.project.programs import Invalid, Program
from squadron_gen.runs.edited_pipelines import check_edits
from squadron_gen.runtime.journal.journal import Journal
from squadron_gen.runtime.journal.launch import Launch
from tests.support.project import write_files

POLICY = "rules: [{name: asks, steps: {id: ship}, require: {approval: true}}]"
GATED = """
    name: main
    steps:
      - {id: build, run: test -e ready}
      - {id: ask, gate: {prompt: Ship it, onReject: fail}}
      - {id: ship, run: echo shipped >> log}
"""
UNGATED = "\n".join(line for line in GATED.split("\n") if "gate" not in line)


def test_deleting_a_gate_does_not_get_a_failed_run_past_the_policy(project):
    project.write(POLICY, "squadron-policy.yaml")
    project.write(GATED)
    run = project.sq("run", "main.yaml", code=1).json["runId"]
    project.write(UNGATED)
    project.write("", "ready")
    said = project.sq("resume", run, code=1).stderr
    assert 'policy "asks": "ship" can run with no approval' in said
    assert project.lines() == []
    project.write(GATED.replace("test -e", "test -f"))
    assert project.sq("resume", run, code=2).tokens.keys() == {"Ship it"}


def test_a_new_rule_strands_no_unedited_run(project):
    project.write(UNGATED)
    run = project.sq("run", "main.yaml", code=1).json["runId"]
    project.write(POLICY, "squadron-policy.yaml")
    project.write(UNGATED)
    project.write("", "ready")
    project.sq("resume", run)
    assert project.lines() == ["shipped"]


def test_a_run_with_no_hash_counts_as_edited_once_its_file_is_saved(
    tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    write_files(tmp_path, {"main.yaml": UNGATED, "squadron-policy.yaml": POLICY})
    pipeline = Program(Path("main.yaml")).pipeline
    Launch("main", "main.yaml").record(journal := Journal())
    check_edits(pipeline, journal)
    later = os.path.getmtime("main.yaml") + 3600
    os.utime("main.yaml", (later, later))
    with pytest.raises(Invalid):
        check_edits(pipeline, journal)
