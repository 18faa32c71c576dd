"""Check that git and the agent programs that a pipeline uses are new enough."""

import os
import shutil
from collections.abc import Iterator, Mapping
from pathlib import Path

from squadron_gen.agents.models.requirements import Requirement, find_program
from squadron_gen.agents.registry import is_built_in
from squadron_gen.agents.tools.sandbox_limits import trusted_path
from squadron_gen.analysis.requirements.machine import Requirements
from squadron_gen.analysis.requirements.step_tools import StepTools
from squadron_gen.common.action_kinds import Trait
from squadron_gen.common.program_versions import LEAST_VERSIONS, version_fault
from squadron_gen.compiler import model

_ADAPTERS = ("claude-code", "codex")


def with_versions(
    found: Requirements, pipeline: model.Pipeline | None, cwd: Path
) -> Requirements:
    """It starts each of those programs, so only a run and `doctor` ask for this."""
    needs: list[StepTools] = []
    if found.uses or (pipeline and _uses_git(pipeline)):
        needs += _needs("", shutil.which("git"), os.environ)
    for use in found.uses:
        adapter = use.route.adapter if use.route else ""
        if adapter in _ADAPTERS and is_built_in(adapter):
            # An agent may have written a program of that name in the working folder.
            env = {**use.env, "PATH": trusted_path(use.env, cwd.resolve())}
            needs += _needs(use.step, find_program(adapter, env, cwd), env)
    return found._replace(step_tools=[*found.step_tools, *needs])


def _needs(step: str, path: str | None, env: Mapping[str, str]) -> Iterator[StepTools]:
    if path:
        name = Path(path).name
        fault = version_fault(name, path, env)
        what = f"{name} {LEAST_VERSIONS[name]} or later"
        yield StepTools(step, Requirement(what, not fault, fault or ""))


def _uses_git(pipeline: model.Pipeline) -> bool:
    steps = list(model.family_steps(pipeline))
    subtasks = (each for step in steps for each in model.subtasks_of(step.action))
    has_worktrees = any("isolate" in getattr(s.action, "options", ()) for s in steps)
    return has_worktrees or any(each.kind.has(Trait.COMMITS) for each in subtasks)
