"""A `loop` with `best`, which keeps one attempt of several."""

import pytest

from tests.support.repositories import git, read, tracked

BEST = """
name: main
steps:
  - id: tries
    loop:
      over: %s
      best: %s
      %s
      steps:
        - {id: work, run: "echo ${index} >> $HOME/log; echo ${index} > made; echo try ${index}"}
        - {id: test, run: "test ! -f $HOME/${index}", %s}
        - {id: score, transform: $item}
  - {id: after, transform: [$work.stdout, $tries.json, '${tries.passed | map("item")}']}
"""


def best(items, how="$score", more="", test=""):
    return BEST % (items, how, more, test)


@pytest.mark.parametrize(
    ("how", "expected"),
    [
        ("$score", ["try 1", 10, [10, 10, 9, -1]]),
        ("{lowest: $score.json}", ["try 3", -1, [-1, 9, 10, 10]]),
        ("first", ["try 0", 9, [9, 10, 10, -1]]),
        ("${score.json | length}", ["try 1", 10, [10, 10, -1, 9]]),
    ],
)
def test_later_steps_read_the_winner(offline, how, expected):
    assert offline(best("[9, 10, 10, -1]", how)).output == expected


@pytest.mark.parametrize("test", ["", "check: true, onError: continue"])
def test_only_the_best_that_passes_is_merged(in_repo, repo, home, test):
    (home / "1").touch()
    apart = "isolate: worktree\n      maxConcurrent: 3"
    gate = "  - {id: ask, gate: Keep?}"
    run = in_repo(best("[5, 9, 7]", more=apart, test=test) + gate)
    assert read(repo, "made") == "2\n" and "made" in tracked(repo)
    assert "attempt 1 is out" in run.warnings[0]
    assert (run.answer().status, run.problems) == ("completed", [])
    assert len((home / "log").read_text().split()) == 3
    assert len(git(repo, "worktree", "list").splitlines()) == 1


def test_an_attempt_with_an_open_problem_or_no_number_loses(offline):
    run = offline("""
name: main
steps:
  - id: tries
    loop:
      over: [9, high, true, 2]
      best: $score
      steps:
        - {id: score, transform: $item, restart: {step: score, when: $score == 9}}
  - {id: after, transform: [$tries.json, '${tries.flagged | map("reason")}']}
""")
    winner, (restart, *others) = run.output
    assert (winner, run.problems) == (2, [])
    assert "maxRestarts" in restart
    assert others == [f"its score is {kind}, not a number" for kind in ("text", "true")]


@pytest.mark.parametrize("test", ["", "check: true, onError: continue"])
def test_with_no_winner_nothing_is_merged_until_a_resume(in_repo, repo, home, test):
    for name in "01":
        (home / name).touch()
    run = in_repo(best("[1, 2]", more="isolate: worktree", test=test))
    assert run.json["error"].startswith(
        'no attempt of "tries" passed\nattempt 0 is out'
    )
    assert tracked(repo) == {"README"}
    (home / "0").unlink()
    assert (run.resume().output[0], read(repo, "made")) == ("try 0", "0\n")


def test_a_rejected_attempt_loses(offline):
    run = offline("""
name: main
steps:
  - id: tries
    loop:
      over: [2, 1]
      best: $item
      steps:
        - {id: ask, when: $item == 2, gate: Good?}
        - {id: value, transform: $item}
""").answer(False)
    assert (run.output, run.problems) == (1, [])


@pytest.mark.parametrize("guard", ["GUARD", "{steps: [GUARD]}"])
def test_a_resume_repeats_the_attempts_that_a_fail_put_out(offline, guard):
    guard = guard.replace("GUARD", "{when: $count < 3, fail: Too few}")
    count = '{id: count, run: "echo x >> log; wc -l < log"}'
    loop = f"{{over: 2, best: $count, steps: [{count}, {guard}]}}"
    run = offline(f"name: main\nsteps: [{{id: tries, loop: {loop}}}]")
    assert run.json["error"].endswith("attempt 1 is out: Too few")
    assert (run.resume().status, run.outcome.steps["count"].output) == ("completed", 4)


def test_a_last_step_that_is_skipped_hides_no_output(offline):
    steps = "[{id: value, transform: $item}, {when: $value > 5, fail: Too big}]"
    loop = f"{{over: [1, 2, 9], best: $value, steps: {steps}}}"
    assert offline(f"name: main\nsteps: [{{id: tries, loop: {loop}}}]").output == 2
