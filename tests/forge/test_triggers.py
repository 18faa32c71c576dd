"""Triggers on the forge, from the pipeline's file to the deployment's entry."""

import subprocess

import pytest
import yaml

from squadron_gen.common.forge_triggers import ForgeTrigger, triggers_in
from squadron_gen.deploy.entries import describe
from squadron_gen.deploy.inventory import DeploymentInfo
from squadron_gen.deploy.plan import describe_entry, describe_forge_triggers
from squadron_gen.project.programs import Invalid, Program
from tests.support.diffs import risks_of
from tests.support.forges import TOOLS

NUMBER = "args: {number: {type: integer, required: true}}"
LABEL = "{forge: issue.labeled, label: agent}"
STEP = "{id: s, run: 'true'}"
WORKFLOW = ".github/workflows/squadron-watch.yml"


@pytest.fixture
def compiled(tmp_path):
    def program(triggers, more="", args=NUMBER):
        text = f"name: main\n{args}\ndeploy: {{triggers: [{triggers}], {more}}}\n"
        (tmp_path / "main.yaml").write_text(f"{text}steps: [{STEP}]")
        return Program(tmp_path / "main.yaml")

    return program


@pytest.mark.parametrize(
    ("trigger", "message"),
    [
        ("{label: agent}", 'takes one of "expect" and "forge"'),
        ("{forge: issue.labelled, label: agent}", "issue.labeled"),
        ("{forge: issue.labeled}", 'needs a "label"'),
        ("{forge: issue.labeled, label: ' '}", "this is no label"),
        ("{forge: issue.labeled, label: '{{ x }}'}", "this is no label"),
        ("{forge: comment}", 'needs a "command"'),
        ("{forge: comment, command: fix}", "this is no command"),
        ("{forge: comment, command: /squadron}", "the answer to a gate"),
        ("{forge: pull_request.updated, label: a}", "only for forge: issue.labeled"),
        ("{forge: pull_request.updated, expect: [a]}", 'takes no "expect"'),
        ("{forge: pull_request.updated, args: {number: 1}}", 'takes no "args"'),
    ],
)
def test_a_faulty_trigger_gets_one_error(compiled, trigger, message):
    with pytest.raises(Invalid, match=message) as raised:
        compiled(trigger)
    assert str(raised.value).count("error:") == 1


@pytest.mark.parametrize(
    ("args", "message"),
    [
        ("", 'gives the integer argument "number"'),
        ("args: {number: {type: string}}", 'gives the integer argument "number"'),
        ("args: {number: 1, goal: {required: true}}", 'lack the argument "goal"'),
    ],
)
def test_a_trigger_gives_the_number_and_no_other_argument(compiled, args, message):
    with pytest.raises(Invalid, match=message):
        compiled(LABEL, args=args)


def test_each_environment_has_its_own_triggers_and_they_take_no_automation(compiled):
    own = "{forge: issue.labeled, label: 'size: ü'}, {expect: [a], args: {number: 1}}"
    others = f"same: {{}}, none: {{triggers: []}}, own: {{triggers: [{own}]}}"
    program = compiled(LABEL, f"tags: [team], environments: {{{others}}}")

    def starts(environment):
        entry = describe(program.in_environment(environment))
        assert "team" in entry["tags"]
        return triggers_in(entry["tags"]), len(entry.get("triggers", ()))

    assert starts("same") == ([ForgeTrigger("issue.labeled", "agent")], 0)
    assert starts("none") == ([], 0)
    assert starts("own") == ([ForgeTrigger("issue.labeled", "size: ü")], 1)


def test_the_plan_names_a_changed_trigger(compiled):
    old, new = (
        describe(compiled(t)) for t in (LABEL, "{forge: comment, command: /go}")
    )
    assert describe_entry(new, DeploymentInfo(old), []) == "change  main: its triggers"
    (line,) = describe_forge_triggers(new)
    assert 'starts on the comment "/go"' in line


def test_diff_reports_a_new_trigger(here):
    old, new = ([f"{NUMBER}\ndeploy: {{triggers: [{t}]}}", STEP] for t in ("", LABEL))
    assert any("a new or changed trigger" in risk for risk in risks_of(here, old, new))


def test_the_reviewer_is_shown_the_change_alone_and_posts_once(
    here, forge, offline, model
):
    forge.writer.push("theirs", {"total.txt": "with tax\n"})
    number = forge.writer.open_pull_request("theirs")
    forge.writer.push("main", {"other.txt": "unrelated\n"})
    here.sq("init", "-t", "pr-review", "-n", "review")
    agent = f"agent: anthropic\n{forge.key}"
    text = (here / "review.yaml").read_text().replace("agent: claude-code", agent)
    text = text.replace("    spawn:\n", "    spawn:\n      model: sonnet\n")
    model.replies.append("It rounds wrongly.")
    clone = forge.writer.clone(here / "clone")
    assert offline(text, {"number": number}, cwd=str(clone)).status == "completed"
    (prompt,) = (request.prompt for request in model.requests)
    assert "+with tax" in prompt and "unrelated" not in prompt
    assert not (clone / "total.txt").exists()
    (comment,) = forge.comments(number)
    assert "It rounds wrongly." in comment


def test_the_workflow_has_secrets_only_where_no_pull_request_is_run(here):
    assert (
        "cannot be used" in here.sq("init", "--workflow", "-t", "issue", code=1).stderr
    )
    here.sq("init", "--workflow")
    assert "exists already" in here.sq("init", "--workflow", code=1).stderr
    assert list(here.files()) == [here / WORKFLOW]
    relay, watch = yaml.safe_load((here / WORKFLOW).read_text())["jobs"].values()
    assert not any(word in str(relay) for word in ("secrets", "uses", "environment"))
    assert "!startsWith(github.event_name, 'pull_request')" in watch["if"]
    assert watch["steps"][0]["with"] == {"persist-credentials": False}
    assert "github.event" not in str(watch["steps"])


@pytest.mark.slow
@pytest.mark.skipif(not TOOLS, reason="run scripts/test-forge")
def test_actionlint_passes_the_workflow(here):
    here.sq("init", "--workflow")
    subprocess.run([TOOLS / "conda/bin/actionlint", WORKFLOW], check=True)
