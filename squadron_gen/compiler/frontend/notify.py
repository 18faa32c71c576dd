"""Lower `deploy.notify`."""

import re

from squadron_gen.common.values import JsonMap, map_at
from squadron_gen.compiler.frontend.durations import read_seconds
from squadron_gen.syntax.diagnostics import Report
from squadron_gen.syntax.document import Item

_BLOCK = re.compile(r"([a-z0-9-]+/)?[a-z0-9-]+")
_RECEIVERS = ("gates", "failures")
_NONE = "none"


def lower_notify(notify: Item, report: Report) -> JsonMap:
    """Always a map, so that an environment can change one of its keys."""
    if not notify.is_map:
        return dict.fromkeys(_RECEIVERS, _block(notify, report))
    given = (key for key in _RECEIVERS if notify[key])
    lowered: JsonMap = {key: _block(notify[key], report) for key in given}
    if (late := notify["late"]).text == _NONE:
        lowered["late"] = _NONE
    elif seconds := read_seconds(late, report):
        lowered["late"] = seconds
    return lowered


def _block(item: Item, report: Report) -> str:
    if not _BLOCK.fullmatch(item.text):
        hint = "give the name of a Slack Webhook block, or TYPE/NAME, in a-z, 0-9 and -"
        report.error(item.span, "this does not name a block", hint)
    return item.text


def check_notify(notify: Item, deploy: JsonMap, report: Report) -> None:
    """`deploy` is the whole block, with what it inherits."""
    whole = map_at(deploy, "notify")
    has_time = notify["late"] and whole.get("late", _NONE) != _NONE
    if has_time and not whole.keys() & set(_RECEIVERS):
        hint = 'name a block under "failures", or deploy with --notify'
        report.warn(notify["late"].span, "nobody is told of a late run", hint)
