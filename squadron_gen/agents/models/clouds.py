"""The variables that set up Bedrock, Vertex, Foundry and Azure OpenAI.

Name the cloud's profile before the model, as in `bedrock:eu.anthropic.claude-opus-5-6`.
`squadron doctor` names the settings that are missing.

- `bedrock` needs `squadron-gen[bedrock]` and `AWS_REGION`. It logs in with
  `AWS_BEARER_TOKEN_BEDROCK`, AWS keys, `AWS_PROFILE` or the machine's role.
- `vertex` needs `squadron-gen[vertex]`, `CLOUD_ML_REGION` and
  `ANTHROPIC_VERTEX_PROJECT_ID`. It logs in with `CLOUDSDK_AUTH_ACCESS_TOKEN`,
  `GOOGLE_APPLICATION_CREDENTIALS` or Google's default login.
- `foundry` needs `ANTHROPIC_FOUNDRY_RESOURCE`. It logs in with
  `ANTHROPIC_FOUNDRY_API_KEY` or `ANTHROPIC_FOUNDRY_AUTH_TOKEN`.
- `azure` needs `AZURE_OPENAI_ENDPOINT` and `OPENAI_API_VERSION`. It logs in with
  `AZURE_OPENAI_API_KEY` or `AZURE_OPENAI_AD_TOKEN`. The model is your deployment's
  name. If that is not the model's id, say in `models.toml` what it takes.
"""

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
