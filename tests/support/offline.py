"""Run, answer and resume a pipeline in this process, with its journal in memory."""

import logging
import time
import uuid

from squadron_gen.project.programs import Program
from squadron_gen.runs.forks import inherit, prepare_fork
from squadron_gen.runs.planner import local_planner
from squadron_gen.runs.runnables import from_program
from squadron_gen.runtime.approvals.gate import Answer, decide
from squadron_gen.runtime.journal.drivers import mark_cut_off
from squadron_gen.runtime.journal.journal import Journal
from squadron_gen.runtime.journal.launch import Launch
from squadron_gen.runtime.journal.stores import MemoryStore
from squadron_gen.runtime.session.mode import Clock, Mode, call_task, with_retries
from squadron_gen.runtime.session.session import Session
from squadron_gen.runtime.task.output import Reporter
from tests.support.project import write_files


class BriefWaits(Clock):
    keeps_time = True

    def wait(self, seconds):
        time.sleep(max(0, min(seconds, 0.05)))


class RealTimeSession(Session):
    """Real commands and threads, with no server."""

    name = None
    checks_actions = False

    def __init__(self, run_id, journal, launch, parameters, reporter=None):
        self.warnings = []
        mode = Mode(
            name=self.name,
            performer=self.execute,
            clock=BriefWaits(),
            reporter=reporter or Reporter(),
            warn=self.warnings.append,
            concurrent=True,
            checks_actions=self.checks_actions,
        )
        super().__init__(run_id, journal, launch, parameters, mode)
        self.scheduler.attend = lambda gates: journal.refresh("decision")

    def execute(self, task, context, values):
        self.keep_transcript(context)
        return with_retries(call_task, self.mode.clock.wait)(task, context, values)


class Notices(Reporter):
    """Keeps the warnings of tasks."""

    def __init__(self):
        self.texts = []

    def note(self, level, message):
        super().note(level, message)
        if level >= logging.WARNING:
            self.texts.append(message)


class Said(Reporter):
    """Keeps what a resume says before it goes on."""

    text = ""

    def note(self, level, message):
        self.text += f"{message}\n"


class OfflineRun:
    _program = None

    def __init__(self, folder, text, args, files, launch):
        self.folder, self.store, self.id = folder, MemoryStore(), str(uuid.uuid4())
        write_files(folder, {"main.yaml": text, **files})
        source = str(folder / "main.yaml")
        self.launch = Launch("main", source, args=args, **{"cwd": str(folder)} | launch)
        self.launch.record(self.journal())
        self.resume()

    def journal(self):
        """Read afresh, as a new process would."""
        return Journal(self.store).refresh()

    def edit(self, old, new, name="main.yaml"):
        text = (self.folder / name).read_text()
        assert old in text
        (self.folder / name).write_text(text.replace(old, new))

    def fork(self, step_id):
        """Go on as a new run, with the work before that step."""
        call = self.planner().call
        self.fork_warnings = []
        self.launch, starts, kept = prepare_fork(
            self.journal(),
            call,
            self.launch,
            step_id,
            accept_changes=True,
            warn=self.fork_warnings.append,
        )
        self.store, self.id = MemoryStore(), str(uuid.uuid4())
        self.launch.record(journal := self.journal())
        inherit(journal, kept, starts)
        return self._play(self.planner(), journal)

    def _compile(self):
        """Prefect is slow to make a flow, so the same code is not imported again."""
        program = Program(self.folder / "main.yaml")
        if self._program and self._program.module.code == program.module.code:
            program.namespace = self._program.namespace
        return program

    def planner(self, accept_changes=False):
        self._program = program = self._compile()
        runnable = from_program(program, self.launch.args, self.launch.cwd)
        call, self.said = runnable.invocation, Said()
        return local_planner(self.id, call, self.said, accept_changes=accept_changes)

    def cancel(self):
        """The last pass of a cancelled run."""
        self.journal().put("cancel", 1)
        return self.resume()

    def resume_after_crash(self):
        """As if the process had died before the last step that ran could be recorded."""
        journal = self.journal()
        last = journal.every("step")[-1]
        for key, record in journal.records.items():
            if record["at"] >= last["at"]:
                self.store.delete(key)
        journal = self.journal()
        mark_cut_off(journal, self.planner().plan(journal).frontier, 1)
        return self.resume()

    def resume(self, accept_changes=False, flagged=False):
        planner, journal = self.planner(accept_changes), self.journal()
        planner.flagged = flagged
        planner.plan(journal).commit(journal)
        return self._play(planner, journal)

    def _play(self, planner, journal):
        call, notices = planner.call, Notices()
        session = RealTimeSession(
            self.id, journal, self.launch, call.parameters, notices
        )
        self.notices = notices.texts
        session.track(planner.call.version)
        self.outcome = session.play(call.function)
        journal.append("end", **session.ending())
        self.json, self.warnings = self.outcome.envelope(), session.warnings
        return self

    def answer(self, *args, **options):
        self.decide(*args, **options)
        return self.resume()

    def decide(
        self,
        approved=True,
        prompt=None,
        by=None,
        values=None,
        key=None,
        accept_changes=False,
        comment="",
    ):
        (gate,) = [g for g in self.outcome.waiting if prompt in (None, g.prompt)]
        answer = Answer(approved, by, values or {}, key=key, comment=comment)
        if approved:
            self.planner(accept_changes).check_approval(self.journal())
        assert decide(self.journal(), gate, answer, self.launch.initiator)

    @property
    def status(self):
        return self.json["status"]

    @property
    def output(self):
        return self.json.get("output")

    @property
    def statuses(self):
        return {name: step["status"] for name, step in self.json["steps"].items()}

    @property
    def problems(self):
        return [(each["kind"], each["step"]) for each in self.json["problems"]]

    @property
    def prompts(self):
        return [gate.prompt for gate in self.outcome.waiting]

    def lines(self, name="log"):
        path = self.folder / name
        return path.read_text().splitlines() if path.exists() else []
