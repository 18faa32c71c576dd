"""Refuse a work pool whose containers would surely lack squadron-gen or the repository."""

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import PurePosixPath

from prefect.client.orchestration import SyncPrefectClient
from prefect.exceptions import ObjectNotFound

from squadron_gen.common.errors import UserError
from squadron_gen.common.values import (
    Json,
    JsonMap,
    as_map,
    as_text,
    compact_json,
    list_at,
    map_at,
)
from squadron_gen.deploy.entries import MANAGED, installs_runtime
from squadron_gen.deploy.sources import CodeSource, DirectorySource
from squadron_gen.project.programs import Program

# A push pool's type is one of these with ":push".
_CONTAINER_TYPES = (
    *("docker", "kubernetes", "ecs", "cloud-run", "cloud-run-v2", "vertex-ai"),
    *("azure-container-instance", "modal", "coiled"),
)
_PREFECTS_IMAGE = re.compile(r"prefecthq/prefect(-\w+)?[:@\"]")
# As in EXTRA_PIP_PACKAGES, which Prefect's image installs as it starts.
_RUNTIME = re.compile(r"squadron[-_]gen", re.IGNORECASE)


def check_pool(
    client: SyncPrefectClient, name: str, program: Program, source: CodeSource
) -> None:
    # The plan reports a pool that does not exist.
    with suppress(ObjectNotFound):
        pool = client.read_work_pool(name)
        check_containers(name, pool.type, pool.base_job_template, program, source)


def check_containers(
    name: str, kind: str, template: JsonMap, program: Program, source: CodeSource
) -> None:
    if kind != MANAGED and kind.removesuffix(":push") not in _CONTAINER_TYPES:
        return
    declared = map_at(template, "variables.properties").items()
    variables = {key: as_map(each).get("default") for key, each in declared}
    variables |= program.deploy.get("jobVariables", {})
    job: JsonMap = {**variables, "job": template.get("job_configuration")}
    pool = f'"{name}" runs each flow in a container'
    has_own_image = any(map(_is_own_image, _values_under("image", job)))
    for url in _local_remotes(program, source):
        if not _is_mounted(url.removeprefix("file://"), job):
            raise UserError(
                f"{pool}, which cannot clone {url}, a folder of this machine; use a"
                " remote that it can reach over HTTPS or SSH"
            )
    if kind == MANAGED or has_own_image:
        return
    if isinstance(source, DirectorySource) and not _is_mounted(source.path, job):
        raise UserError(
            f"{pool} of Prefect's own image, which lacks {source.path}; push the project"
            " to a git remote, and deploy without --directory"
        )
    if not (installs_runtime(program) or _RUNTIME.search(_installs(job))):
        raise UserError(
            f"{pool} of Prefect's own image, which lacks squadron-gen. Build an image with"
            " `squadron deploy --dockerfile` and name it under deploy.jobVariables.image,"
            f" or list squadron-gen's wheel under deploy.packages in {program.pipeline.path}"
        )


def _values_under(key: str, value: Json) -> Iterator[Json]:
    """At any depth, since each kind of pool has a template of its own shape."""
    if isinstance(value, dict):
        yield from filter(None, [value.get(key)])
        value = list(value.values())
    for each in value if isinstance(value, list) else ():
        yield from _values_under(key, each)


def _is_own_image(image: Json) -> bool:
    text = compact_json(image)
    return not (_PREFECTS_IMAGE.search(text) or re.fullmatch(r'"{{ *image *}}"', text))


def _installs(job: JsonMap) -> str:
    keys = ("env", "pip_packages", "command")
    return compact_json([each for key in keys for each in _values_under(key, job)])


def _local_remotes(program: Program, source: CodeSource) -> list[str]:
    urls = [] if isinstance(source, DirectorySource) else [source.url]
    urls.append(program.deploy.get("repository", {}).get("url", ""))
    return [url for url in urls if url.startswith(("file://", "/"))]


def _is_mounted(folder: str, job: JsonMap) -> bool:
    # Docker's are written HOST:CONTAINER[:MODE].
    volumes = (each for each in list_at(job, "volumes") if isinstance(each, str))
    mounts = [place for each in volumes for place in each.split(":")[1:2]]
    mounts += map(as_text, _values_under("mountPath", job))
    return any(PurePosixPath(folder).is_relative_to(mount) for mount in mounts)
