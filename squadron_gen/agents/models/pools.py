"""Draw one alias from a pool."""

import math
import random
from typing import get_args

import tomlkit
from filelock import FileLock

from squadron_gen.agents.models import catalog
from squadron_gen.agents.models.pricing import find_price
from squadron_gen.common.files import write_file
from squadron_gen.common.folders import state_dir
from squadron_gen.common.settings import read_toml


def draw(name: str) -> str:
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
