"""What Bedrock, Vertex, Foundry and Azure OpenAI need, and the variables that hold it."""

import importlib.util
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from squadron_gen.agents.models.catalog import Profile
from squadron_gen.agents.models.requirement import Requirement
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

_AWS_SOURCES = (AWS_TOKEN, "AWS_ACCESS_KEY_ID", "AWS_PROFILE")
_GCLOUD_LOGIN = ".config/gcloud/application_default_credentials.json"


def cloud_needs(
    profile: Profile, env: Mapping[str, str], cwd: Path
) -> list[Requirement]:
    """A machine's own role cannot be seen from here, so its lack stops no run."""

    def setting(*names: str | None, noun: str = "the setting") -> Requirement:
        return Requirement.variable(noun, [*filter(None, names)], env, cwd)

    def login(what: str, names: Sequence[str], file: str) -> Requirement:
        present = any(map(env.get, names)) or (Path.home() / file).exists()
        remedy = f"set {' or '.join(names)}, sign in, or give this machine a role"
        return Requirement(what, present, remedy, is_certain=False)

    has_address = bool(profile.url(env))
    if profile.cloud == "bedrock":
        secret = setting("AWS_SECRET_ACCESS_KEY", noun="the key")
        return [
            _package("boto3", "boto3", "bedrock"),
            setting(*AWS_REGION),
            login("a login to AWS", _AWS_SOURCES, ".aws"),
            *([secret] if env.get("AWS_ACCESS_KEY_ID") else []),
        ]
    if profile.cloud == "vertex":
        return [
            _package("google-auth", "google.auth", "vertex"),
            setting(*VERTEX_REGION),
            setting(*VERTEX_PROJECT),
            login("a login to Google", (GOOGLE_FILE, GOOGLE_TOKEN), _GCLOUD_LOGIN),
        ]
    if profile.cloud == "foundry":
        key = setting(profile.api_key_env, FOUNDRY_TOKEN, noun="the key")
        return [key] if has_address else [setting(*FOUNDRY_RESOURCE), key]
    found = [
        setting(AZURE_VERSION),
        setting(profile.api_key_env, AZURE_TOKEN, noun="the key"),
    ]
    if profile.base_url:
        return found
    if not profile.base_url_env:
        return [Requirement("an address", False, "give the profile a base_url"), *found]
    return [setting(profile.base_url_env), *found]


def first_set(names: Sequence[str], env: Mapping[str, str]) -> str:
    return next(filter(None, map(env.get, names)), "").strip()


def host_label(names: Sequence[str], env: Mapping[str, str]) -> str:
    """A region or a resource, which an SDK makes part of the host's name."""
    if not re.fullmatch(r"[A-Za-z0-9-]+", value := first_set(names, env)):
        raise AgentError(f'{names[0]} takes letters, digits and "-", not "{value}"')
    return value


def _package(name: str, module: str, extra: str) -> Requirement:
    top = module.partition(".")[0]
    present = all(map(importlib.util.find_spec, (top, module)))
    remedy = f"install it, or squadron-gen with its `{extra}` extra"
    return Requirement(f"the package {name}", present, remedy)
