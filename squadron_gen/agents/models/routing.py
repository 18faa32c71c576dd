"""Decide which adapter, model and account a step uses."""

import io
import math
import random
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import get_args

import tomlkit
from dotenv import dotenv_values
from filelock import FileLock

from squadron_gen.agents.models import catalog
from squadron_gen.agents.models.catalog import Alias
from squadron_gen.agents.models.pricing import find_price
from squadron_gen.agents.registry import check_adapter, is_built_in
from squadron_gen.common.errors import UserError, prefixed
from squadron_gen.common.files import reading, write_file
from squadron_gen.common.folders import state_dir
from squadron_gen.common.settings import get_setting, read_toml

_POOL = "pool:"
_MODEL_VARIABLES = {"claude-code": "CLAUDE_MODEL", "opencode": "OPENCODE_MODEL"}
# What OpenCode and OpenClaw call the providers whose profiles have other names.
_VENDORS = {"sdk": "anthropic", "gemini": "google", "openai-oauth": "openai"}
_HOME_PROFILES = {"anthropic": "sdk", "openai": "openai"}


@dataclass(frozen=True)
class Route:
    """Where a question goes. `model` is the real id; `payer` names the account."""

    adapter: str
    model: str | None = None
    alias: str | None = None
    profile: str | None = None
    payer: str = ""
    # The alias's own settings. A step's `thinking` comes before this one.
    thinking: str | None = None
    max_output_tokens: int | None = None
    tool_use: bool = True


def with_dotenv(env: Mapping[str, str], cwd: Path) -> dict[str, str]:
    """`env`, with the folder's `.env` file filling the gaps."""
    with reading(path := cwd / ".env"):
        content = path.read_bytes() if path.is_file() or path.is_fifo() else b""
        # A stray byte stays as it is, as in a shell. UTF-16 is known by its NULs.
        errors = "strict" if b"\0" in content else "surrogateescape"
        text = io.StringIO(content.decode("utf-8-sig", errors), newline=None)
    values = dotenv_values(stream=text, interpolate=False)
    return {name: v for name, v in values.items() if v is not None} | dict(env)


def route_spawn(
    agent: str | None,
    model: str | None,
    env: Mapping[str, str],
    cwd: Path,
    user_settings: bool = True,
) -> Route:
    """The route of a step that names its agent. With no model, a program picks."""
    adapter = agent or env.get("SQUID_AGENT") or "openclaw"
    check_adapter(adapter)
    model = model or env.get(_MODEL_VARIABLES.get(adapter, ""))
    if is_built_in(adapter) and adapter in _HOME_PROFILES:
        model = model or _default_model(cwd, user_settings)
    if model and model.startswith(_POOL):
        raise UserError(f'"{model}" chooses the agent too, so it needs a dispatch step')
    if not model or not is_built_in(adapter):
        return Route(
            adapter, model or None, payer=_payer(adapter, None, env, user_settings)
        )
    # Ids have versions or paths in them. A bare word is an alias, if only a misspelt one.
    may_be_id = adapter == "openclaw" or re.search(r"[/:.\[]|-\d", model)
    if may_be_id and not catalog.find_model(model, user_settings):
        return _as_written(adapter, model, env, user_settings)
    name, alias = catalog.known_model(model, user_settings)
    if adapter in ("opencode", "openclaw"):
        vendor = _VENDORS.get(alias.profile, alias.profile)
        alias = alias.model_copy(update={"model": f"{vendor}/{alias.model}"})
    elif not _can_reach(adapter, alias.profile, user_settings):
        if alias.model == model and not name:
            # The profile was only a guess from the id, and the step names its agent.
            return _as_written(adapter, model, env, user_settings)
        raise UserError(
            f'agent "{adapter}" cannot reach "{model}", which is a model of the '
            f'profile "{alias.profile}"; `squadron models` shows each alias\'s agent'
        )
    return _route(adapter, name, alias, env, user_settings)


def route_dispatch(model: str | None, env: Mapping[str, str], cwd: Path) -> Route:
    """The route of a step whose model decides the agent. A pool is drawn from."""
    model = model or _default_model(cwd)
    if model.startswith(_POOL):
        # A faulty member is an error every time, not only when it is drawn.
        possible_routes(model, env, cwd)
        model = draw_from_pool(model.removeprefix(_POOL))
    return _route_model(model, env, cwd)


def route_fallback(
    agent: str | None,
    model: str,
    env: Mapping[str, str],
    cwd: Path,
    user_settings: bool = True,
) -> Route:
    """Through a spawn's `agent` if that can reach the model, and else as a dispatch."""
    if agent:
        found = catalog.find_model(model, user_settings)
        takes_any = agent in ("opencode", "openclaw") or not is_built_in(agent)
        if takes_any or not found or _can_reach(agent, found[1].profile, user_settings):
            return route_spawn(agent, model, env, cwd, user_settings)
    return _route_model(model, env, cwd, user_settings)


def route_cloud(profile: str, env: Mapping[str, str]) -> Route:
    """A cloud's route with no model, since each account has its own names for them."""
    adapter = catalog.profiles()[profile].provider
    return Route(adapter, profile=profile, payer=_payer(adapter, profile, env))


def possible_routes(
    model: str | None, env: Mapping[str, str], cwd: Path, user_settings: bool = True
) -> list[Route]:
    """Every route that `route_dispatch` could give."""
    model = model or _default_model(cwd, user_settings)
    if not model.startswith(_POOL):
        return [_route_model(model, env, cwd, user_settings)]
    members = catalog.pools(user_settings)[model.removeprefix(_POOL)].models
    with prefixed(f"in {model}", UserError):
        return [_route_model(member, env, cwd, user_settings) for member in members]


def _default_model(cwd: Path, user_settings: bool = True) -> str:
    if not (model := get_setting("model.default", cwd, user_settings)):
        raise UserError(
            "no model is named; give the step or the pipeline a `model`, or set a "
            "default with `squadron config set model.default sonnet`"
        )
    return str(model)


def _route_model(
    model: str, env: Mapping[str, str], cwd: Path, user_settings: bool = True
) -> Route:
    name, alias = catalog.known_model(model, user_settings)
    profile = catalog.profiles(user_settings)[alias.profile]
    adapter = "codex" if profile.provider == "openai-oauth" else profile.provider
    if adapter == "sdk":
        adapter = str(get_setting("claude.adapter", cwd, user_settings) or "auto")
        if profile.api_key_env or profile.base_url:
            # Claude Code would pass over the profile's account and use its own.
            adapter = "anthropic"
        elif adapter == "auto":
            adapter = "anthropic" if env.get("ANTHROPIC_API_KEY") else "claude-code"
    check_adapter(adapter)
    return _route(adapter, name, alias, env, user_settings)


def _can_reach(adapter: str, profile: str, user_settings: bool = True) -> bool:
    entry = catalog.profiles(user_settings)[profile]
    provider = entry.provider
    if entry.cloud:
        # A program would pass over the cloud's account and use its own.
        return provider == adapter
    if adapter in ("anthropic", "claude-code"):
        return provider in ("sdk", "anthropic", "claude-code")
    if adapter == "codex":
        return profile == "openai" or provider in ("openai-oauth", "codex")
    return provider == adapter


def _as_written(
    adapter: str, model: str, env: Mapping[str, str], user_settings: bool = True
) -> Route:
    profile = _HOME_PROFILES.get(adapter)
    return Route(
        adapter, model, None, profile, _payer(adapter, profile, env, user_settings)
    )


def _route(
    adapter: str,
    name: str | None,
    alias: Alias,
    env: Mapping[str, str],
    user_settings: bool = True,
) -> Route:
    return Route(
        adapter,
        alias.model,
        name,
        alias.profile,
        _payer(adapter, alias.profile, env, user_settings),
        "off" if alias.effort == "none" else alias.effort,
        alias.max_output_tokens,
        alias.tool_use,
    )


def key_variable(
    adapter: str, profile: str | None, user_settings: bool = True
) -> str | None:
    """The variable that holds the key for an SDK adapter, if it needs one."""
    if adapter not in _HOME_PROFILES:
        return None
    entry = catalog.profiles(user_settings)[profile or _HOME_PROFILES[adapter]]
    if entry.api_key_env or entry.base_url or entry.cloud:
        # A vendor's usual key never goes to another host.
        return entry.api_key_env
    return f"{adapter.upper()}_API_KEY"


def _payer(
    adapter: str,
    profile: str | None,
    env: Mapping[str, str],
    user_settings: bool = True,
) -> str:
    if not is_built_in(adapter):
        return f"the account that {adapter} uses"
    if (
        adapter in _HOME_PROFILES
        and profile
        and catalog.profiles(user_settings)[profile].cloud
    ):
        return f'the cloud account of the profile "{profile}"'
    if variable := key_variable(adapter, profile, user_settings):
        return f"the API account of {variable}"
    if adapter in _HOME_PROFILES:
        return f'the server of the profile "{profile}", with no key'
    if adapter == "claude-code":
        for variable in ("ANTHROPIC_AUTH_TOKEN", "ANTHROPIC_API_KEY"):
            if env.get(variable):
                return f"the API account of {variable}"
        return "the account that Claude Code is signed in to"
    return f"the account that {adapter} is set up with"


def draw_from_pool(name: str) -> str:
    """The alias that the pool's strategy gives this time."""
    pool = catalog.pools()[name]
    match pool.strategy:
        case "random":
            return random.choice(pool.models)
        case "weighted-random":
            weights = [pool.weights.get(member, 1) for member in pool.models]
            return random.choices(pool.models, weights)[0]
        case "cheapest":
            return min(pool.models, key=_expense)
        case "round-robin":
            return pool.models[_count_draw(name) % len(pool.models)]


def _expense(name: str) -> tuple[int, float]:
    _, alias = catalog.known_model(name)
    price = find_price(alias.model, alias.profile)
    tiers = (*get_args(catalog.Tier), None)
    return tiers.index(alias.cost_tier), price.input if price else math.inf


def _count_draw(name: str) -> int:
    """How many draws came before this one, in any run on this machine."""
    path = state_dir() / "pool-draws.toml"
    with FileLock(path.with_suffix(".lock")):
        counts = read_toml(path).unwrap()
        before: int = counts.get(name, 0)
        write_file(path, tomlkit.dumps(counts | {name: before + 1}))
    return before
