"""Read tests from a file, and check the steps that they name against the pipeline."""

import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from squadron_gen.analysis.late_calls import chosen_files, with_late_calls
from squadron_gen.analysis.static_values import walk_statically
from squadron_gen.analysis.step_paths import (
    action_of,
    at_short_path,
    every_step,
    find_step_path,
)
from squadron_gen.common.errors import suggest
from squadron_gen.common.values import JsonMap, compact_json
from squadron_gen.compiler.model import (
    Loop,
    Pipeline,
    StepNode,
    commands_of,
    late_target,
)
from squadron_gen.compiler.shipping import may_ship
from squadron_gen.project.programs import Invalid, Program, placeholders
from squadron_gen.syntax.comments import check_comments
from squadron_gen.syntax.diagnostics import Diagnostic, Report
from squadron_gen.syntax.document import Document, Item, read_document
from squadron_gen.syntax.schema import check_schema
from squadron_gen.testing.case_files import read_cases
from squadron_gen.testing.mocks import GATES, groups_of

_TURN = re.compile(r"(.+)_\d+", re.DOTALL)


class Case(NamedTuple):
    """One run of a pipeline. `mocks` are by group, then by the key of a step."""

    name: str
    mode: str
    args: JsonMap
    env: Mapping[str, str]
    mocks: Mapping[str, Mapping[str, list[Item]]]
    expected: Item | None = None
    # The share of a live test's tries that must pass.
    min_pass_rate: float = 1
    needs_live: bool = False
    # For a line of a test's `cases`: its name, its file, and the line's own `assert`.
    label: str = ""
    file: Path | None = None
    also_expected: Item | None = None

    @property
    def test(self) -> str:
        """The name of its test."""
        return self.name.removesuffix(f": {self.label}") if self.label else self.name

    @property
    def assertions(self) -> list[Item]:
        return [each for each in (self.expected, self.also_expected) if each]


class Suite(NamedTuple):
    program: Program
    # Each test's cases. A test with no `cases` is one.
    tests: list[list[Case]]
    warnings: list[Diagnostic]

    @property
    def cases(self) -> list[Case]:
        return [case for test in self.tests for case in test]

    def chosen(self, keywords: Sequence[str]) -> list[list[Case]]:
        """The tests, with the cases that have any of these in their name, in any letter case."""
        wanted = [each.casefold() for each in keywords or [""]]
        tests = (
            [case for case in test if any(w in case.name.casefold() for w in wanted)]
            for test in self.tests
        )
        return [test for test in tests if test]


def one_or_many(item: Item) -> list[Item]:
    return item.items() if item.is_list else [item]


def load_suite(path: Path, compile_file: Callable[[Path], Program] = Program) -> Suite:
    """Raises Invalid if the file or its pipeline has errors."""
    report = Report()
    if not (document := read_document(path, report, None)):
        raise Invalid(report.sorted())
    return read_suite(document, report, compile_file)


def read_suite(
    document: Document, report: Report, compile_file: Callable[[Path], Program]
) -> Suite:
    check_schema(document, "test", report)
    check_comments(document, report)
    root = document.root
    path = Path(os.path.normpath(document.source.path.parent / root["pipeline"].text))
    if root["pipeline"] and not os.path.isfile(path):
        read_document(path, report, root["pipeline"].span)
    if report.failed:
        raise Invalid(report.sorted())
    program = compile_file(path)
    reader = _CaseReader(program.pipeline, report)
    tests = [reader.cases(item) for item in root["tests"].items()]
    if report.failed:
        raise Invalid(report.sorted())
    return Suite(program, tests, report.sorted())


def unknown_steps(pipeline: Pipeline, case: Case) -> list[str]:
    """The steps that a case cannot do without, and that this other version lacks.

    Those are the ones that it asserts on, and the commands that its mocks keep from running.
    """
    reader = _CaseReader(pipeline, Report())
    reader.find_steps(case.args)
    keys = [key for each in case.assertions for key in each["steps"].entries()]
    if case.mode == "integration":
        keys += [
            key for group in ("run", "python") for key in case.mocks.get(group, ())
        ]
    return [key for key in keys if reader.named(key) == []]


class _CaseReader:
    def __init__(self, pipeline: Pipeline, report: Report) -> None:
        self.pipeline, self.report = pipeline, report
        self.steps: dict[str, list[StepNode]] = {}
        self.in_loops: set[StepNode] = set()
        # Whether some steps stand in a file that only the run will know.
        self.is_open = False

    def find_steps(self, args: JsonMap) -> None:
        """Those of the pipeline, and of the files that a test's arguments choose."""
        steps = [step for _, step in every_step(self.pipeline)]
        self.steps, self.in_loops, self.is_open = {}, set(), False
        if any(map(late_target, steps)):
            visits = list(with_late_calls(walk_statically(self.pipeline, args, Path())))
            steps = [step for step, _ in visits]
            late = ((step, here) for step, here in visits if late_target(step))
            self.is_open = not all(chosen_files(*each) for each in late)
        for step in steps:
            if isinstance(step.action, Loop):
                body = replace(self.pipeline, steps=step.action.steps)
                inside = {inner for _, inner in every_step(body)}
                self.in_loops |= set(steps) if any(map(late_target, inside)) else inside
            self.steps.setdefault(step.id, []).append(step)

    def cases(self, test: Item) -> list[Case]:
        if not test["cases"]:
            return [self.case(test, test.nothing)]
        cases = []
        for label, line in read_cases(test["cases"], self.report).items():
            if not (test["assert"] or line["assert"]):
                self.report.error(
                    line.span, "this case asserts nothing", 'add "assert"'
                )
            name, file = f"{test['name'].text}: {label}", line.document.source.path
            cases.append(
                self.case(test, line)._replace(name=name, label=label, file=file)
            )
        return cases

    def case(self, test: Item, line: Item) -> Case:
        """The line's keys override the test's, one by one. Both `assert` have to hold."""
        mode, args = test["mode"].text or "sandbox", self.arguments(test, line)
        self.find_steps(args)
        mocks: dict[str, dict[str, list[Item]]] = {}
        for item in test, line:
            groups = item["mocks"].entries() | {GATES: item["gates"]}
            for name, group in groups.items():
                mocks.setdefault(name, {}).update(self.mocks(name, group, mode))
            self.check_filled(item["assert"], may_be_null=("output",))
            for key, entry in item["assert"]["steps"].entries().items():
                self.check_assertions(key, entry)
        env = test["env"].entries() | line["env"].entries()
        return Case(
            name=test["name"].text,
            mode=mode,
            args=args,
            env={name: value.text for name, value in env.items() if value},
            mocks=mocks,
            expected=test["assert"],
            min_pass_rate=test["minPassRate"].scalar(1.0),
            needs_live=test["live"].scalar(False),
            also_expected=line["assert"],
        )

    def arguments(self, test: Item, line: Item) -> JsonMap:
        params, args = self.pipeline.params, {}
        for name, item in (test["args"].entries() | line["args"].entries()).items():
            if name not in params:
                message = f'nothing reads the argument "{name}"'
                self.report.error(item.key_span, message, suggest(name, params))
            is_text = name in params and params[name].type == "string"
            args[name] = item.text if is_text and item.text else item.data()
        for name, value in (missing := placeholders(self.pipeline, args)).items():
            message = f'"{name}" is required, so this test uses {compact_json(value)}'
            place = line or test["name"]
            self.report.warn(place.span, message, 'give it under "args"')
        return args | missing

    def named(self, key: str) -> list[StepNode] | None:
        """The steps that a key may stand for. None if only the run can tell."""
        # `design review` is the review of `design`, and `check_2` a turn of `check`.
        owner, _, action = key.rpartition(" ")
        for name in key, owner:
            turn = _TURN.fullmatch(name)
            in_loops = self._called(turn[1]) if turn else []
            found = self._called(name) or [s for s in in_loops if s in self.in_loops]
            if found := [
                s for s in found if name == key or action_of(s, f"{s.id} {action}")
            ]:
                return found
        if route := find_step_path(self.pipeline, key):
            return None if route.is_cut_short else [route.steps[-1]]
        return []

    def _called(self, name: str) -> list[StepNode]:
        return self.steps.get(name) or at_short_path(self.pipeline, name)

    def has_group(self, group: str) -> bool:
        steps = (step for named in self.steps.values() for step in named)
        return any(group in groups_of(step) for step in steps)

    def mocks(
        self, group: str, item: Item, mode: str
    ) -> Iterator[tuple[str, list[Item]]]:
        for key, entry in item.entries().items():
            steps = self.named(key)
            offered = {name for step in steps or () for name in groups_of(step)}
            may_ask = group == GATES and any(map(_takes_answer, steps or ()))
            if steps and group not in offered and not may_ask:
                places = (n if n == GATES else f"mocks.{n}" for n in sorted(offered))
                hint = " or ".join(places)
                self.report.error(
                    entry.key_span,
                    f'"{key}" is a {steps[0].kind} step, so this cannot be used',
                    f"move it under {hint}" if hint else "mock the steps that feed it",
                )
            elif steps == [] and not self.is_open:
                # With no step of its group, a mock cannot be a slip for one.
                is_spare = mode == "sandbox" and not self.has_group(group)
                tell = self.report.warn if is_spare else self.report.error
                hint = suggest(key, self.steps)
                tell(entry.key_span, f'no step is called "{key}"', hint)
            yield key, one_or_many(entry)

    def check_assertions(self, key: str, entry: Item) -> None:
        if self.named(key) == []:
            hint = suggest(key, self.steps)
            self.report.error(entry.key_span, f'no step is called "{key}"', hint)
        for item in one_or_many(entry):
            keys = item.entries()
            if ("outputPath" in keys) != ("equals" in keys):
                message = '"outputPath" and "equals" go together'
                self.report.error(item.span, message, "add the other one")
            elif list(keys) == ["round"]:
                hint = 'add what must hold in that round, such as "status"'
                self.report.error(item.span, "this asserts nothing", hint)
            self.check_filled(item, may_be_null=("output", "equals", "calls"))
            for call in item["calls"].items():
                self.check_filled(call, may_be_null=("args", "command", "result"))

    def check_filled(self, item: Item, may_be_null: tuple[str, ...]) -> None:
        """An empty assertion would hold whatever happened."""
        for name, value in item.entries().items():
            if name not in may_be_null and not (value.text or value.entries()):
                hint = 'give it a value; one that starts with "#" needs quotes'
                self.report.error(value.key_span, f'"{name}" is empty', hint)


def _takes_answer(step: StepNode) -> bool:
    """For a question before it ships. A test may give any text to a command's values."""
    return may_ship(step) or any(each.has_values for each in commands_of(step))
