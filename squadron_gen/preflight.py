"""Work out, before any step runs, which agents, keys, secrets and files a run needs."""

import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from squadron_gen.agents import routing
from squadron_gen.agents.readiness import Need, needs
from squadron_gen.capabilities import BUILT_IN
from squadron_gen.compiler import model
from squadron_gen.config import get_setting
from squadron_gen.errors import UserError
from squadron_gen.lifecycle.templates import review_template
from squadron_gen.lifecycle.workspace import Workspace
from squadron_gen.prerequisites import Prerequisites
from squadron_gen.values import ABSENT, Json, as_text, dig


class _OnlyAtRunTime(Exception):
    """A value depends on a step's result."""


class Use(NamedTuple):
    """One way in which a step may reach a model. With no route, `needs` says why."""

    step: str
    route: routing.Route | None
    needs: list[Need]
    env: Mapping[str, str]
    # False if the step names no model at all, which a caller with their own can allow.
    is_named: bool = True


class Survey(NamedTuple):
    uses: list[Use]
    secrets: list[Need]
    # The Prefect Secret blocks, which only a server can confirm.
    blocks: list[str]

    def missing(self) -> list[str]:
        steps: dict[Need, list[str]] = {need: [] for need in self.secrets}
        for use in self.uses:
            for need in use.needs:
                steps.setdefault(need, []).append(use.step)
        return [
            f"{need.what}{_for(names)} is missing: {need.remedy}"
            for need, names in steps.items()
            if not need.present
        ]

    def payers(self) -> list[str]:
        routes = (use.route for use in self.uses if use.route)
        return list(
            dict.fromkeys(f"{r.adapter} is paid for by {r.payer}" for r in routes)
        )


def _for(steps: list[str]) -> str:
    return f" (for {', '.join(dict.fromkeys(steps))})" if steps else ""


@dataclass(frozen=True)
class _Surroundings:
    # Arguments that only a run will know are left out.
    args: Mapping[str, Json]
    env: Mapping[str, str]
    folder: Path
    pipeline: model.Pipeline
    prerequisites: Prerequisites

    def value(self, value: model.Value | None) -> Json:
        match value:
            case None:
                return ABSENT
            case model.Const(data):
                return data
            case model.Text(parts):
                return "".join(
                    p if isinstance(p, str) else as_text(self.value(p)) for p in parts
                )
            case model.ListOf(items):
                return [self.value(item) for item in items]
            case model.MapOf(entries):
                return {name: self.value(item) for name, item in entries.items()}
            case model.Ref(source="env", name=name):
                return self.env.get(name, ABSENT)
            case model.Ref(source="arg", name=name, path=path) if name in self.args:
                return dig(self.args[name], ".".join(path)) if path else self.args[name]
        raise _OnlyAtRunTime

    def known(
        self, values: Mapping[str, model.Value], otherwise: Json
    ) -> dict[str, Json]:
        found = {}
        for name, value in values.items():
            try:
                found[name] = self.value(value)
            except _OnlyAtRunTime:
                found[name] = otherwise
        return found

    def under(self, env: Mapping[str, model.Value]) -> "_Surroundings":
        return replace(self, env={**self.env, **self.known(env, LATER)})


# Stands for a value that only a run will know.
LATER = "(set at run time)"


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
    wanted = Prerequisites(undeclared, documents=documents)
    found.uses.extend(
        _pipeline(pipeline, args, os.environ, cwd, override, found, wanted)
    )
    return found


def _pipeline(
    pipeline: model.Pipeline,
    given: Mapping[str, Json],
    env: Mapping[str, str],
    cwd: Path,
    override: str | None,
    found: Survey,
    wanted: Prerequisites,
) -> Iterator[Use]:
    args = {
        name: given.get(name, param.default) for name, param in pipeline.params.items()
    }
    args = {name: value for name, value in args.items() if value is not LATER}
    here = _Surroundings(args, env, cwd, pipeline, wanted)
    folder = cwd / os.path.expanduser(here.known(pipeline.options, "").get("cwd", ""))
    blocks = {name: block for name, block in pipeline.secrets.items() if block}
    if pipeline.secrets or model.has_agents_or_chores(pipeline):
        env = {**routing.with_dotenv(env, folder), **dict.fromkeys(blocks, LATER)}
    here = replace(here, env=env, folder=folder).under(pipeline.env)
    found.blocks.extend(blocks.values())
    for name in pipeline.secrets:
        remedy = f"set {name} in the environment or in {folder / '.env'}"
        found.secrets.append(Need(f"the secret {name}", name in here.env, remedy))

    def visit(steps: model.Steps, outer: _Surroundings) -> Iterator[Use]:
        for step in steps:
            inner = outer.under(step.env)
            if step.cwd or isinstance(step.action, model.Shell):
                wanted.allow_for_new_files()
            yield from _chore_uses(step, inner, override)
            if isinstance(step.action, model.Ask):
                ask = step.action
                yield from _uses(step.id, ask.kind, ask.options, inner, override)
            elif isinstance(step.action, model.Call) and (
                child := model.child_of(step)
            ):
                passed = outer.known(step.action.args, LATER)
                passed = {
                    name: value for name, value in passed.items() if value is not ABSENT
                }
                yield from _pipeline(
                    child, passed, inner.env, cwd, override, found, wanted
                )
            for body in model.bodies(step):
                yield from visit(body, inner)

    yield from visit(pipeline.steps, here)


def _chore_uses(
    step: model.Step, here: _Surroundings, override: str | None
) -> Iterator[Use]:
    action, workspace = step.action, Workspace(here.folder, here.env)
    if isinstance(action, model.Loop) and action.fan_in:
        listed = action.over.items if isinstance(action.over, model.ListOf) else ()
        for each in action.source.arguments[:1] if action.source else listed:
            yield from _uses(step.id, "dispatch", {"model": each}, here, override)
    rounds = action.rounds if isinstance(action, model.Repeat) else step.rounds
    with suppress(_OnlyAtRunTime):
        if rounds and (why := here.prerequisites.fault_of_rounds(rounds, here.value)):
            yield Use(step.id, None, [Need("a usable loop", False, why)], here.env)
    for chore in model.chores_of(action):
        # A step with a folder of its own may have templates of its own there.
        with suppress(_OnlyAtRunTime):
            if not step.cwd and (
                fault := here.prerequisites.fault(chore, workspace, here.value)
            ):
                yield Use(step.id, None, [Need(fault[0], False, fault[1])], here.env)
                continue
        usual = None
        with suppress(_OnlyAtRunTime, UserError):
            if chore.kind == "findings-addressed":
                usual = review_template(here.folder, "judge.findings-addressed").model
            elif chore.kind == "review":
                usual = review_template(
                    here.folder, here.value(chore.arguments[0])
                ).model
        # With no model of its own, a summary is made by the conversation's.
        is_optional = chore.kind in ("summary", "compact")
        if (
            chore.kind in ("phase", "review", "findings-addressed", "resolve")
            or is_optional
        ):
            uses = _uses(step.id, "dispatch", chore.options, here, override, usual)
            yield from (use for use in uses if use.is_named or not is_optional)


def _uses(
    step: str,
    kind: str,
    options: Mapping[str, model.Value],
    here: _Surroundings,
    override: str | None,
    usual: str | None = None,
) -> list[Use]:
    def setting(name: str, *, inherited: bool) -> str | None:
        wider = here.pipeline.options.get(name) if inherited else None
        return as_text(here.value(options.get(name)) or here.value(wider)) or None

    is_named = True
    try:
        chosen = override or setting("model", inherited=kind == "dispatch")
        if kind == "dispatch":
            chosen = (
                chosen or as_text(get_setting("model.default", here.folder)) or usual
            )
            is_named = bool(chosen)
            routes = routing.possible_routes(chosen, here.env, here.folder)
        else:
            agent = setting("agent", inherited=True)
            routes = [routing.route_spawn(agent, chosen, here.env, here.folder)]
    except _OnlyAtRunTime:
        return [Use(step, None, [], here.env)]
    except UserError as error:
        return [
            Use(
                step,
                None,
                [Need("a usable agent and model", False, str(error))],
                here.env,
                is_named,
            )
        ]
    if LATER in here.env.get("PATH", ""):
        return [Use(step, route, [], here.env) for route in routes]
    return [Use(step, r, needs(r, here.env, here.folder), here.env) for r in routes]


def survey_machine(cwd: Path) -> Survey:
    """What each built-in adapter needs, whatever the pipeline."""
    env = routing.with_dotenv(os.environ, cwd)
    small = {"anthropic": "haiku", "claude-code": "haiku", "openai": "gpt54-nano"}
    routes = [routing.route_spawn(name, small.get(name), env, cwd) for name in BUILT_IN]
    return Survey([Use(r.adapter, r, needs(r, env, cwd), env) for r in routes], [], [])
