"""The interface reads and writes the same things on both forges."""

import pytest

from squadron_gen.forge.rest import ForgeError
from squadron_gen.forge.values import User, overall_state
from tests.support.project import eventually


@pytest.fixture
def client(forge):
    with forge.bot.client() as opened:
        yield opened


@pytest.fixture
def pull(forge):
    forge.writer.push("topic", {"a.txt": "one\ntwo\n"})
    return forge.writer.open_pull_request("topic")


def test_only_people_who_may_push_count_as_writers(client):
    logins = ("writer", "colleague", "reader", "outsider")
    assert [client.may_write(client.user(each)) for each in logins] == [
        True,
        True,
        False,
        False,
    ]
    assert client.me == client.user("bot")
    assert client.user("nobody-at-all") is None


def test_a_writers_login_under_another_id_is_no_writer(client):
    assert not client.may_write(User(client.user("reader").id, "writer"))


def test_a_team_lists_its_members(client):
    members = client.team_members("team", "reviewers")
    assert set(members) == {client.me, client.user("colleague")}
    with pytest.raises(ForgeError):
        client.team_members("team", "strangers")


def test_an_edit_to_a_comment_shows_even_if_someone_else_made_it(forge, client):
    number = forge.writer.open_issue()
    first = forge.writer.comment(number, "No")
    forge.reader.comment(number, "Untouched")
    forge.tick()
    forge.colleague.edit_comment(first, "Yes")
    found = [(c.author.login, c.body, c.is_edited) for c in client.comments(number)]
    assert found == [("writer", "Yes", True), ("reader", "Untouched", False)]


def test_events_say_who_labelled_renamed_and_closed(forge, client):
    number = forge.outsider.open_issue("Old")
    forge.writer.label(number, "agent")
    forge.outsider.comment(number, "Thanks")
    forge.outsider.edit_issue(number, title="New")
    forge.colleague.close(number)
    events = [
        (e.kind, e.actor.login, e.label, e.old_title) for e in client.events(number)
    ]
    assert events == [
        ("labeled", "writer", "agent", ""),
        ("renamed", "outsider", "", "Old"),
        ("closed", "colleague", "", ""),
    ]
    issue = client.issue(number)
    assert (issue.labels, issue.is_open, issue.is_pull_request) == (
        ("agent",),
        False,
        False,
    )


def test_reviews_come_with_their_authors_commits_and_lines(forge, client, pull):
    forge.reader.review(pull, "approve")
    forge.colleague.review(pull, "reject", "Not so.", [("a.txt", 2, "Say three.")])
    yes, no = client.reviews(pull)
    assert (yes.author.login, yes.state, yes.commit) == (
        "reader",
        "approved",
        forge.tip("topic"),
    )
    assert (no.author.login, no.state, no.body) == (
        "colleague",
        "changes_requested",
        "Not so.",
    )
    lines = [(c.path, c.line, c.body) for c in client.line_comments(pull, no)]
    assert lines == [("a.txt", 2, "Say three.")]
    assert client.line_comments(pull, yes) == client.comments(pull) == []


def test_a_force_push_is_an_event_and_a_plain_push_is_none(forge, client, pull):
    forge.writer.push("topic", {"b.txt": "b"})
    head = forge.colleague.push("topic", {"b.txt": "c"}, amend=True)
    events = eventually(lambda: client.events(pull))
    assert [(e.kind, e.actor.login) for e in events] == [("force_pushed", "colleague")]
    assert client.pull_request(pull).commit == head


def test_one_list_tells_of_comments_labels_reviews_pushes_and_closings(
    forge, client, pull
):
    commented, labelled, closed, _quiet = (forge.writer.open_issue() for _ in range(4))
    forge.writer.push("other", {"b.txt": "b"})
    pushed = forge.writer.open_pull_request("other")
    forge.tick()
    client.repository()
    since = client.now
    assert client.issues_since(since) == client.pull_requests_since(since) == []
    forge.reader.comment(commented, "Hello")
    forge.writer.label(labelled, "agent")
    forge.writer.close(closed)
    forge.colleague.review(pull, "approve")
    head = forge.writer.push("other", {"b.txt": "c"})
    wanted = {commented, labelled, closed, pull, pushed}
    eventually(lambda: {each.number for each in client.issues_since(since)} >= wanted)
    found = {each.number: each.is_pull_request for each in client.issues_since(since)}
    assert found == {number: number in (pull, pushed) for number in wanted}
    heads = {each.number: each.commit for each in client.pull_requests_since(since)}
    assert heads == {pull: forge.tip("topic"), pushed: head}


def test_a_merge_takes_only_the_commit_that_it_names(forge, client, pull):
    old, main = forge.tip("topic"), forge.tip("main")
    new = forge.writer.push("topic", {"b.txt": "b"})
    with pytest.raises(ForgeError) as refusal:
        client.merge(pull, old)
    assert (refusal.value.status, forge.tip("main")) == (409, main)
    assert client.pull_request(pull).merge_commit is None
    client.merge(pull, new)
    (merged,) = client.pull_requests_of("topic")
    assert (merged.state, merged.merge_commit) == ("merged", forge.tip("main"))


def test_checks_are_the_latest_status_of_each_name(forge, client):
    commit, states = forge.tip("main"), []
    for state, name in [
        ("pending", "test"),
        ("failure", "lint"),
        ("success", "test"),
        ("success", "lint"),
    ]:
        states.append(overall_state(client.checks(commit)))
        forge.writer.set_status(commit, state, name)
    states.append(overall_state(client.checks(commit)))
    assert states == ["pending", "pending", "pending", "failed", "passed"]


@pytest.mark.slow
def test_long_lists_are_read_to_their_ends(forge, client, pull):
    commit = forge.tip("topic")
    for n in range(105):
        forge.writer.comment(pull, f"Comment {n}")
        forge.writer.set_status(commit, "success" if n else "failure", f"check {n}")
        forge.colleague.review(pull, "comment", f"Review {n}")
        forge.writer.open_issue(f"Issue {n}")
    forge.writer.label(pull, "last")
    assert [c.body for c in client.comments(pull)] == [
        f"Comment {n}" for n in range(105)
    ]
    assert [r.body for r in client.reviews(pull)] == [f"Review {n}" for n in range(105)]
    assert len(checks := client.checks(commit)) == 105
    assert overall_state(checks) == "failed"
    assert len({issue.number for issue in client.issues_since(1)}) == 106
    assert [event.label for event in client.events(pull)] == ["last"]


def test_a_wrong_token_is_named_as_the_cause(forge):
    forge.bot.token = "0123456789abcdef"
    with (
        forge.bot.client() as client,
        pytest.raises(ForgeError, match="token is wrong"),
    ):
        client.repository()
