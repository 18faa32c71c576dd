"""`squadron gc`: what is gone from Prefect afterwards, and what still answers."""

import json
import os
import shutil
import socket
import uuid
from datetime import UTC, datetime, timedelta
from unittest.mock import patch

import pytest
from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.actions import DeploymentFlowRunCreate

from squadron_gen.common.folders import state_dir
from squadron_gen.common.machine import machine_id
from squadron_gen.forge.values import Trigger, User
from squadron_gen.lifecycle.workspace import Workspace
from squadron_gen.project.programs import Program
from squadron_gen.runs.audit.statements import statement_of
from squadron_gen.runs.costs import costs_of_runs
from squadron_gen.runs.gc.plan import Collector, Scope
from squadron_gen.runs.lookup import RunHandle
from squadron_gen.runs.prompt_only import protocol
from squadron_gen.runtime.hosting.flow_runs import TAG
from squadron_gen.runtime.hosting.worker.spending import SpendingCounter
from squadron_gen.runtime.hosting.worker.triggered import STARTED_BY_FORGE, Cause
from squadron_gen.runtime.hosting.worker.wakeups import create_run
from squadron_gen.runtime.journal.drivers import BeingRemoved, DriverClaim
from squadron_gen.runtime.journal.launch import Launch
from squadron_gen.runtime.task.output import Reporter
from squadron_gen.server.connection import connect
from squadron_gen.server.files import ServerFiles
from squadron_gen.watch.history import why_watcher_needs
from squadron_gen.watch.place import Place, write_place
from tests.support.hosts import Prefect
from tests.support.model_server import rewrite
from tests.support.repositories import commit, git, write
from tests.support.sample_project import home, plain, repo, team  # noqa: F401

PIPELINE = """
name: NAME
signers: signers
args: {ask: {required: true}, stop: {default: "no"}}
steps:
  - id: fix
    spawn: {task: "${args.ask}", agent: anthropic, model: sonnet}
  - {id: test, run: "echo ${args.ask} | tee /dev/stderr; test ${args.stop} = no", check: true}
  - id: approve
    gate: {prompt: "Ship ${args.ask}?", requiredApprovers: [reviewer]}
  - {id: commit, run: git commit -qam Two}
"""
NOW = "--older-than", "2999-01-01"


@pytest.fixture(autouse=True)
def shared_server(home, project, monkeypatch):  # noqa: F811
    state = os.path.join(os.environ["SQUADRON_TEST_SCRATCH"], "state")
    monkeypatch.setenv("SQUADRON_STATE_DIR", state)
    project.env = dict(os.environ)


@pytest.fixture(scope="module")
def prefect(api):
    return Prefect(str(api.base_url).removesuffix("/api/"), ServerFiles().password())


@pytest.fixture
def client(prefect):
    with SyncPrefectClient(f"{prefect.url}/api", auth_string=prefect.auth) as client:
        yield client


@pytest.fixture
def shop(repo, team, keys, project, name):  # noqa: F811
    def respond(seen):
        is_done = "tool_result" in json.dumps(seen.messages[-1])
        return "Done." if is_done else rewrite("a.py", f"a = '{uuid.uuid4()}'\n")

    team.server.respond = respond
    write(repo, "a.py", "a = 1\n")
    write(repo, "main.yaml", PIPELINE.replace("NAME", name))
    write(repo, "signers", (keys / "signers").read_text())
    commit(repo, "Start")
    project.env, project.folder = dict(os.environ), repo.folder
    return project


def places_with(prefect, text, runs):
    """Every list of the API that could hold a run's text. Events cannot be deleted."""

    def every(route, **criteria):
        found = []
        while page := prefect.post(route, limit=200, offset=len(found), **criteria):
            found += page
        return found

    own = {"flow_run_id": {"any_": runs}}
    places = {
        "runs": every("/flow_runs/filter", flow_runs={"id": {"any_": runs}}),
        "task runs": every("/task_runs/filter", task_runs=own),
        "logs": every("/logs/filter", logs=own),
        "artifacts": every("/artifacts/filter"),
        "latest artifacts": every("/artifacts/latest/filter"),
        "variables": every("/variables/filter"),
        "inputs": [prefect.inputs(run) for run in runs],
        "states": [prefect.get(f"/flow_run_states/?flow_run_id={r}") for r in runs],
    }
    return {place for place, found in places.items() if text in json.dumps(found)}


def costs(project, name):
    return [
        project.sq("costs", "--pipeline", name, "--by", by, "--json").json
        for by in ("step", "day", "outcome")
    ]


@pytest.mark.long
def test_no_prompt_is_left_and_audit_and_costs_answer_as_before(
    shop, prefect, keys, name, repo  # noqa: F811
):
    prompt, waiting_prompt = (f"prompt-{uuid.uuid4().hex}" for _ in range(2))
    token = shop.sq("run", "main.yaml", "-p", f"ask={prompt}", code=2).token
    signing = "--as", "reviewer", "--key", keys / "reviewer"
    done = shop.sq("resume", "--token", token, "--approve", "yes", *signing).json
    failed = shop.sq("run", "main.yaml", "-p", f"ask={prompt}", "-p", "stop=1", code=1)
    git(repo, "checkout", "a.py")
    waiting = shop.sq("run", "main.yaml", "-p", f"ask={waiting_prompt}", code=2)
    runs = [done["runId"], failed.json["runId"]]
    audit, spent = shop.sq("audit", "--json").json, costs(shop, name)
    assert spent[0]["runs"] == 3 and spent[0]["costUsd"] > 0
    held = {"runs", "logs", "artifacts", "latest artifacts", "inputs", "states"}
    assert places_with(prefect, prompt, runs) >= held

    gc = "gc", "--pipeline", name
    assert "Nothing to remove" in shop.sq(*gc, "--older-than", "1d", "--yes").stdout
    shown = shop.sq(*gc, *NOW).stdout
    assert f"2 runs of {name}" in shown and "Nothing was removed" in shown
    elsewhere = shop.sq(*gc, *NOW, "--yes", "--json", cwd=keys).json
    assert (elsewhere["runs"], elsewhere["otherProjects"]) == ([], 2)
    assert "cannot delete events" in shop.sq(*gc, *NOW, "--yes").stdout

    assert places_with(prefect, prompt, runs) == set()
    assert costs(shop, name) == spent
    after = shop.sq("audit", "--json").json
    assert statement_of(after) == statement_of(audit)
    assert after["runs"][0]["approvals"][0]["verifiedBy"] == "signature"
    for command in (
        ("resume", runs[1]),
        ("resume", "--token", token, "--approve", "yes"),
        ("runs", "fork", runs[0], "--from", "test"),
        ("logs", runs[0][-8:]),
        ("test", "--from-run", runs[0]),
    ):
        assert "`squadron gc` removed run" in shop.sq(*command, code=1).stderr
    shop.sq("resume", "--token", waiting.token, "--approve", "yes", *signing)

    assert shop.sq(*gc, *NOW, "--yes", "--summaries", "--json").json["summaries"] == 3
    assert shop.sq("costs", "--pipeline", name, "--json").json["runs"] == 0
    assert places_with(prefect, runs[0], runs) == set()


class Killed(BaseException):
    pass


def collect(client, folder, name):
    scope = Scope(datetime.now(UTC), folder, name)
    collector = Collector(client, scope, None, lambda _: None)
    collector.carry_out(lambda: None)
    return collector.plan


def test_one_that_is_cut_off_after_any_request_loses_nothing(
    project, prefect, client, name, monkeypatch
):
    stored = project / "stored"
    prefect.block("local-file-system", name, basepath=str(stored))
    key = f"sk-ant-api03-{uuid.uuid4().hex * 3}"
    project.write(f"""
        name: {name}
        results: local-file-system/{name}
        args: {{key: {{required: true}}}}
        steps: [{{id: a, run: "echo ran >> log; echo out; false"}}]
    """)
    run = project.sq("run", "main.yaml", "-p", f"key={key}", code=1).json["runId"]
    block = prefect.get(f"/flow_runs/{run}")["parameters"]["key"].split(":")[1]
    block = f"/block_types/slug/secret/block_documents/name/{block}"
    assert list(stored.iterdir()) and prefect.http.get(block).is_success
    counter = SpendingCounter(client, deployment := uuid.uuid4(), name)
    counter.add(2)

    with connect(lambda: None) as connection:
        send, cuts = connection.client._client.send, []

        def send_one_change(request, **options):
            response = send(request, **options)
            if request.method != "GET" and not request.url.path.endswith("/filter"):
                cuts.append(request.url.path)
                raise Killed
            return response

        monkeypatch.setattr(connection.client._client, "send", send_one_change)
        while prefect.runs(name):
            with pytest.raises(Killed):
                collect(connection.client, project.folder, name)
            assert len(list(costs_of_runs(client, name, None))) == 1
            if len(cuts) == 1:
                handle = RunHandle(client, client.read_flow_run(run))
                with pytest.raises(BeingRemoved):
                    DriverClaim(handle.journal, force=True)
            if len(cuts) == 4:
                assert "has begun to remove" in project.sq("resume", run, code=1).stderr
    assert len(cuts) > 5 and project.lines() == ["ran"]
    assert not list(stored.iterdir()) and prefect.http.get(block).status_code == 404
    assert SpendingCounter(client, deployment, name).add(0).usd("month") == 2


@pytest.mark.slow
def test_a_waiting_runs_worktrees_go_once_it_is_cancelled(shop, name):
    shop.write(f"""
        name: {name}
        steps:
          - id: all
            parallel:
              isolate: worktree
              branches:
                clean: [{{id: a, gate: "A?"}}]
                dirty: [{{id: edit, run: touch new}}, {{id: b, gate: "B?"}}]
    """)
    commit(Workspace(shop.folder, os.environ), "Two branches")
    run = shop.sq("run", "main.yaml", code=2).json["runId"]
    gc = "gc", "--pipeline", name, *NOW, "--yes", "--json"
    assert shop.sq(*gc).json["runs"] == []
    shop.sq("runs", "cancel", run)
    done = shop.sq(*gc).json
    (gone,), (kept,) = done["leftovers"], done["kept"]
    assert not os.path.exists(gone["name"]) and os.path.exists(f"{kept['name']}/new")
    assert not list((shop / ".git/objects/pack").glob("*.keep"))
    os.remove(f"{kept['name']}/new")
    assert [each["name"] for each in shop.sq(*gc).json["leftovers"]] == [kept["name"]]


@pytest.fixture
def ended(client, name, repo):  # noqa: F811
    """Stores a completed run of the pipeline `main.yaml` in the repository's folder."""
    write(repo, "main.yaml", name)
    commit(repo, "Start")

    def store(driver=None, start=None, deployment=None):
        made = {"flow_id": str(client.create_flow_from_name(name)), "tags": [TAG]}
        made["state"] = {"type": "COMPLETED"}
        route = f"/deployments/{deployment}/create_flow_run"
        if deployment:
            del made["flow_id"]
        reply = client.request(
            "POST", route if deployment else "/flow_runs/", json=made
        )
        run = reply.json()["id"]
        journal = RunHandle(client, client.read_flow_run(run)).blank_journal()
        folder = "/worker" if deployment else str(repo.folder)
        Launch(name, f"{folder}/main.yaml", cwd=folder).record(journal)
        if driver:
            journal.put("driver", 1, pid=1, started=0, **driver)
            journal.put("end", 1)
        if start:
            journal.put(
                "snapshot", 1, root=".", moment="start", tree=None, commit=start
            )
        return run

    return store


def planned(client, folder, name, **switches):
    scope = Scope(datetime.now(UTC), folder, name, **switches)
    return Collector(client, scope, None, lambda _: None).plan


def test_another_machines_project_with_the_same_path_and_file_is_left(
    client, name, repo, ended  # noqa: F811
):
    host, head = socket.gethostname(), git(repo, "rev-parse", "HEAD")
    own = {
        ended({"host": host}),
        ended({"host": "an-earlier-name", "machine": machine_id()}),
        ended({"host": "other", "machine": "other"}, head),
    }
    ended({"host": "other"})
    ended({"host": host, "machine": "other"}, "1" * 40)
    plan = planned(client, repo.folder, name)
    assert ({str(each.run.id) for each in plan.runs}, plan.other_projects) == (own, 2)


def test_so_is_its_deployment_with_the_same_module(
    client, name, repo, ended  # noqa: F811
):
    def deployment(**clone):
        steps = [{"prefect.deployments.steps.git_clone": clone}] if clone else []
        flow, label = client.create_flow_from_name(name), uuid.uuid4().hex
        return client.create_deployment(
            flow, label, entrypoint="flow.py:main", pull_steps=steps
        )

    write(repo, "flow.py", f'@flow(name="{name}")')
    git(repo, "remote", "add", "shared", "https://me:pass@git.example.com/team/shop")
    head, in_folder = git(repo, "rev-parse", "HEAD"), deployment()
    own = {
        ended(
            deployment=deployment(repository="https://git.example.com/team/shop.git")
        ),
        ended(deployment=deployment(repository="mirror:shop", commit_sha=head)),
        ended({"host": "a", "machine": machine_id()}, deployment=in_folder),
        ended(deployment=in_folder),
    }
    theirs = {"repository": "https://git.example.com/team/blog", "commit_sha": "1" * 40}
    ended(deployment=deployment(**theirs))
    ended({"host": "a", "machine": "other"}, deployment=deployment())
    plan = planned(client, repo.folder, name)
    assert ({str(each.run.id) for each in plan.runs}, plan.other_projects) == (own, 2)


def test_so_are_its_summaries(client, name, repo, ended):  # noqa: F811
    ended({"host": socket.gethostname()})
    with connect(lambda: None) as connection:
        assert collect(connection.client, repo.folder, name).runs
    with patch("squadron_gen.runs.projects.machine_id", return_value="other"):
        assert planned(client, repo.folder, name, with_summaries=True).summaries == 1
        shutil.rmtree(repo.folder / ".git")
        assert planned(client, repo.folder, name, with_summaries=True).summaries == 0
    assert planned(client, repo.folder, name, with_summaries=True).summaries == 1


def test_a_prompt_only_run_goes_once_it_has_ended(client, name, tmp_path):
    def started(*, is_done):
        launch = Launch(name, str(file), args={"ask": "private"}, cwd=str(tmp_path))
        run = protocol.start(Program(file), launch)
        if is_done:
            protocol.PromptedRun(run, Reporter()).step_done(None)
        return state_dir() / "prompt-only" / run

    steps = "steps: [{id: a, run: echo ran >> log}]"
    (file := tmp_path / "main.yaml").write_text(
        f"name: {name}\nargs: {{ask: {{required: true}}}}\n{steps}"
    )
    ended, unfinished, older = (started(is_done=each) for each in (True, False, True))
    # As an earlier release leaves one.
    (older / "ended").unlink()
    lately = Scope(datetime.now(UTC) - timedelta(hours=1), tmp_path, name)
    assert not Collector(client, lately, None, lambda _: None).plan.leftovers
    assert not planned(client, tmp_path.parent, name).leftovers
    plan = planned(client, tmp_path, name)
    assert {each.name for each in plan.leftovers} == {str(ended), str(older)}
    file.unlink()
    kept = {each.name for each in collect(client, tmp_path, name).kept}
    assert kept == {str(unfinished), str(older)} and not ended.exists()
    assert (tmp_path / "log").read_text() == "ran\n" * 2


def test_a_run_stays_until_the_watcher_is_past_its_event(client, name):
    deployment = client.create_deployment(client.create_flow_from_name(name), name)
    happened = client.read_deployment(deployment).created.timestamp() - 100
    cause = Cause("key", Trigger("labeled", 1, happened, User(1, "a"), ""))
    wanted = DeploymentFlowRunCreate(
        labels=cause.labels, idempotency_key=f"{STARTED_BY_FORGE}{name}"
    )
    run = create_run(client, deployment, wanted)
    assert why_watcher_needs(client, run) is None
    stuck = Place(since=int(happened) + 50, failed={1: int(happened) - 1})
    write_place(client, deployment, stuck, is_first=True)
    assert "would start it again" in why_watcher_needs(client, run)
