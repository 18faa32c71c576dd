"""Find what a model takes, and fit a request's effort and reply length to it."""

from dataclasses import replace
from fnmatch import fnmatchcase
from typing import get_args

from squadron_gen.agents.models import catalog
from squadron_gen.agents.models.catalog import Level, ModelSpec
from squadron_gen.agents.protocol import Request
from squadron_gen.common.values import Json

_LEVELS: tuple[str, ...] = get_args(Level)


def spec_of(request: Request) -> ModelSpec:
    return find_spec(request.model or "", request.profile, request.alias)


def find_spec(model: str, profile: str | None, alias: str | None = None) -> ModelSpec:
    """The built-in entries that match, under the user's, under the alias's own keys."""
    names = [model, f"{profile}:{model}"]
    if profile and catalog.profiles()[profile].cloud == "azure":
        names.append(f"openai:{model}")

    def matches(pattern: str) -> bool:
        return any(fnmatchcase(name, pattern) for name in names)

    built_in, table = catalog.built_in_model_specs(), catalog.model_specs()
    layers = [built_in[pattern] for pattern in filter(matches, built_in)]
    # The more that a pattern spells out, the later it comes.
    own = sorted(filter(matches, table.from_user), key=lambda each: (len(each), each))
    layers += [table[pattern] for pattern in own]
    layers += [catalog.known_model(alias)[1]] if alias else []
    keys = set(ModelSpec.model_fields)
    merged: dict[str, Json] = {}
    for layer in layers:
        merged |= layer.model_dump(include=keys, exclude_none=True)
    return ModelSpec.model_validate(merged)


def fit_to_model(request: Request) -> Request:
    """The request within its model's limits, with a warning for each change."""
    spec, model = spec_of(request), request.model
    asked = (request.thinking or "").replace("off", "none")
    if asked in _LEVELS and spec.efforts is not None and asked not in spec.efforts:
        level = _nearest(asked, spec.efforts)
        instead = f'it gets "{level}"' if level else "none is sent"
        request.warn(
            f'{model} has no thinking level "{request.thinking}", so {instead}'
        )
        request = replace(request, thinking=level)
    if (limit := spec.output_limit) and (request.max_output_tokens or 0) > limit:
        request.warn(
            f"max_output_tokens is cut to {limit}, the most that {model} takes"
        )
        request = replace(request, max_output_tokens=limit)
    return request


def _nearest(asked: str, efforts: tuple[str, ...]) -> str | None:
    """Of two that are as near, the cheaper. Thinking is never turned off unasked."""
    place = _LEVELS.index(asked)
    choices = [level for level in _LEVELS[1:] if level in efforts]
    return min(choices, key=lambda each: abs(_LEVELS.index(each) - place), default=None)
