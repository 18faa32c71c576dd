"""The forge's steps in tests, dry runs, `diff`, policies and `viz`."""

import pytest

from tests.support.diffs import risks
from tests.support.policies import GATE, errors, violations

PIPELINE = """\
name: main
forge: {kind: gitea, url: "https://git.example.com", repository: team/shop}
steps:
  - {id: issue, issue: 7}
  - {id: fix, spawn: "${issue.json.title} ${ci.stdout}"}
  - {id: pr, pullRequest: {branch: fix, title: "${issue.json.title}"}}
  - id: ci
    wait: {checks: $pr}
    onError: continue
    restart: {step: fix, when: $ci.status == "failed"}
  - {id: ok, gate: Merge?}
  - {id: merge, merge: $pr}
  - {id: say, comment: {number: 7, body: "See ${pr.json.url}"}}
"""
TESTS = """\
pipeline: main.yaml
tests:
  - name: fixes a failed check
    mocks:
      forge: {issue: {output: {title: The total}}}
      run: {ci: [{status: failed, stdout: no tax}, {}]}
    assert:
      steps:
        fix: {runs: 2, promptContains: The total no tax}
        merge: {outputPath: number, equals: 2}
  - name: has nothing to propose
    mode: integration
    mocks: {forge: {pr: {status: skipped}}}
    assert: {steps: {ci: skipped, merge: skipped}}
  - name: stops at an outsider's issue
    mocks: {forge: {issue: {error: no write access}}}
    assert: {status: failed, steps: {fix: {runs: 0}}}
"""
PR = "{id: pr, pullRequest: {branch: a, title: b}}"


def test_a_test_needs_no_token_and_reaches_no_forge(here):
    here.write(PIPELINE)
    here.write(TESTS, "main.test.yaml")
    assert "3 passed" in here.sq("test", "main.test.yaml").stderr


def test_a_dry_run_shows_what_would_be_sent(here):
    here.write(
        PIPELINE.replace('spawn: "${issue.json.title} ${ci.stdout}"', "run: make")
    )
    here.commit()
    steps = here.sq("run", "main.yaml", "--dry-run", "--json").json["steps"]
    assert steps["pr"]["output"]["pull-request"]["branch"] == "fix"
    assert steps["say"]["output"]["comment"]["number"] == 7


def test_viz_names_what_each_step_does(here):
    here.write(PIPELINE)
    graph = here.sq("viz", "main.yaml").stdout
    for label in ("pr (pull-request)", "ci (checks)", "merge (merge-pull-request)"):
        assert label in graph


@pytest.mark.parametrize(
    ("old", "new", "risk"),
    [
        (
            "git.example.com",
            "other.example.com",
            "Forge changed: the run now has `forge.url`",
        ),
        ("team/shop}", "team/shop, token: admin}", "Forge changed"),
        ("branch: fix", "branch: fix, base: live", "Forge changed: `pr`"),
        (
            'comment: {number: 7, body: "See ${pr.json.url}"}',
            "merge: $pr",
            "New forge step",
        ),
        ("wait: {checks: $pr}", "run: 'true'", "Check removed: `ci`"),
        (
            '    restart: {step: fix, when: $ci.status == "failed"}\n',
            "",
            "Check relaxed",
        ),
        ("  - {id: ok, gate: Merge?}\n", "", "Gate removed"),
    ],
)
def test_diff_reports_a_risk(here, old, new, risk):
    here.write(PIPELINE.replace(" ${ci.stdout}", ""))
    here.commit()
    here.edit(old, new)
    assert any(each.startswith(risk) for each in risks(here, "main.yaml"))


@pytest.mark.parametrize("steps", ["{kind: pullRequest}", "{run: git push}"])
def test_a_policy_holds_a_pull_request_as_it_does_a_push(here, steps):
    rule = f"{{name: r, steps: {steps}, require: {{approval: true}}}}"
    assert violations(here, rule, PR)
    assert not violations(here, rule, GATE, PR)


def test_a_policy_can_ask_for_ci_before_a_merge(here):
    rule = "{name: r, steps: {kind: merge}, require: {after: {kind: checks}}}"
    merge, ci = "{id: merge, merge: $pr}", "{id: ci, wait: {checks: $pr}}"
    assert violations(here, rule, PR, merge)
    assert not violations(here, rule, PR, ci, merge)


def test_a_sub_pipeline_cannot_name_another_forge(here):
    here.write(PIPELINE, "child.yaml")
    here.write("name: main\nsteps: [{id: call, pipeline: child.yaml}]")
    assert errors(here, "main.yaml") == [
        "child.yaml names a forge, and only the top pipeline's is used"
    ]


def test_the_block_that_secrets_gives_the_token_is_known_before_a_worker_clones(here):
    here.write(f"name: main\nsecrets: {{GITHUB_TOKEN: bot}}\nsteps: [{PR}]")
    here.sq("compile", "main.yaml")
    module = (here / "generated/main.py").read_text()
    assert 'Forge(token="GITHUB_TOKEN", token_block="bot")' in module
