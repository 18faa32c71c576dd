"""Choose the variables that an agent's commands, and its adapter, are given.

An agent does not inherit your whole environment, or all of `.env`. The same holds for a
review's agent and for tools. It gets the basic variables, and what the pipeline
declares: `secrets`, `deploy.secrets`, and the `env` of the pipeline, a container or the
step. The sandbox gets fewer, and no secret.

The provider's settings go to the adapter or its program. Our shell tool never gets the
key that its agent pays with, even if the pipeline declares it. Under `full`, a
program's own shell may inherit the program's key.

- A program also gets the variables that are named in your own settings for it, such as
  Codex's `env_key` or OpenCode's `{env:NAME}`.
- OpenCode and OpenClaw get the variables of the vendor in the step's model, such as
  `GROQ_*` for `groq/...`. With no model, they get those of the usual vendors.
- On a worker, the variables of `jobVariables.env` are in the process's environment, so
  an agent does not inherit them either. Pass them on with `env`.
"""

import re
from collections.abc import Iterable, Mapping

from squadron_gen.agents.models import catalog, clouds
from squadron_gen.agents.models.program_settings import (
    claude_code_login,
    variables_in_settings,
)
from squadron_gen.agents.models.routing import Route, key_variable
from squadron_gen.agents.registry import is_built_in
from squadron_gen.common import descendants
from squadron_gen.common.values import map_at

_SYSTEM = (
    *("PATH", "HOME", "USER", "LOGNAME", "SHELL", "TMPDIR", "TMP", "TEMP", "TZ", "CI"),
    *("LANG", "LANGUAGE", "LC_[A-Z]+", "TERM", "NO_COLOR", "DO_NOT_TRACK"),
    *("XDG_(CONFIG|DATA|CACHE|STATE)_HOME", "__CF_USER_TEXT_ENCODING"),
    *("GIT_(AUTHOR|COMMITTER)_(NAME|EMAIL)", "GIT_CONFIG_(GLOBAL|SYSTEM|NOSYSTEM)"),
    descendants.MARKS,
)
# These say where a service is, such as the keyring, and hold no key themselves.
_SERVICES = (
    *("SSH_AUTH_SOCK", "GIT_SSH_COMMAND", "DOCKER_HOST"),
    *("DBUS_SESSION_BUS_ADDRESS", "XDG_RUNTIME_DIR"),
)
_NETWORK = (
    *("(HTTPS?|ALL|NO)_PROXY", "SSL_CERT_(FILE|DIR)", "NODE_EXTRA_CA_CERTS"),
    *("(REQUESTS|CURL)_CA_BUNDLE", "GIT_SSL_CAINFO"),
)
# Where compilers and package managers are, and where they fetch from.
_TOOLCHAINS = (
    *("VIRTUAL_ENV", "CONDA_(PREFIX|DEFAULT_ENV)", "PYENV_(ROOT|VERSION)"),
    *("PYTHONPATH", "(PIP|UV)_(CACHE_DIR|CONFIG_FILE|CONSTRAINT|FIND_LINKS|CERT)"),
    *("(PIP|UV)_(EXTRA_|DEFAULT_|NO_)?INDEX(_URL)?", "UV_(PYTHON|PROJECT_ENVIRONMENT)"),
    *("NODE_PATH", "(NVM|ASDF|ASDF_DATA|MISE_DATA|SDKMAN|DEVELOPER)_DIR"),
    *("NPM_CONFIG_(REGISTRY|PREFIX|CACHE|OFFLINE|CAFILE)", "GEM_PATH", "DOTNET_ROOT"),
    "(JAVA|MAVEN|GRADLE|GRADLE_USER|ANDROID|CARGO|RUSTUP|GEM|PNPM|VOLTA)_HOME",
    *("GO(PATH|ROOT|BIN|CACHE|MODCACHE|PROXY|PRIVATE|FLAGS)", "CARGO_TARGET_DIR"),
    *("CC", "CXX", "(C|CXX|CPP|LD)FLAGS", "PKG_CONFIG_PATH", "SDKROOT"),
    "(LD|DYLD)_LIBRARY_PATH",
)
BASIC_VARIABLES = (*_SYSTEM, *_SERVICES, *_NETWORK, *_TOOLCHAINS)

_AWS = ("AWS_.*",)
_GOOGLE_CLOUD = (
    *("GOOGLE_(APPLICATION_CREDENTIALS|CLOUD_.*|VERTEX_.*)", "GCLOUD_PROJECT"),
    *("CLOUDSDK_.*", "CLOUD_ML_REGION", "VERTEX_.*"),
)
_AZURE = ("AZURE_(OPENAI_.*|API_KEY|RESOURCE_NAME)", "OPENAI_API_VERSION")
_CLOUDS = {
    "bedrock": _AWS,
    "vertex": (*_GOOGLE_CLOUD, "ANTHROPIC_VERTEX_.*"),
    "foundry": ("ANTHROPIC_FOUNDRY_.*",),
    "azure": _AZURE,
}
PROGRAM_VARIABLES = {
    "claude-code": (
        *("ANTHROPIC_.*", "CLAUDE_.*", "MCP_(TOOL_)?TIMEOUT", "API_TIMEOUT_MS"),
        *("MAX_(THINKING|MCP_OUTPUT)_TOKENS", "BASH_(DEFAULT|MAX)_.*"),
        *("DISABLE_(AUTOUPDATER|TELEMETRY|ERROR_REPORTING|PROMPT_CACHING.*)",),
        *("USE_BUILTIN_RIPGREP", "OTEL_.*"),
    ),
    "codex": ("CODEX_.*", "OPENAI_.*"),
    "opencode": ("OPENCODE_.*",),
    "openclaw": ("OPENCLAW_.*", "CLAWD_.*"),
}
CLAUDE_CODE_CLOUDS = {
    "CLAUDE_CODE_USE_BEDROCK": _AWS,
    "CLAUDE_CODE_USE_VERTEX": _GOOGLE_CLOUD,
    "CLAUDE_CODE_USE_FOUNDRY": ("AZURE_(CLIENT|TENANT)_.*",),
}
# OpenCode's and OpenClaw's providers whose variables do not start with their names.
_VENDORS = {
    "amazon-bedrock": _AWS,
    "azure": _AZURE,
    "google": ("GEMINI_.*", "GOOGLE_(GENERATIVE_AI_)?API_KEY"),
    "google-vertex": _GOOGLE_CLOUD,
    "google-vertex-anthropic": _GOOGLE_CLOUD,
    "github-copilot": ("(COPILOT_GITHUB|GITHUB|GH)_TOKEN",),
    "huggingface": ("HF_TOKEN", "HUGGINGFACE_.*"),
    "moonshotai": ("MOONSHOT_.*",),
    "togetherai": ("TOGETHER_.*",),
    "fireworks-ai": ("FIREWORKS_.*",),
    "vercel": ("AI_GATEWAY_API_KEY",),
}
# Those among which the two choose by themselves, if a step names no model.
USUAL_VENDORS = (
    *("anthropic", "openai", "google", "openrouter"),
    *("xai", "groq", "mistral", "deepseek"),
)


def _any_of(patterns: Iterable[str]) -> re.Pattern[str]:
    return re.compile("|".join(patterns), re.IGNORECASE)


_BASICS = _any_of(BASIC_VARIABLES)


def basics(env: Mapping[str, str]) -> dict[str, str]:
    """What any command needs in order to work as it does in the user's own shell."""
    return {name: value for name, value in env.items() if _BASICS.fullmatch(name)}


def provider_variables(route: Route, env: Mapping[str, str]) -> dict[str, str]:
    """The variables of `env` that the route's adapter reaches its provider with."""
    wanted = _any_of([*_NETWORK, *_patterns(route, env)])
    return {name: value for name, value in env.items() if wanted.fullmatch(name)}


def without_provider_keys(
    env: Mapping[str, str], routes: Iterable[Route]
) -> dict[str, str]:
    """A pipeline may declare the key that its agent pays with. Commands do not get it."""
    keys = {name for route in routes for name in _key_variables(route)}
    return {name: value for name, value in env.items() if name not in keys}


def _key_variables(route: Route) -> list[str]:
    names = [key_variable(route.adapter, route.profile)]
    if route.profile and catalog.profiles()[route.profile].cloud:
        names += [clouds.AWS_TOKEN, clouds.FOUNDRY_TOKEN, clouds.AZURE_TOKEN]
    return [name for name in names if name]


def _patterns(route: Route, env: Mapping[str, str]) -> list[str]:
    adapter = route.adapter
    if not is_built_in(adapter):
        return [_prefixed(adapter), *_profile_patterns(route)]
    if adapter not in PROGRAM_VARIABLES:
        return ["ANTHROPIC_BASE_URL", *_profile_patterns(route)]
    patterns = [*PROGRAM_VARIABLES[adapter]]
    patterns += map(re.escape, variables_in_settings(adapter, env))
    if adapter == "claude-code":
        switches = {**env, **map_at(claude_code_login(env), "env")}
        for switch, cloud in CLAUDE_CODE_CLOUDS.items():
            patterns += cloud if switches.get(switch) else ()
    elif adapter in ("opencode", "openclaw"):
        vendor, slash, _ = (route.model or "").partition("/")
        for name in [vendor] if slash else USUAL_VENDORS:
            patterns += _VENDORS.get(name, [_prefixed(name)])
    return patterns


def _profile_patterns(route: Route) -> list[str]:
    names: list[str | None] = [*_key_variables(route)]
    cloud: tuple[str, ...] = ()
    if route.profile:
        profile = catalog.profiles()[route.profile]
        names += [profile.api_key_env, profile.base_url_env]
        cloud = _CLOUDS.get(profile.cloud or "", ())
    return [*(re.escape(name) for name in names if name), *cloud]


def _prefixed(name: str) -> str:
    return re.sub(r"\W", "_", name) + "_.*"
