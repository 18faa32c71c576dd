"""Refuse `permissions: sandboxed` for an adapter that is known not to honour it."""

from squadron_gen.common.action_kinds import ActionKind
from squadron_gen.common.capabilities import BUILT_IN, able_to, refusal
from squadron_gen.compiler.checks.layout import Layout
from squadron_gen.compiler.model import Ask, Const
from squadron_gen.compiler.sites import sites_of
from squadron_gen.syntax.diagnostics import Report


def check(layout: Layout, report: Report) -> None:
    for site in sites_of(layout.pipeline):
        action = site.step.action
        if isinstance(action, Ask) and action.kind is ActionKind.SPAWN:
            agent = site.inherited.setting("agent", action.options)
            name = str(agent.value) if isinstance(agent, Const) else ""
            is_unable = name in BUILT_IN.keys() - able_to("sandboxed")
            if is_unable and site.permissions(action.options) == "sandboxed":
                report.error(site.step.span, *refusal(name, "sandboxed"))
