"""Work out, before any step runs, which agents, keys, secrets and files a run needs."""

import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

from squadron_gen.agents.models import catalog, routing
from squadron_gen.agents.models.pricing import find_price
from squadron_gen.agents.models.requirements import Requirement, requirements_of
from squadron_gen.agents.refusals import route_refusals
from squadron_gen.analysis.requirements.forge import forge_use
from squadron_gen.analysis.requirements.repository import (
    RepositoryCheck,
    fault_of_rounds,
    fault_of_scores,
    review_template_of,
)
from squadron_gen.analysis.requirements.step_tools import (
    ServerUse,
    StepTools,
    binding_keys,
    has_sandbox,
    programs_of,
    sandbox_requirement,
)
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


class _Fault(Requirement):
    """Something wrong with a step, as distinct from something to install or set."""


class ModelUse(NamedTuple):
    """One way in which a step may reach a model. With no route, `needs` says why."""

    step: str
    route: routing.Route | None
    needs: list[Requirement]
    env: Mapping[str, str]
    # False if the step names no model at all, which a caller with their own can allow.
    is_named: bool = True


class Requirements(NamedTuple):
    uses: list[ModelUse]
    secrets: list[Requirement]
    # The Prefect Secret blocks, which only a server can confirm.
    blocks: list[str]
    step_tools: list[StepTools]
    servers: list[ServerUse]

    def missing(self) -> list[str]:
        steps: dict[Requirement, list[str]] = {need: [] for need in self.secrets}
        for use in self.uses:
            for need in use.needs:
                steps.setdefault(need, []).append(use.step)
        for step, need in self.step_tools:
            steps.setdefault(need, []).append(step)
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


def find_requirements(
    pipeline: model.Pipeline,
    args: Mapping[str, Json],
    cwd: Path,
    override: str | None = None,
    *,
    documents: bool = True,
    user_settings: bool = True,
) -> Requirements:
    """Without `documents`, neither slices nor the repository are looked for."""
    found = Requirements([], [], [], [], [])
    repository = RepositoryCheck(pipeline, args, documents=documents)
    is_first = True
    for item, here in walk_statically(pipeline, args, cwd, user_settings):
        if isinstance(item, model.Pipeline):
            found.blocks.extend(filter(None, item.secrets.values()))
            for name in item.secrets:
                remedy = f"set {name} in the environment or in {here.home / '.env'}"
                secret = Requirement(f"the secret {name}", name in here.env, remedy)
                found.secrets.append(secret)
            continue
        if item.cwd or isinstance(item.action, model.ShellCommand | model.PythonNode):
            repository.allow_for_new_files()
        found.uses.extend(_step_uses(item, here, override, repository))
        needs = list(programs_of(item, here, is_first=is_first))
        if has_sandbox(item, here) and LATER not in here.env.get("PATH", ""):
            folder = None if here.is_moved else here.folder
            needs.append(sandbox_requirement(here.env, folder))
        found.step_tools.extend(StepTools(item.id, need) for need in needs)
        found.servers.extend(
            ServerUse(grant, here, here.folder_of(item))
            for grant in model.grants_of(item)
            if isinstance(grant.tool, model.McpServerNode)
        )
        is_first = is_first and not model.is_leaf(item)
    if use := forge_use(pipeline, args, cwd):
        found.secrets.append(use.token)
        found.blocks.extend(filter(None, [use.forge.token_block]))
    return found


def _step_uses(
    step: model.StepNode,
    here: StaticValues,
    override: str | None,
    repository: RepositoryCheck,
) -> Iterator[ModelUse]:
    def faulty(what: str, why: str) -> ModelUse:
        return ModelUse(step.id, None, [_Fault(what, False, why)], here.env)

    def refused(
        options: Mapping[str, model.Value], found: list[ModelUse]
    ) -> list[ModelUse]:
        keys = binding_keys(step, options, here)
        routes = (use.route for use in found if use.route)
        reasons = dict.fromkeys(
            why for route in routes for why in _refusals(route, keys)
        )
        return [faulty("an agent that can do this", why) for why in reasons]

    action, uses = step.action, partial(_uses, step, here, override)
    if isinstance(action, model.Loop) and action.fan_in:
        listed = action.over.items if isinstance(action.over, model.ListOf) else ()
        for each in action.source.arguments[:1] if action.source else listed:
            yield from uses({"model": each})
        if why := fault_of_scores(action, here):
            yield faulty("a judge", why)
    for wrong in filter(None, map(here.fault_of, step.choices)):
        yield faulty("a usable param", wrong)
    if (rounds := model.rounds_of(step)) and (why := fault_of_rounds(rounds, here)):
        yield faulty("a usable loop", why)
    for subtask in model.subtasks_of(action):
        if not here.is_moved and (fault := repository.fault(subtask, here)):
            yield faulty(*fault)
        elif subtask.kind.has(Trait.CALLS_MODEL):
            template = review_template_of(subtask, here, here.folder_of(step))
            found = uses(subtask.options, template.model if template else None)
            # With no model of its own, a summary is made by the conversation's.
            is_optional = not subtask.kind.has(Trait.WORKS | Trait.JUDGES)
            yield from (use for use in found if use.is_named or not is_optional)
            if subtask.kind.has(Trait.WORKS):
                yield from refused(subtask.options, found)
    if isinstance(action, model.Ask):
        yield from (found := uses(action.options))
        yield from refused(action.options, found)


def _refusals(route: routing.Route, keys: list[str]) -> list[str]:
    try:
        return route_refusals(route, keys)
    except UserError as error:
        return [str(error)]


def _uses(
    node: model.StepNode,
    here: StaticValues,
    override: str | None,
    options: Mapping[str, model.Value],
    usual: str | None = None,
) -> list[ModelUse]:
    step, is_spawn = node.id, node.kind == ActionKind.SPAWN
    place = here.env, here.folder, here.user_settings

    def setting(name: str) -> str | None:
        values = map(here.value, here.inherited.choices(name, node.kind, options))
        return as_text(next(filter(None, values), "")) or None

    is_named = True
    try:
        chosen = override or setting("model")
        if not is_spawn:
            chosen = (
                chosen
                or as_text(
                    get_setting("model.default", here.folder, here.user_settings)
                )
                or usual
            )
            is_named = bool(chosen)
            routes = routing.possible_routes(chosen, *place)
        else:
            agent = setting("agent")
            routes = [routing.route_spawn(agent, chosen, *place)]
        own = here.inherited.setting("fallback", options)
        agent = routes[0].adapter if is_spawn else None
        for each in own.items if isinstance(own, model.ListOf) else ():
            with suppress(OnlyAtRunTime):
                if name := here.text(each):
                    route = routing.route_fallback(agent, name, *place)
                    routes += [route] * (route not in routes)
    except OnlyAtRunTime:
        return [ModelUse(step, None, [], here.env)]
    except UserError as error:
        need = _Fault("a usable agent and model", False, str(error))
        return [ModelUse(step, None, [need], here.env, is_named)]
    budgeted = {unit for budget in here.inherited.budgets for unit in budget}
    if budgeted == {"usd"} and (unpriced := list(filter(_is_unpriced, routes))):
        why = (
            f'"{unpriced[0].model}" has no price, so a budget in dollars cannot limit it;'
            ' add "tokens" to the budget, or give its alias "pricing" in models.toml'
        )
        need = _Fault("a budget that holds", False, why)
        return [ModelUse(step, None, [need], here.env)]
    if LATER in here.env.get("PATH", ""):
        return [ModelUse(step, route, [], here.env) for route in routes]
    lacks = partial(requirements_of, env=here.env, cwd=here.home)
    return [ModelUse(step, route, lacks(route), here.env) for route in routes]


def _is_unpriced(route: routing.Route) -> bool:
    """The other adapters, and OpenRouter, report what each call has cost."""
    if route.adapter not in ("anthropic", "openai", "codex") or not route.model:
        return False
    profile = None if route.adapter == "codex" else route.profile
    return profile != "openrouter" and not find_price(route.model, profile)


def machine_requirements(cwd: Path) -> Requirements:
    """What each built-in adapter and each cloud needs, whatever the pipeline."""
    env = routing.with_dotenv(os.environ, cwd)
    small = {"anthropic": "haiku", "claude-code": "haiku", "openai": "gpt54-nano"}
    routes = [routing.route_spawn(name, small.get(name), env, cwd) for name in BUILT_IN]
    uses = [ModelUse(r.adapter, r, requirements_of(r, env, cwd), env) for r in routes]
    for name, profile in catalog.profiles().entries.items():
        if profile.cloud:
            route = routing.route_cloud(name, env)
            uses.append(ModelUse(name, route, requirements_of(route, env, cwd), env))
    return Requirements(
        uses, [], [], [StepTools("", sandbox_requirement(env, None))], []
    )
