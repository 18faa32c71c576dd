"""A run of Squadron's steps becomes a test that passes with no project and no model."""

from pathlib import Path

from squadron_gen.project.programs import Program
from squadron_gen.testing.cases import load_suite
from squadron_gen.testing.recording import record_test
from squadron_gen.testing.runner import run_case
from tests.support.team import CONCERNS, FAIL, PASS


def test_reviews_and_checkpoints_are_recorded(play, team, tmp_path, monkeypatch):
    team.reviews += [CONCERNS, PASS, FAIL]
    run = play("slice", slice="101").answer(values={"instructions": "Mind zero"})
    assert run.answer().answer(False).status == "failed"
    source = run.launch.source
    Path(source).write_text(Path(source).read_text() + "budget: {tokens: 1}\n")
    text = record_test(Program(Path(source)), run.journal(), "night", source)
    assert "Zero is not handled" in text and "Mind zero" in text
    (empty := tmp_path / "elsewhere").mkdir()
    monkeypatch.chdir(empty)

    def problems(text):
        (empty / "a.test.yaml").write_text(text)
        suite = load_suite(empty / "a.test.yaml")
        assert not suite.warnings
        return run_case(suite.program, suite.cases[0]).problems

    assert problems(text) == []
    assert problems(text.replace("verdict: FAIL", "verdict: PASS", 1))
