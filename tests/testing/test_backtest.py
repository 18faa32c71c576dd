"""`squadron diff --runs`, over runs that Prefect has recorded."""

import json
import os
import re
import subprocess
import uuid
from pathlib import Path

import pytest
import yaml

from tests.support.model_server import ModelServer
from tests.support.paths import ROOT
from tests.support.project import SQUADRON
from tests.support.repositories import git

PIPELINE = """\
name: NAME
args: {n: {required: true, type: number}}
steps:
  - id: score
    spawn: {agent: anthropic, model: sonnet, task: "Score ${args.n}", permissions: none}
  - {id: publish, when: $score.json.value >= 80, run: "echo ${run.id} >> log"}
"""


@pytest.fixture
def model(project):
    with ModelServer() as server:
        project.env |= server.env()
        yield server


def commit(project, text):
    project.write(text.replace("NAME", f"p{uuid.uuid4().hex}"))
    project.write("log", ".gitignore")
    project.write('pipelines = "."', ".squadron.toml")
    git(project, "init", "-q")
    git(project, "add", "-A")
    git(project, "-c", "user.name=t", "-c", "user.email=t@example.com", "commit", "-m.")


def backtest(project, *edits, runs=20):
    """Each line with the runs that it names."""
    text = before = (project / "main.yaml").read_text()
    for old, new in edits:
        assert old in text
        text = text.replace(old, new)
    project.write(text)
    report = project.sq("diff", "HEAD", "--runs", runs).stdout
    project.write(before)
    lines = report.partition("## Backtest of `main.yaml`\n\n")[2].splitlines()
    said = (re.fullmatch(r"(?:- )?(.*?)((?:: |, )`\w{8}`)*", line)[1] for line in lines)
    return {
        s: set(re.findall(r"`([0-9a-f]{8})`", line))
        for s, line in zip(said, lines, strict=True)
    }


@pytest.mark.slow
def test_twenty_runs_and_a_moved_threshold(project, model):
    commit(project, PIPELINE)
    runs = {}
    for value in range(60, 100, 2):
        model.queue(json.dumps({"value": value}))
        done = project.sq("run", "main.yaml", "--param", f"n={value}")
        runs[value] = done.json["runId"][-8:]
    log = project.lines()
    assert backtest(
        project, (">= 80", ">= 74"), ("id: score", "id: rate"), ("$score", "$rate")
    ) == {
        "`publish` would have run in 3 of 20 runs where it was skipped; what follows"
        " is unknown": {runs[74], runs[76], runs[78]}
    }
    assert backtest(project, (">= 80", ">= 84")) == {
        "The run would have had another output in 2 of 20 runs": {runs[80], runs[82]},
        "`publish` would have been skipped in 2 of 20 runs where it completed": {
            runs[80],
            runs[82],
        },
    }
    assert list(backtest(project, ("Score", "Rate"), (">= 80", "> 96"), runs=2))[
        :2
    ] == [
        (
            "`score` is given something else, so its result is unknown in 2 of 2 runs;"
            " the recorded one stands in"
        ),
        (
            "`publish` would have been skipped in 1 of 2 runs where it completed, if `score`"
            " gave the same result"
        ),
    ]
    assert list(backtest(project, ("id: publish,", "id: publish, retry: 2,"))) == [
        "Nothing would have gone differently in the last 20 runs."
    ]
    assert (len(model.requests), project.lines()) == (20, log)

    # The example workflow's own commands, on a change that breaks the policy too.
    rule = "{name: asked, steps: {id: publish}, require: {approval: true}}"
    project.write(f"rules: [{rule}]", "squadron-policy.yaml")
    project.write(
        (project / "main.yaml")
        .read_text()
        .replace("80", "74")
        .replace("echo", "printf")
    )
    workflow = ROOT / "examples/github/pipelines.yml"
    steps = yaml.safe_load(workflow.read_text())["jobs"]["review"]["steps"]
    env = project.env | {"BASE": "HEAD", "GITHUB_STEP_SUMMARY": str(project / "log")}
    env["PATH"] = os.pathsep.join([str(Path(SQUADRON).parent), env["PATH"]])
    for step in (each for each in steps if "STEP_SUMMARY" in each.get("run", "")):
        command = ["bash", "-e", "-c", step["run"]]
        assert (
            subprocess.run(command, cwd=project.folder, env=env, check=False).returncode
            == 1
        )
    summary = (project / "log").read_text()
    assert 'policy "asked"' in summary and "## Risky changes" in summary
    assert "`publish` would have run in 3 of 20 runs" in summary


def test_a_judges_floor_and_a_gates_answer(project, model):
    template = "name: rate\nsystem_prompt: Rate.\nprompt_template: It.\njudge: {pass_floor: 80}"
    project.write(template, path := "project-documents/user/templates/rate.yaml")
    commit(
        project,
        """\
        name: NAME
        steps:
          - {id: judge, review: {template: rate, model: sonnet}}
          - {id: ask, when: $judge.verdict == PASS, gate: Go?}
          - {id: ship, when: $ask.approved, run: echo >> log}
        """,
    )
    model.queue(
        json.dumps({"score": 85, "summary": "Fine", "findings": [], "criteria": {}})
    )
    token = project.sq("run", "main.yaml", code=2).token
    assert "would have completed in 1 of 1 run where it waited" in str(
        backtest(project, ("== PASS", "== FAIL"))
    )
    project.sq("resume", "-t", token, "--approve", "no", code=3)
    unguarded = ("when: $ask.approved, ", "")
    assert "Nothing would have gone differently" in str(backtest(project, unguarded))
    goes_on = ("gate: Go?", 'gate: {prompt: "Go?", onReject: continue}')
    assert list(backtest(project, unguarded, goes_on)) == [
        "`ship` would have run in 1 of 1 run where it was skipped; what follows is unknown"
    ]
    project.write(template.replace("80", "90"), path)
    assert (
        "`judge` would have given CONCERNS in 1 of 1 run where it gave PASS"
        in backtest(project)
    )

    commit(
        project,
        (project / "main.yaml")
        .read_text()
        .replace("id: judge", "id: j")
        .replace("$judge", "$j"),
    )
    (said,) = backtest(project, ("Go?", "Ship?"))
    assert said.endswith("which the earlier version does not reproduce")


def test_a_loop_with_other_items_and_another_output(project):
    commit(
        project,
        """\
        name: NAME
        steps:
          - {id: each, loop: {over: [a, b], steps: [{id: one, run: "echo ${item}"}]}}
          - {id: end, transform: v1}
        """,
    )
    project.sq("run", "main.yaml")
    assert list(backtest(project, ("[a, b]", "[a]"))) == [
        "`each/one` would not have run as often in 1 of 1 run"
    ]
    (more,) = backtest(project, ("[a, b]", "[a, b, c]"))
    assert more.startswith("`each/one` would have run once more in 1 of 1 run;")
    assert list(backtest(project, ("v1", "v2"))) == [
        "The run would have had another output in 1 of 1 run"
    ]
