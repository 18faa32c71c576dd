"""Bedrock, Vertex, Foundry and Azure OpenAI, through the SDKs' own clients."""

import importlib.util
import json

import pytest

from squadron_gen.agents import AgentError
from tests.support.model_server import Fail, call

AWS = {"ANTHROPIC_BEDROCK_BASE_URL": "{}", "AWS_REGION": "eu-west-1"}
AWS_KEYS = {"AWS_ACCESS_KEY_ID": "DUMMY", "AWS_SECRET_ACCESS_KEY": "dummy"}
GOOGLE = {
    "ANTHROPIC_VERTEX_BASE_URL": "{}/v1",
    "CLOUD_ML_REGION": "europe-west1",
    "ANTHROPIC_VERTEX_PROJECT_ID": "shop",
}
FOUNDRY = {"ANTHROPIC_FOUNDRY_BASE_URL": "{}/anthropic"}
AZURE = {"AZURE_OPENAI_ENDPOINT": "{}", "OPENAI_API_VERSION": "preview"}
BEDROCK = "bedrock:eu.anthropic.claude-opus-5-6"
INVOKE = "/model/eu.anthropic.claude-opus-5-6/invoke-with-response-stream"
PREDICT = (
    "/v1/projects/shop/locations/europe-west1/publishers/anthropic"
    "/models/claude-opus-5-6:streamRawPredict"
)
# A model, its variables, and the path and header that the cloud then expects.
ACCOUNTS = [
    (
        BEDROCK,
        AWS | AWS_KEYS,
        INVOKE,
        "authorization: AWS4-HMAC-SHA256 Credential=DUMMY",
    ),
    (
        BEDROCK,
        AWS | {"AWS_BEARER_TOKEN_BEDROCK": "t"},
        INVOKE,
        "authorization: Bearer t",
    ),
    (
        "vertex:claude-opus-5-6",
        GOOGLE | {"CLOUDSDK_AUTH_ACCESS_TOKEN": "t"},
        PREDICT,
        "authorization: Bearer t",
    ),
    *[
        (
            "foundry:claude-opus-5-6",
            FOUNDRY | {name: "t"},
            "/anthropic/v1/messages",
            header,
        )
        for name, header in [
            ("ANTHROPIC_FOUNDRY_API_KEY", "x-api-key: t"),
            ("ANTHROPIC_FOUNDRY_AUTH_TOKEN", "authorization: Bearer t"),
        ]
    ],
    (
        "azure:mine",
        AZURE | {"AZURE_OPENAI_API_KEY": "t"},
        "/openai/deployments/mine/chat/completions",
        "api-key: t",
    ),
    (
        "azure:gpt-5.6",
        AZURE | {"AZURE_OPENAI_AD_TOKEN": "t"},
        "/openai/responses",
        "authorization: Bearer t",
    ),
]


@pytest.fixture
def cloud(server, sdk, monkeypatch):
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("NO_GCE_CHECK", "true")
    for name in ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "OPENAI_API_KEY"):
        monkeypatch.setenv(name, "dummy-key")

    def agent_for(model, variables):
        agent = sdk(model)
        agent.env |= {name: text.format(server.url) for name, text in variables.items()}
        return agent

    return agent_for


@pytest.mark.parametrize(("model", "variables", "path", "header"), ACCOUNTS)
def test_a_task_runs_on_the_steps_own_account(
    cloud, server, model, variables, path, header
):
    server.queue(call("write", path="a", content="x"), Fail(429, retry_after=0), "Done")
    agent = cloud(model, variables)
    assert agent.ask(thinking="off").text == "Done"
    assert (agent.cwd / "a").exists() and agent.usage.input_tokens == 200
    name, start = header.split(": ")
    for seen in server.requests:
        assert seen.path == path and seen.headers[name].startswith(start)
        assert "dummy-key" not in json.dumps(seen.headers)


@pytest.mark.parametrize(
    ("model", "variables", "cause"),
    [
        (BEDROCK, AWS | AWS_KEYS | {"AWS_REGION": ""}, "set AWS_REGION"),
        (BEDROCK, AWS | AWS_KEYS | {"AWS_REGION": "a/b"}, "AWS_REGION takes letters"),
        (BEDROCK, AWS | {"AWS_PROFILE": "absent"}, "cannot sign in.*absent"),
        (BEDROCK, AWS | {"AWS_ACCESS_KEY_ID": "DUMMY"}, "set AWS_SECRET_ACCESS_KEY"),
        (BEDROCK, AWS, "cannot sign in.*credentials"),
        (
            "vertex:m",
            GOOGLE | {"GOOGLE_APPLICATION_CREDENTIALS": "absent.json"},
            "cannot sign in.*absent.json",
        ),
        ("foundry:m", FOUNDRY, "set ANTHROPIC_FOUNDRY_API_KEY"),
        ("azure:m", AZURE, "set AZURE_OPENAI_API_KEY"),
    ],
)
def test_what_a_cloud_lacks_is_named(cloud, server, model, variables, cause):
    with pytest.raises(AgentError, match=cause):
        cloud(model, variables).ask()
    assert server.requests == []


def test_a_missing_extra_is_named(cloud, monkeypatch):
    agent = cloud(BEDROCK, AWS | AWS_KEYS)
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    with pytest.raises(AgentError, match="boto3.*`bedrock` extra"):
        agent.ask()
