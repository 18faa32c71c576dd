"""The proof's error comes from each way to compile a pipeline; `diff` and `viz`."""

import json
import subprocess
import sys

import pytest

from squadron_gen.lsp.checking import check_file
from tests.support.diffs import risks_of

UNSAFE = """
name: main
args: {text: {type: string, default: x, untrusted: true}}
steps:
  - {id: fix, spawn: "${args.text}"}
  - {id: test, run: touch ran}
"""
ERROR = 'text from "text" can reach "test", which runs outside the sandbox'
PATH = 'text -> the task of "fix" -> the files that "fix" writes -> test'


@pytest.mark.parametrize(
    "words",
    [
        "validate main.yaml",
        "compile main.yaml",
        "run main.yaml",
        "run main.yaml --dry-run",
        "test main.test.yaml",
        "deploy main.yaml --pool any",
        "serve main.yaml",
        "watch main.yaml --once",
    ],
)
def test_each_command_refuses_it(here, words):
    here.write(UNSAFE)
    here.write(
        "pipeline: main.yaml\ntests: [{name: t, assert: {status: completed}}]",
        "main.test.yaml",
    )
    done = here.sq(*words.split(), code=1)
    assert ERROR in done.stderr + done.stdout and PATH in done.stderr + done.stdout
    assert not (here / "generated").exists()


def test_the_editor_and_other_formats_have_the_path(here):
    here.write(UNSAFE)
    (found,) = check_file(here / "main.yaml", "pipeline", {}).diagnostics
    assert found.text.splitlines()[:2] == [ERROR, PATH]
    listed = here.sq("validate", "main.yaml", "--format", "json", code=1).stdout
    assert json.loads(listed)[0]["detail"] == PATH


def test_it_is_proved_again_for_a_run_that_passes_over_steps(here):
    steps = """steps:
    - {id: first, run: ls}
    - {id: save, run: "echo ${args.text} > a.sh"}
    - {id: test, run: sh a.sh, when: $first.skipped}
    """
    here.write(UNSAFE.partition("steps:")[0] + steps)
    here.sq("validate", "main.yaml")
    assert ERROR in here.sq("run", "main.yaml", "--from", "save", code=1).stderr


@pytest.mark.parametrize(
    ("child", "error"),
    [
        (UNSAFE, ERROR),
        (
            UNSAFE.partition("  - {id: test")[0],
            "so write its path as plain text, with no reference",
        ),
    ],
)
def test_a_file_that_is_chosen_at_run_time_may_have_no_source(
    offline, tmp_path, child, error
):
    (tmp_path / "child.yaml").write_text(child)
    run = offline(
        "name: a\nargs: {f: child}\nsteps: [{id: sub, pipeline: '${args.f}.yaml'}]"
    )
    assert run.status == "failed" and error in run.json["error"]


def test_nothing_of_the_proof_is_imported_for_a_pipeline_with_no_source(here):
    here.write(UNSAFE.replace(", untrusted: true", ""))
    command = [
        sys.executable,
        "-X",
        "importtime",
        "-m",
        "squadron_gen",
        "validate",
        "main.yaml",
    ]
    imported = subprocess.run(
        command, capture_output=True, text=True, check=True
    ).stderr
    assert "policy.enforcement" in imported
    assert "analysis.untrusted" not in imported and "policy.paths" not in imported


def test_viz_marks_the_steps_that_the_text_reaches(here):
    here.write(UNSAFE.replace("steps:", "steps:\n  - {id: first, run: ls}"))
    assert "class s2,s3,__untrusted untrusted" in here.sq("viz", "main.yaml").stdout
    here.edit(", untrusted: true", "")
    assert "untrusted" not in here.sq("viz", "main.yaml").stdout


STEP = "{id: a, run: ls%s}"
ARGUMENT = "args: {text: {type: string%s}}"
TRIGGER = "args: {number: {type: integer}}\ndeploy: {triggers: [{forge: comment, command: /go%s}]}"
MARK, ANYONE = ", untrusted: true", ", from: anyone"


@pytest.mark.parametrize(
    ("old", "new", "risk"),
    [
        (
            [STEP % ""],
            [STEP % ", trusts: x"],
            "Source trusted: text from `x` may reach `a`",
        ),
        ([STEP % ", trusts: x"], [STEP % ""], None),
        (
            [STEP % MARK],
            [STEP % ""],
            "Source trusted: `a` is no longer marked as untrusted",
        ),
        ([STEP % ""], [STEP % MARK], None),
        (
            [ARGUMENT % MARK, STEP % ""],
            [ARGUMENT % "", STEP % ""],
            "Source trusted: `args.text` is no longer marked as untrusted",
        ),
        (
            ["{id: a, issue: 1}"],
            ["{id: a, issue: {number: 1, from: anyone}}"],
            "Outsiders let in: `a` passes on what anyone wrote",
        ),
        (
            [TRIGGER % "", STEP % ""],
            [TRIGGER % ANYONE, STEP % ""],
            "Outsiders let in: anyone may now start a run",
        ),
    ],
)
def test_diff(here, old, new, risk):
    assert risks_of(here, old, new)[:1] == ([risk] if risk else [])
