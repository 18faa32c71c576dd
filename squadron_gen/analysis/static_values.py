"""Go through a pipeline's steps with the values and folders that are known before a run."""

import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import reduce
from pathlib import Path

from squadron_gen.agents.models.routing import with_dotenv
from squadron_gen.common.choices import check_choice, choice
from squadron_gen.common.errors import UserError
from squadron_gen.common.filters import apply_filter
from squadron_gen.common.values import ABSENT, Json, JsonMap, as_text, dig
from squadron_gen.compiler import model
from squadron_gen.compiler.inherited import Inherited
from squadron_gen.compiler.sites import Site, sites_in

# Stands for a value that only a run will know.
LATER = "(set at run time)"


class OnlyAtRunTime(Exception):
    """A value depends on a step's result."""


@dataclass(frozen=True)
class StaticValues:
    pipeline: model.Pipeline
    # Arguments that only a run will know are left out.
    args: Mapping[str, Json]
    env: Mapping[str, str]
    # Where the run starts, where its pipeline has `.env`, and where the settings are.
    start: Path
    home: Path
    folder: Path
    # Whether a step chose the folder, which an earlier one may yet make or fill.
    is_moved: bool = False
    # False to see things as a worker does, with nothing of the user's home folder.
    user_settings: bool = True
    # The step that is being visited. As a pipeline opens, the one that calls it.
    site: Site | None = None

    @property
    def inherited(self) -> Inherited:
        return self.site.inherited if self.site else Inherited.at_top(self.pipeline)

    def value(self, value: model.Value | None) -> Json:
        match value:
            case None:
                return ABSENT
            case model.Const(data):
                return data
            case model.Text(choice=field) if field:
                # One that will not do is reported by `fault_of`.
                with suppress(UserError):
                    chosen: Json = choice(field, self.value(value._replace(choice="")))
                    return chosen
            case model.Text(parts):
                return "".join(p if isinstance(p, str) else self.text(p) for p in parts)
            case model.ListOf(items):
                return [self.value(item) for item in items]
            case model.MapOf(entries):
                return {name: self.value(item) for name, item in entries.items()}
            case model.Ref(filters=filters) if filters:
                if (whole := self.value(value._replace(filters=()))) is not LATER:
                    with suppress(ValueError):
                        return reduce(apply_filter, filters, whole)
            case model.Ref(source="env", name=name):
                return self.env.get(name, ABSENT)
            case model.Ref(source="arg", name=name, path=path) if name in self.args:
                return dig(self.args[name], ".".join(path)) if path else self.args[name]
        raise OnlyAtRunTime

    def text(self, value: model.Value | None) -> str:
        return as_text(self.value(value))

    def known(self, value: model.Value | None) -> Json:
        """As `value`, with LATER for what only a run will know."""
        try:
            return self.value(value)
        except OnlyAtRunTime:
            return LATER

    def fault_of(self, chosen: model.Choice) -> str | None:
        """Why a param will not do for its field, if that can be told yet."""
        text = chosen.text._replace(choice="")
        params = [part for part in text.parts if isinstance(part, model.Ref)]
        if any(self.known(param) in (ABSENT, LATER) for param in params):
            return None
        try:
            check_choice(chosen.text.choice, self.value(text), chosen.only)
        except UserError as error:
            return f"{error} (it comes from {', '.join(p.name for p in params)})"
        return None

    def under(self, env: Mapping[str, model.Value]) -> "StaticValues":
        own = {name: as_text(self.known(value)) for name, value in env.items()}
        return replace(self, env={**self.env, **own})

    def path(self, value: model.Value) -> Path | None:
        """The folder that a `cwd` names, unless only a run will know it."""
        if (name := as_text(self.known(value))) is LATER:
            return None
        return self.start / (os.path.expanduser(name) if self.user_settings else name)

    def folder_of(self, step: model.StepNode) -> Path:
        """The step's own folder if it is there already, and else the one around it."""
        own = self.path(step.cwd) if step.cwd else None
        return own if own and os.path.isdir(own) else self.folder


Visit = tuple[model.Pipeline | model.StepNode, StaticValues]


def unset_arguments(pipeline: model.Pipeline) -> JsonMap:
    """Stand-ins for the arguments that whoever starts a run will have to give."""
    return {name: LATER for name, p in pipeline.params.items() if p.must_be_given}


def walk_statically(
    pipeline: model.Pipeline,
    args: Mapping[str, Json],
    cwd: Path,
    user_settings: bool = True,
) -> Iterator[Visit]:
    """Each pipeline as it opens and each step, in written order, whichever would run."""
    outer = StaticValues(pipeline, {}, os.environ, cwd, cwd, cwd, False, user_settings)
    return _open(pipeline, args, outer, pipeline.options.get("cwd"))


def walk_called(
    step: model.StepNode, child: model.Pipeline, here: StaticValues
) -> Iterator[Visit]:
    """As `walk_statically`, for the pipeline that `step` calls."""
    assert isinstance(step.action, model.Call)
    passed = {name: here.known(value) for name, value in step.action.args.items()}
    given = {name: value for name, value in passed.items() if value is not ABSENT}
    return _open(child, given, here, None if step.cwd else child.options.get("cwd"))


def _open(
    pipeline: model.Pipeline,
    given: Mapping[str, Json],
    outer: StaticValues,
    cwd: model.Value | None,
) -> Iterator[Visit]:
    args = {name: given.get(name, p.default) for name, p in pipeline.params.items()}
    args = {name: value for name, value in args.items() if value is not LATER}
    here = replace(outer, pipeline=pipeline, args=args)
    home = (cwd and here.path(cwd)) or here.folder
    env = here.env
    if pipeline.secrets or model.has_agents_or_subtasks(pipeline):
        from_blocks = {name: LATER for name, block in pipeline.secrets.items() if block}
        env = with_dotenv(env, home) | from_blocks
    here = replace(here, env=env, home=home, folder=home).under(pipeline.env)
    yield pipeline, here
    yield from _steps(here)


def _steps(at_top: StaticValues) -> Iterator[Visit]:
    values_in = {at_top.site: at_top}
    for site in sites_in(at_top.pipeline, at_top.site):
        step = site.step
        here = replace(values_in[site.parent].under(step.env), site=site)
        if step.cwd:
            # A task's own `cwd` does not change which settings it has.
            folder = here.folder if model.is_leaf(step) else here.folder_of(step)
            here = replace(here, folder=folder, is_moved=True)
        if model.bodies(step):
            values_in[site] = here
        yield step, here
        if child := model.child_of(step):
            yield from walk_called(step, child, here)
