"""Aliases, models, profiles, pools and prices: the built-in tables under the user's.

`models.toml`, `providers.toml` and `pools.toml` in `~/.config/squadron/` add to the
built-in entries. An entry with a built-in name replaces it whole. A faulty entry is an
error for the steps that use it, and `squadron models` warns of it.
"""

import re
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from typing import Annotated, Generic, Literal, Self, TypeVar, get_args

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from squadron_gen.common.errors import UserError, closest, suggest
from squadron_gen.common.folders import config_dir
from squadron_gen.common.settings import read_toml
from squadron_gen.common.values import Json

Tier = Literal["free", "cheap", "moderate", "expensive", "subscription"]
Effort = Literal["none", "low", "medium", "high", "xhigh"]
_Amount = Annotated[float, Field(ge=0, allow_inf_nan=False)]
Level = Literal["none", "minimal", "low", "medium", "high", "xhigh", "max"]
Cloud = Literal["bedrock", "vertex", "foundry", "azure"]
_Count = Annotated[int, Field(gt=0)]
_Name = Annotated[str, Field(min_length=1)]
_RAW_IDS = {
    "sdk": re.compile(r"claude-"),
    "openai": re.compile(r"gpt-|o\d"),
    "gemini": re.compile(r"gemini-\d"),
}


class _Entry(BaseModel):
    # A misspelt `base_url` must not send a key to the default host.
    model_config = ConfigDict(frozen=True, extra="forbid")


class Rates(_Entry):
    """US dollars per million tokens. Cached input with no rate costs as input does."""

    input: _Amount
    """The rate for input that is not cached."""
    output: _Amount
    """The rate for output."""
    cache_read: _Amount | None = None
    """The rate for input that is read from the cache. The default is `input`."""
    cache_write: _Amount | None = None
    """The rate for input that is written to the cache. The default is `input`."""


class LongRates(Rates):
    """The rates for a whole call that reads more than `over` tokens."""

    over: int


class Price(Rates):
    """What a model costs, in US dollars per million tokens.

        # models.toml
        [prices."vendor/model-id"]
        input = 1.00
        output = 5.00
        cache_read = 0.10
        long = { over = 200000, input = 2.00, output = 7.50 }

    If the agent program or OpenRouter reports a cost, that is used in place of these
    prices. The built-in prices are the ones that Claude Code 2.1.358 and OpenCode
    1.19.5 use. A model with no price is reported as unpriced. Under a subscription, a
    cost is what the API would have charged.
    """

    long: LongRates | None = None
    """Other rates, for a whole call that reads more than their `over` tokens."""


class ModelSpec(_Entry):
    """A model's limits, and the form of request that it needs.

        # models.toml
        [models."local:qwen3*"]
        context_window = 32768
        efforts = ["none", "high"]

    The name of each table is a pattern for `ID` or `PROFILE:ID`. Your keys override the
    built-in ones, and the same keys on an alias override both. `squadron models --json`
    shows the result as `takes`. Where a key is not set, the request is sent unchanged.
    """

    api: Literal["chat", "responses", "responses-to-reason"] | None = None
    """Which of OpenAI's APIs it needs. `responses-to-reason` uses Responses only when
    thinking is on. Nothing is stored at OpenAI."""
    efforts: tuple[Level, ...] | None = None
    """The levels of thinking that it has. Any other becomes the nearest."""
    thinking: Literal["adaptive", "budget"] | None = None
    """How Claude is asked to think. Models before 4.6 take `budget`."""
    context_window: _Count | None = None
    """Its context window, in tokens."""
    output_limit: _Count | None = None
    """Its longest reply, in tokens."""
    output_parameter: Literal["max_tokens", "max_completion_tokens"] | None = None
    """The name under which its server reads the limit on a reply."""
    structured_output: Literal["always", "without-tools", "never"] | None = None
    """When it enforces a schema."""
    cache_control: bool | None = None
    """Set it to `true` for Claude behind OpenRouter."""
    truncates_input: bool | None = None
    """Set it to `true` for a server that may be Ollama."""
    wants_reasoning: bool | None = None
    """Set it to `true` for a server that wants `reasoning_content` beside each tool
    call, as DeepSeek does."""


class Alias(ModelSpec):
    """A short name for a model under a profile.

        # models.toml
        [aliases.coder]
        profile = "local"
        model = "qwen3-coder"
        pricing = { input = 0, output = 0 }

    An alias may also have the keys that say what a model takes.
    """

    profile: _Name
    """The profile that serves the model."""
    model: _Name
    """The model's id there."""
    effort: Effort | None = None
    """How much the model thinks, unless a step has `thinking`."""
    max_output_tokens: _Count | None = None
    """For the SDK adapters: the longest reply to ask for."""
    tool_use: bool = True
    """For the SDK adapters: set it to `false` if the model cannot call tools."""
    cost_tier: Tier | None = None
    """Its rank in a pool that draws the cheapest model."""
    pricing: Price | None = None
    """Its price, with the keys of a table under `prices`."""
    retired: str | None = None
    """The id that the alias stood for until its vendor withdrew it. Such an alias
    points to a successor, and warns when it is used."""
    private: bool | None = None
    """Accepted, with no effect."""
    notes: str = ""
    """Any text of your own."""


class Profile(_Entry):
    """A profile says where a model is served, and which key to send there.

        # providers.toml
        [profiles.lab]
        provider = "openai"
        base_url = "https://models.example.com/v1"
        api_key_env = "LAB_KEY"
        default_headers = { X-Team = "blue" }

    A key goes only to its own profile's address, and redirects are not followed. A
    profile with a `base_url` and no `api_key_env` sends no key of yours.
    """

    provider: _Name
    """The name of any adapter, or `sdk` for Claude through its API or Claude Code, or
    `openai-oauth` for Codex and its login."""
    cloud: Cloud | None = None
    """The cloud that serves the model."""
    base_url: Annotated[str, Field(pattern=r"^https?://")] | None = None
    """The server's address."""
    base_url_env: str | None = None
    """A variable that changes the address."""
    api_key_env: str | None = None
    """The variable that holds the key."""
    default_headers: dict[str, str] = {}
    """HTTP headers for each request."""
    auth_type: Literal["api_key", "session", "oauth"] = "api_key"
    """Accepted, with no effect."""
    description: str = ""
    """Any text of your own."""

    @model_validator(mode="after")
    def _cloud_fits(self) -> Self:
        wanted = "openai" if self.cloud == "azure" else "anthropic"
        if self.cloud and self.provider != wanted:
            raise ValueError(f'the provider of {self.cloud} is "{wanted}"')
        return self

    def url(self, env: Mapping[str, str]) -> str | None:
        """The address that replaces the provider's own, if any."""
        return env.get(self.base_url_env or "") or self.base_url


class Pool(_Entry):
    """A pool is a list of models to draw from.

        # pools.toml
        [pools.judges]
        models = ["opus", "gpt54"]
        strategy = "weighted-random"
        weights = { opus = 3 }

    A `dispatch` with `model: pool:judges` draws one of these.
    """

    models: Annotated[list[str], Field(min_length=1)]
    """Its members, each in any form that `model` takes, except another pool."""
    strategy: Literal["random", "weighted-random", "cheapest", "round-robin"]
    """`random` draws any member, and `weighted-random` draws in proportion to
    `weights`. `round-robin` draws each in turn, across all runs on this machine.
    `cheapest` goes by `cost_tier`, with members that have none last, and then by input
    price."""
    weights: dict[str, _Amount] = {}
    """A weight for each member. The default is 1."""
    description: str = ""
    """Any text of your own."""

    @model_validator(mode="after")
    def _weights_fit(self) -> Self:
        if strangers := self.weights.keys() - set(self.models):
            raise ValueError(f"{min(strangers)} has a weight but is not a member")
        if not any(self.weights.get(name, 1) for name in self.models):
            raise ValueError("every weight is zero")
        return self


E = TypeVar("E", bound=_Entry)


@dataclass(frozen=True)
class Table(Generic[E]):
    """Entries by name. A faulty one is an error only for those who ask for it."""

    noun: str
    entries: dict[str, E]
    faults: dict[str, str]
    from_user: frozenset[str]

    def __contains__(self, name: str) -> bool:
        return name in self.entries or name in self.faults

    def __getitem__(self, name: str) -> E:
        if name in self.entries:
            return self.entries[name]
        raise UserError(self.faults.get(name) or self.missing(name))

    def missing(self, name: str) -> str:
        """The message for a name that is not here."""
        match = closest(name, self.entries)
        hint = f'did you mean "{match}"? Or ' if match else ""
        choices = ", ".join(self.entries)
        return f'no {self.noun} is called "{name}"; {hint}choose from: {choices}'


def aliases(user_settings: bool = True) -> Table[Alias]:
    return _load("models.toml", "aliases", Alias, "model alias", user_settings)


def prices(user_settings: bool = True) -> Table[Price]:
    return _load("models.toml", "prices", Price, "price", user_settings)


def model_specs() -> Table[ModelSpec]:
    """By pattern, with the user's in place of any built-in one of the same name."""
    return _load("models.toml", "models", ModelSpec, "model")


def built_in_model_specs() -> dict[str, ModelSpec]:
    listed = _built_in("models.toml")["models"]
    return {name: ModelSpec.model_validate(each) for name, each in listed.items()}


def profiles(user_settings: bool = True) -> Table[Profile]:
    return _load("providers.toml", "profiles", Profile, "profile", user_settings)


def pools(user_settings: bool = True) -> Table[Pool]:
    return _load("pools.toml", "pools", Pool, "pool", user_settings)


def find_model(
    model: str, user_settings: bool = True
) -> tuple[str | None, Alias] | None:
    """What `model` stands for, and its name if it is an alias."""
    known = aliases(user_settings)
    if model in known:
        return model, known[model]
    base, _, effort = model.rpartition("-")
    if base in known and effort in get_args(Effort):
        return model, known[base].model_copy(update={"effort": effort})
    profile, _, raw = model.partition(":")
    if raw and profile in profiles(user_settings):
        return None, Alias(profile=profile, model=raw)
    for profile, pattern in _RAW_IDS.items():
        if pattern.match(model):
            return None, Alias(profile=profile, model=model)
    return None


def known_model(model: str, user_settings: bool = True) -> tuple[str | None, Alias]:
    if found := find_model(model, user_settings):
        return found
    raise UserError(
        f"{aliases(user_settings).missing(model)}. Write any other model as PROFILE:ID"
    )


@cache
def _built_in(file: str) -> dict[str, dict[str, Json]]:
    return tomllib.loads((files(__package__) / file).read_text("utf-8"))


def _load(
    file: str, section: str, kind: type[E], noun: str, user_settings: bool = True
) -> Table[E]:
    built_in = _built_in(file)
    path = config_dir() / file
    document = read_toml(path).unwrap() if user_settings else {}
    if unknown := sorted(document.keys() - built_in.keys()):
        hint = suggest(unknown[0], built_in)
        raise UserError(f'{path}: no table is called "{unknown[0]}"; {hint}')
    if not isinstance(own := document.get(section, {}), dict):
        raise UserError(f"{path}: write each {noun} as a table, [{section}.NAME]")
    table: Table[E] = Table(noun, {}, {}, frozenset(own))
    for name, fields in (built_in[section] | own).items():
        try:
            table.entries[name] = kind.model_validate(fields)
        except ValidationError as error:
            reasons = "; ".join(
                ": ".join([*map(str, each["loc"]), each["msg"]])
                for each in error.errors()
            )
            table.faults[name] = f'{path}: {noun} "{name}" is faulty: {reasons}'
    return table
