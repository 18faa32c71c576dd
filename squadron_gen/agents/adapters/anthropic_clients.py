"""Make the SDK's client for a profile: Anthropic's own, or a cloud's."""

from collections.abc import Mapping
from typing import Any, TypeAlias

import anthropic

from squadron_gen.agents.adapters.model_api import SdkOptions, client_options
from squadron_gen.agents.models import clouds
from squadron_gen.agents.models.catalog import Profile
from squadron_gen.agents.models.routing import key_variable
from squadron_gen.agents.protocol import Request

Client: TypeAlias = (
    anthropic.AsyncAnthropic
    | anthropic.AsyncAnthropicBedrock
    | anthropic.AsyncAnthropicVertex
)

_HOST = "https://api.anthropic.com"
_GOOGLE_SCOPES = ["https://www.googleapis.com/auth/cloud-platform"]


def make_client(profile: Profile, request: Request) -> Client:
    """Settings come from the step's environment. The SDK would read the process's."""
    env = request.adapter_env
    url = profile.url(env)
    if not profile.cloud:
        url = url or env.get("ANTHROPIC_BASE_URL") or _HOST
    key = env.get(key_variable("anthropic", request.profile) or "", "").strip()
    shared = client_options(request, anthropic.DefaultAsyncHttpxClient, url)
    shared["default_headers"] = profile.default_headers
    match profile.cloud:
        case "bedrock":
            region = clouds.host_label(clouds.AWS_REGION, env)
            return anthropic.AsyncAnthropicBedrock(
                aws_region=region, base_url=url, **_aws_login(key, env), **shared
            )
        case "vertex":
            return anthropic.AsyncAnthropicVertex(
                region=clouds.host_label(clouds.VERTEX_REGION, env),
                project_id=clouds.first_set(clouds.VERTEX_PROJECT, env),
                base_url=url,
                **_google_login(key, env),
                **shared,
            )
        case "foundry":
            if not url:
                resource = clouds.host_label(clouds.FOUNDRY_RESOURCE, env)
                url = f"https://{resource}.services.ai.azure.com/anthropic/"
            token = clouds.first_set([clouds.FOUNDRY_TOKEN], env)
            return anthropic.AsyncAnthropicFoundry(
                base_url=url,
                api_key=key or None,
                azure_ad_token_provider=None if key else lambda: token,
                **shared,
            )
    return anthropic.AsyncAnthropic(
        # With no key at all, the SDK would look for one in this process.
        api_key=key or "none",
        base_url=url,
        **shared,
    )


def _aws_login(key: str, env: Mapping[str, str]) -> SdkOptions:
    if token := key or clouds.first_set([clouds.AWS_TOKEN], env):
        return {"api_key": token}
    if not env.get("AWS_ACCESS_KEY_ID"):
        return {"aws_profile": env.get("AWS_PROFILE") or None}
    return {
        "aws_access_key": env["AWS_ACCESS_KEY_ID"],
        "aws_secret_key": env.get("AWS_SECRET_ACCESS_KEY"),
        "aws_session_token": env.get("AWS_SESSION_TOKEN"),
    }


def _google_login(key: str, env: Mapping[str, str]) -> SdkOptions:
    if token := key or clouds.first_set([clouds.GOOGLE_TOKEN], env):
        return {"access_token": token}
    if not (path := env.get(clouds.GOOGLE_FILE)):
        return {}
    import google.auth  # An extra.

    load: Any = google.auth.load_credentials_from_file
    return {"credentials": load(path, scopes=_GOOGLE_SCOPES)[0]}
