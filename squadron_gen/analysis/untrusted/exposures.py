"""List the steps between which a run has to take away the files that no gate shows."""

from collections.abc import Collection, Iterator
from urllib.parse import quote

from squadron_gen.analysis.policy.matching import is_unknown
from squadron_gen.analysis.untrusted import powers, steps
from squadron_gen.analysis.untrusted.flows import Flow
from squadron_gen.common.action_kinds import Trait
from squadron_gen.common.exposure import ALL_INSIDE, ANY_TURN, Exposure
from squadron_gen.compiler import model
from squadron_gen.compiler.sites import Site


def exposures_of(flow: Flow) -> Iterator[Exposure]:
    """Code and documents have one each, since a step may be meant to meet only one."""
    sites = flow.graph.paths.sites
    trusting = {site for site in sites if flow.source.name in site.step.trusts}
    # An agent's step may have several tasks, and they need each other's files.
    agents = {site for site in flow.editors if not steps.is_command(site)}
    on_edits = {*flow.on_edits, *agents, *trusting}
    confirming = _paths(set(filter(steps.confirmed_powers, on_edits - trusting)))
    if not (confirming or _counts_on_a_gate(flow, trusting)):
        return
    if editors := _paths(flow.editors):
        yield Exposure(writers=editors, readers=_paths(on_edits), confirming=confirming)
    if storing := _paths(flow.storing - flow.editors.keys()):
        yield Exposure(writers=storing, readers=_paths(flow.on_documents | trusting))


def agents_of(flow: Flow) -> list[str]:
    """Those whose conversation may hold the text."""
    return _paths([site for site in flow.reached if steps.has(site, Trait.CALLS_MODEL)])


def writers_of(flow: Flow) -> list[str]:
    """The steps that may put the text in a file, or write one of its choosing."""
    return _paths({*flow.editors, *flow.storing})


def _counts_on_a_gate(flow: Flow, trusting: Collection[Site]) -> bool:
    """Whether the pipeline would be refused if no gate cleared any file."""
    uncleared = Flow(flow.graph, flow.source, gates_clear_files=False)
    faults = (fault for rule in powers.RULES for fault in rule(uncleared))
    # The proof lets a phase commit after its own checkpoint, whatever came before.
    commits = (s for s in (*uncleared.on_edits, *uncleared.editors) if steps.commits(s))
    return any(commits) or any(fault.site not in trusting for fault in faults)


def _paths(sites: Collection[Site]) -> list[str]:
    return sorted({path for site in sites for path in _paths_of(site)})


def _paths_of(site: Site) -> Iterator[str]:
    """Those of the step's own tasks."""
    step = site.step
    around = _inside(site.parent) if site.parent else ""
    if is_unknown(site):
        yield _inside(site) + ALL_INSIDE
    elif isinstance(step.action, model.Repeat):
        if resolve := step.action.resolve:
            yield _inside(site) + _segment(resolve.name(step.id))
    elif steps.reads_files(site) and not model.bodies(step):
        others = model.subtasks_of(step.action)[1:]
        for name in (step.id, *(each.name(step.id) for each in others)):
            yield around + _segment(name)


def _inside(container: Site) -> str:
    around = _inside(container.parent) if container.parent else ""
    has_turns = isinstance(container.step.action, model.Loop | model.Parallel)
    return f"{around}{_segment(container.step.id)}/" + f"{ANY_TURN}/" * has_turns


def _segment(name: str) -> str:
    return quote(name, safe=" ")
