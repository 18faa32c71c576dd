"""Rewrite top-level steps written `{step_type, name, config}` into the usual form."""

from collections.abc import Collection

from squadron_gen.common.errors import suggest
from squadron_gen.syntax.diagnostics import Report
from squadron_gen.syntax.document import Document, Item
from squadron_gen.syntax.yaml12 import Node


def shorten_steps(document: Document, kinds: Collection[str], report: Report) -> None:
    """Every value keeps its position, so errors still point into the file."""
    steps = document.root["steps"]
    if any(item["step_type"] for item in steps.items()):
        nodes = [
            _shortened(item, kinds, report) if item["step_type"] else item.node
            for item in steps.items()
        ]
        steps.node.value = [node for node in nodes if node]


def _shortened(item: Item, kinds: Collection[str], report: Report) -> Node | None:
    kind, config = item["step_type"], item["config"]
    if kind.text not in kinds or kind.text in item.node.keys:
        message = f'"step_type" cannot be "{kind.text}" here'
        report.error(kind.span, message, suggest(kind.text, kinds))
        return None
    if config and not config.is_map:
        report.error(
            config.span, '"config" must be a map', "put the step's fields in it"
        )
        return None
    fields = config.entries() | ({"name": item["name"]} if item["name"] else {})
    long = ("step_type", "name", "config")
    step = _map(item, {k: v for k, v in item.entries().items() if k not in long})
    step.value[kind.text], step.keys[kind.text] = _map(config, fields), kind.node
    return step


def _map(place: Item, entries: dict[str, Item]) -> Node:
    nodes = {name: item.node for name, item in entries.items()}
    node = Node(nodes, place.node.start, place.node.end)
    for name, item in entries.items():
        node.keys[name] = Node(name, item.key_span.start, item.key_span.end, name)
    return node
