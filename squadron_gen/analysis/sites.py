"""Each step where it runs: in its containers, and under the pipelines that call it."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import get_args

from squadron_gen.agents.protocol import Permissions
from squadron_gen.common.action_kinds import ActionKind, Trait
from squadron_gen.common.values import as_text
from squadron_gen.compiler import model
from squadron_gen.compiler.model import Const, ListOf, Ref, Text, Value

Options = Mapping[str, Value]


@dataclass(frozen=True, eq=False)
class Site:
    """A step of a file that is called twice has two."""

    step: model.StepNode
    pipeline: model.Pipeline
    # The container, or the `pipeline` step, that it stands in.
    parent: "Site | None"

    def outwards(self) -> Iterator["Site"]:
        """Itself, and then all that it stands in."""
        yield self
        yield from self.parent.outwards() if self.parent else ()

    @property
    def caller(self) -> "Site | None":
        return next((s for s in self.outwards() if s.pipeline != self.pipeline), None)

    def inside(self, step: model.StepNode) -> "Site":
        return Site(step, model.child_of(self.step) or self.pipeline, self)

    def uses(self, trait: Trait) -> list[tuple[ActionKind, Options]]:
        """The step's own actions that have this trait."""
        action = self.step.action
        own = [action] if isinstance(action, model.Ask) else model.subtasks_of(action)
        return [(each.kind, each.options) for each in own if each.kind.has(trait)]

    def permissions(self, options: Options) -> str:
        """What an agent with these options may do here."""
        stated = [model.permissions_in(options)]
        for site in self.outwards():
            if child := site is not self and model.child_of(site.step):
                stated += [site.step.permissions, model.permissions_in(child.options)]
            stated.append(site.step.permissions)
        stated.append(model.permissions_in(site.pipeline.options))
        most = options.get("up_to")
        ceiling = [as_text(most.value)] if isinstance(most, Const) else []
        levels = [*filter(None, stated)][:1] + ceiling or ["edit"]
        return min(levels, key=get_args(Permissions).index)

    def texts(self, value: Value, *, defaults: bool) -> list[str] | None:
        """All that the value may be, or None if only a run can tell.

        With `defaults`, the run is taken to be given no arguments.
        """
        match value:
            case Const(data):
                return [as_text(data)]
            case ListOf(items):
                found = [self.texts(item, defaults=defaults) for item in items]
                known = [text for each in found for text in each or ()]
                return None if None in found else known
            case Text((Ref() as ref,)):
                return self.texts(ref, defaults=defaults)
            case Ref("arg", name, path=(), filters=()) if name:
                return self._argument(name, defaults=defaults)
            case Ref("loop", name, path=(), filters=()):
                return self._item(name, defaults=defaults)
        return None

    def _argument(self, name: str, *, defaults: bool) -> list[str] | None:
        param, caller = self.pipeline.params[name], self.caller
        if caller and isinstance(call := caller.step.action, model.Call):
            given = call.args.get(name, Const(param.default))
            return caller.texts(given, defaults=defaults)
        is_known = defaults and not param.must_be_given
        return [as_text(param.default)] if is_known else None

    def _item(self, name: str, *, defaults: bool) -> list[str] | None:
        for site in self.parent.outwards() if self.parent else ():
            if isinstance(loop := site.step.action, model.Loop) and loop.item == name:
                if loop.source and loop.source.kind is ActionKind.DRAW:
                    return site.texts(loop.source.arguments[0], defaults=defaults)
                is_listed = isinstance(loop.over, ListOf)
                return site.texts(loop.over, defaults=defaults) if is_listed else None
        return None

    def models(
        self, kind: ActionKind, options: Options, *, defaults: bool
    ) -> list[str] | None:
        """The models that the file names for an action. Empty text stands for none."""
        wider = self.pipeline.options
        named = [options.get("model"), None if kind == "spawn" else wider.get("model")]
        found: list[str] = []
        for value in named:
            if (texts := self.texts(value or Const(""), defaults=defaults)) is None:
                return None
            found += filter(None, texts)
            if all(texts):
                return found
        return [*found, ""]

    def fallbacks(self, options: Options, *, defaults: bool) -> list[str] | None:
        listed = options.get("fallback") or self.pipeline.options.get("fallback")
        return self.texts(listed, defaults=defaults) if listed else []


def sites_of(pipeline: model.Pipeline) -> Iterator[Site]:
    """In written order, with each sub-pipeline's steps after the one that calls it."""

    def visit(site: Site) -> Iterator[Site]:
        yield site
        child = model.child_of(site.step)
        for body in (child.steps,) if child else model.bodies(site.step):
            for step in body:
                yield from visit(site.inside(step))

    for step in pipeline.steps:
        yield from visit(Site(step, pipeline, None))
