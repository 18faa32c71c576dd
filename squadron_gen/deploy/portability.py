"""Check that a pipeline needs nothing that only its author's machine has."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from squadron_gen.agents import routing
from squadron_gen.deploy.entries import settings
from squadron_gen.errors import UserError
from squadron_gen.folders import config_dir
from squadron_gen.preflight import Use, survey
from squadron_gen.programs import Program
from squadron_gen.values import Json


@contextmanager
def _as_on_a_worker() -> Iterator[None]:
    with tempfile.TemporaryDirectory() as empty:
        home = str(Path.home())
        os.environ["HOME"] = empty
        try:
            yield
        finally:
            os.environ["HOME"] = home


def _uses(program: Program) -> list[Use]:
    deploy = settings(program)
    starts: list[Json] = [*deploy.get("schedules", ()), {"args": {}}]
    return [
        use
        for start in starts
        for use in survey(
            program.pipeline, deploy.get("args", {}) | start["args"], Path.cwd()
        ).uses
    ]


def check_portable(program: Program) -> None:
    """Refuse what resolves in one way here, and in another with an empty home folder."""
    own = _uses(program)
    with _as_on_a_worker():
        bare = _uses(program)
    for use in own:
        if not use.route and use.needs:
            raise UserError(f'"{use.step}" has no model: {use.needs[0].remedy}')
        if use.route not in [each.route for each in bare if each.step == use.step]:
            assert use.route
            raise UserError(
                f'"{use.step}" reaches "{use.route.alias or use.route.model}" through'
                f" a setting in {config_dir()}, which a worker lacks; name a built-in"
                " alias, or PROFILE:ID with a built-in profile"
            )


def unsupplied_keys(program: Program) -> list[str]:
    """The models' key variables that no Secret block or job variable sets."""
    deploy = settings(program)
    given = {
        *deploy.get("secrets", ()),
        *deploy.get("jobVariables", {}).get("env", ()),
        *(name for name, block in program.pipeline.secrets.items() if block),
        *program.pipeline.env,
    }
    routes = [use.route for use in _uses(program) if use.route]
    wanted = {routing.key_variable(route.adapter, route.profile) for route in routes}
    return sorted(name for name in wanted - given if name)


def model_limits(program: Program) -> dict[str, int]:
    """By the model's real id, so that all of its aliases share the limit."""
    limits: dict[str, int] = {}
    for alias, limit in settings(program).get("modelLimits", {}).items():
        try:
            routes = routing.possible_routes(alias, os.environ, Path.cwd())
        except UserError as error:
            raise UserError(f"in modelLimits: {error}") from None
        limits |= {route.model: limit for route in routes if route.model}
    return limits
