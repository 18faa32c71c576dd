"""Real runs that a release left at a gate: their journals, and their repositories.

Only the launch's paths and the host's name were changed, to be those of no machine.
"""

import json
import os
import subprocess
from dataclasses import replace
from pathlib import Path
from uuid import UUID

import pytest

from squadron_gen.project.library import find_pipeline
from squadron_gen.runs.runnables import from_launch
from squadron_gen.runtime.backend.pinning import pinned_commit
from squadron_gen.runtime.backend.workspace_sync import CloneSource, CloneSync
from squadron_gen.runtime.gates.answers import Answer, decide
from squadron_gen.runtime.journal.journal import Journal
from squadron_gen.runtime.journal.launch import Launch
from squadron_gen.runtime.planning import plan_unattended
from tests.lifecycle.conftest import builders, home, team  # noqa: F401
from tests.support.hosts import git
from tests.support.offline import RealTimeSession

FOLDER = Path(__file__).parent / "format-1"


def stored_run(name, repository, *options):
    """Makes the repository, and returns the journal and the run's id."""
    repository.mkdir()
    git(repository, "init", "--initial-branch=main", *options)
    with (FOLDER / f"{name}.fast-export").open() as stream:
        command = ["git", "fast-import", "--quiet"]
        subprocess.run(command, cwd=repository, stdin=stream, check=True)
    journal = Journal()
    for key, value in json.loads((FOLDER / f"{name}.journal.json").read_text()).items():
        journal.store.create(key, json.dumps(value))
    (gate,) = journal.refresh().every("gate")
    return journal, str(UUID(gate["token"][:32]))


def approve(journal, run, file, folder):
    """The outcome, and the addresses of the steps that ran for it."""
    launch = replace(Launch.read(journal), cwd=str(folder), source=str(file))
    if file.suffix == ".py":
        args = {name.replace("-", "_"): value for name, value in launch.args.items()}
        launch = replace(launch, source=None, module=str(file), args=args)
        launch = replace(launch, function=file.stem.lower())
    runnable, before = from_launch(launch), journal.every("step")
    plan = plan_unattended(journal, run, runnable.invocation, str(folder))
    (gate,) = plan.waiting
    assert not (plan.void or plan.frontier) and decide(
        journal, gate, Answer(True), None
    )
    session = RealTimeSession(run, journal, launch, runnable.parameters)
    session.track(runnable.version)
    outcome = session.play(runnable.flow.fn)
    return outcome, [each["id"] for each in journal.every("step") if each not in before]


@pytest.mark.parametrize("is_module", [True, False], ids=["module", "built-in"])
def test_a_paused_p456_is_merged(tmp_path, builders, is_module):  # noqa: F811
    journal, run = stored_run("P456", folder := tmp_path / "project")
    git(folder, "switch", "--force", "101-slice.top-words")
    file = FOLDER / "P456.py" if is_module else find_pipeline("P456", folder)
    outcome, ran = approve(journal, run, file, folder)
    assert outcome.status == "completed", outcome.error
    assert ran[0] == "tick-tasks" and not builders.built
    assert git(folder, "log", "-1", "--format=%s", "main").startswith(
        "merge: slice 101"
    )


@pytest.mark.parametrize("name", ["publish.py", "publish.yaml"])
def test_a_deployed_run_gets_its_saved_work_back(tmp_path, name):
    journal, run = stored_run("publish", remote := tmp_path / "remote", "--bare")
    assert not pinned_commit(journal)
    source = CloneSource(str(remote), "main")
    sync = CloneSync(journal, run, 2, os.environ, source, may_push=True)
    sync.open(accept_loss=False)
    outcome, ran = approve(journal, run, FOLDER / name, sync.folder)
    assert (outcome.output.split(), ran) == (["work", "committed", "new"], ["publish"])
