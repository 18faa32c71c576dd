"""`max_flagged`, and trying flagged items again."""

import pytest

from squadron_gen.common.errors import UserError
from tests.support.repositories import git, read, tracked

EACH = """
- each:
    name: all
    source: %s
    as: job
    %s
    steps:
      - {id: start, run: "echo ${job.name} >> $HOME/log; echo once >> ${job.name}.txt"}
      - {id: check, run: "test ! -f $HOME/${job.name}"}
      - loop: {max: 1, commit_each_iteration: true, steps: [{id: rest, run: "true"}]}
"""
FIVE = "[{name: a}, {name: b}, {name: c}, {name: d}, {name: e}]"
WAYS = pytest.mark.parametrize(
    "way",
    ["", "isolate: worktree", "isolate: worktree\n    maxConcurrent: 2"],
    ids=["shared", "apart", "at once"],
)


def outcomes(run):
    items = run.outcome.steps["all report"].output["items"]
    return "".join(item["outcome"][0] for item in items)


def started(home):
    """Since the last call."""
    names = sorted((home / "log").read_text().split())
    (home / "log").write_text("")
    return "".join(names)


def breaking(home, names):
    for name in "abcde":
        (
            (home / name).touch()
            if name in names
            else (home / name).unlink(missing_ok=True)
        )


def assert_each_is_committed_once(sample, names):
    assert {read(sample, f"{name}.txt") for name in names} == {"once\n"}
    assert {f"{name}.txt" for name in names} <= set(tracked(sample))
    assert not git(sample, "status", "--porcelain")
    assert len(git(sample, "worktree", "list").splitlines()) == 1


@WAYS
def test_it_stops_at_the_limit_and_a_resume_tries_those_again(play, sample, home, way):
    breaking(home, "ad")
    run = play(EACH % (FIVE, f"max_flagged: 2\n    {way}"))
    assert run.json["error"] == '"all" stopped after 2 flagged items (max_flagged: 2)'
    assert (outcomes(run), started(home)) == ("fppfn", "abcd")
    breaking(home, "")
    assert (outcomes(run.resume()), started(home)) == ("ppppp", "ade")
    assert_each_is_committed_once(sample, "abcde")


@WAYS
def test_only_flagged_items_run_again_each_from_its_start(play, sample, home, way):
    breaking(home, "bd")
    run = play(EACH % (FIVE, f"on_item_failure: continue\n    {way}"))
    assert (run.status, outcomes(run), started(home)) == ("completed", "pfpfp", "abcde")
    breaking(home, "b")
    assert (outcomes(run.resume(flagged=True)), started(home)) == ("pfppp", "bd")
    breaking(home, "")
    assert (outcomes(run.resume(flagged=True)), started(home)) == ("ppppp", "b")
    assert (run.resume().status, started(home)) == ("completed", "")
    assert_each_is_committed_once(sample, "abcde")
    with pytest.raises(UserError, match="no flagged item"):
        run.resume(flagged=True)


def test_what_waited_for_a_flagged_item_runs_on_top_of_its_work(play, sample, home):
    items = "[{name: a, index: 1}, {name: b, index: 2, dependencies: [1]}, {name: c, index: 3}]"
    needs = '      - {id: needs, when: $job.name == "b", run: cat a.txt}\n'
    breaking(home, "a")
    run = play(EACH % (items, "max_flagged: 9\n    isolate: worktree") + needs)
    assert (outcomes(run), started(home)) == ("fnp", "ac")
    breaking(home, "")
    assert (outcomes(run.resume(flagged=True)), started(home)) == ("ppp", "ab")
    assert (run.resume().status, started(home)) == ("completed", "")


def test_a_later_gate_asks_again_and_finally_runs_again(play, home):
    after = """- {id: ask, gate: {prompt: Ship?, onReject: fail}}
finally: [{id: end, run: echo z >> $HOME/log}]
"""
    breaking(home, "a")
    run = play(EACH % ("[{name: a}]", "max_flagged: 9") + after).answer()
    assert started(home) == "az"
    assert (run.resume(flagged=True).prompts, started(home)) == (["Ship?"], "a")
    assert (run.answer().status, started(home)) == ("completed", "z")


GATED = """      - {id: ask, gate: {prompt: "Keep ${job.name}?", onReject: fail}}
"""


def test_an_item_that_passed_is_kept_whatever_is_mended_for_the_others(play, home):
    breaking(home, "a")
    run = play(EACH % ("[{name: a}, {name: b}]", "max_flagged: 9") + GATED).answer()
    assert (outcomes(run), started(home)) == ("fp", "ab")
    run.edit("test ! -f", "test ! -d")
    assert run.resume(flagged=True).prompts == ["Keep a?"]
    assert (outcomes(run.answer().resume()), started(home)) == ("pp", "a")


def test_only_flagged_asks_again_after_a_rejection(play):
    run = play(EACH % ("[{name: a}]", "max_flagged: 1") + GATED).answer(False)
    assert run.resume().status == "failed"
    assert run.resume(flagged=True).prompts == ["Keep a?"]
