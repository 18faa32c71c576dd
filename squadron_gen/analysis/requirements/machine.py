"""Work out, before any step runs, which agents, keys, secrets and files a run needs."""

import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from squadron_gen.agents.models import catalog, routing
from squadron_gen.agents.models.requirements import Requirement, requirements_of
from squadron_gen.analysis.requirements.repository import RepositoryRequirements
from squadron_gen.analysis.static_values import (
    LATER,
    OnlyAtRunTime,
    StaticValues,
    walk_statically,
)
from squadron_gen.common.action_kinds import ActionKind, Trait
from squadron_gen.common.capabilities import BUILT_IN
from squadron_gen.common.errors import UserError
from squadron_gen.common.settings import get_setting
from squadron_gen.common.values import Json, as_text
from squadron_gen.compiler import model
from squadron_gen.lifecycle.templates import ReviewTemplate, review_template
from squadron_gen.lifecycle.workspace import Workspace


class _Fault(Requirement):
    """Something wrong with a step, as distinct from something to install or set."""


class Use(NamedTuple):
    """One way in which a step may reach a model. With no route, `needs` says why."""

    step: str
    route: routing.Route | None
    needs: list[Requirement]
    env: Mapping[str, str]
    # False if the step names no model at all, which a caller with their own can allow.
    is_named: bool = True


class Survey(NamedTuple):
    uses: list[Use]
    secrets: list[Requirement]
    # The Prefect Secret blocks, which only a server can confirm.
    blocks: list[str]

    def missing(self) -> list[str]:
        steps: dict[Requirement, list[str]] = {need: [] for need in self.secrets}
        for use in self.uses:
            for need in use.needs:
                steps.setdefault(need, []).append(use.step)
        return [_complaint(need, names) for need, names in steps.items() if need.blocks]

    def payers(self) -> list[str]:
        routes = (use.route for use in self.uses if use.route)
        return list(
            dict.fromkeys(f"{r.adapter} is paid for by {r.payer}" for r in routes)
        )


def _complaint(need: Requirement, steps: list[str]) -> str:
    names = ", ".join(dict.fromkeys(steps))
    if isinstance(need, _Fault):
        return f"{names} cannot run: {need.remedy}"
    return f"{need.what}{names and f' (for {names})'} is missing: {need.remedy}"


def survey(
    pipeline: model.Pipeline,
    args: Mapping[str, Json],
    cwd: Path,
    override: str | None = None,
    *,
    documents: bool = True,
) -> Survey:
    """Without `documents`, neither slices nor the repository are looked for."""
    found = Survey([], [], [])
    undeclared = {n: value for n, value in args.items() if n not in pipeline.params}
    wanted = RepositoryRequirements(undeclared, documents=documents)
    for item, here in walk_statically(pipeline, args, cwd):
        if isinstance(item, model.Pipeline):
            found.blocks.extend(filter(None, item.secrets.values()))
            found.secrets.extend(_secret(name, here) for name in item.secrets)
            continue
        if item.cwd or isinstance(item.action, model.ShellCommand):
            wanted.allow_for_new_files()
        found.uses.extend(_step_uses(item, here, override, wanted))
    return found


def _secret(name: str, here: StaticValues) -> Requirement:
    remedy = f"set {name} in the environment or in {here.home / '.env'}"
    return Requirement(f"the secret {name}", name in here.env, remedy)


def _step_uses(
    step: model.StepNode,
    here: StaticValues,
    override: str | None,
    wanted: RepositoryRequirements,
) -> Iterator[Use]:
    action, workspace = step.action, Workspace(here.folder, here.env)
    if isinstance(action, model.Loop) and action.fan_in:
        listed = action.over.items if isinstance(action.over, model.ListOf) else ()
        for each in action.source.arguments[:1] if action.source else listed:
            yield from _uses(
                step.id, ActionKind.DISPATCH, {"model": each}, here, override
            )
    for wrong in filter(None, map(here.fault_of, step.choices)):
        yield Use(step.id, None, [_Fault("a usable param", False, wrong)], here.env)
    rounds = action.rounds if isinstance(action, model.Repeat) else step.rounds
    with suppress(OnlyAtRunTime):
        if rounds and (why := wanted.fault_of_rounds(rounds, here.value)):
            yield Use(step.id, None, [_Fault("a usable loop", False, why)], here.env)
    for subtask in model.subtasks_of(action):
        with suppress(OnlyAtRunTime):
            fault = not here.is_moved and wanted.fault(subtask, workspace, here.value)
            if fault:
                yield Use(step.id, None, [_Fault(fault[0], False, fault[1])], here.env)
                continue
        # With no model of its own, a summary is made by the conversation's.
        is_optional = not subtask.kind.has(Trait.WORKS | Trait.JUDGES)
        if subtask.kind.has(Trait.CALLS_MODEL):
            template = template_of(subtask, here, here.folder_of(step))
            usual = template.model if template else None
            uses = _uses(
                step.id, ActionKind.DISPATCH, subtask.options, here, override, usual
            )
            yield from (use for use in uses if use.is_named or not is_optional)
    if isinstance(action, model.Ask):
        yield from _uses(step.id, action.kind, action.options, here, override)


def template_of(
    subtask: model.Subtask, here: StaticValues, folder: Path
) -> ReviewTemplate | None:
    """The review template that the chore uses, if it has one that can be found now."""
    with suppress(OnlyAtRunTime, UserError):
        if subtask.kind is ActionKind.FINDINGS_ADDRESSED:
            return review_template(folder, "judge.findings-addressed")
        if subtask.kind is ActionKind.REVIEW:
            return review_template(folder, here.value(subtask.arguments[0]))
    return None


def _uses(
    step: str,
    kind: ActionKind,
    options: Mapping[str, model.Value],
    here: StaticValues,
    override: str | None,
    usual: str | None = None,
) -> list[Use]:
    def setting(name: str, *, inherited: bool) -> str | None:
        wider = here.pipeline.options.get(name) if inherited else None
        return as_text(here.value(options.get(name)) or here.value(wider)) or None

    is_named = True
    try:
        chosen = override or setting("model", inherited=kind is ActionKind.DISPATCH)
        if kind is ActionKind.DISPATCH:
            chosen = (
                chosen or as_text(get_setting("model.default", here.folder)) or usual
            )
            is_named = bool(chosen)
            routes = routing.possible_routes(chosen, here.env, here.folder)
        else:
            agent = setting("agent", inherited=True)
            routes = [routing.route_spawn(agent, chosen, here.env, here.folder)]
        own = options.get("fallback") or here.pipeline.options.get("fallback")
        agent = routes[0].adapter if kind is ActionKind.SPAWN else None
        for each in own.items if isinstance(own, model.ListOf) else ():
            with suppress(OnlyAtRunTime):
                if name := as_text(here.value(each)):
                    route = routing.route_fallback(agent, name, here.env, here.folder)
                    routes += [route] * (route not in routes)
    except OnlyAtRunTime:
        return [Use(step, None, [], here.env)]
    except UserError as error:
        need = _Fault("a usable agent and model", False, str(error))
        return [Use(step, None, [need], here.env, is_named)]
    if LATER in here.env.get("PATH", ""):
        return [Use(step, route, [], here.env) for route in routes]
    return [
        Use(step, r, requirements_of(r, here.env, here.home), here.env) for r in routes
    ]


def survey_machine(cwd: Path) -> Survey:
    """What each built-in adapter and each cloud needs, whatever the pipeline."""
    env = routing.with_dotenv(os.environ, cwd)
    small = {"anthropic": "haiku", "claude-code": "haiku", "openai": "gpt54-nano"}
    routes = [routing.route_spawn(name, small.get(name), env, cwd) for name in BUILT_IN]
    uses = [Use(r.adapter, r, requirements_of(r, env, cwd), env) for r in routes]
    for name, profile in catalog.profiles().entries.items():
        if profile.cloud:
            route = routing.route_cloud(name, env)
            uses.append(Use(name, route, requirements_of(route, env, cwd), env))
    return Survey(uses, [], [])
