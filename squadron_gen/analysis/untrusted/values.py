"""Trace a reference back to the steps and arguments whose text it may hold.

Arguments, items, transforms and containers only pass values on, so the trace goes
through them, and keeps to the part of a value that is read.
"""

from collections.abc import Iterator
from typing import NamedTuple, assert_never

from squadron_gen.analysis.policy.reach import Paths
from squadron_gen.analysis.untrusted.fields import (
    ANY_ITEM,
    NO_TEXT_TYPES,
    holds_no_text,
)
from squadron_gen.analysis.untrusted.gates import Gates
from squadron_gen.analysis.untrusted.inputs import references
from squadron_gen.compiler import model
from squadron_gen.compiler.model import Const, Ref, Steps, Value
from squadron_gen.compiler.sites import Site
from squadron_gen.compiler.stops import stopping_gates

# A longer path is cut, which only widens it. A transform that reads itself has no longest.
_LONGEST_PATH = 12


class Argument(NamedTuple):
    """An untrusted argument, in one call of its file."""

    caller: Site | None
    name: str


Maker = Site | Argument
# In words, what a value has gone through.
Hops = tuple[str, ...]


class _Read(NamedTuple):
    reader: Site
    ref: Ref
    # False for what a container hands on, which no gate outside it can name.
    is_written: bool = True


_Found = tuple[Maker | _Read, str]


class Values:
    def __init__(self, paths: Paths, gates: Gates | None) -> None:
        """With `gates`, a trace ends at a value that a person has approved."""
        self._paths, self._gates = paths, gates

    def makers(self, reader: Site, ref: Ref) -> dict[Maker, Hops]:
        found: dict[Maker, Hops] = {}
        first = _Read(reader, ref)
        seen, waiting = {first}, [(first, Hops())]
        for read, later in waiting:
            for earlier, hop in self._one_back(read):
                hops = (hop, *later) if hop and hop not in later[:1] else later
                if not isinstance(earlier, _Read):
                    found.setdefault(earlier, hops)
                elif earlier not in seen:
                    seen.add(earlier)
                    waiting.append((earlier, hops))
        return found

    def _is_approved(self, read: _Read, made_by: Site | None) -> bool:
        gates = self._gates if read.is_written else None
        return bool(gates and gates.has_been_shown(read.reader, read.ref, made_by))

    def _one_back(self, read: _Read) -> Iterator[_Found]:
        reader, ref, _ = read
        if any(name == "length" for name, _ in ref.filters):
            return
        match ref.source:
            case "arg":
                for name in [ref.name] if ref.name else reader.pipeline.params:
                    yield from self._of_argument(read, name)
            case "loop":
                yield from self._of_item(read)
            case "step":
                target = self._paths.site(reader.caller, ref.target)
                is_plain = holds_no_text(target.step, ref.field, ref.path)
                if not (is_plain or self._is_approved(read, target)):
                    yield from self._of_result(target, ref)
            case "env":
                yield from self._of_variable(reader, ref.name)
            case "run":
                # `flows.py` follows the run's history and its last review.
                if ref.name == "error":
                    yield from ((site, "the run's error") for site in self._paths.sites)
            case "tool":
                pass
            case _:
                assert_never(ref.source)

    def _of_variable(self, reader: Site, name: str) -> Iterator[_Found]:
        hop = f"the variable {name}"
        for site in reader.outwards():
            first = self._paths.site(site.caller, site.pipeline.steps[0].number)
            yield from _reads(site, site.step.env.get(name), (), hop)
            yield from _reads(first, site.pipeline.env.get(name), (), hop)

    def _of_argument(self, read: _Read, name: str) -> Iterator[_Found]:
        caller, param = read.reader.caller, read.reader.pipeline.params[name]
        if param.type in NO_TEXT_TYPES or self._is_approved(read, caller):
            return
        if param.untrusted:
            yield Argument(caller, name), ""
        if caller and isinstance(call := caller.step.action, model.Call):
            hop = f'the argument "{name}" of "{caller.step.id}"'
            path = read.ref.path if read.ref.name and param.type != "string" else ()
            yield from _reads(caller, call.args.get(name), path, hop)

    def _of_item(self, read: _Read) -> Iterator[_Found]:
        for site in read.reader.outwards():
            loop = site.step.action
            if not (isinstance(loop, model.Loop) and loop.item == read.ref.name):
                continue
            hop = f'an item of "{site.step.id}"'
            if self._is_approved(read, site):
                return
            if loop.source:
                yield site, hop
            else:
                yield from _reads(site, loop.over, (ANY_ITEM, *read.ref.path), hop)
            # A loop's own keys may mean its item, or one of that name around it.
            if site is not read.reader:
                return

    def _of_result(self, site: Site, ref: Ref) -> Iterator[_Found]:
        step, path = site.step, ref.path
        hop = f'the result of "{step.id}"'
        is_output = ref.field == "output"

        def handed_on(steps: Steps, path: Hops) -> Iterator[_Found]:
            caller = site if model.child_of(step) else site.caller
            for inner in _may_be_last(steps, site) if is_output else steps:
                own = self._paths.site(caller, inner.number)
                whole = ref._replace(target=inner.number, path=path, filters=())
                # Apart from the output, a container's fields mix those of its steps.
                whole = whole if is_output else whole._replace(field="error", path=())
                yield _Read(own, whole, is_written=False), hop

        is_source = any(each.step.untrusted for each in site.outwards())
        if is_source or model.subtasks_of(step.action):
            yield site, ""
        match action := step.action:
            case model.Transform(value=value):
                yield from _reads(site, value, path if is_output else (), hop)
            case model.Call(target=model.Pipeline() as child):
                yield from handed_on(
                    child.main_steps if is_output else child.steps, path
                )
            case model.Branch() | model.Finally() | model.InvalidStep():
                for body in model.bodies(step):
                    yield from handed_on(body, path)
            case model.Parallel(branches=branches, options=options):
                is_by_name = options.get("merge", Const("object")) == Const("object")
                is_one = is_output and is_by_name and path and path[0] in branches
                for body in [branches[path[0]]] if is_one else branches.values():
                    yield from handed_on(body, path[1:] if is_one else ())
            case model.Loop(steps=steps, over=over):
                is_list = not (action.fan_in or action.best)
                yield from handed_on(steps, path[1:] if is_list else ())
                if not is_output or step.kind != "loop":
                    yield from _reads(site, over, (), hop)
            case model.Repeat(steps=steps):
                is_output = False
                if path[:1] not in (("rounds",), ("accepted",), ("verdict",)):
                    yield from handed_on(steps, ())
            case model.ShellCommand() | model.PythonNode() | model.Ask() | model.End():
                yield site, ""
            case model.Subtasks() | model.GateNode() | model.WaitNode() | model.Call():
                yield site, ""
            case _:
                assert_never(action)
        # Any step's error may quote a value that it could not use.
        if not is_output:
            yield site, ""


def _may_be_last(steps: Steps, container: Site) -> Iterator[model.StepNode]:
    """The steps whose output may be that of their list: the last that has completed."""
    child = model.child_of(container.step)
    usual = child.options.get("on_error", Const("fail")) if child else Const("fail")
    can_stop = any(map(stopping_gates, steps))
    for step in reversed(steps):
        yield step
        is_simple = isinstance(step.action, model.SingleTask | model.Transform)
        must_pass = Const(step.on_error) if step.on_error else usual
        if is_simple and must_pass == Const("fail") and not (step.when or can_stop):
            return


def _reads(reader: Site, value: Value | None, path: Hops, hop: str) -> Iterator[_Found]:
    """The references in the part of a value that is at this path."""
    key, rest = path[:1], path[1:]
    match value:
        case model.MapOf(entries) if key and key[0] in entries:
            yield from _reads(reader, entries[key[0]], rest, hop)
        case model.ListOf(items) if key:
            for item in items:
                yield from _reads(reader, item, rest, hop)
        case Ref(filters=()):
            deeper = (*value.path, *path)[:_LONGEST_PATH]
            yield _Read(reader, value._replace(path=deeper)), hop
        case _:
            yield from ((_Read(reader, ref), hop) for ref in references(value))
