"""`squadron models`: list the model aliases and pools."""

import json
import os
from collections.abc import Mapping
from pathlib import Path

import click
from rich.console import Console
from rich.table import Table

from squadron_gen.agents.models import catalog
from squadron_gen.agents.models.pricing import find_price
from squadron_gen.agents.models.requirements import requirements_of
from squadron_gen.agents.models.routing import route_dispatch, with_dotenv
from squadron_gen.agents.models.specs import find_spec
from squadron_gen.common.errors import UserError
from squadron_gen.common.settings import load_settings
from squadron_gen.common.values import JsonMap, as_list, as_map


@click.command("models")
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
def command(as_json: bool) -> None:
    """List model aliases and pools, with their prices and what they lack."""
    cwd = Path.cwd()
    env = with_dotenv(os.environ, cwd)
    # A fault in the settings is one error, not one for every alias.
    load_settings(cwd)
    aliases, pools = catalog.aliases(), catalog.pools()
    tables = (
        aliases,
        pools,
        catalog.profiles(),
        catalog.prices(),
        catalog.model_specs(),
    )
    faults = [fault for table in tables for fault in table.faults.values()]
    rows = []
    for name in aliases.entries:
        try:
            rows.append(_describe(name, env, cwd) | {"own": name in aliases.from_user})
        except UserError as error:
            faults.append(f'model alias "{name}": {error}')
    if as_json:
        described = {name: pool.model_dump() for name, pool in pools.entries.items()}
        click.echo(json.dumps({"aliases": rows, "pools": described}, indent=2))
    else:
        _print(rows, pools.entries)
    for fault in faults:
        click.echo(f"warning: {fault}", err=True)


def _describe(name: str, env: Mapping[str, str], cwd: Path) -> JsonMap:
    route = route_dispatch(name, env, cwd)
    price = find_price(route.model or "", route.profile)
    spec = find_spec(route.model or "", route.profile, name)
    return {
        "alias": name,
        "agent": route.adapter,
        "profile": route.profile,
        "model": route.model,
        "price": price.model_dump(exclude_none=True) if price else None,
        "takes": spec.model_dump(exclude_none=True),
        "retired": catalog.aliases()[name].retired,
        "missing": [
            need.what for need in requirements_of(route, env, cwd) if not need.present
        ],
    }


def _print(rows: list[JsonMap], pools: Mapping[str, catalog.Pool]) -> None:
    table = Table(box=None, pad_edge=False)
    for heading in ("Alias", "Agent", "Model", "$/M in, out", "Missing"):
        table.add_column(heading, overflow="fold")
    for row in rows:
        price, retired = as_map(row["price"]), row["retired"]
        table.add_row(
            f"{row['alias']} (yours)" if row["own"] else str(row["alias"]),
            str(row["agent"]),
            f"{row['model']} (was {retired})" if retired else str(row["model"]),
            f"{price['input']:g}, {price['output']:g}" if price else "unpriced",
            ", ".join(str(what).rpartition(" ")[2] for what in as_list(row["missing"])),
        )
    console = Console(markup=False, highlight=False, emoji=False)
    if not console.is_terminal:
        console.width = 200
    console.print(table, "")
    for name, pool in pools.items():
        console.print(f"pool:{name} ({pool.strategy}): {', '.join(pool.models)}")
