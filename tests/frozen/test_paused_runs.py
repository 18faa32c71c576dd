"""Real runs that the first release left at a gate: their journals, and their repositories.

Only the launch's paths and the host's name were changed, to be those of no machine.
"""

import os
from dataclasses import replace

from squadron_gen.project.library import find_pipeline
from squadron_gen.runs.runnables import from_launch
from squadron_gen.runtime.hosting.worker.pinning import pinned_commit
from squadron_gen.runtime.hosting.worker.workspace import CloneSource
from squadron_gen.runtime.hosting.worker.workspace import CloneSync
from squadron_gen.runtime.approvals.gate import Answer
from squadron_gen.runtime.approvals.gate import decide
from squadron_gen.runtime.journal.launch import Launch
from squadron_gen.runtime.journal.stores import MemoryStore
from squadron_gen.runtime.session.replay import plan_unattended
from tests.frozen.stored_runs import FIRST, restore_journal, restore_repository, run_id
from tests.support.sample_project import builders, home, team  # noqa: F401
from tests.support.hosts import git
from tests.support.model_server import ModelServer
from tests.support.offline import RealTimeSession


def stored_run(name, repository, *options):
    restore_repository(FIRST / f"{name}.fast-export", repository, *options)
    return restore_journal(FIRST / f"{name}.journal.json", repository, MemoryStore())


def approve(journal, file, folder):
    """The outcome, and the addresses of the steps that ran for it."""
    launch = replace(Launch.read(journal), cwd=str(folder), source=str(file))
    runnable, run, before = from_launch(launch), run_id(journal), journal.every("step")
    plan = plan_unattended(journal, run, runnable.invocation, str(folder))
    (gate,) = plan.waiting
    assert not (plan.void or plan.frontier)
    assert decide(journal, gate, Answer(True), None)
    session = RealTimeSession(run, journal, launch, runnable.parameters)
    session.track(runnable.version)
    outcome = session.play(runnable.flow.fn)
    return outcome, [each["id"] for each in journal.every("step") if each not in before]


def test_a_run_with_one_gate_approved_goes_on_from_the_other(tmp_path, monkeypatch):
    journal = restore_journal(FIRST / "journal.json", tmp_path, MemoryStore())
    with ModelServer("It was kept") as server:
        for name, value in server.env().items():
            monkeypatch.setenv(name, value)
        outcome, ran = approve(journal, FIRST / "paused.yaml", tmp_path)
    shipped = ["hello kept inside x3", "hello kept inside x1"]
    assert outcome.output == {"shipped": shipped, "exit": 3, "reply": "It was kept"}
    assert ran == ["ship", "second"] and (tmp_path / "log").read_text() == "ship-b\n"
    assert "Remember kept" in server.requests[0].text


def test_a_paused_p456_is_merged(tmp_path, builders):  # noqa: F811
    journal = stored_run("P456", folder := tmp_path / "project")
    git(folder, "switch", "--force", "101-slice.top-words")
    outcome, ran = approve(journal, find_pipeline("P456", folder), folder)
    assert outcome.status == "completed", outcome.error
    assert ran[0] == "tick-tasks" and not builders.built
    subject = git(folder, "log", "-1", "--format=%s", "main")
    assert subject.startswith("merge: slice 101")


def test_a_deployed_run_gets_its_saved_work_back(tmp_path):
    journal = stored_run("publish", remote := tmp_path / "remote", "--bare")
    assert not pinned_commit(journal)
    source = CloneSource(str(remote), "main")
    sync = CloneSync(journal, run_id(journal), 2, os.environ, source, may_push=True)
    sync.open(accept_loss=False)
    outcome, ran = approve(journal, FIRST / "publish.yaml", sync.folder)
    assert (outcome.output.split(), ran) == (["work", "committed", "new"], ["publish"])
