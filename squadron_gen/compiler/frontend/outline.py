"""Find a file's steps, their types and their names, before any is lowered.

References may point forwards, so the names have to be known first.
"""

import re
from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass, field
from functools import cache
from itertools import pairwise

from squadron_gen.common import limits
from squadron_gen.common.errors import Fix, Hint, closest
from squadron_gen.syntax.diagnostics import Report, Span
from squadron_gen.syntax.document import Item

# How alike two names must be for one to count as a slip for the other.
NEAR_MISS = 0.75
_TURN = re.compile(r"(.+)_\d+")
# The steps whose inner steps run more than once.
REPEATING = ("loop", "each", "fan_out")


@dataclass(frozen=True, eq=False, repr=False)
class Shape:
    """How one step type is written, which is all that the outline needs of it."""

    kind: str
    _: KW_ONLY
    # The lists of steps in its configuration.
    bodies: Callable[[Item], list[Item]] = lambda config: []
    # Squadron-form steps have `name`, default names and {param} placeholders.
    squadron: bool = False
    may_be_empty: bool = False
    # A step that others seldom read may go by its kind and position.
    needs_id: bool = True
    # The other dialect's form of the same key, by the fields that give it away.
    others: Mapping[str, "Shape"] = field(default_factory=dict)


# Top-level keys that stand as the last steps of their file.
OUTPUTS, FINALLY = Shape("outputs"), Shape("finally")


class OutlineEntry:
    """One step as it was written. `form` is None if its type cannot be told."""

    def __init__(self, item: Item, number: int, parent: "OutlineEntry | None") -> None:
        self.item, self.number, self.parent = item, number, parent
        self.config = item.nothing
        self.form: Shape | None = None
        self.id, self.span = "", item.span
        # The steps of its list: in order, and by id.
        self.siblings: list[OutlineEntry] = []
        self.nearby: dict[str, OutlineEntry] = {}
        # The first step after it in that list that may review something.
        self.next_review: OutlineEntry | None = None
        self.bodies: list[list[OutlineEntry]] = []
        # For a `pipeline` step, once it is lowered: the `outputs` of its file.
        self.output_names: tuple[str, ...] = ()

    @property
    def kind(self) -> str:
        return self.form.kind if self.form else ""

    @property
    def is_squadron(self) -> bool:
        return bool(self.form and self.form.squadron)

    @property
    def has_items(self) -> bool:
        """Whether it is a `loop` with `over`, or an `each`."""
        return self.kind == "each" or (self.kind == "loop" and not self.is_squadron)

    @property
    def runs_in_place(self) -> bool:
        """Whether its inner steps go on in the list around it, as an arm's do."""
        is_plain_group = self.kind == "group" and not self.item["isolate"]
        return self.kind == "branch" or is_plain_group


class TooLarge(Exception):
    """A limit was passed, and has been reported."""


class Outline:
    def __init__(self, root: Item, forms: Mapping[str, Shape], report: Report) -> None:
        self._forms, self._report = forms, report
        self._spans: dict[str, Span] = {}
        # Squadron's names that stand in more than one list.
        self._shared: set[str] = set()
        self.names: dict[str, OutlineEntry] = {}
        self.all: list[OutlineEntry] = []
        self.top = self._list(root["steps"], None, 1)
        if root["outputs"].entries():
            self.top = [*self.top, self._top_level_key(root["outputs"], OUTPUTS)]
        if root["finally"].items():
            self.top = [
                *self.top,
                last := self._top_level_key(root["finally"], FINALLY),
            ]
            last.bodies.append(self._list(root["finally"], last, 2))
        for entry in self.top:
            if entry.form in (OUTPUTS, FINALLY) and (span := self._spans.get(entry.id)):
                holder = "list" if entry.form is FINALLY else "map"
                message = f'the name "{entry.id}" is taken by the {holder} of that name'
                report.error(span, message, "rename this step")
        self.squadron_kinds = {entry.kind for entry in self.all if entry.is_squadron}
        self.near_miss = cache(lambda name: closest(name, self.names, NEAR_MISS))
        for entry in self.all:
            if entry.form not in (OUTPUTS, FINALLY):
                self.names.setdefault(entry.id, entry)
        for name, span in self._spans.items():
            inner = self.names.get(turn[1]) if (turn := _TURN.fullmatch(name)) else None
            if inner and inner.parent and inner.parent.kind in REPEATING:
                message = f'"{name}" also names one turn of the step "{inner.id}"'
                report.error(span, message, "rename one of them")

    def find(
        self, name: str, reader: OutlineEntry | None
    ) -> tuple[OutlineEntry, str] | None:
        """The step that `name` means, and the key that its result is kept under."""
        while reader and (name not in self._spans or name in self._shared):
            # Such a name is only unique in its list, so the nearest one is meant.
            if nearest := reader.nearby.get(name):
                return nearest, name
            reader = reader.parent
        if entry := self.names.get(name):
            return entry, entry.id
        if (turn := _TURN.fullmatch(name)) and (entry := self.names.get(turn[1])):
            in_loop = entry.parent and entry.parent.kind in ("loop", "each")
            return (entry, entry.id + name[len(turn[1]) :]) if in_loop else None
        return None

    def _list(
        self, steps: Item, parent: OutlineEntry | None, depth: int
    ) -> list[OutlineEntry]:
        entries: list[OutlineEntry] = []
        nearby: dict[str, OutlineEntry] = {}
        for position, item in enumerate([steps] if steps.is_map else steps.items()):
            if not item.is_map:
                continue
            entry = OutlineEntry(item, len(self.all), parent)
            entry.siblings, entry.nearby = entries, nearby
            entries.append(entry)
            self.all.append(entry)
            self._identify(entry, position)
            nearby.setdefault(entry.id, entry)
            check_size(len(self.all), depth, entry.span, self._report)
            for body in entry.form.bodies(entry.config) if entry.form else []:
                entry.bodies.append(self._list(body, entry, depth + 1))
        for later, entry in pairwise(reversed(entries)):
            reviews = later.kind in ("review", "fan_out")
            entry.next_review = later if reviews else later.next_review
        return entries

    def _top_level_key(self, value: Item, form: Shape) -> OutlineEntry:
        entry = OutlineEntry(value.nothing, len(self.all), None)
        entry.form, entry.id, entry.span = form, form.kind, value.key_span
        self.all.append(entry)
        return entry

    def _identify(self, entry: OutlineEntry, position: int) -> None:
        item = entry.item
        keys = [key for key in item.node.keys if key in self._forms]
        keys = [key for key in keys if item.node.value[key].value is not None] or keys
        if keys:
            entry.config, form = item[keys[0]], self._forms[keys[0]]
            others = (
                other
                for key, other in form.others.items()
                if key in entry.config.node.keys
            )
            entry.form = next(others, form)
            entry.span = entry.config.key_span
        squadron = entry.form and entry.form.squadron
        named = [name for name in (item["id"], entry.config["name"]) if name]
        if named and (squadron or item["id"]):
            entry.id, entry.span = named[0].text, named[0].span
            for name in named if squadron else named[:1]:
                self._claim(name, entry)
        elif squadron:
            entry.id = f"{keys[0]}-{position}"
        elif entry.form and not entry.form.needs_id:
            entry.id = f"{entry.kind}-{position}"
        elif keys and (*item.location, "id") not in item.document.refused:
            self._report.error(entry.span, 'this step needs an "id"', "add id: a-name")
        for alias in (item["output"], entry.config["collect"]):
            if alias:
                self._claim(alias, entry)
        self._check_type(entry, keys)

    def _claim(self, name: Item, entry: OutlineEntry) -> None:
        if self.names.setdefault(name.text, entry) is entry:
            self._spans.setdefault(name.text, name.span)
            return
        pair = self.names[name.text], entry
        is_named = (
            e.is_squadron and e.id == name.text and not e.item["id"] for e in pair
        )
        if all(is_named) and entry.id not in entry.nearby:
            self._shared.add(name.text)
            return
        first = self._spans[name.text].line
        message = f'the name "{name.text}" is already used on line {first}'
        self._report.error(name.span, message, "rename one; names span the whole file")

    def _check_type(self, entry: OutlineEntry, keys: list[str]) -> None:
        item, declared = entry.item, entry.item["type"]
        if len(keys) > 1:
            first, second = (item[key].key_span for key in keys[:2])
            message = (
                f'a step has one type, but this has "{keys[0]}" on line {first.line}'
                f' and "{keys[1]}" on line {second.line}'
            )
            hint = "make them two steps"
            if {"loop", "steps"} == set(keys[:2]):
                hint = 'indent "steps" under "loop"'
            self._report.error(second, message, hint)
        elif not entry.form:
            hint = f"add one of: {', '.join(self._forms)}"
            if declared:
                hint = f'add the key "{declared.text}"'
            self._report.error(entry.span, "this step has nothing to do", hint)
        elif item.node.value[keys[0]].value is None and not entry.form.may_be_empty:
            message = f'"{keys[0]}" is empty'
            hint = "give it a value, indented under it"
            self._report.error(entry.config.key_span, message, hint)
        elif declared and declared.text != entry.kind:
            message = f'the type is "{declared.text}", but the step has "{keys[0]}"'
            hint = Hint(f"write type: {entry.kind}", Fix(None, entry.kind))
            self._report.error(declared.span, message, hint)
        elif item["isolate"] and entry.kind != "group":
            hint = 'put it beside "steps" in a group, which may hold just this step'
            if entry.kind in (*REPEATING, "parallel"):
                hint = f'indent it under "{keys[0]}"'
            message = f'"isolate" cannot stand beside "{keys[0]}"'
            self._report.error(item["isolate"].key_span, message, hint)


def check_size(steps: int, depth: int, span: Span, report: Report) -> None:
    if steps > limits.STEPS:
        message = f"the pipeline expands to more than {limits.STEPS:,} steps"
        report.error(span, message, "use a loop for what repeats")
        raise TooLarge
    if depth > limits.STEP_DEPTH:
        message = f"steps are nested more than {limits.STEP_DEPTH} levels deep"
        report.error(span, message, "flatten them; sub-pipelines count as levels")
        raise TooLarge
