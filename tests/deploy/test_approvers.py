"""A deployment's approvers have to be verifiable."""

import pytest

KEY = "lead ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIOMqqnkVzrm0SdG6UOoqKLsabgH5C9okWi0dh2l9GKJl\n"
NAMED = "steps: [{id: ok, gate: {prompt: Go?, requiredApprovers: [lead]}}]"
TOOL = """
tools: {drop: {description: Drop it, run: 'true', confirm: {requiredApprovers: [lead]}}}
steps: [{id: ok, spawn: {task: Go, agent: anthropic, model: sonnet, tools: [drop]}}]
"""
ON_FORGE = """
forge: {kind: github, repository: team/shop}
steps:
  - {id: pr, pullRequest: {branch: fix, title: Fix}}
  - {id: ok, gate: {prompt: Go?, pullRequest: $pr, requiredApprovers: [lead]}}
"""


def deploy(here, text, code):
    here.write(f"name: child\n{NAMED}", "child.yaml")
    here.write(KEY, "keys")
    here.write(f"name: main\n{text}")
    here.sq("compile", "main.yaml")
    here.commit()
    return here.sq("deploy", "main.yaml", "--dry-run", "--pool", "any", code=code)


@pytest.mark.parametrize(
    "text",
    [
        NAMED,
        NAMED.replace("requiredApprovers", "approvers"),
        NAMED.replace("requiredApprovers: [lead]", "allowSelfApproval: false"),
        "steps: [{id: call, pipeline: {file: child.yaml}}]",
        TOOL,
    ],
    ids=["required", "listed", "not the starter", "sub-pipeline", "tool"],
)
def test_a_rule_that_nothing_proves_is_refused(here, text):
    said = deploy(here, text, code=1).stderr
    assert '"ok"' in said and 'add "signers: FILE"' in said


@pytest.mark.parametrize(
    "text",
    [f"signers: keys\n{NAMED}", ON_FORGE, "steps: [{id: ok, gate: Go?}]"],
    ids=["signed", "on the forge", "anyone"],
)
def test_others_deploy(here, text):
    assert "deployments:" in deploy(here, text, code=0).stdout
