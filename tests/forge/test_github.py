"""What only GitHub has: ETags, rate limits, apps, check runs and GraphQL."""

import json
import subprocess
import time

import pytest

from squadron_gen.forge import github as github_client
from squadron_gen.forge.issues import read_discussion
from squadron_gen.forge.rest import ForgeError, Patience, Unavailable
from squadron_gen.forge.values import Trigger, overall_state
from tests.support.forges import TOOLS, github_description

described = pytest.mark.skipif(not TOOLS, reason="run scripts/test-forge")


@pytest.fixture
def waits():
    return []


@pytest.fixture
def client(github, waits):
    with github.bot.client(patience=Patience(300, waits.append)) as opened:
        yield opened


def test_a_look_at_a_hundred_quiet_issues_is_one_request_that_costs_nothing(
    github, client
):
    for _ in range(100):
        github.writer.open_issue()
    github.tick()
    since = github.server.now()
    client.issues_since(since)
    github.server.requests.clear()
    assert client.issues_since(since) == []
    assert [each.status for each in github.server.requests] == [304]


def test_a_comment_that_begins_a_new_page_is_not_missed(github, client):
    number = github.writer.open_issue()
    for n in range(100):
        github.writer.comment(number, str(n))
    assert len(client.comments(number)) == 100
    github.writer.comment(number, "The last")
    for _ in range(2):
        assert client.comments(number)[100].body == "The last"
    assert [each.status for each in github.server.requests[-2:]] == [304, 304]


@pytest.mark.parametrize(
    ("status", "headers", "message", "seconds"),
    [
        (403, {"retry-after": "7", "x-ratelimit-remaining": "0"}, "Slow down", 7),
        (403, {"x-ratelimit-remaining": "0", "x-ratelimit-reset": 120}, "Spent", 120),
        (403, {}, "You have exceeded a secondary rate limit", 60),
        (429, {}, "Too many", 60),
    ],
)
def test_a_limited_write_waits_as_told(
    github, client, waits, status, headers, message, seconds
):
    number = github.writer.open_issue()
    # The reset is by the forge's clock, which is ahead.
    for _ in range(50):
        github.tick()
    if "x-ratelimit-reset" in headers:
        headers = {**headers, "x-ratelimit-reset": str(github.server.now() + seconds)}
    github.server.fail("POST", status, headers, message)
    client.add_comment(number, "Once")
    assert waits == [pytest.approx(seconds, abs=5)]
    assert github.comments(number) == ["Once"]


def test_a_limit_that_lasts_too_long_says_when_it_ends(github, client, waits):
    github.server.fail("GET", 403, {"retry-after": "3000"})
    with pytest.raises(Unavailable, match="ends in 50m") as limit:
        client.repository()
    assert limit.value.until == pytest.approx(time.time() + 3000, abs=60)
    assert not waits


def test_a_failed_read_is_repeated_but_no_write_that_may_have_been_done(github, client):
    number = github.writer.open_issue()
    github.server.fail("GET", 502)
    assert client.issue(number).number == number
    github.server.fail("POST", 502, is_done_first=True)
    with pytest.raises(Unavailable):
        client.add_comment(number, "Once")
    assert github.comments(number) == ["Once"]


def test_a_write_that_is_redirected_fails(github, client):
    number = github.writer.open_issue()
    moved = f"{github.server.api}/repos/{github.name}/issues/{number}/comments"
    github.server.fail("POST", 301, {"Location": moved})
    with pytest.raises(ForgeError, match="has moved"):
        client.add_comment(number, "Lost")


def test_writes_are_spaced_out(github, monkeypatch, waits):
    monkeypatch.setattr(github_client, "WRITE_GAP", 1000)
    number = github.writer.open_issue()
    with github.bot.client(patience=Patience(0, waits.append)) as client:
        client.add_comment(number, "One")
        client.add_comment(number, "Two")
    assert 900 < waits[-1] <= 1000


def test_an_app_knows_who_it_is(github, client):
    github.server.state.is_app = True
    assert client.me == client.user("bot")


def test_the_role_that_may_label_may_not_write(github, client):
    github.server.state.roles["reader"] = "triage"
    github.reader.label(number := github.writer.open_issue(), "agent")
    (event,) = client.events(number)
    assert not client.may_write(event.actor)


def test_a_review_moves_to_a_forced_head_and_only_the_event_tells(github, client):
    github.writer.push("topic", {"a": "1"})
    github.colleague.review(pull := github.writer.open_pull_request("topic"), "approve")
    head = github.writer.push("topic", {"a": "2"}, amend=True)
    assert [review.commit for review in client.reviews(pull)] == [head]
    assert [event.kind for event in client.events(pull)] == ["force_pushed"]


def test_a_review_that_was_edited_after_the_trigger_is_left_out(github, client):
    github.writer.push("topic", {"a": "1"})
    pull = github.writer.open_pull_request("topic")
    review = github.colleague.review(pull, "comment", "Before")
    digest = client.issue(pull).body_digest
    trigger = Trigger("comment", pull, client.now, client.me, digest)
    github.tick()
    github.colleague.call("PUT", f"/pulls/{pull}/reviews/{review}", body="After")
    assert read_discussion(client, pull, trigger).comments == []


def test_a_way_to_merge_that_a_branch_forbids_is_passed_over(github, client):
    github.server.state.merge_methods = ["squash"]
    head = github.writer.push("topic", {"a": "1"})
    client.merge(github.writer.open_pull_request("topic"), head)
    assert github.git("show", "main:a") == "1"


@pytest.mark.parametrize(
    ("conclusions", "state"),
    [
        (["success", "skipped"], "passed"),
        (["skipped", "neutral"], "pending"),
        (["success", None], "pending"),
        (["success", "cancelled"], "failed"),
        (["timed_out"], "failed"),
    ],
)
def test_check_runs_count_as_checks(github, client, conclusions, state):
    for n, conclusion in enumerate(conclusions):
        github.server.state.run_job("abc", f"job {n}", conclusion)
    assert overall_state(client.checks("abc")) == state


def test_a_workflow_between_two_jobs_has_not_passed(github, client):
    github.server.state.run_job("abc", "build", "success")
    github.server.state.running_suites.add("abc")
    assert overall_state(client.checks("abc")) == "pending"


@pytest.mark.parametrize(
    ("status", "conclusion", "state"),
    [
        ("queued", None, "pending"),
        ("completed", "action_required", "pending"),
        ("completed", "failure", "failed"),
        ("completed", "skipped", "passed"),
    ],
)
def test_a_workflow_with_no_job_counts(github, client, status, conclusion, state):
    github.writer.set_status("abc", "success", "licence")
    github.server.state.empty_suites["abc"] = status, conclusion
    assert overall_state(client.checks("abc")) == state


def test_a_cancelled_job_fails_unless_another_has_taken_its_place(github, client):
    state = github.server.state
    state.run_job("abc", "tests", "cancelled")
    assert overall_state(client.checks("abc")) == "failed"
    state.check_runs["abc"]["first"] = state.check_runs["abc"].pop("tests")
    state.run_job("abc", "tests", "success")
    assert overall_state(client.checks("abc")) == "passed"


def test_another_merge_just_before_does_not_change_the_way_to_merge(github, client):
    commit = github.writer.push("a", {"a": "x"})
    number = github.writer.open_pull_request("a")
    github.server.fail("PUT .*/merge", 405, message="Base branch was modified.")
    client.merge(number, commit)
    assert github.git("rev-parse", "main^2") == commit


@pytest.mark.parametrize(
    ("url", "api"),
    [
        ("https://github.com", "https://api.github.com"),
        ("https://shop.ghe.com", "https://api.shop.ghe.com"),
        ("https://git.example.com", "https://git.example.com/api/v3"),
    ],
)
def test_the_address_of_the_api(url, api):
    assert github_client.api_url(url) == api


@described
def test_the_description_refuses_what_github_does_not_declare():
    merge = "PUT", "/repos/{owner}/{repo}/pulls/{pull_number}/merge"
    github_description.check_request(*merge, {}, {"sha": "abc"})
    for query, body in [
        ({}, {"commit": "abc"}),
        ({}, {"merge_method": "ff"}),
        ({"a": "1"}, {}),
    ]:
        with pytest.raises(AssertionError):
            github_description.check_request(*merge, query, body)
    for status, body in [
        (200, {"merged": "yes"}),
        (200, {"is_merged": True}),
        (201, {}),
    ]:
        with pytest.raises(AssertionError):
            github_description.checked_reply(*merge, status, body)


@described
def test_the_queries_fit_githubs_graphql_schema():
    script = """
        import {validate} from "@octokit/graphql-schema";
        console.log(JSON.stringify(process.argv.slice(1).map(q => validate(q).length)));
    """
    queries = github_client.VIEWER, github_client.EDIT_TIMES, "query { viewer { age } }"
    command = ["node", "--input-type=module", "--eval", script, *queries]
    assert json.loads(subprocess.check_output(command, cwd=TOOLS)) == [0, 0, 1]
