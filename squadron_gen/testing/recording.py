"""Make a test out of a real run, by playing the pipeline against the run's journal."""

from collections.abc import Mapping
from dataclasses import replace

import yaml

from squadron_gen.analysis.step_paths import every_step
from squadron_gen.common.values import ABSENT, Json, JsonMap, plain
from squadron_gen.compiler.model import subtasks_of
from squadron_gen.project.programs import Program
from squadron_gen.runtime.journal import choices
from squadron_gen.runtime.journal.journal import Journal
from squadron_gen.runtime.journal.launch import Launch
from squadron_gen.runtime.journal.records import (
    Records,
    TimedDecision,
    result_from_json,
)
from squadron_gen.runtime.session.outcome import last_ending, outcome_from
from squadron_gen.runtime.task.context import Action, TaskContext
from squadron_gen.runtime.task.masking import as_shown
from squadron_gen.runtime.values.gate import Gate
from squadron_gen.runtime.values.result import Result
from squadron_gen.syntax.document import Item
from squadron_gen.testing.case_runner import CaseRunner
from squadron_gen.testing.cases import Case
from squadron_gen.testing.mocks import GATES, mock_of


class _TestDumper(yaml.SafeDumper):
    """Writes lines as a block, and quotes text such as 1e3 that YAML 1.2 calls a number."""

    def represent_str(self, data: str) -> yaml.ScalarNode:
        is_number = data.lstrip("+-.")[:1].isdigit() and " " not in data
        style = "|" if "\n" in data else "'" if is_number else None
        return self.represent_scalar("tag:yaml.org,2002:str", data, style)


_TestDumper.add_representer(str, _TestDumper.represent_str)
# For the numbers that remember how they were printed.
_TestDumper.add_multi_representer(int, _TestDumper.represent_int)
_TestDumper.add_multi_representer(float, _TestDumper.represent_float)


class _Recorder(CaseRunner):
    """Notes each answer in the order in which the test will ask for it."""

    def __init__(self, program: Program, case: Case, journal: Journal) -> None:
        super().__init__(program, case)
        self._real = journal
        refs = (r.ref for _, s in every_step(program.pipeline) for r in s.readings)
        self._reads_raw = any(ref.field == "raw_stdout" for ref in refs)
        self.answers: list[tuple[str, str, Json]] = []

    def answer(
        self,
        action: Action,
        context: TaskContext,
        given: Mapping[str, str],
        mock: Item | None,
    ) -> Result:
        record = self._real.get(Records.STEP, context.address)
        if not record or not action.kind.mock_group:
            return super().answer(action, context, given, mock)
        # A mock spends nothing, so the test will meet no budget's gate.
        # Its `output` is plain data, so a number's spelling has to go in `stdout`.
        stored = result_from_json(
            {**record["result"], "usage": {}, "as_printed": False}
        )
        result = as_shown(stored)
        if not self._reads_raw:
            result = replace(result, margins=("", ""))
        self.answers.append(
            (action.kind.mock_group, context.address, mock_of(action.kind, result))
        )
        return result

    def decision(self, gate: Gate) -> TimedDecision | None:
        decision = self._real.get(Records.DECISION, gate.address)
        self.answers.append((GATES, gate.address, _answer(decision)))
        return decision

    def mocks(self) -> dict[str, JsonMap]:
        paths: dict[str, set[str]] = {}
        for path, *_, step_id in map(self.keys_of, self.rows):
            paths.setdefault(step_id, set()).add(path)
        groups: dict[str, dict[str, list[Json]]] = {}
        for group, address, answer in self.answers:
            path, *_, step_id = self.keys_of(address)
            key = path if len(paths[step_id]) > 1 else step_id
            groups.setdefault(group, {}).setdefault(key, []).append(answer)
        return {
            group: {key: _shortest(answers) for key, answers in keyed.items()}
            for group, keyed in groups.items()
        }


def record_test(program: Program, journal: Journal, name: str, pipeline: str) -> str:
    """The text of a test file in which the steps answer as they did in the run."""
    launch, ending = Launch.read(journal), last_ending(journal)
    assert ending
    outcome = outcome_from(ending, journal, launch.pipeline, "")
    env = choices.variables(journal)
    recorder = _Recorder(program, Case(name, "sandbox", launch.args, env, {}), journal)
    played = recorder.run().steps
    mocks = recorder.mocks()
    gates = mocks.pop(GATES, ABSENT)
    # A test takes branches in turn, so a failure cuts off steps that the run began.
    steps = {
        k: _assertion(result) for k, result in outcome.steps.items() if k in played
    }
    # A mock stands for no files or commits, so the outputs of Squadron's steps differ.
    is_exact = not any(subtasks_of(s.action) for _, s in every_step(program.pipeline))
    output = outcome.output if is_exact else ABSENT
    test = {
        "name": name,
        "args": launch.args or ABSENT,
        "env": env or ABSENT,
        "mocks": mocks or ABSENT,
        "gates": gates,
        "assert": {"status": outcome.status, "output": output, "steps": steps},
    }
    data = plain({"pipeline": pipeline, "tests": [test]})
    return yaml.dump(data, Dumper=_TestDumper, sort_keys=False, allow_unicode=True)


def _assertion(result: Result) -> Json:
    if result.verdict:
        return {"status": result.status, "verdict": result.verdict.value}
    return result.status


def _answer(decision: TimedDecision | None) -> Json:
    if not decision:
        return "wait"
    more = {
        "approvedBy": decision["by"],
        "input": decision.get("input"),
        "comment": decision.get("comment"),
    }
    more = {key: value for key, value in more.items() if value}
    return {"approved": decision["approved"], **more} if more else decision["approved"]


def _shortest(answers: list[Json]) -> Json:
    """The last answer repeats anyway."""
    while answers[1:] and repr(answers[-1]) == repr(answers[-2]):
        answers.pop()
    return answers if answers[1:] else answers[0]
