"""Run, answer and resume a pipeline in this process, with its journal in memory."""

import logging
import time
import uuid

from squadron_gen.programs import Program
from squadron_gen.runtime.gates.answers import Answer, decide
from squadron_gen.runtime.offline import OfflineSession
from squadron_gen.runtime.records.journal import Journal
from squadron_gen.runtime.records.launch import Launch
from squadron_gen.runtime.records.stores import MemoryStore
from squadron_gen.runtime.replay import Changed, Invocation, plan_resume
from squadron_gen.runtime.reporting import Reporter
from tests.support.project import write_files


class RealTimeSession(OfflineSession):
    concurrent = True

    def __init__(self, *args):
        super().__init__(*args)
        self.warnings = []

    def wait(self, seconds):
        time.sleep(max(0, min(seconds, 0.05)))

    def warn(self, message):
        self.warnings.append(message)

    def changed(self, kind, address, why):
        if not super().changed(kind, address, why):
            raise Changed({address: why})
        return True


class Notices(Reporter):
    """Keeps the warnings of tasks."""

    def __init__(self):
        self.texts = []

    def note(self, level, message):
        if level >= logging.WARNING:
            self.texts.append(message)


class OfflineRun:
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

    def resume(self, accept_changes=False):
        program, journal = Program(self.folder / "main.yaml"), self.journal()
        call = Invocation(program.entry.fn, program.bind(self.launch.args))
        plan_resume(journal, call, accept_changes=accept_changes).commit(journal)
        notices = Notices()
        session = RealTimeSession(
            self.id, journal, self.launch, call.parameters, notices
        )
        self.notices = notices.texts
        self.outcome = session.play(call.function)
        journal.append("end", **session.ending())
        self.json, self.warnings = self.outcome.envelope(), session.warnings
        return self

    def answer(self, approved=True, prompt=None, by=None, values=None):
        (gate,) = [g for g in self.outcome.waiting if prompt in (None, g.prompt)]
        answer = Answer(approved, by, values or {})
        assert decide(self.journal(), gate, answer, self.launch.initiator)
        return self.resume()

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
    def prompts(self):
        return [gate.prompt for gate in self.outcome.waiting]

    def lines(self, name="log"):
        path = self.folder / name
        return path.read_text().splitlines() if path.exists() else []
