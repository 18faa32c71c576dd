"""Open problems: what a run leaves, and who is asked before it ships over one."""

import pytest

from tests.support.repositories import git
from tests.support.team import CONCERNS, FAIL, PASS

PUSH = "- {id: push, run: git push --quiet $HOME/remote.git HEAD:refs/heads/shipped}\n"
REVIEW = "- review: {name: look, template: slice}\n"
RESTART = """\
- id: test
  run: "false"
  onError: continue
  restart: {step: test, when: '$test.status == "failed"', maxRestarts: 1%s}
"""
BRANCHES = """\
- id: both
  parallel: {failFast: false, branches: {a: [{id: x, run: "false"}], b: [{id: y, run: "true"}]}}
"""
ITEMS = """\
- each:
    name: all
    source: [a, b]
    as: job
    on_item_failure: continue
    %s
    steps: [{id: try, run: "test ${job} = a"}%s]
"""
ROUND = '- loop: {max: 1, %s steps: [{id: bad, run: "false" %s}, {id: next, run: "true"}]}\n'
CAUSES = {
    ("verdict", "look"): REVIEW,
    ("restart", "test"): RESTART % "",
    ("branch", "both"): BRANCHES,
    ("flagged", "all"): ITEMS % ("", ""),
    ("round", "bad"): ROUND % ("", ""),
}


@pytest.fixture
def is_shipped(sample, home):
    git(sample, "init", "--bare", "--template=", str(home / "remote.git"))
    return (home / "remote.git/refs/heads/shipped").exists


@pytest.fixture(autouse=True)
def failing_review(team):
    team.reviews.append(FAIL)


@pytest.mark.parametrize("problem", CAUSES, ids=lambda each: each[0])
def test_the_run_goes_on_and_ends_with_the_problem(play, problem):
    run = play(CAUSES[problem] + "- {id: last, run: git status}\n")
    assert (run.status, run.statuses["last"]) == ("completed", "completed")
    assert run.problems == [problem]


@pytest.mark.parametrize("problem", CAUSES, ids=lambda each: each[0])
def test_a_person_is_asked_before_a_push(play, is_shipped, problem):
    run = play(CAUSES[problem] + PUSH)
    assert run.json["problems"][0]["message"] in run.prompts[0]
    assert not is_shipped()
    assert (run.answer().status, run.problems) == ("completed", [])
    assert is_shipped()
    assert run.resume().problems == []


def test_a_no_there_fails_the_run_whatever_on_error_says(play, is_shipped):
    run = play(BRANCHES + PUSH.replace("}\n", ", onError: continue}\n")).answer(False)
    assert run.status == "failed"
    assert run.resume().status == "halted"
    assert not is_shipped()


@pytest.mark.parametrize("until", ["", "until: action.success,"])
def test_a_round_does_not_push_over_its_own_failure(play, is_shipped, until):
    run = play((ROUND % (until, "")).replace('{id: next, run: "true"}', PUSH[2:-1]))
    assert '"loop-0/bad" failed' in run.prompts[0] and not is_shipped()


def test_a_fork_asks_again_before_it_counts_a_problem_as_accepted(play, is_shipped):
    run = play(BRANCHES + PUSH + '- {id: last, run: "true"}\n').answer()
    for step in ("last", "push"):
        assert run.fork(step).prompts[0].startswith('"push" is next')
        assert (run.answer().status, run.problems) == ("completed", [])


def test_a_rejected_turn_of_a_loop_is_not_committed_by_the_next(play, sample):
    run = play("""
    - id: all
      loop:
        over: 2
        steps:
          - {id: write, run: "touch ${item}.txt"}
          - {id: ok, gate: "${item}"}
          - {id: keep, run: git add . && git commit -qm Keep}
    """)
    assert "are on the branch" in run.answer(False).warnings[0]
    run.answer()
    assert git(sample, "ls-files", "?.txt").split() == ["1.txt"]


def test_a_step_can_say_that_it_ships(play):
    run = play(BRANCHES + "- {id: send, run: ./send.sh, ships: true}\n")
    assert run.prompts[0].startswith('"send" is next')


def test_a_command_that_only_mentions_a_push_is_not_asked_about(play):
    assert play(BRANCHES + "- {id: tell, run: echo git push}\n").status == "completed"


def test_the_next_gate_shows_it_and_its_yes_closes_it(play, is_shipped):
    run = play(REVIEW + "- {id: ok, gate: 'Ship?'}\n" + PUSH)
    assert run.prompts == [
        'Ship?\n\nOpen problem:\n- the verdict of "look" is FAIL, and nothing acts on it'
    ]
    assert (run.answer().status, run.problems) == ("completed", [])
    assert is_shipped()


def test_a_gate_that_approves_itself_closes_nothing(play):
    run = play(REVIEW + "- {id: ok, gate: {prompt: x, autoApprove: true}}\n")
    assert run.problems == [("verdict", "look")]


LOOP = "- loop: {max: 2, %s, steps: [{review: {name: again, template: slice}}]}\n"


@pytest.mark.parametrize(
    "steps",
    [
        RESTART % ", onExhaust: continue",
        ROUND % ("on_exhaust: skip,", ""),
        ROUND % ("", ", onError: continue"),
        '- {id: bad, run: "false", onError: continue}\n',
        REVIEW + """- {id: fine, run: "true", when: '$look.verdict == "PASS"'}\n""",
        REVIEW + REVIEW.replace("look", "second"),
        REVIEW + LOOP % "until: review.pass, skip_if_met: true",
        LOOP % "until: review.pass",
        LOOP % """until: '$again.verdict != "UNKNOWN"'""",
        BRANCHES.replace('"false"', '"test -e again || ! touch again"')
        + """  restart: {step: both, when: '$x.status == "failed"'}\n""",
    ],
)
def test_what_is_waived_read_or_made_good_is_no_problem(play, is_shipped, steps):
    run = play(steps + PUSH)
    assert (run.status, run.problems, is_shipped()) == ("completed", [], True)


@pytest.mark.parametrize(
    "steps",
    [
        REVIEW + "- {id: tell, run: 'echo ${look.verdict}'}\n",
        REVIEW + """- {id: ran, run: "true", when: '$look.status == "completed"'}\n""",
        REVIEW + "- review: {name: other, template: code, files: 'tally/*.py'}\n",
        LOOP.replace("again", "look") % "until: action.success",
    ],
)
def test_a_verdict_that_nothing_decides_by_stays_open(play, steps):
    assert play(steps).problems == [("verdict", "look")]


def test_concerns_are_no_problem(play, team):
    team.reviews[0] = CONCERNS
    assert play(REVIEW).problems == []


def test_a_reducer_reads_its_legs_and_its_own_verdict_counts(play, team):
    team.reviews.append(PASS)
    other = "- review: {name: other, template: code, files: 'tally/*.py'}\n"
    gate = "- gate: {name: sum, review_from: look, judge_from: other}\n"
    assert play(REVIEW + other + gate).problems == [("verdict", "sum")]


def test_another_items_problem_does_not_bear_on_this_one(play, is_shipped):
    text = ITEMS.replace("[a, b]", "[b, a]") % ("", f", {PUSH[2:-1]}")
    run = play(text)
    assert (run.status, is_shipped()) == ("completed", True)
    assert run.problems == [("flagged", "all")]


def test_work_that_was_not_merged_does_not_hold_up_a_push(play, is_shipped):
    run = play(ITEMS % ("isolate: worktree", "") + PUSH)
    assert (run.status, is_shipped()) == ("completed", True)
    assert run.problems == [("flagged", "all")]


@pytest.mark.parametrize("way", ["isolate: worktree", ""])
def test_a_rejected_items_work_is_never_merged(play, sample, way):
    run = play(f"""
    - each:
        name: all
        source: [a, b]
        as: job
        {way}
        steps:
          - {{id: write, run: "touch ${{job}}.txt"}}
          - {{id: ok, gate: "${{job}}"}}
          - loop: {{max: 1, commit_each_iteration: true, steps: [{{id: rest, run: "true"}}]}}
    """)
    run.answer(False, "a").answer(True, "b")
    assert [path.name for path in sample.folder.glob("?.txt")] == ["b.txt"]
    first, second = run.outcome.steps["all report"].output["items"]
    assert (first["outcome"], second["outcome"]) == ("flagged", "passed")
    assert git(sample, "ls-tree", "--name-only", first["branch"], "a.txt").strip()
    assert run.problems == [("rejection", "ok")]


def test_a_budget_that_is_refused_is_a_problem_though_the_run_goes_on(play):
    run = play("""
    - id: work
      budget: {tokens: 1}
      onError: continue
      dispatch: {prompt: Write.}
    """).answer(False)
    assert (run.status, run.problems) == ("completed", [("rejection", "work")])


def test_exit_3_and_the_mark_in_runs(sq, sample):
    (sample.folder / "main.yaml").write_text(f"name: marked\nsteps:\n{BRANCHES}")
    done = sq("run", "main.yaml", code=3)
    assert 'Open problem:\n- the branch "a" of "both" failed' in done.stderr
    assert "completed (1 problem)" in sq("runs", "--pipeline", "marked").stdout
    listed = sq("runs", "--pipeline", "marked", "--json").json[0]
    shown = sq("runs", "show", listed["runId"], "--json").json
    assert listed["problems"] == shown["problems"] == done.json["problems"]
    sq("resume", listed["runId"], code=3)


def test_the_review_command_exits_3_on_a_fail(sq):
    assert "Verdict: FAIL" in sq("review", "slice", "101", code=3).stdout
