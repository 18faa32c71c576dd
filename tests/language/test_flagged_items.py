"""A `loop` that goes on past items which fail, and the lists of how they came out."""

import pytest

from squadron_gen.project.programs import Invalid
from tests.support.repositories import git, tracked

LOOP = """
name: main
args: {most: 2}
steps:
  - id: all
    loop:
      over: [{number: 1}, {number: 2}, {number: 3}, {number: 4}]
      %s
      steps:
        - {id: begin, run: "echo ${item.number} >> $HOME/log; touch ${item.number}.txt"}
        - {id: work, run: "test ! -f $HOME/${item.number}; echo done ${item.number}"}
  - id: tell
    transform: '${all.passed | map("output") | join(",")} ${all.flagged | map("item")}'
"""


def breaking(home, numbers):
    for number in "1234":
        (home / number).unlink(missing_ok=True)
    for number in numbers:
        (home / number).touch()
    (home / "log").write_text("")


def started(home):
    return "".join(sorted((home / "log").read_text().split()))


@pytest.mark.parametrize("more", ["", "maxConcurrent: $args.most"])
def test_the_others_run_and_a_resume_tries_only_the_flagged(offline, home, more):
    breaking(home, "2")
    run = offline(LOOP % f"onItemError: continue\n      {more}")
    assert run.output == 'done 1,done 3,done 4 [{"number":2}]'
    assert run.problems == [("flagged", "all")]
    assert run.outcome.steps["all"].output == ["done 1", None, "done 3", "done 4"]
    row = run.outcome.steps["all report"].output["items"][1]
    assert (row["item"], row["outcome"]) == ("2", "flagged")

    breaking(home, "")
    assert run.resume(flagged=True).output == "done 1,done 2,done 3,done 4 []"
    assert (started(home), run.problems) == ("2", [])


def test_max_flagged_fails_the_step_and_finally_can_read_the_list(offline, home):
    breaking(home, "13")
    tell = 'finally: [{id: why, run: "echo ${all.flagged.1.reason} > log"}]'
    run = offline(LOOP % "maxFlagged: $args.most" + tell)
    assert run.json["error"] == '"all" stopped after 2 flagged items (maxFlagged: 2)'
    assert started(home) == "123" and "exit 1" in run.lines()[0]
    breaking(home, "")
    assert run.resume().outcome.steps["all"].status == "completed"
    assert started(home) == "134"


def test_a_run_that_failed_can_be_told_to_go_on(in_repo, repo, home):
    breaking(home, "2")
    run = in_repo(LOOP % "isolate: worktree")
    assert (run.status, started(home)) == ("failed", "12")
    run.edit("isolate: worktree", "isolate: worktree\n      onItemError: continue")
    breaking(home, "2")
    assert (run.resume().status, started(home)) == ("completed", "34")
    assert sorted(tracked(repo)) == ["1.txt", "3.txt", "4.txt", "README"]
    assert len(git(repo, "worktree", "list").splitlines()) == 1


def test_a_flagged_items_files_stay_out_of_a_later_commit(in_repo, repo, home):
    breaking(home, "2")
    in_repo(LOOP % "onItemError: continue" + "  - {id: save, commit: Work}")
    assert sorted(tracked(repo)) == ["1.txt", "3.txt", "4.txt", "README"]


def test_the_fields_of_an_item_have_no_meaning_to_a_loop(offline):
    run = offline("""
name: main
steps:
  - id: all
    loop:
      over: [{name: a, dependencies: [b], not_ready: true}, {name: b, dependencies: [a]}]
      onItemError: continue
      steps: [{id: one, transform: $item.name}]
""")
    assert run.outcome.steps["all"].output == ["a", "b"]


@pytest.mark.parametrize(
    "opening", ["loop: {over: [a, b], ", "each: {source: [a, b], as: item, "]
)
def test_both_dialects_list_a_rejected_item_as_flagged(offline, opening):
    run = offline(f"""
name: main
steps:
  - id: all
    {opening}steps: [{{id: ask, when: $item == "a", gate: Go}}, {{id: v, transform: $item}}]}}
  - {{id: lists, transform: [$all.passed, $all.flagged]}}
""").answer(False)
    passed, (flagged,) = run.output
    assert passed == [{"item": "b", "reason": None, "output": "b"}]
    assert (flagged["item"], flagged["output"]) == ("a", None)
    assert "rejected" in flagged["reason"]


GUARDED = """
name: main
steps:
  - id: all
    loop:
      over: %s
      onItemError: continue
      steps: [{id: value, transform: $item}, {when: $value > 5, fail: Too big}]
  - {id: after, %s}
"""


def test_a_fail_at_the_end_of_an_item_hides_no_output(offline):
    run = offline(GUARDED % ("[1, 9]", "transform: [$all.passed, $all.flagged]"))
    assert run.output == [
        [{"item": 1, "reason": None, "output": 1}],
        [{"item": 9, "reason": "Too big", "output": 9}],
    ]


@pytest.mark.parametrize("when", ["${all.flagged}", "${all.flagged | default(0)}"])
def test_an_empty_list_is_false_in_braces_too(offline, when):
    step = f"when: '{when}', transform: told"
    assert offline(GUARDED % ("[1]", step)).statuses["after"] == "skipped"
    assert offline(GUARDED % ("[9]", step)).output == "told"


@pytest.mark.parametrize(
    "filters", ['map("itme.name")', 'where("item", 1) | where("itme", 1)']
)
def test_a_filters_key_is_checked_before_any_item_is_flagged(offline, filters):
    step = f"transform: '${{all.flagged | {filters}}}'"
    with pytest.raises(Invalid, match='has no "itme"'):
        offline(GUARDED % ("[1]", step))


SHIPPING = """  - {id: test, run: "ls *.txt | xargs echo > $HOME/tested"}
  - {id: ask, gate: Ship it?}
  - {id: save, commit: Work}
  - {id: ship, run: git push -q $HOME/remote HEAD:refs/heads/shipped}
"""


@pytest.mark.parametrize("more", ["", "isolate: worktree"])
def test_the_work_of_a_retried_item_is_tested_committed_and_shipped(
    in_repo, repo, home, more
):
    git(repo, "init", "-q", "--bare", str(home / "remote"))
    breaking(home, "2")
    run = in_repo(LOOP % f"onItemError: continue\n      {more}" + SHIPPING).answer()
    assert (home / "tested").read_text() == "1.txt 3.txt 4.txt\n"

    breaking(home, "")
    assert run.resume(flagged=True).prompts == ["Ship it?"]
    assert (home / "tested").read_text() == "1.txt 2.txt 3.txt 4.txt\n"
    assert (run.answer().status, run.problems) == ("completed", [])
    shipped = git(repo, f"--git-dir={home}/remote", "ls-tree", "shipped")
    assert "2.txt" in shipped and not git(repo, "status", "--porcelain")

    (home / "tested").unlink()
    assert run.resume().status == "completed"
    assert started(home) == "2" and not (home / "tested").exists()


def test_a_test_that_forgot_to_mock_the_list_is_told_so(here):
    steps = (
        "[{id: a, run: a}, {id: b, loop: {over: $a.json, steps: [{id: c, run: c}]}}]"
    )
    here.write(f"name: main\nsteps: {steps}")
    here.write(
        "pipeline: main.yaml\ntests: [{name: t, assert: {status: completed}}]",
        "main.test.yaml",
    )
    assert "Mock the step that gives it" in here.sq("test", code=1).stderr
