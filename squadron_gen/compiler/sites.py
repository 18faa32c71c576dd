"""Each step where it runs: in its containers, and under the pipelines that call it.

`sites_of` is the walk that checks and analyses share, and `Site.inherited` has what
holds for the step there.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from squadron_gen.common.action_kinds import ActionKind, Trait
from squadron_gen.common.values import as_text
from squadron_gen.compiler import model
from squadron_gen.compiler.inherited import Inherited, Options
from squadron_gen.compiler.model import Const, ListOf, Ref, Text, Value


@dataclass(frozen=True, eq=False)
class Site:
    """A step of a file that is called twice has two."""

    step: model.StepNode
    pipeline: model.Pipeline
    # The container, or the `pipeline` step, that it stands in.
    parent: "Site | None"

    @cached_property
    def inherited(self) -> Inherited:
        """What holds for the step and all inside it, its own keys included."""
        if not self.parent:
            around = Inherited.at_top(self.pipeline)
        elif isinstance(self.parent.step.action, model.Call):
            around = self.parent.inherited.in_called(self.parent.step, self.pipeline)
        else:
            around = self.parent.inherited
        return around.in_step(self.step)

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
        return self.inherited.granted(options) or "edit"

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
        found: list[str] = []
        for value in self.inherited.choices("model", kind, options):
            if (texts := self.texts(value, defaults=defaults)) is None:
                return None
            found += filter(None, texts)
            if all(texts):
                return found
        return [*found, ""]

    def fallbacks(self, options: Options, *, defaults: bool) -> list[str] | None:
        listed = self.inherited.setting("fallback", options)
        return self.texts(listed, defaults=defaults) if listed else []


def sites_in(pipeline: model.Pipeline, caller: Site | None = None) -> Iterator[Site]:
    """The steps of one file, in written order."""

    def visit(steps: model.Steps, parent: Site | None) -> Iterator[Site]:
        for step in steps:
            yield (site := Site(step, pipeline, parent))
            for body in model.bodies(step):
                yield from visit(body, site)

    return visit(pipeline.steps, caller)


def sites_of(pipeline: model.Pipeline, caller: Site | None = None) -> Iterator[Site]:
    """In written order, with each sub-pipeline's steps after the one that calls it."""
    for site in sites_in(pipeline, caller):
        yield site
        if child := model.child_of(site.step):
            yield from sites_of(child, site)
