"""What a tick of `watch` does, with a real server. No worker takes the runs."""

import itertools
from concurrent.futures import ThreadPoolExecutor

import pytest
from prefect.states import Completed, Failed, Running, Suspended

from squadron_gen.deploy.entries import describe
from squadron_gen.forge.values import Trigger
from squadron_gen.project.programs import Program
from squadron_gen.runs.lookup import RunHandle
from squadron_gen.runtime.hosting.worker.triggered import cause_of
from squadron_gen.runtime.journal.choices import mark_finally_due
from squadron_gen.runtime.journal.drivers import DriverClaim
from squadron_gen.runtime.journal.finally_records import FINALLY
from squadron_gen.runtime.journal.launch import Launch
from squadron_gen.runtime.session.forge_records import (
    ForgeWait,
    record_trigger,
    record_wait,
)
from squadron_gen.server.connection import connect
from squadron_gen.watch.flow_runs import runs_tagged
from squadron_gen.watch.place import variable_name
from squadron_gen.watch.targets import targets_of
from squadron_gen.watch.tick import Output
from squadron_gen.watch.watcher import Watcher
from tests.support.hosts import until

LABEL = "{forge: issue.labeled, label: agent}"
COMMAND = "{forge: comment, command: /fix}"
PUSH = "{forge: pull_request.updated}"
PIPELINE = """
name: {name}
{key}
args: {{number: {{type: integer, required: true}}}}
deploy: {{triggers: [{triggers}]}}
steps: [{{id: issue, issue: $args.number}}]
"""


class Deployed:
    """A deployment as `deploy` registers it, less its code."""

    def __init__(self, client, path, key, triggers):
        path.write_text(PIPELINE.format(name=path.stem, key=key, triggers=triggers))
        self.client, self.path, self.program = client, path, Program(path)
        flow = client.create_flow_from_name(path.stem)
        self.id = client.create_deployment(flow, **describe(self.program))

    def watch(self, *others, failures=None):
        """What a new watcher says in one tick."""
        said, failed = [], []
        output = Output(said.append, lambda what, e: failed.append(f"{what}: {e!r}"))
        targets = [t for each in (*others, self) for t in targets_of(each.program)]
        Watcher(self.client, targets, output).tick()
        assert len(failed) == bool(failures), failed
        assert not failures or failures in failed[0]
        return "\n".join(said)

    def runs(self):
        return runs_tagged(self.client, self.id, "squadron")

    def numbers(self):
        return [run.parameters["number"] for run in self.runs()]

    def states(self):
        return [run.state_name for run in self.runs()]

    def set_state(self, state, run=None):
        self.client.set_flow_run_state((run or self.runs()[-1]).id, state, force=True)

    def suspend(self, forge, pull, awaits="answer", run=None):
        run = run or self.runs()[-1]
        wait = ForgeWait("ok", awaits, forge.location, *pull)
        record_wait(RunHandle(self.client, run).blank_journal(), wait)
        self.set_state(Suspended(), run)

    def lose_place(self):
        self.client.delete_variable_by_name(variable_name(self.id))


@pytest.fixture
def deploy(api, tmp_path, name):
    count = itertools.count()
    with connect(lambda: None) as (client, _):

        def make(forge, triggers=LABEL, key=None):
            path = tmp_path / f"{name}-{next(count)}.yaml"
            return Deployed(client, path, key or forge.key, triggers)

        yield make


def labelled(forge):
    forge.writer.label(number := forge.writer.open_issue(), "agent")
    return number


def proposed(forge, by, branch="agent/1"):
    commit = by.push(branch, {"total.txt": branch})
    return by.open_pull_request(branch), commit


def with_a_pull_request(forge, deploy, awaits="answer"):
    deployed = deploy(forge)
    labelled(forge)
    deployed.watch()
    deployed.suspend(forge, pull := proposed(forge, forge.bot), awaits)
    assert deployed.watch() == ""
    return deployed, *pull


def test_one_label_starts_one_run_even_with_a_lost_place(forge, deploy):
    deployed = deploy(forge)
    forge.writer.label(forge.writer.open_issue(), "bug")
    number = labelled(forge)
    assert f'for issue.labeled on #{number} by "writer"' in deployed.watch()
    (run,) = deployed.runs()
    assert cause_of(run).trigger.by.login == "writer"
    deployed.set_state(Completed())
    deployed.lose_place()
    assert deployed.watch() == ""
    assert deployed.numbers() == [number]


def test_watchers_that_race_start_one_run(github, deploy):
    deployed = deploy(github, f"{LABEL}, {COMMAND}")
    github.writer.comment(labelled(github), "/fix")
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda _: deployed.watch(), range(3)))
    assert deployed.numbers() == [1]


def test_a_first_watch_leaves_old_events_alone(github, deploy, monkeypatch):
    with monkeypatch.context() as earlier:
        earlier.setattr(github.server, "_ahead", -60)
        number = labelled(github)
        github.writer.comment(number, "/fix")
        pull, _ = proposed(github, github.writer)
    deployed = deploy(github, f"{LABEL}, {COMMAND}, {PUSH}")
    for each in number, pull:
        github.writer.comment(each, "Any news?")
    assert deployed.watch() == ""
    assert not deployed.runs()


def test_only_a_person_with_write_access_starts_a_run(forge, deploy):
    deployed = deploy(forge, f"{LABEL}, {COMMAND}")
    number = forge.writer.open_issue()
    forge.bot.label(number, "agent")
    for person in forge.bot, forge.reader, forge.outsider:
        person.comment(number, "/fix")
    edited = forge.writer.comment(number, "Thanks")
    for text in "/fixture", "Say /fix", "> /fix":
        forge.writer.comment(number, text)
    forge.tick()
    forge.writer.edit_comment(edited, "/fix")
    said = deployed.watch()
    assert not deployed.runs()
    assert said.count("ignored") == 5 and '"reader" has no write access' in said
    forge.writer.comment(number, " /Fix\r\nthe tax too")
    deployed.watch()
    assert deployed.numbers() == [number]


def test_the_run_checks_who_started_it(github, on_forge):
    github.writer.open_issue()
    run = on_forge(github, "- {id: issue, issue: 1}", held=True)
    with github.bot.client() as client:
        by, digest = client.user("reader"), client.issue(1).body_digest
        record_trigger(run.journal(), Trigger("comment", 1, client.now, by, digest))
    assert '"reader" has no write access' in run.answer().outcome.error


def test_an_issue_has_one_live_run(github, deploy):
    deployed = deploy(github, COMMAND)
    github.writer.comment(number := github.writer.open_issue(), "/fix")
    deployed.watch()
    github.colleague.comment(number, "/fix")
    assert "has yet to end" in deployed.watch()
    assert deployed.numbers() == [number]
    deployed.set_state(Failed())
    github.tick()
    github.writer.comment(number, "/fix")
    deployed.watch()
    assert deployed.states() == ["Failed", "Scheduled"]


def test_each_head_that_a_person_pushes_gets_a_run(forge, deploy):
    deployed = deploy(forge, PUSH)
    proposed(forge, forge.bot, "ours")
    number, _ = proposed(forge, forge.writer, "theirs")

    def watch_for(text):
        until(lambda: text in deployed.watch(), text, 60)

    watch_for("started")
    forge.tick()
    forge.colleague.push("theirs", {"total.txt": "2"}, amend=True)
    watch_for("postponed")
    deployed.set_state(Completed())
    deployed.watch()
    deployed.set_state(Completed())
    forge.bot.push("theirs", {"total.txt": "3"})
    watch_for(f'#{number} by "bot", since "bot" is the account of')
    runs = deployed.runs()
    assert [cause_of(run).trigger.by.login for run in runs] == ["writer", "colleague"]
    assert deployed.numbers() == [number, number]


def test_a_fork_or_a_paused_deployment_starts_nothing(github, deploy):
    deployed = deploy(github, f"{PUSH}, {LABEL}")
    number, _ = proposed(github, github.writer)
    github.server.state.pulls[number]["head"]["repo"] = {"id": 2}
    assert "from a fork" in deployed.watch()
    deployed.client.pause_deployment(deployed.id)
    labelled(github)
    assert "is paused" in deployed.watch()
    assert not deployed.runs()


def test_a_trigger_from_anyone_takes_an_outsiders_command_but_no_bots(forge, deploy):
    deployed = deploy(forge, COMMAND.replace("}", ", from: anyone}"))
    forge.bot.comment(forge.writer.open_issue(), "/fix")
    forge.outsider.comment(number := forge.outsider.open_issue(), "/fix")
    assert f'for comment on #{number} by "outsider"' in deployed.watch()
    assert deployed.numbers() == [number]


def test_a_trigger_from_anyone_takes_each_head_of_a_fork_once(github, deploy):
    deployed = deploy(github, PUSH.replace("}", ", from: anyone}"))
    number, _ = proposed(github, github.writer)
    github.server.state.pulls[number]["head"]["repo"] = {"id": 2}
    assert "started run" in deployed.watch()
    deployed.set_state(Completed())
    github.tick()
    github.outsider.comment(number, "Thanks")
    assert deployed.watch() == ""
    # The stand-in follows only the repository's own branches.
    head = github.server.state.pulls[number]["head"]
    head["repo"] = {"id": 1}
    github.writer.push("agent/1", {"total.txt": "again"})
    github.pulls()
    head["repo"] = {"id": 2}
    assert "started run" in deployed.watch()
    assert deployed.numbers() == [number, number]


def test_a_bad_issue_or_repository_stops_no_other(github, deploy):
    gone = deploy(github, key=github.key.replace("/shop", "/gone"))
    deployed = deploy(github)
    first, second = labelled(github), labelled(github)
    github.tick()
    github.server.fail(f"issues/{first}/timeline", 422)
    deployed.watch(failures=f"#{first}")
    assert deployed.numbers() == [second]
    for _ in range(40):
        github.tick()
    deployed.watch(gone, failures="team/gone")
    assert deployed.numbers() == [second, first]


def test_a_rate_limit_is_left_to_pass(github, deploy):
    deployed, failed = deploy(github), []
    output = Output(print, lambda _, error: failed.append(error))
    watcher = Watcher(deployed.client, targets_of(deployed.program), output)
    github.server.fail("issues", 403, {"Retry-After": "600"})
    watcher.tick()
    watcher.tick()
    assert len(github.server.requests) == len(failed) == 1


@pytest.mark.parametrize("which", ["issue", "pull request"])
def test_closing_cancels_the_run(forge, deploy, which):
    deployed, pull, _ = with_a_pull_request(forge, deploy)
    forge.writer.close(1 if which == "issue" else pull)
    assert "cancelling" in deployed.watch()
    assert deployed.states() == ["Cancelled"]


def test_a_cancelled_run_is_handed_to_a_worker_for_its_finally(github, deploy):
    deployed, pull, _ = with_a_pull_request(github, deploy)
    mark_finally_due(RunHandle(deployed.client, deployed.runs()[0]).journal, FINALLY)
    github.writer.close(pull)
    deployed.watch()
    assert deployed.states() == ["AwaitingFinally"]
    deployed.set_state(Running())
    github.writer.close(1)
    deployed.watch()
    assert deployed.states() == ["Running"]


def test_a_run_at_work_is_cancelled_even_if_its_worker_is_then_lost(github, deploy):
    deployed = deploy(github)
    labelled(github)
    deployed.watch()
    deployed.set_state(Running())
    driver = DriverClaim(RunHandle(deployed.client, deployed.runs()[0]).journal)
    github.writer.close(1)
    github.tick()
    deployed.watch()
    assert deployed.states() == ["Cancelling"]
    driver.release(cut_off=True)
    deployed.watch()
    assert deployed.states() == ["Cancelled"]


@pytest.mark.parametrize("merger", ["bot", "writer"])
def test_the_merge_of_its_pull_request_cancels_nothing(forge, deploy, merger):
    deployed, pull, commit = with_a_pull_request(forge, deploy)
    deployed.set_state(Running())
    with getattr(forge, merger).client() as client:
        client.merge(pull, commit)
    getattr(forge, merger).close(1)
    assert deployed.watch() == ""
    assert deployed.states() == ["Running"]


def test_an_answer_wakes_the_run_once(forge, deploy):
    deployed, pull, _ = with_a_pull_request(forge, deploy)
    forge.writer.comment(pull, "Nice")
    assert deployed.watch() == ""
    forge.reader.review(pull, "approve")
    assert "woke" in deployed.watch()
    deployed.set_state(Suspended())
    assert deployed.watch() == ""
    forge.writer.comment(pull, "/squadron approve 1f0c9a42")
    deployed.watch()
    assert deployed.states() == ["Resuming"]


def test_an_answer_that_came_while_the_run_was_at_work_wakes_it(github, deploy):
    deployed, pull, _ = with_a_pull_request(github, deploy)
    deployed.set_state(Running())
    github.writer.review(pull, "approve")
    for _ in range(40):
        github.tick()
    assert deployed.watch() == deployed.watch() == ""
    deployed.set_state(Suspended())
    assert "woke" in deployed.watch()


def test_checks_wake_the_run_when_all_have_ended(forge, deploy):
    deployed, _, commit = with_a_pull_request(forge, deploy, "checks")
    forge.writer.set_status(commit, "pending", "tests")
    forge.writer.set_status(commit, "success", "lint")
    assert deployed.watch() == ""
    forge.writer.set_status(commit, "failure", "tests")
    assert "have failed" in deployed.watch()
    assert deployed.states() == ["Resuming"]


@pytest.mark.parametrize("count", [6, pytest.param(100, marks=pytest.mark.slow)])
def test_runs_at_gates_cost_no_requests_while_nothing_is_new(github, deploy, count):
    deployed, state = deploy(github), github.server.state
    commit = github.bot.push("agent/0", {"total.txt": "1"})
    for n in range(count):
        state.git("update-ref", f"refs/heads/agent/{n}", commit)
        pull = github.bot.open_pull_request(f"agent/{n}")
        run = deployed.client.create_flow_run_from_deployment(
            deployed.id, parameters={"number": pull}, tags=["squadron"]
        )
        Launch("main").record(RunHandle(deployed.client, run).blank_journal())
        deployed.suspend(github, (pull, commit), run=run)
    github.tick()
    assert deployed.watch() == ""
    requests = github.server.requests
    for seconds in 0, 120, 0, 0:
        for _ in range(seconds // 2):
            github.tick()
        requests.clear()
        assert deployed.watch() == ""
        assert len(requests) == 1
    assert requests[0].status == 304
    github.writer.review(3, "approve")
    assert deployed.watch().count("woke") == 1


def test_the_command_goes_on_past_a_broken_file(github, deploy, project):
    deployed = deploy(github)
    labelled(github)
    project.write("name: broken\nsteps: 3", "broken.yaml")
    watch = "watch", "--once", "broken.yaml", deployed.path
    lacking = project.sq(*watch, env={"GITHUB_TOKEN": ""}, code=1)
    assert "set GITHUB_TOKEN" in lacking.stderr
    done = project.sq(*watch, env=github.env, code=1)
    assert "broken.yaml is not watched" in done.stderr and "started run" in done.stdout
    assert project.sq(*watch[:2], deployed.path, env=github.env).stdout == ""
