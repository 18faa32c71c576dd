"""Describe one pipeline as an entry of prefect.yaml."""

import json
import re
import shlex
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple
from zoneinfo import ZoneInfo

from packaging.requirements import InvalidRequirement, Requirement

from squadron_gen.analysis.static_values import unset_arguments
from squadron_gen.analysis.step_paths import every_step
from squadron_gen.common.editions import EDITION
from squadron_gen.common.errors import UserError
from squadron_gen.common.values import (
    ABSENT,
    Json,
    JsonMap,
    as_map,
    as_text,
    list_at,
    map_at,
    text_at,
)
from squadron_gen.compiler.emit.module import flow_name
from squadron_gen.compiler.model import late_target
from squadron_gen.deploy import stale_entries
from squadron_gen.deploy.forge_clone import signed_in_fetch
from squadron_gen.deploy.sources import CodeSource, DirectorySource, GitSource, relative
from squadron_gen.deploy.tags import own_tags
from squadron_gen.deploy.triggers import has_template, trigger_parameter
from squadron_gen.deploy.worker_check import this_release
from squadron_gen.project.programs import Program

MANAGED = "prefect:managed"
RETRIES = "PREFECT_CLIENT_MAX_RETRIES"
# The least that Prefect allows.
HEARTBEAT_SECONDS = 30
_INSTALLING = "squadron_gen.deploy.worker_install.install_packages"
_STEPS = "prefect.deployments.steps"
CHECKING = "squadron_gen.deploy.worker_check.require_edition"
_PINNING = "squadron_gen.runtime.check_out_pinned_commit"
_CLONE, _REQUIREMENTS = "code", "squadron-requirements.txt"
_RUNTIME = re.compile(
    r"squadron[-_]gen\s*(\[.*\])?\s*@|(^|/)squadron_gen-[^/]*\.whl", re.IGNORECASE
)
_EXTRAS = re.compile(r"\[(.*?)\]")
_WHEEL = re.compile(r"(?P<path>[^:]*\.whl)(?P<extras>\[.*\])?")


class WorkPool(NamedTuple):
    name: str
    # None where no server was asked.
    type: str | None


def start_arguments(program: Program) -> list[JsonMap]:
    """The arguments of each way in which a run can start, as far as they are known."""
    deploy = program.deploy
    args = unset_arguments(program.pipeline) | deploy.get("args", {})
    return [
        args,
        *(args | as_map(each["args"]) for each in deploy.get("schedules", ())),
    ]


def works_elsewhere(program: Program) -> bool:
    """Whether its steps work in another repository than the one that holds it."""
    return "url" in program.deploy.get("repository", {})


def deployment_name(program: Program) -> str:
    return name_in(program.pipeline.name, program.environment)


def name_in(pipeline: str, environment: str | None) -> str:
    # Prefect's deploy reads a star in a name as a pattern.
    name = flow_name(pipeline).replace("*", "-")
    return f"{name}-{environment}" if environment else name


def own_variables(program: Program) -> dict[str, str]:
    """What a run's process needs, wherever it runs."""
    from squadron_gen.runtime.hosting.worker.pinning import ENVIRONMENT, HEARTBEAT

    has_choice = program.pipeline.deploy.get("environments")
    named = {ENVIRONMENT: program.environment or ""} if has_choice else {}
    return {HEARTBEAT: str(HEARTBEAT_SECONDS), **named}


def start_command(program: Program) -> str:
    words = ["squadron", "run", str(program.pipeline.path), "--deployment"]
    return shlex.join(
        words + (["--env", program.environment] if program.environment else [])
    )


def runtime_package(program: Program) -> str | None:
    """The one of its `packages` that is squadron-gen."""
    return next(filter(_RUNTIME.search, program.deploy.get("packages", ())), None)


def installs_runtime(program: Program) -> bool:
    return runtime_package(program) is not None


def wheels(program: Program) -> list[str]:
    """The packages that are files of the project."""
    found = map(_WHEEL.fullmatch, program.deploy.get("packages", ()))
    return [each["path"] for each in found if each and each["path"][0] != "/"]


def describe(program: Program) -> JsonMap:
    """What does not depend on where the deployment runs."""
    deploy = program.deploy
    schedules = [
        {key: value for key, value in schedule.items() if key != "args"}
        | _unless_empty(
            anchor_date=_anchor(schedule),
            parameters=_parameters(program, schedule["args"]),
        )
        for schedule in deploy.get("schedules", ())
    ]
    triggers = [
        {"type": "event", "expect": trigger["expect"]}
        | _unless_empty(
            match=trigger.get("match"),
            match_related=trigger.get("matchRelated"),
            parameters=_trigger_parameters(program, trigger["args"]),
        )
        for trigger in deploy.get("triggers", ())
    ]
    described = _unless_empty(
        name=deployment_name(program),
        tags=[
            *deploy.get("tags", ()),
            *deploy.get("forgeTriggers", ()),
            *own_tags(program),
        ],
        parameters=_parameters(program, deploy.get("args", {})),
        schedules=schedules,
        triggers=triggers,
        concurrency_limit=deploy.get("concurrency"),
    )
    if any(has_template(trigger["args"]) for trigger in deploy.get("triggers", ())):
        # For a value of the wrong type the server would start no run, and tell nobody.
        # The flow checks its arguments too, and a run that fails there is seen.
        described["enforce_parameter_schema"] = False
    return described


def _anchor(schedule: JsonMap) -> str | None:
    """Where an interval counts from. Prefect would start again at each deploy."""
    if "interval" not in schedule:
        return None
    zone = text_at(schedule, "timezone")
    return datetime(2024, 1, 1, tzinfo=ZoneInfo(zone) if zone else UTC).isoformat()


def entry(
    program: Program,
    module: Path,
    source: CodeSource,
    pool: WorkPool,
    files: Sequence[str] = (),
) -> JsonMap:
    """`files` are those that a run reads, besides the module."""
    from squadron_gen.runtime.hosting.worker.pinning import FILES, SOURCE

    deploy = program.deploy
    packages = deploy.get("packages", [])
    variables = dict(deploy.get("jobVariables", {}))
    # Prefect's five tries are soon used up under Cloud's rate limit.
    env = {RETRIES: "10", **own_variables(program)}
    if any(late_target(step) for _, step in every_step(program.pipeline)):
        env[SOURCE] = relative(program.pipeline.path)
    if files and isinstance(source, DirectorySource):
        env[FILES] = json.dumps(files)
    variables["env"] = env | {
        name: as_text(value) for name, value in map_at(variables, "env").items()
    }
    if pool.type == MANAGED:
        _check_managed(program, source, pool)
        words = [_as_words(package) for package in packages]
        own = [_own_words(as_text(each)) for each in list_at(variables, "pip_packages")]
        # These are installed before the clone, so the project's own wheels cannot be.
        if all(words) and not wheels(program):
            variables["pip_packages"], packages = [*own, *words], []
        elif own:
            variables["pip_packages"] = own
    build = (
        [{stale_entries.STEP: {"files": source.files}}]
        if isinstance(source, GitSource)
        else []
    )
    function = program.module.functions[program.pipeline].name
    return {
        "name": deployment_name(program),
        "entrypoint": f"{relative(module)}:{function}",
        **describe(program),
        "work_pool": {"name": pool.name, "job_variables": variables},
        **_unless_empty(build=build),
        "pull": _pull(program, source, packages, pool),
    }


def _as_words(package: str) -> str | None:
    """As a managed pool takes it, whose image splits its list of packages at spaces.

    None for one that needs its spaces, or has a variable that pip fills in only in a file.
    """
    if "${" in package:
        return None
    try:
        wanted = Requirement(package)
    except InvalidRequirement:
        return package  # An address, or an option with its value.
    word = "".join(package.split())
    with suppress(InvalidRequirement):
        if Requirement(word) == wanted:
            return word
    return None


def _own_words(package: str) -> str:
    if words := _as_words(package) or ("${" in package and package):
        return words
    raise UserError(
        f'a managed pool would split "{package}" at its spaces; list it under'
        " deploy.packages, not under jobVariables.pip_packages"
    )


def _check_managed(program: Program, source: CodeSource, pool: WorkPool) -> None:
    if isinstance(source, DirectorySource):
        raise UserError(
            f'"{pool.name}" is a managed pool, which has no folder of yours; push the'
            " project to a git remote, and deploy without --directory"
        )
    if source.url.startswith("ssh://") or re.match(r"[\w.-]+@[\w.-]+:", source.url):
        raise UserError(
            f'"{pool.name}" is a managed pool, which has no SSH key; name an HTTPS'
            " remote with --remote"
        )
    if not installs_runtime(program):
        raise UserError(
            f'"{pool.name}" is a managed pool, which lacks squadron-gen; under'
            f" deploy.packages in {program.pipeline.path}, list its wheel or"
            ' "squadron-gen @ git+URL"'
        )


def place_of(source: CodeSource) -> tuple[str, str]:
    """The repository that a worker clones, if any, and the folder that it goes to."""
    if isinstance(source, DirectorySource):
        return "", source.path
    return source.url, f"./{_CLONE}/{source.prefix}".rstrip("/")


def _pull(
    program: Program, source: CodeSource, packages: list[str], pool: WorkPool
) -> Json:
    before, folder = [], place_of(source)[1]
    if isinstance(source, GitSource):
        clone = {
            "repository": source.url,
            "commit_sha": source.commit,
            "clone_directory_name": _CLONE,
        }
        if token := program.deploy.get("git", {}).get("token"):
            block = token.removeprefix("secret/")
            clone["access_token"] = f"{{{{ prefect.blocks.secret.{block} }}}}"
        elif fetch := signed_in_fetch(program, source, _CLONE):
            before.append(_step("run_shell_script", **fetch))
        before.append(_step("git_clone", **clone))
    lines = [_requirement(package, folder) for package in packages]
    if packages and pool.type == MANAGED:
        # The image has prefect-client, over which our dependencies would put Prefect.
        runtime = next(filter(_RUNTIME.search, lines))
        install = f"python -m pip install --no-deps --requirement {_REQUIREMENTS}"
        script = f"{_listing([runtime])} && {install}"
        extras = found[1].split(",") if (found := _EXTRAS.search(runtime)) else []
        others = [line for line in lines if line != runtime]
        before += [
            _step("run_shell_script", script=script, shell=True),
            {_INSTALLING: {"packages": others, "extras": extras}},
        ]
    elif packages:
        # Only this step of Prefect's knows the worker's Python, and it needs a file.
        before += [
            _step("run_shell_script", script=_listing(lines), shell=True),
            _step("pip_install_requirements", requirements_file=_REQUIREMENTS),
        ]
    after: list[Json] = [{_PINNING: {}}] if isinstance(source, GitSource) else []
    check: Json = {CHECKING: {"edition": EDITION, "release": this_release()}}
    return [*before, check, _step("set_working_directory", directory=folder), *after]


def _listing(requirements: list[str]) -> str:
    return f"printf '%s\\n' {shlex.join(requirements)} > {_REQUIREMENTS}"


def _requirement(package: str, folder: str) -> str:
    if (wheel := _WHEEL.fullmatch(package)) and package[0] != "/":
        return f"{folder}/{relative(Path(wheel['path']))}{wheel['extras'] or ''}"
    return package


def _step(function: str, **inputs: Json) -> Json:
    return {f"{_STEPS}.{function}": inputs}


def _parameters(program: Program, args: Json) -> JsonMap:
    names = program.module.functions[program.pipeline].params
    return {names[name]: value for name, value in as_map(args).items()}


def _trigger_parameters(program: Program, args: Json) -> JsonMap:
    params, deployed = program.pipeline.params, program.deploy.get("args", {})
    values = {
        name: trigger_parameter(value, params[name], deployed.get(name, ABSENT))
        for name, value in as_map(args).items()
    }
    return _parameters(program, values)


def _unless_empty(**values: Json) -> JsonMap:
    return {key: value for key, value in values.items() if value}
