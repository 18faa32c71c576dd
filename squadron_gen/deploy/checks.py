"""Check, before anything is registered, that a worker will have all that it needs."""

import os
import re
import shlex
from contextlib import suppress
from functools import partial
from pathlib import Path

from packaging.version import Version

from squadron_gen.agents.models import routing
from squadron_gen.analysis.requirements.forge import settings_of
from squadron_gen.analysis.requirements.machine import ModelUse, find_requirements
from squadron_gen.analysis.requirements.repository import (
    review_template_of,
    summary_template_of,
)
from squadron_gen.analysis.static_values import unset_arguments
from squadron_gen.analysis.step_paths import every_step
from squadron_gen.common.errors import UserError
from squadron_gen.common.folders import config_dir
from squadron_gen.common.forge_triggers import NUMBER
from squadron_gen.common.values import map_at
from squadron_gen.compiler.approvers import restricting_rules
from squadron_gen.compiler.commits import may_commit
from squadron_gen.compiler.model import late_target, subtasks_of
from squadron_gen.compiler.shipping import may_ship
from squadron_gen.deploy import sources
from squadron_gen.deploy.entries import start_arguments, wheels, works_elsewhere
from squadron_gen.deploy.required_files import known_steps, required_files
from squadron_gen.deploy.worker_check import this_release
from squadron_gen.lifecycle.documents import layout
from squadron_gen.lifecycle.templates import compaction_template
from squadron_gen.project.programs import Program

_OWN_WHEEL = re.compile(r"(^|/)squadron_gen-(?P<version>\d+(\.\d+)*)[^/]*\.whl")


def check(program: Program, module: Path, source: sources.CodeSource) -> list[str]:
    """Refuse what a worker would surely lack. Returns warnings of what it might."""
    _check_portable(program)
    _check_starts(program)
    check_approvers(program)
    _check_release(program)
    packages = [Path(wheel) for wheel in wheels(program)]
    for wheel in packages:
        if not wheel.is_file():
            folder = shlex.quote(str(wheel.parent))
            raise UserError(
                f"{program.pipeline.path} lists the package {wheel}, which is not here;"
                f" build it with `pip wheel --no-deps --wheel-dir {folder} SOURCE`"
            )
    if isinstance(source, sources.DirectorySource):
        return []
    # Another repository inside this one is for a step, or `setup`, to fetch.
    files = [
        each._replace(
            is_sure=each.is_sure and not sources.is_in_inner_repository(each.path)
        )
        for each in required_files(program)
    ]
    sure = [Path(sources.relative(path)) for path in (module, *packages)]
    sure += [each.path for each in files if each.is_sure]
    if lacking := sources.uncommitted(sure):
        raise UserError("\n".join(_lacks(*each) for each in lacking.items()))
    doubtful = sources.uncommitted(each.path for each in files if not each.is_sure)
    # What git ignores is left out on purpose, and `setup` may well make it.
    return [
        f"a run may read {name}, which a worker's clone would not have as it is here"
        for name, is_ignored in doubtful.items()
        if not is_ignored
    ]


def unpushed_commits(program: Program, source: sources.CodeSource) -> str | None:
    """A warning, if a run would commit in a clone that is removed when it completes."""
    repository = program.deploy.get("repository", {})
    has_clone = "url" in repository or "branch" in repository
    if not (has_clone or isinstance(source, sources.GitSource)):
        return None
    steps = [step for _, step in every_step(program.pipeline)]
    if any(may_ship(step) or late_target(step) for step in steps):
        return None
    if not (step := next(filter(may_commit, steps), None)):
        return None
    return (
        f'in {program.pipeline.path}, "{step.id}" commits but no step pushes, so the'
        " commits will be on no branch of the remote; add"
        ' "run: git push" or a "pullRequest" step, or give a script that pushes'
        ' "ships: true"'
    )


def _check_release(program: Program) -> None:
    """A worker would install an older squadron-gen over its own, and then fail."""
    for package in program.deploy.get("packages", ()):
        found = _OWN_WHEEL.search(package)
        if found and Version(found["version"]) < Version(this_release()):
            raise UserError(
                f"{program.pipeline.path} lists the package {package}, which is too old"
                " to run this module. Build a wheel of this release with `pip wheel"
                " --no-deps --wheel-dir wheels SOURCE`, and list that"
            )


def _check_starts(program: Program) -> None:
    """The compiler lets an argument be given by each environment, and by none beneath."""
    deploy = program.deploy
    starts = [*deploy.get("schedules", ()), *deploy.get("triggers", ())]
    starts += [{"args": {NUMBER: 1}} for _ in deploy.get("forgeTriggers", ())]
    for start in starts:
        given = {*deploy.get("args", ()), *map_at(start, "args")}
        for name in unset_arguments(program.pipeline).keys() - given:
            raise UserError(
                f"the runs that {program.pipeline.path} starts would lack the argument"
                f' "{name}"; give it under deploy.args, or deploy with --env'
            )


def check_approvers(program: Program) -> None:
    """Prefect does not record who answered, so only a signature or the forge can tell."""
    if program.pipeline.hosting.get("signers"):
        return
    for rule in restricting_rules(program.pipeline):
        if not rule.is_on_forge:
            limit = "names its approvers" if rule.names else "forbids self-approval"
            raise UserError(
                f'in {program.pipeline.path}, "{rule.step.id}" {limit}, but anyone could'
                ' answer a deployed run under any name; add "signers: FILE" to the'
                ' pipeline, or give the gate a "pullRequest"'
            )


def _lacks(name: str, is_ignored: bool) -> str:
    advice = "git ignores it, so add it with -f" if is_ignored else "commit it"
    return f"a worker's clone would not have {name} as it is here; {advice}, and push"


def _uses(program: Program, user_settings: bool = True) -> list[ModelUse]:
    find = partial(
        find_requirements,
        program.pipeline,
        documents=False,
        user_settings=user_settings,
    )
    return [
        use for args in start_arguments(program) for use in find(args, Path.cwd()).uses
    ]


def _templates(
    program: Program, user_settings: bool = True
) -> list[tuple[str, object]]:
    """The name of each template that is known ahead, and what it stands for."""
    found: list[tuple[str, object]] = []
    for step, here in known_steps(program, user_settings):
        folder = here.folder_of(step)
        for subtask in subtasks_of(step.action):
            if review := review_template_of(subtask, here, folder):
                found.append((review.name, review))
            elif name := summary_template_of(subtask, here):
                with suppress(UserError):
                    found.append(
                        (name, compaction_template(folder, name, user_settings))
                    )
    return found


def _check_portable(program: Program) -> None:
    """Refuse what resolves in one way here, and in another with an empty home folder."""
    own, own_templates = _uses(program), _templates(program)
    bare, bare_templates = _uses(program, user_settings=False), _templates(
        program, user_settings=False
    )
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
    deploy = program.deploy
    given = {
        *deploy.get("secrets", ()),
        *map_at(deploy.get("jobVariables"), "env"),
        *(name for name, block in program.pipeline.secrets.items() if block),
        *program.pipeline.env,
    }
    routes = [use.route for use in _uses(program) if use.route]
    wanted = {routing.key_variable(route.adapter, route.profile) for route in routes}
    wanted.update(program.pipeline.secrets)
    if (forge := settings_of(program.pipeline)) and not forge.token_block:
        wanted.add(forge.variable)
    return sorted(name for name in wanted - given if name)


def model_limits(program: Program) -> dict[str, int]:
    """By the model's real id, so that all of its aliases share the limit."""
    limits: dict[str, int] = {}
    for alias, limit in program.deploy.get("modelLimits", {}).items():
        try:
            routes = routing.possible_routes(alias, os.environ, Path.cwd())
        except UserError as error:
            raise UserError(f"in modelLimits: {error}") from None
        limits |= {route.model: limit for route in routes if route.model}
    return limits
