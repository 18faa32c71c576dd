"""Make a test out of a real run, by playing the pipeline against the run's journal."""

from collections.abc import Mapping

import yaml

from squadron_gen.inspection.routes import path_of
from squadron_gen.lifecycle.front_matter import Dumper
from squadron_gen.programs import Program
from squadron_gen.runtime.answers import Gate
from squadron_gen.runtime.journal import Journal, Record
from squadron_gen.runtime.launch import Launch
from squadron_gen.runtime.outcome import last_ending, outcome_from
from squadron_gen.runtime.result import Result, result_from_json
from squadron_gen.testing.cases import Case
from squadron_gen.testing.mocks import GATES, mock_of
from squadron_gen.testing.session import MockSession
from squadron_gen.values import ABSENT, Json, plain

_ENV = "!env-"


class _Recorder(MockSession):
    """Notes each answer in the order in which the test will ask for it."""

    def __init__(self, program: Program, case: Case, journal: Journal) -> None:
        super().__init__(program, case)
        self._real = journal
        self.answers: list[tuple[str, str, Json]] = []

    def stand_in(self, kind: str, address: str, given: Mapping[str, str]) -> Result:
        if not (record := self._real.get("step", address)):
            return super().stand_in(kind, address, given)
        result = result_from_json(record["result"])
        self.answers.append((kind, address, mock_of(kind, result)))
        return result

    def decision(self, gate: Gate) -> Record | None:
        decision = self._real.get("decision", gate.address)
        self.answers.append((GATES, gate.address, _answer(decision)))
        return decision

    def mocks(self) -> dict[str, dict[str, Json]]:
        paths: dict[str, set[str]] = {}
        for address, row in self.rows.items():
            paths.setdefault(row.id, set()).add(path_of(address))
        groups: dict[str, dict[str, list[Json]]] = {}
        for group, address, answer in self.answers:
            step_id = self.rows[address].id
            key = step_id if len(paths[step_id]) == 1 else path_of(address)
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
    env = {
        record["address"].removeprefix(_ENV): record["value"]
        for record in journal.current("choice").values()
        if record["address"].startswith(_ENV) and record["value"] is not None
    }
    recorder = _Recorder(program, Case(name, "sandbox", launch.args, env, {}), journal)
    recorder.run()
    mocks = recorder.mocks()
    gates = mocks.pop(GATES, ABSENT)
    steps = {key: result.status for key, result in outcome.steps.items()}
    test = {
        "name": name,
        "args": launch.args or ABSENT,
        "env": env or ABSENT,
        "mocks": mocks or ABSENT,
        "gates": gates,
        "assert": {"status": outcome.status, "output": outcome.output, "steps": steps},
    }
    data = plain({"pipeline": pipeline, "tests": [test]})
    return yaml.dump(data, Dumper=Dumper, sort_keys=False, allow_unicode=True)


def _answer(decision: Record | None) -> Json:
    if not decision:
        return "wait"
    more = {"approvedBy": decision["by"], "input": decision.get("input")}
    more = {key: value for key, value in more.items() if value}
    return {"approved": decision["approved"], **more} if more else decision["approved"]


def _shortest(answers: list[Json]) -> Json:
    """The last answer repeats anyway."""
    while answers[1:] and repr(answers[-1]) == repr(answers[-2]):
        answers.pop()
    return answers if answers[1:] else answers[0]
