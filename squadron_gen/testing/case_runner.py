"""Run one test: mocks answer for the steps, and what each was given is kept."""

import re
import threading
import uuid
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from squadron_gen.agents.protocol import AgentError
from squadron_gen.analysis.step_paths import (
    StepPath,
    every_step,
    find_step_path,
    path_of,
    short_path,
)
from squadron_gen.common.action_kinds import Trait
from squadron_gen.common.errors import UserError
from squadron_gen.lifecycle.dispatches import prepare_dispatch
from squadron_gen.lifecycle.markdown import sections
from squadron_gen.lifecycle.summaries import restore_text
from squadron_gen.lifecycle.workspace import Workspace
from squadron_gen.project.programs import Program
from squadron_gen.runtime.approvals.gate import Refused, check_approver
from squadron_gen.runtime.journal.journal import Journal
from squadron_gen.runtime.journal.launch import Launch
from squadron_gen.runtime.journal.records import TimedDecision, approved_in
from squadron_gen.runtime.session.mode import (
    DryRunValues,
    Leaf,
    Mode,
    Values,
    call_task,
    default_approval,
    with_retries,
)
from squadron_gen.runtime.session.outcome import Outcome, Row
from squadron_gen.runtime.session.session import Session
from squadron_gen.runtime.task.agent import Question
from squadron_gen.runtime.task.context import Action, TaskContext
from squadron_gen.runtime.task.masking import load_secrets
from squadron_gen.runtime.task.output import Reporter
from squadron_gen.runtime.task.project.dispatch import Dispatch, Phase
from squadron_gen.runtime.task.step import action_of
from squadron_gen.runtime.values.control_flow import StepFailed
from squadron_gen.runtime.values.gate import Gate
from squadron_gen.runtime.values.result import COMPLETED, FAILED, Result
from squadron_gen.syntax.document import Item
from squadron_gen.testing.cases import Case
from squadron_gen.testing.mocks import GATES, result_of
from squadron_gen.testing.scripted_calls import ScriptedAgent, ToolUse
from squadron_gen.testing.unanswered_gates import UnansweredGates

_TURN = re.compile(r"(.+)_(\d+)|(.+/)(\d+)/.+", re.DOTALL)
_FROM_DOCUMENTS = "(a task from the project's documents)"


class StepCall(NamedTuple):
    """One run of a step. `given` has its command or its prompt, if it has either."""

    address: str
    given: Mapping[str, str]
    result: Result
    tools: Sequence[ToolUse] = ()


class CaseRunner:
    def __init__(
        self,
        program: Program,
        case: Case,
        launch: Launch | None = None,
        reporter: Reporter | None = None,
        run_id: str | None = None,
    ) -> None:
        pipeline = program.pipeline
        launch = launch or Launch(
            pipeline.name, str(pipeline.path.absolute()), args=case.args
        )
        self.program, self.case = program, case
        self.warnings: list[str] = []
        mode = Mode(
            name="test",
            reporter=reporter or Reporter(),
            performer=with_retries(self._attempt),
            approver=self.decision,
            dry_values=DryRunValues(
                made_up="mocks" if case.mode == "sandbox" else None
            ),
            warn=self.warnings.append,
            # Real commands may wait for one another; mocks are better taken in order.
            concurrent=case.mode == "integration",
            reads_repository=False,
            env=case.env,
        )
        run_id, parameters = run_id or str(uuid.uuid4()), program.bind(case.args)
        self.session = Session(run_id, Journal(), launch, parameters, mode)
        self.rows = self.session.rows
        # Why real steps were kept from running. Any of these fails the test.
        self.refusals: list[str] = []
        self._unanswered = UnansweredGates(pipeline, Path(launch.cwd))
        self._attempts: dict[str, list[StepCall]] = {}
        # By address, each agent that is in the middle of its calls, and its prompt.
        self._agents: dict[str, tuple[ScriptedAgent, Mapping[str, str]]] = {}
        self._routes: dict[str, StepPath] = {}
        self._prompts: dict[str, str] = {}
        self._taken: Counter[tuple[str, str]] = Counter()
        self._lock = threading.Lock()

    def run(self) -> Outcome:
        self.outcome = self.session.play(self.program.entry.fn)
        if self.refusals:
            # No `onError` covers one.
            self.outcome.status, self.outcome.error = FAILED, self.refusals[0]
        return self.outcome

    def route(self, address: str) -> StepPath:
        if address not in self._routes:
            found = find_step_path(self.program.pipeline, address)
            self._routes[address] = found or StepPath(path=path_of(address))
        return self._routes[address]

    def keys_of(self, address: str) -> list[str]:
        """The names that a mock may know this step by, the most exact first."""
        route, row = self.route(address), self.rows[address]
        is_known = route.steps and not route.is_cut_short
        step_id = (
            route.steps[-1].id if is_known else row.id.removesuffix(f" {row.kind}")
        )
        short = short_path(route.steps) if is_known else None
        names = [short, step_id] if short else [step_id]
        turns = [f"{name}_{route.turn}" for name in names if route.turn]
        return [route.path, *turns, *names]

    def named(self, key: str) -> dict[str, Row]:
        """The rows that an assertion's key stands for, by address."""
        # A sub-pipeline may have a step of the same id as one that stands at the top.
        is_at_top = any(step.id == key for step in self.program.pipeline.steps)
        found = {}
        for address, row in self.rows.items():
            action = self.route(address).action
            keys = self.keys_of(address)[: 1 if is_at_top else None]
            if row.result.status and key in (
                f"{k} {action}" if action else k for k in keys
            ):
                found[address] = row
        return found

    def calls(self, key: str) -> list[StepCall]:
        """Every time that a step ran, in order."""
        found, rows = [], self.named(key)
        wrappers = {path_of(address).rpartition("/")[0] for address in rows}
        for address, row in rows.items():
            if row.kind != "skip" and path_of(address) not in wrappers:
                prompt = self._prompts.get(address)
                whole = StepCall(
                    address, {"prompt": prompt} if prompt else {}, row.result
                )
                attempts = self._attempts.get(address, [])
                if waiting := self._agents.get(address):
                    agent, given = waiting
                    attempts = [
                        *attempts,
                        StepCall(address, given, row.result, agent.uses),
                    ]
                *failed, last = attempts or [whole]
                found += [*failed, last._replace(result=row.result)]
        return found

    def next_mock(self, group: str, address: str) -> Item | None:
        mocks = self.case.mocks.get(group, {})
        for key in self.keys_of(address) if mocks else ():
            if answers := mocks.get(key):
                with self._lock:
                    self._taken[group, key] += 1
                    return answers[min(self._taken[group, key], len(answers)) - 1]
        return None

    def _attempt(self, task: Leaf, context: TaskContext, values: Values) -> Result:
        context.secret_values = self._secrets(context)
        context.may_start_programs = self.case.mode != "sandbox"
        action = action_of(task.fn, context, values, reveal=True)
        given = context.mask(self._given(action, context))
        agent, _ = self._agents.get(context.address, (None, None))
        group = action.kind.mock_group
        mock = agent.mock if agent else self.next_mock(group, context.address)
        if mock and mock["calls"] and not agent:
            commands, mode = self.program.module.commands, self.case.mode
            check = partial(self.before_real, context=context)
            agent = ScriptedAgent(mock, mode == "integration", commands, check)
            self._agents[context.address] = agent, given
        try:
            if action.kind.has(Trait.PURE) or (mock is None and self.is_real(action)):
                self.before_real(action, context)
                result = call_task(task, context, values)
            else:
                context.begin_attempt()
                if agent and (made := _use_tools(agent, action, context)):
                    return made
                result = self.answer(action, context, given, mock)
        except StepFailed as failure:
            result = failure.result
        except (UserError, AgentError) as error:
            result = Result(FAILED, error=context.mask(str(error)))
        self._agents.pop(context.address, None)
        call = StepCall(context.address, given, result, agent.uses if agent else ())
        self._attempts.setdefault(context.address, []).append(call)
        if result.status == FAILED:
            raise StepFailed(result)
        return result

    def is_real(self, action: Action) -> bool:
        """Whether a step is carried out if it has no mock."""
        return action.kind.has(Trait.COMMAND) and self.case.mode == "integration"

    def before_real(self, action: Action, context: TaskContext) -> None:
        """Raises UserError if the step must not be carried out after all."""
        if action.kind.has(Trait.PURE):
            return
        if objection := self._unanswered.objection(context.address, action):
            self.refusals.append(objection)
            raise UserError(objection)

    def answer(
        self,
        action: Action,
        context: TaskContext,
        given: Mapping[str, str],
        mock: Item | None,
    ) -> Result:
        """The result of a step that is not carried out."""
        return result_of(action, context, given, mock)

    def _given(self, action: Action, context: TaskContext) -> dict[str, str]:
        """Leaves out the parts of a prompt that come from the project's files."""
        if isinstance(action, Dispatch | Phase):
            brief = action.brief
            task = action.task if isinstance(action, Dispatch) else ""
            prepared = prepare_dispatch(
                Workspace(context.step_env.folder(), {}),
                prompt=task or _FROM_DOCUMENTS,
                feedback=brief.feedback,
                instructions=brief.instructions,
            )
            return {
                "prompt": sections(*map(restore_text, brief.seeds), prepared.prompt)
            }
        if isinstance(action, Question):
            return {"prompt": action.task}
        is_command = action.kind.has(Trait.COMMAND)
        shown = action.preview(self.program.module.commands) if is_command else {}
        return {key: str(text) for key, text in shown.items()}

    def _secrets(self, context: TaskContext) -> dict[str, str]:
        names = context.step_env.secrets
        if self.case.mode == "sandbox":
            return {name: f"example-secret-{name}" for name in names}
        # A Secret block would need a Prefect server, so the environment stands in.
        return load_secrets(replace(context.step_env, secrets=dict.fromkeys(names)))

    def decision(self, gate: Gate) -> TimedDecision | None:
        step = gate.address.partition("!")[0]
        if step not in self._agents:
            self._prompts[gate.address] = gate.prompt
            return self._decision(gate, self.next_mock(GATES, gate.address))
        decision = self._decision(gate, self.next_mock(GATES, step))
        outcome = decision and ("approved" if decision["approved"] else "rejected")
        self._agents[step][0].uses[-1].gate = outcome or "waiting"
        return decision

    def _decision(self, gate: Gate, mock: Item | None) -> TimedDecision | None:
        if mock is None:
            is_for_tool = gate.address.partition("!")[0] in self._agents
            self._unanswered.add(gate, is_for_tool=is_for_tool)
        if mock is None or mock.data() is True:
            return default_approval(gate)
        if mock.text == "wait":
            return None
        by = mock["approvedBy"].text or None
        decision: TimedDecision = {"approved": False, "by": by, "at": 0}
        if mock["approved"].data():
            if not by and gate.has_borrowed_rules:
                starter = self.session.launch.initiator
                by = next((n for n in gate.allowed_names if n != starter), None)
            elif not (by or gate.required_approvers):
                by = next(iter(gate.approvers), None)
            decision = self._approval(gate, by, mock)
        if comment := mock["comment"].text.strip():
            decision["comment"] = comment
        return decision

    def _approval(self, gate: Gate, by: str | None, mock: Item) -> TimedDecision:
        texts = {f.name for f in gate.input_fields if f.type in ("string", "select")}
        values = {
            name: item.text if name in texts and item.text else item.data()
            for name, item in mock["input"].entries().items()
        }
        return self._checked(gate, by, values)

    def _checked(self, gate: Gate, by: str | None, given: Values) -> TimedDecision:
        """Nobody can be asked again, so an answer that is refused is a rejection."""
        try:
            check_approver(gate, by, self.session.launch.initiator)
        except Refused as refusal:
            return {"approved": False, "by": None, "at": 0, "reason": str(refusal)}
        values, errors = {}, []
        for field in gate.input_fields:
            try:
                values[field.name] = field.read(given.get(field.name))
            except ValueError as error:
                errors.append(str(error))
        if errors:
            return {"approved": False, "by": None, "at": 0, "validationErrors": errors}
        values = {name: value for name, value in values.items() if value is not None}
        return {"approved": True, "by": by, "at": 0, "input": values or None}

    def missing_turns(self) -> list[str]:
        """The keys of mocks for a turn that a finished loop does not have."""
        ids = {step.id for _, step in every_step(self.program.pipeline)}
        keys = (key for mocks in self.case.mocks.values() for key in mocks)
        turns = (_TURN.fullmatch(key) for key in keys if key not in ids)
        is_finished = self.outcome.status == COMPLETED
        return [t[0] for t in turns if t and is_finished and self._lacks_turn(t)]

    def _lacks_turn(self, key: re.Match[str]) -> bool:
        step_id, turn, loop, number = key.groups()
        routes = [self.route(address) for address in self.rows]
        if loop:
            paths = [route.path for route in routes if route.path.startswith(loop)]
            has_turn = any(path.startswith(f"{loop}{number}/") for path in paths)
            return bool(paths) and not has_turn
        in_loops = (route.steps for route in routes if route.turn)
        has_run = any(step_id in (each[-1].id, short_path(each)) for each in in_loops)
        return has_run and all(route.turn != turn for route in routes)


def _use_tools(
    agent: ScriptedAgent, action: Action, context: TaskContext
) -> Result | None:
    """Has a result only for an approved call, which is made apart from the others."""
    if not isinstance(action, Question):
        raise UserError('the mock has "calls", and this step takes no tools')
    if call := approved_in(context.progress):
        return agent.make_approved(action, context, call)
    agent.make_calls(action, context)
    return None
