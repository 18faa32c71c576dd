"""Hold one pipeline to one rule, and say where it falls short."""

import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

from squadron_gen.analysis.policy import matching
from squadron_gen.analysis.policy.networks import network_faults
from squadron_gen.analysis.policy.paths import PathSearch
from squadron_gen.analysis.policy.rules import Rule, Selector
from squadron_gen.analysis.unparsing import unparse
from squadron_gen.analysis.write_patterns import (
    Bound,
    bounds_of,
    is_held_to,
    lifting_patterns,
)
from squadron_gen.common.action_kinds import ActionKind, Trait
from squadron_gen.common.settings import get_setting
from squadron_gen.common.values import as_text, compact_json
from squadron_gen.compiler.inherited import Options
from squadron_gen.compiler.model import Pipeline, is_sandboxed_command
from squadron_gen.compiler.sites import Site, sites_of
from squadron_gen.syntax.diagnostics import Report

_UNKNOWN = "calls a file that is known only at run time"
_NAME_IT = "write the file's path as plain text"
_ANY_COMMAND = 'has "permissions: full", so it may use any command'
_CONFINE = 'give it "permissions: sandboxed"'
_MOST_EVENTS = 8


class Start(NamedTuple):
    """How a run starts: its folder, its `--model`, and what its `--from` passes over."""

    folder: Path
    model: str | None
    passed_over: Collection[str]


class _Breach(NamedTuple):
    site: Site
    what: str
    hint: str


def prove(rule: Rule, pipeline: Pipeline, start: Start, report: Report) -> None:
    sites = list(sites_of(pipeline))
    sites += list(filter(None, map(matching.push_of, sites)))
    if not (matched := {s for s in sites if matching.may_match(rule.steps, s)}):
        return
    faults = list(_of_paths(rule, pipeline, start))
    # A container's model, budget and writes are those of the steps in it.
    inside = [s for s in sites if not matched.isdisjoint(s.outwards())]
    callers = [s for s in inside if s.uses(Trait.CALLS_MODEL) or matching.is_unknown(s)]
    if rule.models:
        faults += (fault for s in callers for fault in _of_model(rule, s, start))
    if rule.budget:
        faults += _of_budget(rule, pipeline, callers)
    if rule.writes is not None:
        allowed = Bound(rule.writes)
        writers = [*callers, *(s for s in inside if is_sandboxed_command(s.step))]
        faults += (fault for s in writers for fault in _of_writes(allowed, s, pipeline))
    if rule.network is not None:
        faults += (fault for s in inside for fault in _of_network(rule.network, s))
    for site, what, hint in faults:
        report.error(site.step.span, f'policy "{rule.name}": {what}', hint)


def _of_paths(rule: Rule, pipeline: Pipeline, start: Start) -> Iterator[_Breach]:
    is_matched = partial(matching.may_match, rule.steps)
    if (approvers := rule.approvers) is not None:

        def needs_gate(site: Site) -> bool:
            is_confirmed = matching.is_confirmed(rule.steps, approvers, site)
            return is_matched(site) and not is_confirmed

        whose = f" from {' or '.join(approvers)}" if approvers else ""
        hint = "put it behind a gate that is always asked, and at which a no stops it"
        hint += ', and list only these in its "requiredApprovers"' if whose else ""
        search = PathSearch(needs_gate, partial(matching.is_approval, approvers))
        lack = f"with no approval{whose}"
        yield from _breaches(rule, pipeline, start, search, lack, hint)
    if rule.after:
        yield from _of_order(rule, rule.after, pipeline, start)


def _of_order(
    rule: Rule, after: Selector, pipeline: Pipeline, start: Start
) -> Iterator[_Breach]:
    """A step that ships needs more than order: the command must pass on its files."""
    is_matched = partial(matching.may_match, rule.steps)
    is_prerequisite = partial(matching.surely_matches, after)
    lack = f"before a step with {after} completes"
    hint = "put such a step before it, and let its failure stop the run"
    search = PathSearch(is_matched, is_prerequisite)
    too_early = list(_breaches(rule, pipeline, start, search, lack, hint))
    yield from too_early
    reported = {(breach.site.step.span, breach.site.step.id) for breach in too_early}

    def ships(site: Site) -> bool:
        is_new = (site.step.span, site.step.id) not in reported
        return is_new and is_matched(site) and matching.ships(site)

    def is_check(site: Site) -> bool:
        return is_prerequisite(site) and matching.holds_for_later_files(site)

    lack = f"on files that the step with {after} has not seen"
    hint = 'give that step "check: true", so that it runs again after any edit'
    yield from _breaches(rule, pipeline, start, PathSearch(ships, is_check), lack, hint)


def _breaches(
    rule: Rule,
    pipeline: Pipeline,
    start: Start,
    search: PathSearch,
    lack: str,
    hint: str,
) -> Iterator[_Breach]:
    search = search._replace(passed_over=start.passed_over)
    for site, events in search.violations(pipeline):
        name = f'"{site.step.id}"'
        if events[_MOST_EVENTS:]:
            events = ["...", *events[-_MOST_EVENTS:]]
        path = " -> ".join([f"{pipeline.path.name} starts", *events, name])
        subject, fix = name, hint
        if matching.is_unknown(site):
            subject, fix = f"{name} {_UNKNOWN}, and", f"{_NAME_IT}, or {hint}"
        elif rule.steps.run and matching.has_full_shell(site):
            subject, fix = f"{name} {_ANY_COMMAND}, and", f"{_CONFINE}, or {hint}"
        yield _Breach(site, f"{subject} can run {lack} ({path})", fix)


def _of_model(rule: Rule, site: Site, start: Start) -> Iterator[_Breach]:
    name, hint = f'"{site.step.id}"', f"write one of: {', '.join(rule.models)}"
    if matching.is_unknown(site):
        yield _Breach(site, f"{name} {_UNKNOWN}, so it may use any model", _NAME_IT)
    uses = site.uses(Trait.CALLS_MODEL)
    # A rule for reviews is about a phase's review, and not about the phase's work.
    meant = [use for use in uses if matching.kind_name(use[0]) in rule.steps.kind]
    for kind, options in uses if site.step.kind in rule.steps.kind else meant or uses:
        models = _models(site, kind, options, start)
        if models is None:
            yield _Breach(site, f"{name} has a model that only a run will know", hint)
        for model in dict.fromkeys(models or ()):
            if not (model and matching.is_among(model, rule.models)):
                what = f'may use the model "{model}"' if model else "names no model"
                yield _Breach(site, f"{name} {what}", hint)


def _models(
    site: Site, kind: ActionKind, options: Options, start: Start
) -> list[str] | None:
    named = [start.model] if start.model else site.models(kind, options, defaults=False)
    fallbacks = site.fallbacks(options, defaults=False)
    if named is None or fallbacks is None:
        return None
    # The others may take their model from a program, a variable or the conversation.
    takes_setting = kind != "spawn" and kind.has(Trait.WORKS | Trait.JUDGES)
    is_moved = site.inherited.cwd or site.inherited.starts_elsewhere
    if "" in named and takes_setting and not is_moved:
        usual = as_text(get_setting("model.default", start.folder, user_settings=False))
        named = [model or usual for model in named]
    return [*named, *fallbacks]


def _of_writes(allowed: Bound, site: Site, pipeline: Pipeline) -> Iterator[_Breach]:
    name, bounds = f'"{site.step.id}"', bounds_of(site)
    levels = {site.permissions(options) for _, options in site.uses(Trait.WORKS)}
    if matching.is_unknown(site):
        name = f"{name} {_UNKNOWN}, and"
    elif levels <= {"none", "read-only"} and not is_sandboxed_command(site.step):
        return
    if not is_held_to(bounds, allowed):
        hint = f'give it or a step around it "writes: {compact_json([*allowed.patterns])}", or less'
        yield _Breach(site, f"{name} may write more than {allowed}", hint)
        return
    named = Bound(tuple(lifting_patterns([allowed], pipeline)))
    for pattern in lifting_patterns(bounds, pipeline):
        if not Bound((pattern,)).is_within(named):
            what = f'{name} may change "{pattern}", which is protected'
            yield _Breach(site, what, "remove the pattern, or name it in the rule too")


def _of_network(allowed: Sequence[str], site: Site) -> Iterator[_Breach]:
    if matching.is_unknown(site):
        what = f'"{site.step.id}" {_UNKNOWN}, so it may reach any host'
        yield _Breach(site, what, _NAME_IT)
    yield from (_Breach(site, *fault) for fault in network_faults(allowed, site))


def _of_budget(
    rule: Rule, pipeline: Pipeline, sites: Sequence[Site]
) -> Iterator[_Breach]:
    is_for_run = rule.steps == Selector()
    for site in sites[:1] if is_for_run else sites:
        budgets = [pipeline.budget, *(() if is_for_run else site.inherited.budgets)]
        if over := _exceeded(rule.budget, budgets):
            limits = ", ".join(
                f"{unit}: {unparse(most)}" for unit, most in over.items()
            )
            who = pipeline.path.name if is_for_run else f'"{site.step.id}"'
            where = "the pipeline" if is_for_run else "it or a step around it"
            hint = f'give {where} "budget: {{{limits}}}", or less'
            yield _Breach(site, f"{who} may spend more than {limits}", hint)


def _exceeded(
    limits: Mapping[str, float], budgets: Sequence[Mapping[str, float]]
) -> dict[str, float]:
    return {
        unit: most
        for unit, most in limits.items()
        if min(budget.get(unit, math.inf) for budget in budgets) > most
    }
