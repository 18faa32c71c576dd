"""Aliases, models, profiles, pools and prices: the built-in tables under the user's."""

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
    output: _Amount
    cache_read: _Amount | None = None
    cache_write: _Amount | None = None


class LongRates(Rates):
    """The rates for a whole call that reads more than `over` tokens."""

    over: int


class Price(Rates):
    """What a model costs."""

    long: LongRates | None = None


class ModelSpec(_Entry):
    """What a model takes. None is unknown, and the request then goes as it was asked."""

    api: Literal["chat", "responses", "responses-to-reason"] | None = None
    efforts: tuple[Level, ...] | None = None
    thinking: Literal["adaptive", "budget"] | None = None
    context_window: _Count | None = None
    output_limit: _Count | None = None
    output_parameter: Literal["max_tokens", "max_completion_tokens"] | None = None
    structured_output: Literal["always", "without-tools", "never"] | None = None
    cache_control: bool | None = None
    truncates_input: bool | None = None
    wants_reasoning: bool | None = None


class Alias(ModelSpec):
    """A short name for a model under a profile."""

    profile: _Name
    model: _Name
    effort: Effort | None = None
    max_output_tokens: _Count | None = None
    tool_use: bool = True
    cost_tier: Tier | None = None
    pricing: Price | None = None
    # The id that the alias stood for until its vendor withdrew it.
    retired: str | None = None
    private: bool | None = None
    notes: str = ""


class Profile(_Entry):
    """An account at a provider, which is Squadron's name for one or an adapter's."""

    provider: _Name
    cloud: Cloud | None = None
    base_url: Annotated[str, Field(pattern=r"^https?://")] | None = None
    base_url_env: str | None = None
    api_key_env: str | None = None
    default_headers: dict[str, str] = {}
    auth_type: Literal["api_key", "session", "oauth"] = "api_key"
    description: str = ""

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
    """Aliases to draw from, and the way to draw."""

    models: Annotated[list[str], Field(min_length=1)]
    strategy: Literal["random", "weighted-random", "cheapest", "round-robin"]
    weights: dict[str, _Amount] = {}
    description: str = ""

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


def prices() -> Table[Price]:
    return _load("models.toml", "prices", Price, "price")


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
