"""Report each way by which the text of a source can reach a power.

`sources.py` finds the sources, `flows.py` follows the text of each, and `powers.py` has
the rules. Where none of them can tell, the text is taken to flow.
"""

import functools
from collections.abc import Collection

from squadron_gen.analysis.policy.reach import Paths
from squadron_gen.analysis.untrusted import powers
from squadron_gen.analysis.untrusted.exposures import (
    agents_of,
    exposures_of,
    writers_of,
)
from squadron_gen.analysis.untrusted.flows import Flow, Graph
from squadron_gen.analysis.untrusted.powers import Fault
from squadron_gen.analysis.untrusted.sources import sources_of
from squadron_gen.common.exposure import Exposure
from squadron_gen.compiler.model import Pipeline, StepNode, Steps, walk
from squadron_gen.syntax.diagnostics import Report

_LONGEST_TRAIL = 10


# One compilation asks several times.
@functools.lru_cache(maxsize=1)
def _flows(pipeline: Pipeline, passed_over: tuple[str, ...]) -> list[Flow]:
    if not pipeline.steps:
        return []
    graph = Graph(Paths(pipeline, passed_over))
    return [Flow(graph, source) for source in sources_of(graph.paths)]


def prove(
    pipeline: Pipeline, report: Report, passed_over: Collection[str] = ()
) -> None:
    flows = _flows(pipeline, tuple(passed_over))
    for flow in flows:
        reported: set[StepNode] = set()
        for fault in (fault for rule in powers.RULES for fault in rule(flow)):
            step = fault.site.step
            if fault.span or not (step in reported or flow.source.name in step.trusts):
                _report(fault, flow.source.name, report)
                reported.update([] if fault.span else [step])
    names = [flow.source.name for flow in flows]
    # A step of a sub-pipeline may name the source of another caller.
    for step in walk(pipeline.steps):
        for name in (name for name in step.trusts if name not in names):
            message = (
                f'"{step.id}" trusts "{name}", which is not a source of untrusted text'
            )
            report.warn(step.span, message, report.suggest(name, names))


def _report(fault: Fault, source: str, report: Report) -> None:
    step, trail = fault.site.step, fault.trail
    power = fault.power if fault.span else f'"{step.id}", {fault.power}'
    if len(trail) > _LONGEST_TRAIL:
        trail = (*trail[:3], "...", *trail[-5:])
    message = f'text from "{source}" can reach {power}'
    report.error(fault.span or step.span, message, fault.fix, detail=" -> ".join(trail))


def exposures(pipeline: Pipeline) -> list[Exposure]:
    return [each for flow in _flows(pipeline, ()) for each in exposures_of(flow)]


def steered_steps(pipeline: Pipeline) -> dict[str, dict[str, list[str]]]:
    flows = _flows(pipeline, ())
    return {
        key: {flow.source.name: paths for flow in flows if (paths := listed(flow))}
        for key, listed in (
            ("steered_agents", agents_of),
            ("steered_writers", writers_of),
        )
    }


def reached_steps(pipeline: Pipeline) -> dict[Steps, list[str]]:
    """The sources whose text reaches each step. A step is given after its containers."""
    found: dict[Steps, list[str]] = {}
    for flow in _flows(pipeline, ()):
        for site in dict.fromkeys([*flow.reached, *flow.rerun]):
            chain = tuple(each.step for each in site.outwards())[::-1]
            found.setdefault(chain, []).append(flow.source.name)
    return found
