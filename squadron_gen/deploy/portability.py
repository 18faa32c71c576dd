"""Check that a pipeline needs nothing that only its author's machine has."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from squadron_gen.agents import routing
from squadron_gen.compiler.model import Const, chores_of, family, walk
from squadron_gen.deploy.entries import settings
from squadron_gen.errors import UserError
from squadron_gen.folders import config_dir
from squadron_gen.foresight import unset_arguments
from squadron_gen.lifecycle import layout, templates
from squadron_gen.preflight import Use, survey
from squadron_gen.programs import Program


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
    """With the arguments of each way in which a run can start."""
    deploy, pipeline = settings(program), program.pipeline
    args = unset_arguments(pipeline) | deploy.get("args", {})
    starts = [args, *(args | each["args"] for each in deploy.get("schedules", ()))]
    surveys = (survey(pipeline, each, Path.cwd(), documents=False) for each in starts)
    return [use for found in surveys for use in found.uses]


def _templates(program: Program) -> dict[str, object]:
    """What each template that is named outright stands for, by name."""
    found: dict[str, object] = {}
    steps = (s for each in family(program.pipeline) for s in walk(each.steps))
    for chore in (chore for step in steps for chore in chores_of(step.action)):
        with suppress(UserError):
            match chore.kind, chore.arguments, chore.options.get("template"):
                case "review", [Const(name), *_], _:
                    found[name] = templates.review_template(Path.cwd(), name)
                case "summary", _, Const(name):
                    found[name] = templates.compaction_template(Path.cwd(), name)
    return found


def check_portable(program: Program) -> None:
    """Refuse what resolves in one way here, and in another with an empty home folder."""
    own, own_templates = _uses(program), _templates(program)
    with _as_on_a_worker():
        bare, bare_templates = _uses(program), _templates(program)
    lacking = f"comes from {config_dir()}, which a worker lacks"
    for name, template in own_templates.items():
        if bare_templates.get(name) != template:
            raise UserError(
                f'the template "{name}" {lacking}; move it under {layout.USER}/'
            )
    # Another repository may well have the templates and settings that this one lacks.
    works_here = "url" not in settings(program).get("repository", {})
    for use in own:
        if not use.route and use.needs and works_here:
            raise UserError(f'"{use.step}" cannot run: {use.needs[0].remedy}')
        there = [each.route for each in bare if each.step == use.step]
        if use.route and use.route not in there:
            raise UserError(
                f'the model or template of "{use.step}" {lacking}; name a built-in'
                " alias or PROFILE:ID, and keep templates in the project"
            )


def unsupplied_keys(program: Program) -> list[str]:
    """The secrets and models' keys that no Secret block or job variable sets."""
    deploy = settings(program)
    given = {
        *deploy.get("secrets", ()),
        *deploy.get("jobVariables", {}).get("env", ()),
        *(name for name, block in program.pipeline.secrets.items() if block),
        *program.pipeline.env,
    }
    routes = [use.route for use in _uses(program) if use.route]
    wanted = {routing.key_variable(route.adapter, route.profile) for route in routes}
    wanted.update(program.pipeline.secrets)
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
