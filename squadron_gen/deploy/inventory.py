"""Find the deployments that this project has made, and those that have lost their pipeline."""

import re
import shlex
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from itertools import count
from pathlib import Path
from typing import NamedTuple
from uuid import UUID

from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.responses import DeploymentResponse
from prefect.client.schemas.sorting import DeploymentSort

from squadron_gen.common.errors import UserError
from squadron_gen.common.files import is_pipeline_name
from squadron_gen.common.values import Json, JsonMap, map_at, maps_at, text_at
from squadron_gen.compiler.emit.module import flow_name
from squadron_gen.compiler.loading import load_pipeline
from squadron_gen.compiler.model import Pipeline
from squadron_gen.deploy.entries import CHECKING, RETRIES, name_in, place_of
from squadron_gen.deploy.project_file import is_hand_written
from squadron_gen.deploy.sources import CodeSource, GitSource
from squadron_gen.project.discovery import (
    files_under,
    find_pipelines,
    generated_modules,
)
from squadron_gen.runtime.hosting.worker.pinning import ENVIRONMENT, job_env
from squadron_gen.syntax.diagnostics import Report

_PAGE = 200


class DeploymentInfo(NamedTuple):
    """A deployment, in the shape of its entry. One that is only in the file has no id."""

    entry: JsonMap
    id: UUID | None = None
    flow: str | None = None
    is_paused: bool = False

    @property
    def name(self) -> str:
        return text_at(self.entry, "name")

    @property
    def environment(self) -> str | None:
        return text_at(self.entry, f"work_pool.job_variables.env.{ENVIRONMENT}") or None


def predates_worker_check(deployment: DeploymentResponse) -> bool:
    """Whether it is ours, but from a release whose deployments took any worker."""
    has_check = any(CHECKING in step for step in deployment.pull_steps or ())
    return RETRIES in job_env(deployment) and not has_check


def on_server(client: SyncPrefectClient) -> Iterator[DeploymentInfo]:
    read_flow = cache(client.read_flow)
    for offset in count(0, _PAGE):
        page = client.read_deployments(
            sort=DeploymentSort.NAME_ASC, limit=_PAGE, offset=offset
        )
        for each in page:
            # Only ours need their flow's name, and a workspace may have many others.
            is_like_ours = RETRIES in job_env(each)
            flow = read_flow(each.flow_id).name if is_like_ours else None
            yield DeploymentInfo(_as_entry(each), each.id, flow, each.paused)
        if len(page) < _PAGE:
            return


def _as_entry(deployment: DeploymentResponse) -> JsonMap:
    limit = deployment.global_concurrency_limit
    return {
        "name": deployment.name,
        "entrypoint": deployment.entrypoint,
        "tags": deployment.tags,
        "parameters": deployment.parameters,
        "schedules": [
            {**each.schedule.model_dump(mode="json"), "parameters": each.parameters}
            for each in deployment.schedules
        ],
        "concurrency_limit": limit.limit if limit else None,
        "work_pool": {
            "name": deployment.work_pool_name,
            "job_variables": deployment.job_variables,
        },
        "pull": deployment.pull_steps,
    }


def own_deployments(
    written: Sequence[DeploymentInfo],
    existing: Sequence[DeploymentInfo],
    source: CodeSource,
) -> list[DeploymentInfo]:
    """Of the entries of prefect.yaml and the server's deployments, this project's."""
    listed = {each.name: each for each in written if _is_ours(each, source)}
    # Many projects are at one path on their workers, so a folder alone proves nothing.
    found = {
        each.name: each
        for each in existing
        if _is_ours(each, source)
        and (isinstance(source, GitSource) or each.name in listed)
    }
    others = {each.name for each in existing} - found.keys()
    return [each for name, each in (listed | found).items() if name not in others]


def _is_ours(found: DeploymentInfo, source: CodeSource) -> bool:
    """Whether `squadron deploy` made it, from this project. A copy has another name."""
    has_own_name = not found.id or found.name == name_in(
        found.flow or "", found.environment
    )
    return (
        RETRIES in map_at(found.entry, "work_pool.job_variables.env")
        and has_own_name
        and _place(found.entry) == _normal(*place_of(source))
        and not is_hand_written(found.entry)
    )


def _place(entry: JsonMap) -> tuple[str, str]:
    inputs: dict[str, Json] = {
        name.rpartition(".")[2]: given
        for step in maps_at(entry, "pull")
        for name, given in step.items()
    }
    repository = text_at(inputs, "git_clone.repository")
    return _normal(repository, text_at(inputs, "set_working_directory.directory"))


def _normal(repository: str, folder: str) -> tuple[str, str]:
    """The same for the SSH and the HTTPS address of a repository."""
    address = re.sub(r"^(\w+://)?([^/@]*@)?", "", repository).replace(":", "/")
    return address.removesuffix("/").removesuffix(".git"), folder


def orphans(
    ours: Sequence[DeploymentInfo], known: Sequence[Pipeline], generated: Path
) -> list[DeploymentInfo]:
    """Those that no pipeline would make. Raises UserError if a broken file might."""
    live = {_target(each) for each in ours if _is_made(each, known)}
    # An entry that only repeats a live one under another name is a person's copy.
    unknown = [
        each
        for each in ours
        if not _is_made(each, known) and (each.id or _target(each) not in live)
    ]
    if not unknown:
        return []
    # A pipeline may have been deployed by its path, from a folder that nothing lists.
    modules = {
        Path(text_at(each.entry, "entrypoint").rpartition(":")[0]) for each in unknown
    }
    folders = {generated, *(module.parent for module in modules)}
    named = {name for each in folders for name in generated_modules(each).values()}
    files = [path for path in files_under(Path()) if is_pipeline_name(path.name)]
    sure = {path for path in files if shlex.quote(path.name) in named}
    sure |= {*find_pipelines(Path(), generated)}
    # Or its file may have been renamed since it was last compiled.
    loaded = {path: load_pipeline(path, Report()) for path in {*files, *sure}}
    if broken := sorted(str(path) for path in sure if not loaded[path]):
        raise UserError(f"{broken[0]} has errors, so what it deploys is unknown")
    pipelines = list(filter(None, loaded.values()))
    return [each for each in unknown if not _is_made(each, pipelines)]


def _target(found: DeploymentInfo) -> tuple[str, str | None]:
    return text_at(found.entry, "entrypoint"), found.environment


def _is_made(found: DeploymentInfo, pipelines: Iterable[Pipeline]) -> bool:
    return any(
        found.name == name_in(pipeline.name, found.environment)
        and found.flow in (None, flow_name(pipeline.name))
        and found.environment in (None, *pipeline.deploy.get("environments", ()))
        for pipeline in pipelines
    )
