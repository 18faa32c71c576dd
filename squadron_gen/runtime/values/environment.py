"""What a step inherits: its folder, environment and agent, and the run's notes for it."""

import math
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple, TypeAlias, cast

from squadron_gen.agents.protocol import Permissions
from squadron_gen.common.editions import EDITION
from squadron_gen.common.exposure import Exposure
from squadron_gen.common.values import Json
from squadron_gen.common.write_bounds import ProtectedPath
from squadron_gen.forge.settings import Forge
from squadron_gen.lifecycle.git.worktree_setup import environment_in
from squadron_gen.runtime.values.budget import Budget, Cap
from squadron_gen.runtime.values.forge import ForgeNotes
from squadron_gen.runtime.values.text import Deferred

# In the notes of a result: its commit, merge or change of branch failed, which no
# round may go on from.
UNCOMMITTED = "uncommitted"


@dataclass(frozen=True, kw_only=True)
class Notes:
    pipeline: str = ""
    run_id: str = ""
    started: float = 0
    edition: int = EDITION
    # Arguments that the pipeline does not declare, which reviews still take as inputs.
    undeclared: Mapping[str, Json] = field(default_factory=dict)
    # Marks the run's own references to secrets.
    mask_tag: str = ""
    # The credentials among the run's arguments.
    secret_args: Mapping[str, str] = field(default_factory=dict, repr=False)
    # The step at hand, and the position of the top-level step that holds it.
    step: str = ""
    position: int = 0
    # The loop's round, from 1, and the fan-out's branch.
    iteration: int = 0
    branch: str = ""
    # The subjects that the loop's commits have had, if a resume takes a round again.
    subjects: frozenset[str] = frozenset()
    # The commit at which the work in hand began.
    since: str | None = None
    # The latest phase's prompt, and the latest dispatch's model.
    context: str | None = None
    model: str | None = None
    # What a person last asked for at a checkpoint.
    instructions: str | None = None
    # Summaries that the conversation has yet to be told.
    seeds: tuple[str, ...] = ()
    # Filled in only for a step that talks to the forge.
    forge: ForgeNotes = field(default_factory=ForgeNotes)

    def after(self, left: Mapping[str, Json]) -> "Notes":
        """These notes, with those that a step left."""
        if not left:
            return self
        texts = {
            key: text for key, text in left.items() if isinstance(text, str | None)
        }
        seeds = left.get("seeds")
        return replace(
            self,
            since=texts.get("since", self.since),
            context=texts.get("context", self.context),
            model=texts.get("model", self.model),
            seeds=(
                tuple(map(str, seeds))
                if isinstance(seeds, list | tuple)
                else self.seeds
            ),
        )


Environment: TypeAlias = Mapping[str, str | Deferred]
# The permissions under which an agent can change files.
WRITING = ("edit", "sandboxed", "full")


class Writes(NamedTuple):
    """One `writes`, and the `cwd` that its patterns start from."""

    cwd: str
    patterns: tuple[str, ...]


@dataclass(frozen=True)
class StepEnvironment:
    # Where the run was started. Every relative `cwd` is taken from here.
    start: str
    cwd: str = ""
    # Each overrides the one before, and the first the process's environment.
    layers: tuple[Environment, ...] = ()
    agent: str | None = None
    model: str | None = None
    fallback: tuple[str, ...] = ()
    # The command line's, which beats every other.
    model_override: str | None = None
    # None until a pipeline or a container says. Each kind of step has its own default.
    permissions: Permissions | None = None
    # Each `writes` around the step, outermost first. All of them hold.
    writes: tuple[Writes, ...] = ()
    # For an agent: the run's pipelines, prompts and signers, which it may not change.
    run_files: tuple[ProtectedPath, ...] = ()
    # For an agent, or with `exposures`: whether `start` is in a clone of the run's own.
    is_own_clone: bool = False
    # The pipeline's params, for its review and summary templates.
    template_inputs: Mapping[str, Json] = field(default_factory=dict)
    # Each secret's variable, and its Prefect block if it has one.
    secrets: Mapping[str, str | None] = field(default_factory=dict)
    # Variables that are secrets of some other pipeline in the run.
    masked: tuple[str, ...] = ()
    # None unless the run's pipeline names one, or has a step that talks to one.
    forge: Forge | None = None
    # Whether the run's pipeline lets an outsider's text in.
    has_untrusted_text: bool = False
    exposures: tuple[Exposure, ...] = ()
    # As in `Hosting`.
    steered_agents: Mapping[str, Sequence[str]] = field(default_factory=dict)
    steered_writers: Mapping[str, Sequence[str]] = field(default_factory=dict)
    # Whether the step is a check that runs again, since files have changed.
    is_check_again: bool = False
    deadline: float = math.inf
    # The budgets around the step, outermost first.
    caps: tuple[Cap, ...] = ()
    # The folder of each pipeline around the step, outermost first.
    homes: tuple[Path, ...] = ()
    # The `env` and `cwd` of the containers around it, which are part of what it does.
    given: tuple[Json, ...] = ()
    # Each checkout around the step, and the worktree that stands in for it.
    moves: tuple[tuple[str, str], ...] = ()
    # Under `finally`: the status and the error that its pipeline ended with.
    ended: tuple[str, str | None] | None = None

    def capped(self, address: str, budget: Budget | None) -> "StepEnvironment":
        """With the budget, if any, of the step at this address."""
        return (
            replace(self, caps=(*self.caps, Cap(address, budget))) if budget else self
        )

    def writes_with(
        self, patterns: Sequence[str] | None, cwd: str | None
    ) -> tuple[Writes, ...]:
        """With the `writes`, if any, of something that works in `cwd`, or else here."""
        if patterns is None:
            return self.writes
        folder = self.cwd if cwd is None else cwd
        return (*self.writes, Writes(folder or ".", tuple(patterns)))

    def with_dotenv(self, env: Mapping[str, str]) -> dict[str, str]:
        """`env`, with the pipelines' `.env` files filling the gaps."""
        # Imported here, so that a pipeline of commands does not pay for the agents.
        from squadron_gen.agents.models.routing import with_dotenv

        for home in dict.fromkeys(self.homes):
            env = with_dotenv(env, home)
        return dict(env)

    def folder(self, cwd: str | None = None) -> Path:
        path = Path(self.start, os.path.expanduser(cwd or self.cwd))
        for checkout, worktree in self.moves:
            real = path.resolve()
            if real.is_relative_to(checkout) and not real.is_relative_to(worktree):
                path = worktree / real.relative_to(checkout)
        return path

    def variable(
        self, name: str, beneath: Callable[[str], Json], top: int | None = None
    ) -> Json:
        """A variable's value, given a way to read those that no layer sets."""
        for level in reversed(range(len(self.layers) if top is None else top)):
            if (value := self.layers[level].get(name)) is not None:
                break
        else:
            return beneath(name)
        if isinstance(value, Deferred):
            return value.resolve(lambda other: self.variable(other, beneath, level))
        return value

    def environment(self, beneath: Mapping[str, str]) -> dict[str, str]:
        names = (name for layer in self.layers for name in layer)
        env = {
            **beneath,
            **{name: cast(str, self.variable(name, beneath.get)) for name in names},
        }
        return environment_in(Path(self.moves[-1][1]), env) if self.moves else env
