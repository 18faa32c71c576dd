"""A gate on a pull request in checks, tests, dry runs, `diff`, policies and `viz`."""

import pytest

from squadron_gen.analysis.requirements.forge import forge_use
from squadron_gen.project.programs import Program
from tests.support.diffs import risks
from tests.support.policies import errors, violations

PR = "{id: pr, pullRequest: {branch: a, title: b}}"
KEYS = "pullRequest: $pr, approvals: 2"
PIPELINE = f"""\
name: main
steps:
  - {{id: fix, run: "echo ${{ok.comment}}"}}
  - {PR}
  - id: ok
    gate: {{prompt: Merge?, {KEYS}, requiredApprovers: [lead, deputy]}}
    restart: {{step: fix, when: "!$ok.approved"}}
  - {{id: merge, merge: $pr}}
"""
TESTS = """\
pipeline: main.yaml
tests:
  - name: revises after a no
    gates: {ok: [{approved: false, comment: Shorter}, {approved: true, approvedBy: "lead, deputy"}]}
    assert: {steps: {fix: {runs: 2}, merge: completed}}
  - name: takes no stranger's yes
    gates: {ok: {approved: true, approvedBy: stranger}}
    assert: {steps: {merge: skipped}}
  - name: has nothing to propose
    mocks: {forge: {pr: {status: skipped}}}
    assert: {steps: {fix: {runs: 1}, ok: skipped, merge: skipped}}
"""


def test_it_is_tested_tried_drawn_and_compiled_with_no_forge(here):
    here.write(PIPELINE)
    here.write(TESTS, "main.test.yaml")
    here.commit()
    assert "3 passed" in here.sq("test", "main.test.yaml").stderr
    steps = here.sq("run", "main.yaml", "--dry-run", "--json").json["steps"]
    assert steps["merge"]["status"] == "completed"
    assert "2 approvals on the pull request" in here.sq("viz", "main.yaml").stdout
    here.sq("compile", "main.yaml")
    assert "pull_request=pr.output," in (here / "generated/main.py").read_text()


@pytest.mark.parametrize(
    ("keys", "error"),
    [
        ("approvals: 2", "only a gate on a pull request can tell"),
        ("pullRequest: $fix", "$fix is not a pull request"),
        ("pullRequest: $pr, approvals: 3", "only 2 may approve"),
        (f"{KEYS}, input: [{{name: a}}]", "an answer on a pull request has no fields"),
        (f"{KEYS}, autoApprove: true", "a gate that approves itself"),
        (f"{KEYS}, approvers: [The Lead]", '"The Lead" names no account or team'),
    ],
)
def test_a_gate_that_cannot_work_is_an_error(here, keys, error):
    here.write(PIPELINE.replace(KEYS, keys))
    (found,) = errors(here, "main.yaml")
    assert found.startswith(error)


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        (KEYS, "pullRequest: $pr", ["needed 2 approvals, and now needs 1"]),
        (f"{KEYS}, ", "", ["no forge verifies who approves", "now needs 1"]),
        ("Merge?", "Merge it?", []),
    ],
)
def test_diff_reports_a_weaker_gate(here, old, new, expected):
    here.write(PIPELINE)
    here.commit()
    here.edit(old, new)
    found = risks(here, "main.yaml")
    assert len(found) == len(expected)
    assert all(any(part in each for each in found) for part in expected)


def test_diff_reports_a_gate_that_no_longer_needs_a_signature(here):
    here.write("lead ssh-ed25519 AAAAone\n", "signers")
    here.write("signers: signers\n" + PIPELINE.replace(f"{KEYS}, ", ""))
    here.commit()
    here.edit("Merge?, ", "Merge?, pullRequest: $pr, ")
    (found,) = risks(here, "main.yaml")
    assert "no longer needs a signature" in found


def test_a_policy_counts_it_as_an_approval(here):
    rule = "{name: r, steps: {kind: merge}, require: {approval: [team/leads]}}"
    gate = "{id: ok, gate: {prompt: Merge?, pullRequest: $pr%s}}"
    merge = "{id: merge, merge: $pr}"
    assert violations(here, rule, PR, gate % "", merge)
    assert not violations(here, rule, PR, gate % ", approvers: ['@team/leads']", merge)


def test_the_gate_alone_needs_the_token(here):
    steps = "[{id: ok, gate: {prompt: Merge?, pullRequest: $args.pr}}]"
    here.write(f"name: main\nargs: {{pr: {{type: object}}}}\nsteps: {steps}")
    use = forge_use(Program(here / "main.yaml").pipeline, {}, here / ".")
    assert use.forge.variable == "GITHUB_TOKEN"
