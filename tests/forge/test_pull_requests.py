"""The steps `pullRequest`, `wait: {checks}` and `merge`."""

from contextlib import suppress

import pytest

from squadron_gen.forge.github import GitHub
from squadron_gen.forge.rest import RestApi
from squadron_gen.lifecycle.git import commits
from squadron_gen.runtime.journal.drivers import mark_cut_off
from squadron_gen.runtime.session.forge_records import ForgeWait, open_waits
from squadron_gen.runtime.task.forge import proposing, pushing
from tests.support.offline import BriefWaits

EDIT = "- {id: edit, run: echo more >> total.txt}\n"
PROPOSE = "- {id: pr, pullRequest: {branch: agent/1, title: Fix the total}}\n"
GATE = "- {id: ok, gate: Merge?}\n"
AGAIN = "- {id: ok, gate: Merge?, restart: {step: edit, when: '!$ok.approved'}}\n"
CI = "- {id: ci, wait: {checks: $pr, every: 0.05s}}\n"
MERGE = "- {id: merge, merge: {pullRequest: $pr}}\n"


def output(run, step):
    return run.json["steps"][step]["output"]


def test_a_failed_check_and_a_no_are_fixed_in_one_pull_request_which_is_merged(
    forge, on_forge
):
    forge.writer.open_issue("Fix the total")
    steps = """
        - {id: issue, issue: 1}
        - id: fix
          run: echo ${ci.stdout | default("first")} >> total.txt
        - {id: test, run: test -s total.txt, check: true}
        - id: pr
          pullRequest:
            branch: agent/${issue.json.number}
            title: ${issue.json.title}
            body: "Closes #${issue.json.number}"
            labels: [automated]
        - id: ci
          wait: {checks: $pr, every: 0.05s}
          onError: continue
          restart: {step: fix, when: $ci.status == "failed"}
        - {id: ok, gate: Merge?, restart: {step: fix, when: "!$ok.approved"}}
        - {id: merge, merge: $pr}
    """

    def judge(commit):
        is_fixed = "no tax" in forge.git("show", f"{commit}:total.txt")
        return ("success", "tests") if is_fixed else ("failure", "tests", "no tax")

    start = forge.tip("main")
    with forge.running_ci("agent/1", judge):
        run = on_forge(forge, steps).answer(False).answer()
    assert (run.status, run.problems) == ("completed", [])
    (pull,) = forge.pulls()
    assert (pull["title"], pull["labels"][0]["name"]) == ("Fix the total", "automated")
    commit = output(run, "pr")["commit"]
    assert forge.git("rev-parse", "main^2") == commit == output(run, "merge")["commit"]
    assert (
        forge.git("log", "--format=%an %s", f"{start}..{commit}").split("\n")
        == ["bot Fix the total"] * 3
    )
    assert 'The check "tests" failed. no tax' in forge.git(
        "show", "main:total.txt"
    ).replace("\n", " ")
    assert forge.writer.git(run.clone, "rev-parse", "main") == start
    assert forge.writer.call("GET", "/issues/1")["state"] == "closed"
    (status,) = forge.comments(pull["number"])
    for part in (
        f"**Merged:** {commit}",
        "| test | check | passed |",
        "| tests | CI | passed |",
    ):
        assert part in status
    assert "$0.00" in status and run.id in status


class Crash(BaseException):
    pass


def test_a_crash_after_any_effect_leaves_one_of_everything(
    forge, on_forge, monkeypatch
):
    done = []

    def crashing(owner, name, describe):
        real = getattr(owner, name)

        def function(*args, **options):
            result = real(*args, **options)
            if (effect := describe(*args)) not in done:
                done.append(effect)
                raise Crash
            return result

        monkeypatch.setattr(owner, name, function)

    steps = EDIT + PROPOSE.replace("}}", ", labels: [a]}}") + MERGE
    run = on_forge(
        forge, steps + "- {id: say, comment: {pullRequest: $pr, body: Done}}", held=True
    )
    crashing(pushing, "switch_to", lambda *_: "switch")
    crashing(commits, "commit_all", lambda *_: "commit")
    crashing(pushing.Remote, "push", lambda *_: "push")
    crashing(RestApi, "write", lambda *args: repr(args[1:]))
    run.decide()
    for number in range(1, 20):
        with suppress(Crash):
            run.resume()
            break
        journal = run.journal()
        mark_cut_off(journal, run.planner().plan(journal).frontier, number)
    assert run.status == "completed" and len(done) >= 9
    (pull,) = forge.pulls()
    assert len(forge.comments(pull["number"])) == 2
    assert forge.git("rev-list", "--count", "main") == "3"
    assert forge.git("show", "main:total.txt") == "more"


def test_a_commit_that_a_lost_worker_pushed_is_taken_up(forge, on_forge):
    run = on_forge(forge, EDIT + PROPOSE)
    pushed = forge.tip("agent/1")
    forge.writer.git(run.clone, "commit", "--amend", "--no-edit", "--date=2020-01-01")
    assert run.resume_after_crash().output["commit"] == forge.tip("agent/1") == pushed


@pytest.mark.parametrize("amend", [False, True])
def test_a_commit_that_someone_else_pushed_is_neither_merged_nor_overwritten(
    forge, on_forge, amend
):
    main = forge.tip("main")
    run = on_forge(forge, EDIT + PROPOSE + GATE + MERGE)
    theirs = forge.colleague.push("agent/1", {"theirs.txt": "x"}, amend=amend)
    assert f"its head is now {theirs[:12]}" in run.answer().json["error"]
    assert "someone else pushed" in on_forge(forge, EDIT + PROPOSE).json["error"]
    assert (forge.tip("agent/1"), forge.tip("main")) == (theirs, main)


def test_a_push_that_comes_after_the_last_look_is_not_overwritten(
    github, on_forge, monkeypatch
):
    run, theirs = on_forge(github, EDIT + PROPOSE + AGAIN), []

    def push(*_, **__):
        theirs.append(github.colleague.push("agent/1", {"theirs.txt": "x"}))

    monkeypatch.setattr(proposing, "refuse_secrets", push)
    assert run.answer(False).status == "failed"
    assert [github.tip("agent/1")] == theirs


def test_a_later_run_replaces_the_work_of_an_earlier_one(forge, on_forge):
    first = on_forge(forge, EDIT + PROPOSE.replace("}}", ", draft: true}}"))
    forge.writer.git(first.clone, "switch", "main")
    second = on_forge(
        forge, (EDIT + PROPOSE).replace("more", "other").replace("Fix", "Redo")
    )
    assert second.output["number"] == first.output["number"]
    assert forge.git("show", "agent/1:total.txt") == "other"
    (pull,) = forge.pulls()
    assert pull["draft"] and pull["title"].endswith("Redo the total")
    (status,) = forge.comments(pull["number"])
    assert second.id in status


def test_a_persons_pull_request_keeps_their_words(forge, on_forge, tmp_path):
    forge.writer.push("agent/1", {"theirs.txt": "x"})
    forge.writer.open_pull_request("agent/1", "Theirs")
    forge.writer.git(forge.writer.clone(tmp_path / "clone"), "switch", "agent/1")
    assert on_forge(forge, EDIT + PROPOSE).output["commit"] == forge.tip("agent/1")
    assert [(p["title"], p["body"]) for p in forge.pulls()] == [("Theirs", "By hand.")]


def test_a_pull_request_from_a_fork_is_not_taken_for_the_branchs_own(github, on_forge):
    github.writer.push("agent/1", {"theirs.txt": "x"})
    number = github.writer.open_pull_request("agent/1")
    github.server.state.pulls[number]["head"] |= {"repo": {"id": 2}}
    with github.bot.client() as client:
        assert client.pull_requests_of("agent/1") == []


def test_a_pull_request_that_a_person_closed_is_not_opened_again(forge, on_forge):
    run = on_forge(forge, EDIT + PROPOSE + AGAIN)
    forge.writer.close(output(run, "pr")["number"])
    assert "has been closed" in run.answer(False).json["error"]
    assert len(forge.pulls()) == 1


def test_a_pull_request_that_was_given_another_base_is_not_merged(forge, on_forge):
    release = forge.writer.push("release", {"version": "1"})
    run = on_forge(forge, EDIT + PROPOSE + GATE + MERGE)
    forge.writer.call("PATCH", "/pulls/1", base="release")
    assert 'now goes into "release"' in run.answer().json["error"]
    assert forge.tip("release") == release


def test_with_no_change_all_is_skipped_and_the_checkout_is_as_it_was(forge, on_forge):
    say = "- {id: say, comment: {pullRequest: $pr, body: Done}}"
    run = on_forge(forge, PROPOSE + CI + MERGE + say)
    assert run.status == "completed"
    assert set(run.statuses.values()) == {"skipped"}
    assert forge.writer.git(run.clone, "branch") == "* main"
    assert (forge.pulls(), forge.tip("agent/1")) == ([], None)


def test_work_that_is_committed_already_is_proposed(github, on_forge):
    commit = "- {id: save, run: git add . && git -c user.name=a -c user.email=a@b commit -m Own}\n"
    assert on_forge(github, EDIT + commit + PROPOSE).statuses["pr"] == "completed"
    assert github.git("log", "-1", "--format=%s", "agent/1") == "Own"


def test_the_users_earlier_edits_stay_out_of_it(github, on_forge, tmp_path):
    clone = github.writer.clone(tmp_path / "clone")
    for name in ("README.md", "notes.txt"):
        (clone / name).write_text("Private")
    on_forge(github, EDIT + PROPOSE)
    assert github.git("diff", "--name-only", "main", "agent/1") == "total.txt"
    assert (clone / "README.md").read_text() == "Private"


def test_one_pull_request_is_not_built_on_another_unasked(github, on_forge):
    on_forge(github, EDIT + PROPOSE)
    other = EDIT + PROPOSE.replace("agent/1", "agent/2")
    assert "would hold the work of" in on_forge(github, other).json["error"]
    stacked = on_forge(github, other.replace("total}}", "total, base: agent/1}}"))
    assert stacked.output["base"] == "agent/1"


@pytest.mark.parametrize(
    ("branch", "error"),
    [
        ("main", "would need no pull request"),
        ("a..b", "does not allow"),
        ("-f", "does not allow"),
    ],
)
def test_a_branch_that_will_not_do_is_refused(github, on_forge, branch, error):
    main = github.tip("main")
    assert (
        error
        in on_forge(github, EDIT + PROPOSE.replace("agent/1", branch)).json["error"]
    )
    assert github.git("for-each-ref", "--format=%(objectname)") == main


def test_a_local_branch_with_unpushed_commits_is_not_moved(github, on_forge, tmp_path):
    clone = github.writer.clone(tmp_path / "clone")
    own = github.writer.git(clone, "commit-tree", "-pHEAD", "-mMine", "HEAD^{tree}")
    github.writer.git(clone, "branch", "agent/1", own)
    assert "never pushed" in on_forge(github, EDIT + PROPOSE).json["error"]
    assert github.writer.git(clone, "rev-parse", "agent/1") == own


def test_the_users_unpushed_commits_are_published_only_when_asked(
    github, on_forge, tmp_path
):
    clone = github.writer.clone(tmp_path / "clone")
    github.writer.git(clone, "commit", "--allow-empty", "-mPrivate")
    run = on_forge(github, EDIT + PROPOSE)
    assert "would publish 1 commit from before this run" in run.json["error"]
    assert github.tip("agent/1") is None
    github.writer.git(clone, "switch", "-c", "agent/1")
    assert run.resume().status == "completed"
    assert github.git("log", "-1", "--format=%s", "agent/1^") == "Private"


def test_a_local_branch_stays_where_it_is_if_nothing_is_pushed(
    github, on_forge, tmp_path
):
    theirs = github.writer.push("agent/1", {"theirs.txt": "x"})
    clone = github.writer.clone(tmp_path / "clone")
    github.writer.git(clone, "branch", "agent/1", theirs)
    github.writer.git(clone, "branch", "old")
    assert on_forge(github, PROPOSE.replace("agent/1", "old")).statuses == {
        "pr": "skipped"
    }
    assert "someone else pushed" in on_forge(github, EDIT + PROPOSE).json["error"]
    tips = github.writer.git(clone, "rev-parse", "agent/1", "old").split()
    assert tips == [theirs, github.tip("main")]


def test_a_persons_pull_request_into_another_base_is_not_used(github, on_forge):
    github.writer.push("release", {"version": "1"})
    theirs = github.writer.push("agent/1", {"theirs.txt": "x"})
    github.writer.open_pull_request("agent/1", base="release")
    run = on_forge(github, EDIT + PROPOSE.replace("}}", ", base: main}}"))
    assert 'into "release", not "main"' in run.json["error"]
    assert github.tip("agent/1") == theirs


def test_a_quick_check_does_not_pass_for_a_slow_one_that_has_yet_to_show(
    github, on_forge, monkeypatch
):
    run = on_forge(github, EDIT + PROPOSE + GATE + CI.replace("0.05s", "1h"))
    commit, look = output(run, "pr")["commit"], GitHub.checks
    github.writer.set_status(commit, "success", "licence")

    def checks(client, commit):
        found = look(client, commit)
        github.writer.set_status(commit, "failure", "tests")
        return found

    monkeypatch.setattr(GitHub, "checks", checks)
    monkeypatch.setattr("squadron_gen.runtime.steps.wait._SETTLING_SECONDS", 600)
    monkeypatch.setattr("squadron_gen.runtime.steps.wait._sleep_here", lambda *_: None)
    assert f"Checks failed on {commit[:12]}: tests" in run.answer().json["error"]


def test_it_does_not_commit_on_a_branch_that_a_person_switched_to(github, on_forge):
    run = on_forge(github, EDIT + PROPOSE, held=True)
    github.server.fail("GET .*/pulls", 404)
    assert run.answer().status == "failed"
    github.writer.git(run.clone, "switch", "--create", "private")
    assert 'is now on "private"' in run.resume().json["error"]


def test_an_agents_text_closes_no_issue_and_pings_nobody(forge, on_forge):
    for _ in range(2):
        forge.writer.open_issue()
    steps = """
        - {id: agent, run: "echo x > a; echo 'Fixes #2, says @colleague'"}
        - id: pr
          pullRequest: {branch: b, title: $agent.stdout, body: "Closes #1\\n\\n${agent.stdout}"}
        - {id: merge, merge: $pr}
    """
    assert on_forge(forge, steps).status == "completed"
    states = [forge.writer.call("GET", f"/issues/{n}")["state"] for n in (1, 2)]
    assert states == ["closed", "open"]
    assert "@colleague" not in str(forge.pulls()) + forge.git("log", "main")


@pytest.mark.parametrize(("number", "is_pushed"), [(1, True), (2, True), (3, False)])
def test_a_commits_message_closes_only_an_issue_that_the_step_names(
    github, on_forge, number, is_pushed
):
    git = "git -c user.name=a -c user.email=a@b"
    own = f"- {{id: own, run: \"{git} commit --allow-empty -m 'Fixes #{number}'\"}}\n"
    run = on_forge(github, own + PROPOSE.replace("}}", ", body: 'Closes #2'}}"))
    assert bool(github.tip("agent/1")) == is_pushed
    assert is_pushed or "would close #3" in run.json["error"]


@pytest.mark.parametrize("step", [PROPOSE, MERGE], ids=["pullRequest", "merge"])
def test_a_person_is_asked_before_it_ships_over_an_open_problem(github, on_forge, step):
    problem = (
        "- {id: try, run: 'true', restart: {step: try, when: true, maxRestarts: 1}}\n"
    )
    run = on_forge(github, EDIT + PROPOSE * (step == MERGE) + problem + step)
    assert run.status == "halted" and "has not gone well" in run.prompts[0]
    assert [pull["state"] for pull in github.pulls()] == ["open"] * (step == MERGE)


def test_no_checks_at_all_is_not_a_pass(forge, on_forge):
    run = on_forge(forge, EDIT + PROPOSE + CI.replace("}}", ", timeout: 0.2}}") + MERGE)
    assert "No check has run on" in run.json["error"]
    forge.writer.set_status(output(run, "pr")["commit"], "success")
    assert run.resume().statuses["merge"] == "completed"


def test_a_failure_gives_the_names_of_the_checks_and_the_ends_of_their_logs(
    github, on_forge
):
    run = on_forge(github, EDIT + PROPOSE + GATE + CI)
    commit, state = output(run, "pr")["commit"], github.server.state
    state.run_job(
        commit, "tests", "failure", "early\n" * 100 + f"E {github.bot.token}\nE tax"
    )
    state.run_job(commit, "lint", "success", "All is well")
    github.writer.set_status(commit, "error", "deploy", "No room")
    github.server.fail("GET .*/status", 502)
    ci = run.answer().outcome.steps["ci"]
    assert ci.error == f"Checks failed on {commit[:12]}: deploy, tests"
    assert "No room" in ci.stdout and ci.stdout.endswith("early\nE ***\nE tax")
    assert "| tests | CI | failed |" in github.comments(1)[0]


def test_a_run_that_can_suspend_does_and_says_what_it_waits_for(
    forge, on_forge, monkeypatch
):
    monkeypatch.setattr(BriefWaits, "suspends_for", lambda _, seconds: seconds > 300)
    run = on_forge(forge, EDIT + PROPOSE + "- {id: ci, wait: {checks: $pr}}")
    commit = output(run, "pr")["commit"]
    assert run.status == "halted" and run.outcome.wakes_at
    assert open_waits(run.journal()) == [
        ForgeWait("ci", "checks", forge.location, 1, commit)
    ]
    forge.writer.set_status(commit, "pending")
    assert run.resume().status == "halted"
    forge.writer.set_status(commit, "success")
    assert run.resume().status == "completed"
    assert open_waits(run.journal()) == []
