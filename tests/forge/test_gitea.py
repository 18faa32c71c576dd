"""What only Gitea has: its limits on who may ask, its teams, and the logs of its Actions."""

import pytest

from squadron_gen.forge.rest import ForgeError
from squadron_gen.forge.values import Trigger
from squadron_gen.runtime.session.forge_records import record_trigger
from tests.support.forges import TOOLS
from tests.support.forges.people import http
from tests.support.project import eventually

pytestmark = pytest.mark.slow

WORKFLOW = "on: push\njobs: {test: {runs-on: box, steps: [{run: pytest}]}}\n"


def test_a_token_that_may_not_ask_is_told_what_it_lacks(gitea):
    with gitea.writer.client() as client:
        with pytest.raises(ForgeError, match='administrator.*make "writer" one of'):
            client.may_write(client.user("colleague"))
        with pytest.raises(ForgeError, match='add "writer" to team/reviewers'):
            client.team_members("team", "reviewers")


def test_write_access_may_come_from_a_team(gitea, name):
    server = gitea.server

    def member(code):
        server.add_user(login := f"{name}-{code}")
        units = {"repo.code": code, "repo.issues": "write", "repo.pulls": "write"}
        team = server.add_team(login, [login], units)
        server.call("PUT", f"/teams/{team}/repos/{gitea.name}")
        return login, team

    def may_write(login):
        with gitea.bot.client() as client:
            return client.may_write(client.user(login))

    developer, developers = member("write")
    assert may_write(developer) and not may_write("reader")
    helper, _ = member("read")
    assert not may_write("outsider")
    with pytest.raises(ForgeError, match=f'add "bot" to team/{developer}'):
        may_write(helper)
    server.call("PUT", f"/teams/{developers}/members/bot")
    assert may_write(developer) and not may_write(helper)


def test_an_edit_that_a_later_comment_hides_is_known_by_the_triggers_digest(
    gitea, on_forge
):
    number = gitea.writer.open_issue(body="Before")
    run = on_forge(gitea, f"- {{id: issue, issue: {number}}}", held=True)
    with gitea.bot.client() as client:
        digest = client.issue(number).body_digest
        trigger = Trigger(
            "issue.labeled", number, client.now, client.user("writer"), digest
        )
    record_trigger(run.journal(), trigger)
    gitea.writer.edit_issue(number, body="After")
    gitea.writer.comment(number, "Later")
    assert run.answer().output["body"] == ""


def test_the_log_of_a_job_of_its_actions_is_read(gitea):
    """This test is the runner, and speaks a runner's protocol."""
    headers = {}

    def rpc(method, **body):
        url = f"{gitea.url}/api/actions/runner.v1.RunnerService/{method}"
        return http().post(url, json=body, headers=headers).raise_for_status().json()

    path = f"/repos/{gitea.name}/actions/runners/registration-token"
    token = gitea.server.call("POST", path)["token"]
    runner = rpc("Register", name="box", token=token, labels=["box"])["runner"]
    headers |= {"x-runner-uuid": runner["uuid"], "x-runner-token": runner["token"]}
    commit = gitea.writer.push("topic", {".gitea/workflows/ci.yaml": WORKFLOW})
    task = eventually(lambda: rpc("FetchTask").get("task"))["id"]
    rows = [{"time": "2024-01-01T00:00:00Z", "content": "FAILED test_total"}]
    rpc("UpdateLog", taskId=task, index=0, rows=rows, noMore=True)
    rpc("UpdateTask", state={"id": task, "result": "RESULT_FAILURE"})
    with gitea.bot.client() as client:
        (check,) = eventually(
            lambda: [c for c in client.checks(commit) if c.state == "failed"]
        )
        assert "FAILED test_total" in client.log_of(check, commit)
        gitea.server.call("PATCH", f"/repos/{gitea.name}", private=True)
        with pytest.raises(ForgeError, match="owner"):
            client.log_of(check, commit)
    gitea.bot.token = gitea.server.tokens["owner"]
    with gitea.bot.client() as client:
        assert "FAILED test_total" in client.log_of(check, commit)


@pytest.mark.parametrize(
    "push",
    [
        "pullRequest: {branch: data, title: Add data}",
        (
            "run: git add . && git -c user.name=a -c user.email=a@b commit -m Data"
            " && git push origin HEAD:refs/heads/data"
        ),
    ],
    ids=["pullRequest", "run"],
)
def test_large_files_are_pushed_with_their_commit(
    gitea, on_forge, monkeypatch, tmp_path, push
):
    (programs := tmp_path / "bin").mkdir()
    (programs / "git-lfs").symlink_to(TOOLS / "conda" / "bin" / "git-lfs")
    monkeypatch.setenv("PATH", str(programs), prepend=":")
    clone = gitea.writer.clone(tmp_path / "clone")
    gitea.writer.git(clone, "lfs", "install", "--local")
    steps = f"""
        - {{id: add, run: "git lfs track '*.bin' && echo large > data.bin"}}
        - {{id: push, {push}}}
    """
    assert on_forge(gitea, steps).status == "completed"
    assert gitea.git("show", "data:data.bin").startswith("version https://git-lfs")
    url = f"{gitea.server.api}/repos/{gitea.name}/media/data.bin?ref=data"
    assert http().get(url).text == "large\n"
