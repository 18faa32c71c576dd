"""Find the edits to what runs are given, how often they start, and what bounds them."""

from collections.abc import Iterator, Mapping
from datetime import datetime, timedelta
from itertools import islice, takewhile

from dateutil.rrule import rrulestr

from squadron_gen.analysis.diff.changes import Risk
from squadron_gen.analysis.diff.readers import (
    arguments_among,
    arguments_of_commands,
    values_of_guards,
)
from squadron_gen.analysis.markup import brief, code
from squadron_gen.common.caps import Caps
from squadron_gen.common.cron import cron_times
from squadron_gen.common.values import (
    ABSENT,
    Json,
    as_map,
    compact_json,
    map_at,
    number_at,
    text_at,
)
from squadron_gen.compiler.caps import caps_of
from squadron_gen.compiler.model import DeployBlock, Pipeline

_FROM, _DAYS, _MOST_STARTS = datetime(2024, 1, 1), 364, 5000
# A year has 52 Mondays or 53, which is no reason for a report.
_TOLERANCE = 1.05
_DAYS_IN = {"day": 1, "week": 7, "month": 30}


def start_risks(old: Pipeline, new: Pipeline, judged: set[str]) -> Iterator[Risk]:
    """`judged` are the arguments that reach a step which decides what runs."""
    readers = dict.fromkeys(arguments_among(values_of_guards(new), new), "a guard")
    readers |= dict.fromkeys(judged, "a judge")
    readers |= dict.fromkeys(arguments_of_commands(new), "a command")
    reaching = sorted(readers.keys() & old.params.keys())
    for name in reaching:
        was, now = (compact_json([p.params[name].default]) for p in (old, new))
        if was != now and new.params[name].default is not ABSENT:
            text = f"{code(f'args.{name}')} reaches {readers[name]}, and its default is now"
            yield Risk("Argument changed", f"{text} {brief(now[1:-1])}")
    before = _deployments(old)
    for label, block in _deployments(new).items():
        earlier = before.get(label, DeployBlock())
        for name in reaching:
            for value in sorted(_given(block, name) - _given(earlier, name)):
                text = (
                    f"{code(f'args.{name}')} reaches {readers[name]}, and {code(label)}"
                )
                yield Risk("Argument changed", f"{text} now gives it {value}")
        if block.get("schedules") != earlier.get("schedules"):
            yield from _of_schedules(f"the schedules of {code(label)}", earlier, block)
        if _events(block) - _events(earlier):
            text = f"{code(label)} has a new or changed trigger"
            yield Risk("Runs more often", text)
        if label in before:
            was_capped, caps = caps_of(old, earlier), caps_of(new, block)
            yield from _of_caps(label, was_capped or Caps(), caps or Caps())
            yield from _of_alerts(label, earlier, block)


def _of_caps(label: str, old: Caps, new: Caps) -> Iterator[Risk]:
    # A shorter period may allow more in a month, and a longer one more in a day.
    periods = max(1, _DAYS_IN[old.per] / _DAYS_IN[new.per])
    if old.usd and not 0 < new.usd * periods <= old.usd:
        now = new.budget if new.usd else "no limit"
        text = f"{code(f'{label}.budget')} goes from {old.budget} to {now}"
        yield Risk("Budget raised", text)
    if old.max_waiting and not 0 < new.max_waiting <= old.max_waiting:
        change = f"{old.max_waiting} to {new.max_waiting or 'no limit'}"
        yield Risk(
            "Runs more often", f"{code(f'{label}.maxWaiting')} goes from {change}"
        )


def _of_alerts(label: str, old: DeployBlock, new: DeployBlock) -> Iterator[Risk]:
    for key in "gates", "failures":
        was, now = (text_at(each.get("notify"), key) or "none" for each in (old, new))
        if was not in ("none", now):
            text = (
                f"{code(f'{label}.notify.{key}')} goes from {code(was)} to {code(now)}"
            )
            yield Risk("Alerts changed", text)


def _of_schedules(name: str, old: DeployBlock, new: DeployBlock) -> Iterator[Risk]:
    try:
        rates = [_starts_a_day(each) for each in (old, new)]
    except (ValueError, TypeError):
        yield Risk("Runs more often", f"{name} change, and cannot be compared")
        return
    if rates[1] > rates[0] * _TOLERANCE:
        change = " to ".join(f"{round(rate * 7, 1):g}" for rate in rates)
        yield Risk("Runs more often", f"{name} go from {change} runs a week")


def _deployments(pipeline: Pipeline) -> dict[str, DeployBlock]:
    environments = pipeline.deploy.get("environments", {}).items()
    own = {f"deploy.environments.{name}": block for name, block in environments}
    return {"deploy": pipeline.deploy, **own}


def _given(block: DeployBlock, name: str) -> set[str]:
    """What the deployment and each of its schedules and triggers give an argument."""
    starts = [{}, *block.get("schedules", []), *block.get("triggers", [])]
    given = ({**block.get("args", {}), **map_at(start, "args")} for start in starts)
    return {brief(compact_json(g[name])) if name in g else "its default" for g in given}


def _events(block: DeployBlock) -> set[str]:
    triggers = (as_map(each) | {"args": None} for each in block.get("triggers", []))
    of_prefect = {compact_json(dict(sorted(each.items()))) for each in triggers}
    return of_prefect.union(block.get("forgeTriggers", []))


def _starts_a_day(block: DeployBlock) -> float:
    schedules = block.get("schedules", [])
    return sum(_rate(each) for each in schedules if each.get("active") is not False)


def _rate(schedule: Mapping[str, Json]) -> float:
    if seconds := number_at(schedule, "interval"):
        return timedelta(days=1).total_seconds() / seconds
    if cron := text_at(schedule, "cron"):
        times = cron_times(cron, _FROM)
    else:
        times = iter(rrulestr(text_at(schedule, "rrule"), dtstart=_FROM))
    if not (first := next(times, None)):
        return 0
    end = first + timedelta(days=_DAYS)
    later = list(islice(takewhile(lambda time: time < end, times), _MOST_STARTS))
    end = later[-1] if len(later) == _MOST_STARTS else end
    return (len(later) + 1) / ((end - first) / timedelta(days=1))
