"""Find what there is to watch: the deployments of pipelines that use a forge.

The pipeline's file says where the forge is, so that nothing on the server can decide who
is sent the watcher's token. The deployment says which triggers are in force.
"""

import os
from pathlib import Path
from typing import NamedTuple

from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.responses import DeploymentResponse
from prefect.exceptions import ObjectNotFound

from squadron_gen.agents.models.routing import with_dotenv
from squadron_gen.analysis.requirements.forge import settings_of
from squadron_gen.common.errors import UserError
from squadron_gen.common.forge_triggers import NUMBER
from squadron_gen.compiler.emit.module import flow_name
from squadron_gen.deploy.entries import deployment_name
from squadron_gen.forge.settings import Forge, Location
from squadron_gen.lifecycle import git
from squadron_gen.lifecycle.workspace import Workspace
from squadron_gen.project.programs import Program
from squadron_gen.runtime.journal.prefect_blocks import load_secret


class Target(NamedTuple):
    """A pipeline in one environment, which may or may not be deployed."""

    program: Program
    forge: Forge

    @property
    def name(self) -> str:
        return deployment_name(self.program)

    @property
    def parameter(self) -> str:
        """The flow's name for the argument that a trigger gives."""
        names = self.program.module.functions[self.program.pipeline].params
        return names.get(NUMBER, NUMBER)

    def deployment(self, client: SyncPrefectClient) -> DeploymentResponse | None:
        flow = flow_name(self.program.pipeline.name)
        try:
            return client.read_deployment_by_name(f"{flow}/{self.name}")
        except ObjectNotFound:
            return None

    def location(self) -> Location:
        remote = self.program.deploy.get("repository", {}).get("url")
        if not (remote or self.forge.repository):
            here = Workspace(Path.cwd(), os.environ)
            remote = git.query(here, "remote", "get-url", "origin")
        return self.forge.locate(remote, os.environ)

    def token(self) -> str:
        """From where its runs get theirs, so that both know the same account as their own."""
        name, secrets = self.forge.variable, self.program.deploy.get("secrets", {})
        if block := secrets.get(name) or self.forge.token_block:
            return load_secret(block).strip()
        home = self.program.pipeline.path.parent
        if token := with_dotenv(os.environ, home).get(name, "").strip():
            return token
        raise UserError(f"this needs the forge's token; set {name}")


def targets_of(program: Program) -> list[Target]:
    """None if it has nothing to do with a forge."""
    if not (forge := settings_of(program.pipeline)):
        return []
    environments = [None, *program.pipeline.deploy.get("environments", ())]
    return [Target(program.in_environment(name), forge) for name in environments]
