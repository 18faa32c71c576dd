"""Work out the caps of a deployment, from its `deploy` block and the defaults."""

from dataclasses import replace
from typing import cast

from squadron_gen.common.caps import DEFAULT_CAPS, Caps, Period
from squadron_gen.common.values import number_at, text_at
from squadron_gen.compiler.model import DeployBlock, Pipeline

# The default leaves room for this many runs that spend all of their own budget.
_RUNS_A_DAY = 10


def states_caps(deploy: DeployBlock) -> bool:
    return "budget" in deploy or "maxWaiting" in deploy


def caps_of(pipeline: Pipeline, deploy: DeployBlock) -> Caps | None:
    """None if it states none, and only people start its runs."""
    starts = ("schedules", "triggers", "forgeTriggers")
    is_unattended = any(map(deploy.get, starts))
    if not (is_unattended or states_caps(deploy)):
        return None
    caps = _defaults(pipeline) if is_unattended else Caps()
    # The word "none" reads as 0, for either key.
    if budget := deploy.get("budget"):
        per = cast(Period, text_at(budget, "per") or caps.per)
        caps = replace(caps, usd=number_at(budget, "usd"), per=per)
    if most := deploy.get("maxWaiting"):
        caps = replace(caps, max_waiting=0 if isinstance(most, str) else int(most))
    return caps


def _defaults(pipeline: Pipeline) -> Caps:
    for_runs = _RUNS_A_DAY * pipeline.budget.get("usd", 0)
    return replace(DEFAULT_CAPS, usd=max(DEFAULT_CAPS.usd, for_runs))
