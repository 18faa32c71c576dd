"""Check that a pipeline needs nothing that only its author's machine has."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from squadron_gen.agents.models import routing
from squadron_gen.analysis.requirements.machine import Use, survey, template_of
from squadron_gen.common.errors import UserError
from squadron_gen.common.folders import config_dir
from squadron_gen.compiler.model import subtasks_of
from squadron_gen.deploy.entries import settings, starts, works_elsewhere
from squadron_gen.deploy.required_files import steps_ahead, summary_template
from squadron_gen.lifecycle.documents import layout
from squadron_gen.lifecycle.templates import compaction_template
from squadron_gen.project.programs import Program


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
    return [
        use
        for args in starts(program)
        for use in survey(program.pipeline, args, Path.cwd(), documents=False).uses
    ]


def _templates(program: Program) -> list[tuple[str, object]]:
    """The name of each template that is known ahead, and what it stands for."""
    found: list[tuple[str, object]] = []
    for step, here in steps_ahead(program):
        folder = here.folder_of(step)
        for subtask in subtasks_of(step.action):
            if review := template_of(subtask, here, folder):
                found.append((review.name, review))
            elif name := summary_template(subtask, here):
                with suppress(UserError):
                    found.append((name, compaction_template(folder, name)))
    return found


def check_portable(program: Program) -> None:
    """Refuse what resolves in one way here, and in another with an empty home folder."""
    own, own_templates = _uses(program), _templates(program)
    with _as_on_a_worker():
        bare, bare_templates = _uses(program), _templates(program)
    lacking = f"comes from {config_dir()}, which a worker lacks"
    for name, template in own_templates:
        if (name, template) not in bare_templates:
            raise UserError(
                f'the template "{name}", or the setting that names it, {lacking}; keep'
                f" templates under {layout.USER}/, and settings in .squadron.toml"
            )
    # Another repository may well have the templates and settings that this one lacks.
    works_here = not works_elsewhere(program)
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
