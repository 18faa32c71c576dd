"""Two runs in one checkout, and which run made which commit."""

import pytest

from squadron_gen.runtime.approvals.gate import Refused
from tests.support.builders import make_ready
from tests.support.repositories import git

BUILD = """
- branch: {op: enter}
- implement: {phase: 6}
- {id: approve, gate: {prompt: Merge?, onReject: fail}}
- branch: {op: merge}
"""


def on_main(sample):
    return git(sample, "ls-tree", "--name-only", "main", "tally/").split()


@pytest.mark.parametrize("first_answer", ["rejection", "approval"])
@pytest.mark.parametrize("pipeline", ["P456", BUILD], ids=["P456", "own"])
def test_rejected_work_never_reaches_main_through_another_run(
    play, builders, sample, pipeline, first_answer
):
    make_ready(sample)
    builders.rejected |= {101, 102}
    args = {"max-revisions": "1"} if pipeline == "P456" else {}
    first = play(pipeline, slice="101", **args)
    assert first.status == "halted", first.json
    git(sample, "switch", "main")
    second = play(pipeline, slice="102", **args)
    assert second.status == "halted", second.json
    assert any(f"run {first.id} waits in" in each for each in second.warnings)
    if first_answer == "rejection":
        first.answer(False)
    second.answer()
    if first_answer == "approval":
        first.answer(False)
    assert (first.status, second.status) == ("failed", "completed")
    assert "tally/slice_102.py" in on_main(sample)
    assert "tally/slice_101.py" not in on_main(sample)


@pytest.mark.parametrize("pipeline", ["P456", BUILD], ids=["P456", "own"])
def test_nor_when_the_second_starts_on_the_branch_of_the_first(
    play, builders, sample, pipeline
):
    make_ready(sample)
    builders.rejected |= {101, 102}
    args = {"max-revisions": "1"} if pipeline == "P456" else {}
    first = play(pipeline, slice="101", **args)
    second = play(pipeline, slice="102", **args)
    first.answer(False)
    if pipeline == "P456":
        assert 'a squash works on "main"' in second.json["error"]
    else:
        assert second.answer().status == "completed"
    assert "tally/slice_101.py" not in on_main(sample)


def test_a_yes_is_refused_while_another_run_has_the_checkout(play, builders, sample):
    make_ready(sample)
    first = play(BUILD, slice="101")
    git(sample, "switch", "main")
    play(BUILD, slice="102")
    with pytest.raises(Refused, match="git switch 101-slice.top-words"):
        first.answer()


def test_each_commit_names_its_run(play, builders, sample):
    make_ready(sample)
    start = git(sample, "rev-parse", "HEAD")
    run = play(BUILD, slice="101").answer()
    trailer = "--format=%(trailers:key=Squadron-Run,valueonly,separator=%x2C)."
    named = git(sample, "log", trailer, f"{start}..main").split()
    assert len(named) >= 2 and set(named) == {f"{run.id}."}
