"""What earlier releases generated and stored must keep working. Never edit those files.

Each folder holds modules as that release wrote them, and the journal of a run of
paused.yaml whose first gate was approved and whose second still waits.
"""

import json
from dataclasses import replace
from pathlib import Path

import pytest

from squadron_gen.programs import Program, execute_module
from squadron_gen.runtime.gates.answers import Answer, decide
from squadron_gen.runtime.records.journal import Journal
from squadron_gen.runtime.records.launch import Launch
from squadron_gen.runtime.replay import Invocation, plan_resume
from tests.lifecycle.conftest import home, plain, repo, sample, team  # noqa: F401
from tests.lifecycle.team import scored
from tests.support.model_server import ModelServer
from tests.support.offline import RealTimeSession

pytestmark = pytest.mark.parametrize(
    "release", sorted(Path(__file__).parent.glob("format-*")), ids=lambda p: p.name
)


def flow_of(path):
    return execute_module(path.read_text(), str(path))[path.stem].fn


@pytest.mark.parametrize("source", ["paused.py", "paused.yaml"])
def test_a_paused_run_goes_on(release, source, tmp_path, monkeypatch):
    journal = Journal()
    for key, value in json.loads((release / "journal.json").read_text()).items():
        journal.store.create(key, json.dumps(value))
    path = release / source
    call = Invocation(
        flow_of(path) if path.suffix == ".py" else Program(path).entry.fn, {}
    )
    (gate,) = plan_resume(journal.refresh(), call).waiting
    assert decide(journal, gate, Answer(True), None)
    launch = replace(Launch.read(journal), cwd=str(tmp_path))
    with ModelServer("It was kept") as server:
        for name, value in server.env().items():
            monkeypatch.setenv(name, value)
        outcome = RealTimeSession(gate.token[:32], journal, launch, {}).play(
            call.function
        )
    shipped = ["hello kept inside x3", "hello kept inside x1"]
    assert outcome.output == {"shipped": shipped, "exit": 3, "reply": "It was kept"}
    assert (tmp_path / "log").read_text() == "ship-b\n"
    assert "Remember kept" in server.requests[0].text


def play(path, folder, **parameters):
    (launch := Launch(path.stem, cwd=str(folder))).record(journal := Journal())
    return RealTimeSession("0" * 32, journal, launch, parameters).play(flow_of(path))


def test_its_modules_still_run(release, sample, team):  # noqa: F811
    report = play(release / "repo_report.py", sample.folder)
    assert "Commits in 30 days:  1\n" in report.output
    team.reviews += [scored(70), scored(90)]
    assert (
        play(release / "judge_cycle.py", sample.folder, slice="101").output["rounds"]
        == 2
    )


def test_finished_steps_stay_finished(release, sample, team):  # noqa: F811
    (launch := Launch("audience", cwd=str(sample.folder))).record(journal := Journal())
    session = RealTimeSession("0" * 32, journal, launch, {})
    (gate,) = session.play(flow_of(release / "audience.py")).waiting
    assert [role for role, _ in team.seen] == ["work", "review", "summary"]
    present = Invocation(Program(release / "audience.yaml").entry.fn, {})
    assert plan_resume(journal, present) == ([], [], [gate], [])
