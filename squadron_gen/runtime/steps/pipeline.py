"""The `pipeline` step, and what opens any pipeline."""

import inspect
import os
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Literal, NamedTuple, TypedDict

from squadron_gen.agents.protocol import Permissions
from squadron_gen.common import limits
from squadron_gen.common.arguments import ANNOTATIONS, conform
from squadron_gen.common.editions import FIRST_EDITION
from squadron_gen.common.errors import UserError, suggest
from squadron_gen.common.values import ABSENT, Json, as_map, plain
from squadron_gen.lifecycle import git
from squadron_gen.lifecycle.git.commits import detached_warning
from squadron_gen.lifecycle.git.slice_branches import check_entry
from squadron_gen.lifecycle.workspace import Workspace
from squadron_gen.runtime.journal import choices
from squadron_gen.runtime.session.reading import reading_in
from squadron_gen.runtime.session.scope import Scope
from squadron_gen.runtime.steps.container import Attempt, LeaveBlock, OnError, Options
from squadron_gen.runtime.steps.endings import give_outputs
from squadron_gen.runtime.steps.finally_steps import ending_with_finally
from squadron_gen.runtime.values.budget import Budget, Cap, with_cap
from squadron_gen.runtime.values.control_flow import StepFailed
from squadron_gen.runtime.values.environment import Environment
from squadron_gen.runtime.values.result import COMPLETED, Result

# The declared type that each annotation of a generated function stands for.
_TYPES = {written.partition("[")[0]: kind for kind, written in ANNOTATIONS.items()}

# The most that a pipeline does with its repository. Each includes those before it.
RepositoryUse = Literal["review", "commit", "enter-branch"]


class Settings(TypedDict, total=False):
    """A pipeline's top-level keys."""

    env: Environment
    cwd: str
    on_error: OnError
    rerun: Literal["ask", "always"]
    agent: str
    model: str
    fallback: Sequence[str]
    permissions: Permissions
    writes: Sequence[str]
    template_inputs: Mapping[str, Json]
    secrets: Sequence[str] | Mapping[str, str | None]


class Child(NamedTuple):
    """A pipeline's function, and Python's name for each of its arguments."""

    function: Callable[..., None]
    names: Mapping[str, str]


class LazyPipeline(NamedTuple):
    """A pipeline that is compiled when its step runs."""

    # Is given the root's folder, and the run's edition.
    load: Callable[[str, int], Child]


def limit(scope: Scope, budget: Budget) -> None:
    """Apply a sub-pipeline's own budget, to all attempts of the step that calls it."""
    address = re.sub(r"(@\d+)?/$", "", scope.path)
    caps = with_cap(scope.step_env.caps, Cap(address, budget))
    scope.step_env = replace(scope.step_env, caps=caps)


def configure(scope: Scope, settings: Settings, caller: Options) -> None:
    """Apply a pipeline's settings. What its caller asks for wins."""
    step_env, secrets = scope.step_env, settings.get("secrets", {})
    # Both are the step's own, so they lie on top of what it inherits.
    beneath = step_env.layers[:-1] if "env" in caller else step_env.layers
    layers = (*beneath, settings.get("env", {}), *step_env.layers[len(beneath) :])
    scope.on_error = settings.get("on_error", "fail")
    scope.rerun = settings.get("rerun", scope.rerun)
    cwd = caller.get("cwd", settings.get("cwd", step_env.cwd))
    scope.step_env = replace(
        step_env,
        cwd=cwd,
        homes=(*step_env.homes, replace(step_env, cwd=cwd).folder()),
        layers=layers,
        agent=settings.get("agent"),
        model=settings.get("model"),
        fallback=tuple(settings.get("fallback", ())),
        template_inputs=settings.get("template_inputs", {}),
        permissions=caller.get("permissions")
        or settings.get("permissions")
        or step_env.permissions,
        writes=step_env.writes_with(settings.get("writes"), cwd),
        secrets={
            **step_env.secrets,
            **(secrets if isinstance(secrets, Mapping) else dict.fromkeys(secrets)),
        },
    )
    # Last, so that a fork's keys still come from the `.env` of the first checkout.
    if not scope.path and (worktree := scope.session.launch.worktree):
        scope.step_env = replace(scope.step_env, moves=((worktree[0], worktree[1]),))


def run_child(
    attempt: Attempt,
    child: Callable[..., None] | LazyPipeline,
    args: Mapping[str, Json],
    make_run: Callable[[Scope], object],
) -> Result:
    session, given = attempt.outer.session, plain(dict(args))
    if isinstance(child, LazyPipeline):
        child, given = _load(attempt, child, given)
    if (output := session.mode.dry_values.pipeline(child, given)) is not ABSENT:
        if budget := attempt.options.get("budget"):
            output = {**as_map(output), "budgets": {attempt.address: str(budget)}}
        return Result(COMPLETED, output)
    scope = attempt.scope(item=attempt.id)
    scope.outer = None
    scope.sequence.notes = replace(scope.sequence.notes, undeclared={})
    scope.nulls = [name for name, value in given.items() if value is None]
    configure(scope, {}, attempt.options)
    with reading_in(scope), ending_with_finally(scope):
        with suppress(LeaveBlock):
            child(make_run(scope), **_checked(attempt.id, child, given))
        give_outputs(scope)
    return Result(COMPLETED, scope.output)


def _load(
    attempt: Attempt, child: LazyPipeline, given: Mapping[str, Json]
) -> tuple[Callable[..., None], dict[str, Json]]:
    if len(list(attempt.cancellation.outwards())) > limits.STEP_DEPTH:
        raise StepFailed.because(
            f"steps are nested more than {limits.STEP_DEPTH} levels deep"
        )
    launch = attempt.outer.session.launch
    try:
        function, names = child.load(launch.folder, launch.edition)
    except UserError as error:
        raise StepFailed.because(str(error)) from None
    unread = [name for name in given if name not in names]
    if unread and launch.edition > FIRST_EDITION:
        raise StepFailed.because(
            f'the pipeline of "{attempt.id}" has no argument "{unread[0]}";'
            f" {suggest(unread[0], names)}"
        )
    return function, {
        names[name]: value for name, value in given.items() if name in names
    }


def _checked(
    step_id: str, child: Callable[..., None], given: Mapping[str, Json]
) -> dict[str, Json]:
    checked = {}
    for name, parameter in list(inspect.signature(child).parameters.items())[1:]:
        annotation = inspect.formatannotation(parameter.annotation)
        kind = _TYPES.get(annotation.partition("[")[0].partition(" ")[0])
        try:
            if name not in given and parameter.default is parameter.empty:
                raise ValueError("is required, but its value is absent")
            if name in given:
                may_be_null = given[name] is None and parameter.default is None
                checked[name] = conform(given[name], None if may_be_null else kind)
        except ValueError as error:
            raise StepFailed.because(
                f'the argument "{name}" of "{step_id}" {error}'
            ) from None
    return checked


def mark_repository(scope: Scope, use: RepositoryUse) -> None:
    """Note where reviews measure changes from, and warn of a detached HEAD."""
    commits, enters_branch = use != "review", use == "enter-branch"
    session = scope.session
    if not session.mode.reads_repository:
        return

    def find_baseline() -> str | None:
        workspace, mark = Workspace(scope.step_env.folder(), os.environ), None
        # A dry run changes nothing, so the state of the tree is no reason to refuse it.
        if enters_branch and not session.mode.dry_values.verdict:
            try:
                check_entry(workspace)
            except UserError as error:
                raise StepFailed.because(str(error)) from None
        # The folder may be one that a step has yet to make. Steps report a real lack.
        with suppress(UserError, OSError):
            mark = git.baseline(workspace)
            if commits and mark and (warning := detached_warning(workspace)):
                session.warn(warning)
        return mark

    baseline = choices.baseline(session.journal, scope.path, find_baseline)
    notes = scope.sequence.notes
    scope.sequence.notes = replace(notes, since=notes.since or baseline)
