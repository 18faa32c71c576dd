"""`allowKeyFiles` and the setting `key_files`, from the pipeline to the model."""

import pytest

from tests.support.model_server import Say

FILES = {
    ".npmrc": "registry=first\n",
    "deploy.pem": "second\n",
    "prod.yml": "third\n",
    ".squadron.toml": 'key_files = "prod.yml"',
}


@pytest.mark.parametrize(
    "step", ["spawn: {agent: anthropic, task: Go, ", "dispatch: {prompt: Go, "]
)
def test_a_step_reads_only_the_key_file_that_it_names(offline, model, step):
    model.queue(Say(calls=[("read", {"path": name}) for name in FILES]), "Done")
    steps = f"[{{id: a, {step}model: sonnet, allowKeyFiles: [.npmrc]}}}}]"
    run = offline(f"name: main\nsteps: {steps}", files=FILES)
    assert run.status == "completed"
    told = model.requests[-1].text
    assert "registry=first" in told and "second" not in told and "third" not in told
