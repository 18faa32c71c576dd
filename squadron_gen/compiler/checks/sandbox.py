"""Refuse what a sandbox cannot hold: an unable adapter, a network, a stray secret."""

from squadron_gen.common.action_kinds import ActionKind, Trait
from squadron_gen.common.capabilities import BUILT_IN, able_to, refusal
from squadron_gen.compiler.checks.layout import Layout
from squadron_gen.compiler.model import Ask, Const
from squadron_gen.compiler.sandboxes import stray_secrets
from squadron_gen.compiler.sites import Site, sites_of
from squadron_gen.syntax.diagnostics import Report


def check(layout: Layout, report: Report) -> None:
    for site in sites_of(layout.pipeline):
        _check_adapter(site, report)
        if site.step.network:
            _check_network(site, report)
        for ref in stray_secrets(site):
            message = f'the sandbox is not given the secret "{ref.name}"'
            hint = f'add "{ref.name}: ${{env.{ref.name}}}" to its own "env"'
            report.error(ref.span, message, hint, since=2)


def _check_adapter(site: Site, report: Report) -> None:
    action = site.step.action
    if isinstance(action, Ask) and action.kind is ActionKind.SPAWN:
        agent = site.inherited.setting("agent", action.options)
        name = str(agent.value) if isinstance(agent, Const) else ""
        is_unable = name in BUILT_IN.keys() - able_to("sandboxed")
        if is_unable and site.permissions(action.options) == "sandboxed":
            report.error(site.step.span, *refusal(name, "sandboxed"))


def _check_network(site: Site, report: Report) -> None:
    for _, options in site.uses(Trait.WORKS):
        level = site.permissions(options)
        # A caller is free to take the shell away.
        if level == "full" or (level != "sandboxed" and not site.caller):
            message = f'"network" is for a sandbox, and this agent has "{level}"'
            report.error(site.step.span, message, 'give it "permissions: sandboxed"')
