"""Work out, before any step runs, what a run needs for its forge."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from squadron_gen.agents.models.requirements import Requirement
from squadron_gen.analysis.static_values import StaticValues, walk_statically
from squadron_gen.common.action_kinds import ActionKind
from squadron_gen.common.values import Json
from squadron_gen.compiler import model
from squadron_gen.compiler.frontend.forge_steps import forge_actions, forge_of
from squadron_gen.forge.settings import Forge, Location
from squadron_gen.lifecycle import git
from squadron_gen.lifecycle.workspace import Workspace


class ForgeUse(NamedTuple):
    forge: Forge
    # The kinds of the steps that talk to it.
    kinds: set[ActionKind]
    # As they are at the first of those steps.
    here: StaticValues

    @property
    def token(self) -> Requirement:
        name, home = self.forge.variable, self.here.home
        is_set = bool(self.forge.token_block or self.here.env.get(name, "").strip())
        remedy = f"set {name} in the environment or in {home / '.env'}"
        return Requirement("the forge's token", is_set, remedy)

    def location(self) -> Location:
        workspace = Workspace(self.here.folder, os.environ)
        remote = git.query(workspace, "remote", "get-url", "origin")
        return self.forge.locate(remote, os.environ)


def settings_of(pipeline: model.Pipeline) -> Forge | None:
    settings: dict[str, Any] | None = forge_of(pipeline)
    return None if settings is None else Forge(**settings)


def forge_use(
    pipeline: model.Pipeline, args: Mapping[str, Json], cwd: Path
) -> ForgeUse | None:
    """None if no step talks to a forge."""
    if not (forge := settings_of(pipeline)):
        return None
    uses = [
        (kind, here)
        for item, here in walk_statically(pipeline, args, cwd)
        if isinstance(item, model.StepNode)
        for kind in forge_actions(item)
    ]
    return ForgeUse(forge, {kind for kind, _ in uses}, uses[0][1]) if uses else None
