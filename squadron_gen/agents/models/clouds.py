"""The variables that set up Bedrock, Vertex, Foundry and Azure OpenAI."""

import re
from collections.abc import Mapping, Sequence

from squadron_gen.agents.protocol import AgentError

AWS_REGION = ("AWS_REGION", "AWS_DEFAULT_REGION")
AWS_TOKEN = "AWS_BEARER_TOKEN_BEDROCK"
VERTEX_REGION = ("CLOUD_ML_REGION",)
VERTEX_PROJECT = ("ANTHROPIC_VERTEX_PROJECT_ID", "GOOGLE_CLOUD_PROJECT")
GOOGLE_TOKEN = "CLOUDSDK_AUTH_ACCESS_TOKEN"
GOOGLE_FILE = "GOOGLE_APPLICATION_CREDENTIALS"
FOUNDRY_RESOURCE = ("ANTHROPIC_FOUNDRY_RESOURCE",)
FOUNDRY_TOKEN = "ANTHROPIC_FOUNDRY_AUTH_TOKEN"
AZURE_TOKEN = "AZURE_OPENAI_AD_TOKEN"
AZURE_VERSION = "OPENAI_API_VERSION"


def first_set(names: Sequence[str], env: Mapping[str, str]) -> str:
    return next(filter(None, map(env.get, names)), "").strip()


def host_label(names: Sequence[str], env: Mapping[str, str]) -> str:
    """A region or a resource, which an SDK makes part of the host's name."""
    if not re.fullmatch(r"[A-Za-z0-9-]+", value := first_set(names, env)):
        raise AgentError(f'{names[0]} takes letters, digits and "-", not "{value}"')
    return value
