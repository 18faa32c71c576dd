"""The session of a test: mocks answer for the steps, and what each was given is kept."""

import threading
import uuid
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

from squadron_gen.inspection.routes import path_of, route_to
from squadron_gen.programs import Program
from squadron_gen.runtime.answers import Answer, Gate, Refused, check_approver
from squadron_gen.runtime.bench import Bench
from squadron_gen.runtime.journal import Journal, Record
from squadron_gen.runtime.launch import Launch
from squadron_gen.runtime.masking import load_secrets
from squadron_gen.runtime.offline import OfflineSession
from squadron_gen.runtime.outcome import Outcome
from squadron_gen.runtime.reporting import Reporter
from squadron_gen.runtime.result import FAILED, Result
from squadron_gen.runtime.session import Leaf
from squadron_gen.runtime.signals import StepFailed
from squadron_gen.runtime.step import action_of
from squadron_gen.syntax.document import Item
from squadron_gen.testing.cases import Case
from squadron_gen.testing.mocks import GATES, mocked, unmocked
from squadron_gen.values import Json


class Call(NamedTuple):
    """One run of a step. `given` has its command or its prompt, if it has either."""

    address: str
    given: Mapping[str, str]
    result: Result


class MockSession(OfflineSession):
    mode = "test"

    def __init__(
        self,
        program: Program,
        case: Case,
        launch: Launch | None = None,
        reporter: Reporter | None = None,
    ) -> None:
        pipeline = program.pipeline
        launch = launch or Launch(
            pipeline.name, str(pipeline.path.absolute()), args=case.args
        )
        super().__init__(
            str(uuid.uuid4()), Journal(), launch, program.bind(case.args), reporter
        )
        self.program, self.case, self.env = program, case, case.env
        # Real commands may wait for one another; mocks are better taken in order.
        self.concurrent = case.mode == "integration"
        self.warnings: list[str] = []
        self._attempts: dict[str, list[Call]] = {}
        self._prompts: dict[str, str] = {}
        self._taken: Counter[tuple[str, str]] = Counter()
        self._lock = threading.Lock()

    def run(self) -> Outcome:
        return self.play(self.program.entry.fn)

    def keys_of(self, address: str) -> list[str]:
        """The names that a test may know this step by, the most exact first."""
        step_id = self.rows[address].id
        route = route_to(self.program.pipeline, address)
        turn = [f"{step_id}_{route.turn}"] if route and route.turn else []
        return [path_of(address), *turn, step_id]

    def calls(self, key: str) -> list[Call]:
        """Every time that a step ran, in order."""
        found = []
        for address, row in self.rows.items():
            if row.kind != "skip" and row.result.status and self.is_named(key, address):
                prompt = self._prompts.get(address)
                whole = Call(address, {"prompt": prompt} if prompt else {}, row.result)
                *failed, last = self._attempts.get(address, [whole])
                found += [*failed, last._replace(result=row.result)]
        return found

    def is_named(self, key: str, address: str) -> bool:
        # A sub-pipeline may have a step of the same id as one that stands at the top.
        is_at_top = key in self.rows
        return key == path_of(address) or not is_at_top and key in self.keys_of(address)

    def next_mock(self, group: str, address: str) -> Item | None:
        mocks = self.case.mocks.get(group, {})
        for key in self.keys_of(address) if mocks else ():
            if answers := mocks.get(key):
                with self._lock:
                    self._taken[group, key] += 1
                    return answers[min(self._taken[group, key], len(answers)) - 1]
        return None

    def attempt(
        self, task: Leaf, bench: Bench, arguments: Mapping[str, Json]
    ) -> Result:
        bench.secret_values = self._secrets(bench)
        action = action_of(task.fn, bench, arguments, reveal=True)
        given = bench.mask(_given(action.preview(self.program.module.commands)))
        mock = self.next_mock(action.kind, bench.address)
        if mock is not None:
            result = mocked(action.kind, mock)
        elif action.kind == "run" and self.case.mode == "integration":
            try:
                result = super().attempt(task, bench, arguments)
            except StepFailed as failure:
                result = failure.result
        else:
            result = self.stand_in(action.kind, bench.address, given)
        call = Call(bench.address, given, result)
        self._attempts.setdefault(bench.address, []).append(call)
        if result.status == FAILED:
            raise StepFailed(result)
        return result

    def stand_in(self, kind: str, address: str, given: Mapping[str, str]) -> Result:
        """The result of a step that has no mock and is not carried out."""
        return unmocked(kind, given)

    def _secrets(self, bench: Bench) -> dict[str, str]:
        names = bench.place.secrets
        if self.case.mode == "sandbox":
            return {name: f"example-secret-{name}" for name in names}
        # A Secret block would need a Prefect server, so the environment stands in.
        return load_secrets(replace(bench.place, secrets=dict.fromkeys(names)))

    def decision(self, gate: Gate) -> Record | None:
        self._prompts[gate.address] = gate.prompt
        mock = self.next_mock(GATES, gate.address)
        if mock is None or mock.data() is True:
            defaults = {f.name: f.default for f in gate.input_fields}
            values = {name: v for name, v in defaults.items() if v is not None}
            return _decided(approved=True, input=values or None)
        if mock.text == "wait":
            return None
        if not mock["approved"].data():
            return _decided(approved=False, by=mock["approvedBy"].text or None)
        texts = {f.name for f in gate.input_fields if f.type in ("string", "select")}
        values = {
            name: item.text if name in texts and item.text else item.data()
            for name, item in mock["input"].entries().items()
        }
        return self._checked(
            gate, Answer(True, mock["approvedBy"].text or None, values)
        )

    def _checked(self, gate: Gate, answer: Answer) -> Record:
        """Nobody can be asked again, so an answer that is refused is a rejection."""
        try:
            check_approver(gate, answer.by, self.launch.initiator)
        except Refused as refusal:
            return _decided(approved=False, reason=str(refusal))
        values, errors = {}, []
        for field in gate.input_fields:
            try:
                values[field.name] = field.read(answer.input.get(field.name))
            except ValueError as error:
                errors.append(str(error))
        if errors:
            return _decided(approved=False, validationErrors=errors)
        values = {name: value for name, value in values.items() if value is not None}
        return _decided(approved=True, by=answer.by, input=values or None)

    def warn(self, message: str) -> None:
        self.warnings.append(message)


def _decided(**fields: Json) -> Record:
    return {"by": None, "at": 0, **fields}


def _given(preview: Mapping[str, Json]) -> dict[str, str]:
    if "command" in preview:
        return {"command": preview["command"]}
    for settings in preview.values():
        for key in ("task", "prompt") if isinstance(settings, dict) else ():
            if key in settings:
                return {"prompt": settings[key]}
    return {}
