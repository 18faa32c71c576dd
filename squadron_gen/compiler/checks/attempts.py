"""Refuse attempts at `best` that would all edit the same files."""

from squadron_gen.common.action_kinds import Trait
from squadron_gen.compiler.checks.layout import Layout
from squadron_gen.compiler.model import Loop, StepNode, is_isolated
from squadron_gen.compiler.sites import Site, sites_of
from squadron_gen.syntax.diagnostics import Report


def check(layout: Layout, report: Report) -> None:
    loops = set(filter(_shares_one_checkout, layout.steps.values()))
    for site in filter(_may_edit, sites_of(layout.pipeline)) if loops else ():
        for loop in loops.intersection(each.step for each in site.outwards()):
            loops.remove(loop)
            message = (
                f'in one working tree, what "{site.step.id}" changes is kept from every'
                " attempt"
            )
            hint = 'add "isolate: worktree", or give the agent "permissions: read-only"'
            report.error(loop.span, message, hint)


def _shares_one_checkout(step: StepNode) -> bool:
    picks_one = isinstance(step.action, Loop) and step.action.best is not None
    return picks_one and not is_isolated(step)


def _may_edit(site: Site) -> bool:
    levels = {site.permissions(options) for _, options in site.uses(Trait.WORKS)}
    return bool(levels - {"none", "read-only"} or site.uses(Trait.COMMITS))
