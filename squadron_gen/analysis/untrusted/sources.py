"""Find where an outsider's text comes into a pipeline."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from squadron_gen.analysis.policy.reach import Paths
from squadron_gen.analysis.untrusted.scripts import Script
from squadron_gen.analysis.untrusted.values import Argument
from squadron_gen.compiler import model
from squadron_gen.compiler.sites import Site
from squadron_gen.compiler.untrusted import anyone_may_start, reads_from_anyone


@dataclass
class Source:
    """All that has one name, which is the name that `trusts` takes."""

    name: str
    arguments: list[Argument] = field(default_factory=list)
    # The steps that have the text from when they begin.
    steps: list[Site] = field(default_factory=list)


def sources_of(paths: Paths) -> list[Source]:
    found: dict[str, Source] = {}
    for caller, pipeline in {s.caller: s.pipeline for s in paths.sites}.items():
        for name in (name for name, each in pipeline.params.items() if each.untrusted):
            found.setdefault(name, Source(name)).arguments.append(
                Argument(caller, name)
            )
    for name, site in (*_declared(paths), *_through_the_forge(paths)):
        found.setdefault(name, Source(name)).steps.append(site)
    return list(found.values())


def _declared(paths: Paths) -> Iterator[tuple[str, Site]]:
    is_open = anyone_may_start(paths.root)
    for site in paths.sites:
        step = site.step
        methods = [subtask.method for subtask in model.subtasks_of(step.action)]
        may_read_issue = "issue" in methods or model.late_target(step)
        if reads_from_anyone(step) or (is_open and may_read_issue):
            yield step.id, site
        if step.untrusted:
            yield from ((step.id, each) for each in (site, *paths.inside(site)))
        for tool in filter(None, (grant.tool for grant in model.grants_of(step))):
            if tool.untrusted:
                yield tool.name, site


def _through_the_forge(paths: Paths) -> Iterator[tuple[str, Site]]:
    """Where a run is about an outsider's issue, its commands can fetch that themselves."""
    steps = [site.step for site in paths.sites]
    if not (anyone_may_start(paths.root) or any(map(reads_from_anyone, steps))):
        return
    scripts = {s: [*map(Script, model.commands_of(s.step))] for s in paths.sites}
    is_fetched = any(e.fetches_pull_request for own in scripts.values() for e in own)
    for site, own in scripts.items():
        uses_commits = any(each.moves_the_tree or each.reads_commits for each in own)
        uses_commits |= "from" in model.isolate_of(site.step)
        if any(each.reads_the_forge for each in own) or (is_fetched and uses_commits):
            yield site.step.id, site
