"""Keep a yes that no test gave from letting a real command ship."""

from functools import cached_property
from os.path import commonprefix
from pathlib import Path

from squadron_gen.analysis.policy import matching
from squadron_gen.analysis.policy.files import policies_of
from squadron_gen.analysis.policy.rules import Rule, read_policy
from squadron_gen.analysis.step_paths import find_step_path, path_of
from squadron_gen.compiler import model
from squadron_gen.compiler.sites import Site
from squadron_gen.project.programs import Invalid
from squadron_gen.runtime.task.agent import Question
from squadron_gen.runtime.task.context import Action
from squadron_gen.runtime.task.shell import Command
from squadron_gen.runtime.task.tools.declarations import CommandTool
from squadron_gen.runtime.values.gate import Gate
from squadron_gen.syntax.commands import ships
from squadron_gen.syntax.diagnostics import Report


class UnansweredGates:
    """The gates of one run that were approved only because the test is silent on them."""

    def __init__(self, pipeline: model.Pipeline, folder: Path) -> None:
        self._pipeline = pipeline
        self._policies = policies_of(pipeline.path, folder)
        # Each gate, and whether it is for a call of its step's tools alone.
        self._gates: list[tuple[Gate, bool]] = []

    def add(self, gate: Gate, *, is_for_tool: bool) -> None:
        self._gates.append((gate, is_for_tool))

    def objection(self, address: str, action: Action) -> str | None:
        """Why this step, or this call of its tool, must not really run."""
        gates = (
            gate
            for gate, is_for_tool in self._gates
            if self._bears_on(gate, address, is_for_tool=is_for_tool)
        )
        if not (gate := next(gates, None)):
            return None
        site = self._site(address)
        around = site.outwards() if site else ()
        if _ships(action) or any(each.step.ships for each in around):
            danger = "ships"
        elif site and (rule := self._guarding_rule(site)):
            danger = f'is guarded by the policy "{rule.name}"'
        else:
            return None
        asker = path_of(gate.address.partition("!")[0]).removesuffix(" shipping")
        return (
            f'"{path_of(address)}" {danger}, and nobody has answered "{asker}";'
            ' in a test file, mock the step or give the answer under "gates"'
        )

    def _bears_on(self, gate: Gate, address: str, *, is_for_tool: bool) -> bool:
        """One in another branch or another turn does not, whichever comes first."""
        asker = gate.address.partition("!")[0]
        if is_for_tool:
            return asker == address
        shared = commonprefix([path_of(each).split("/") for each in (asker, address)])
        route = find_step_path(self._pipeline, "/".join(shared))
        if not route or len(shared) == len(asker.split("/")):
            return True
        return not isinstance(route.steps[-1].action, model.Parallel | model.Loop)

    def _site(self, address: str) -> Site | None:
        if not (route := find_step_path(self._pipeline, address)):
            return None
        site = Site(route.steps[0], self._pipeline, None)
        for step in route.steps[1:]:
            site = site.inside(step)
        return site

    def _guarding_rule(self, site: Site) -> Rule | None:
        for rule in self._rules:
            is_guard = rule.approvers is not None or rule.after
            if is_guard and any(
                matching.may_match(rule.steps, each) for each in site.outwards()
            ):
                return rule
        return None

    @cached_property
    def _rules(self) -> list[Rule]:
        report = Report()
        rules = [rule for path in self._policies for rule in read_policy(path, report)]
        if report.failed:
            raise Invalid(report.sorted())
        return rules


def _ships(action: Action) -> bool:
    if isinstance(action, Question):
        # A tool with `confirm` has a gate of its own, which a live test rejects.
        tools = (tool for tool in action.tools if isinstance(tool, CommandTool))
        return any(ships(tool.run) for tool in tools if not tool.confirm)
    return isinstance(action, Command) and action.ships()
