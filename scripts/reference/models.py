"""The page about models: the built-in catalog, and the keys of the user's own files."""

from collections.abc import Iterator
from typing import Literal, get_args, get_origin

from pydantic import BaseModel
from reference_docstrings import described, field_docstrings, listed, rules
from reference_markdown import prose, table

from squadron_gen.agents.models import catalog, clouds
from squadron_gen.agents.models.routing import key_variable


def choices(annotation: object) -> Iterator[str]:
    if get_origin(annotation) is Literal:
        yield from get_args(annotation)
    else:
        for inner in get_args(annotation):
            yield from choices(inner)


def keys(*kinds: type[BaseModel]) -> str:
    rows = []
    for kind in kinds:
        for name, meaning in field_docstrings(kind).items():
            field = kind.model_fields[name]
            key = f"`{name}`" + " (required)" * field.is_required()
            if words := listed(choices(field.annotation)):
                meaning += f" The choices are {words}."
            rows.append([key, prose(meaning)])
    return table(["Key", "Meaning"], rows)


def aliases() -> str:
    prices = catalog.prices(user_settings=False).entries
    rows = []
    for name, alias in catalog.aliases(user_settings=False).entries.items():
        model = f"`{alias.model}`"
        if alias.retired:
            model += f", in place of the withdrawn `{alias.retired}`"
        price = prices.get(alias.model)
        cost = f"{price.input:g}, {price.output:g}" if price else "Unpriced"
        rows.append([f"`{name}`", f"`{alias.profile}`", model, cost])
    return table(["Alias", "Profile", "Model", "Price in, out"], rows)


def profiles() -> str:
    rows = []
    for name, profile in catalog.profiles(user_settings=False).entries.items():
        key = key_variable(profile.provider, name, user_settings=False)
        cells = (profile.provider, profile.base_url, profile.base_url_env, key)
        rows.append([f"`{name}`", *(f"`{cell}`" if cell else "" for cell in cells)])
    return table(["Profile", "Provider", "Address", "Address changed by", "Key"], rows)


def pools() -> str:
    rows = [
        [f"`{name}`", pool.description, f"`{pool.strategy}`", listed(pool.models)]
        for name, pool in catalog.pools(user_settings=False).entries.items()
    ]
    return table(["Pool", "For", "Strategy", "Members"], rows)


def pages() -> dict[str, list[str]]:
    blocks = [
        "# Models",
        (
            "A step's [`model`](pipeline-agents.md#spawn-model) names one of these."
            " `squadron models` lists the aliases and pools, with prices and missing keys,"
            " and `--json` prints the same as data."
        ),
        *rules(catalog),
        "## Aliases",
        *described(catalog.Alias),
        keys(catalog.Alias),
        "These are built in. Prices are US dollars per million tokens.",
        aliases(),
        "## Prices",
        *described(catalog.Price),
        keys(catalog.Rates, catalog.Price),
        "## What a model takes",
        *described(catalog.ModelSpec),
        keys(catalog.ModelSpec),
        (
            "[`models.toml`](../../squadron_gen/agents/models/models.toml) has the"
            " built-in entries."
        ),
        "## Profiles",
        *described(catalog.Profile),
        keys(catalog.Profile),
        (
            "These are built in. `sdk` uses `ANTHROPIC_API_KEY` or Claude Code's login,"
            " and `ANTHROPIC_BASE_URL` changes its address. `local` needs no key."
        ),
        profiles(),
        "## Clouds",
        *rules(clouds),
        "## Pools",
        *described(catalog.Pool),
        keys(catalog.Pool),
        pools(),
    ]
    return {"models": blocks}
