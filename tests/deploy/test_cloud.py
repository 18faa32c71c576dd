"""Prefect Cloud's limits on automations, on values and on how long runs are kept."""

import json
import threading
import uuid
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest
from prefect.client.orchestration import SyncPrefectClient

from squadron_gen.common.errors import UserError
from squadron_gen.deploy import automation_lock, automations, shared_automations
from squadron_gen.deploy.alerts import Alerts
from squadron_gen.deploy.automations import (
    FAILURE,
    LATE,
    LOST,
    NEEDS_PERSON,
    RESUME,
    WITHOUT_GATES,
)
from squadron_gen.runs.costs import deleted_runs_note
from squadron_gen.runtime.hosting.audit_index import runs_under
from squadron_gen.runtime.journal.journal import Journal
from squadron_gen.runtime.journal.prefect_store import InputStore
from squadron_gen.runtime.journal.records import Records
from squadron_gen.runtime.journal.stores import MemoryStore
from squadron_gen.server.account import Account
from tests.support import cloud_rules
from tests.support.hosts import until


@pytest.fixture
def client(door):
    url = door.env()["PREFECT_API_URL"]
    with SyncPrefectClient(url, api_key=door.AUTHOR) as client:
        yield client


@pytest.fixture
def team(prefect, client, name):
    prefect.block("webhook", name, url=f"{prefect.url}/never-called", method="POST")
    return alerts_to(client, f"webhook/{name}")


@pytest.fixture
def program():
    """Its heartbeat is its own, so no other test shares the automation that watches it."""
    env = {automations.HEARTBEAT: str(1000 + uuid.uuid4().int % 10**6)}
    return SimpleNamespace(deploy={"jobVariables": {"env": env}})


def needs(programs, alerts):
    return {id: shared_automations.Needs(each, alerts) for id, each in programs.items()}


def set_up(client, programs, alerts):
    return shared_automations.set_up(client, needs(programs, alerts))


def count_new(client, programs, alerts):
    return shared_automations.count_new(client, needs(programs, alerts))


def alerts_to(client, block):
    return Alerts(block, block).rules(client)


def watch_for_lost_workers(program):
    return next(r for r in automations.recovery_rules(program) if r.name == LOST)


def covering(prefect, deployment):
    """The names of the automations that list it, by id."""
    every = prefect.post("/automations/filter")
    return {a["id"]: a["name"] for a in every if str(deployment) in str(a["trigger"])}


def writes(door):
    changes = (each for each in door.requests if not each.path.endswith("/filter"))
    return [f"{each.method} {each.path}" for each in changes if each.method != "GET"]


def test_deployments_share_their_automations(prefect, door, client, team, program):
    first, second = uuid.uuid4(), uuid.uuid4()
    set_up(client, {first: program}, team)
    assert count_new(client, {second: program}, team) == 0
    set_up(client, {second: program}, team)
    shared = covering(prefect, first)
    assert sorted(shared.values()) == sorted([NEEDS_PERSON, FAILURE, LOST])
    assert covering(prefect, second) == shared

    door.requests.clear()
    for receivers in None, team:
        set_up(client, {first: program}, receivers)
    assert writes(door) == []

    set_up(client, {first: program}, set())
    assert list(covering(prefect, first).values()) == [LOST]
    assert covering(prefect, second) == shared
    for each in first, second:
        shared_automations.remove(client, each)
    assert not shared.keys() & {a["id"] for a in prefect.post("/automations/filter")}
    assert door.faults == []


def test_those_of_an_earlier_release_are_replaced_in_a_full_account(
    prefect, door, client, team, program
):
    ours, other = uuid.uuid4(), uuid.uuid4()
    (block,) = {rule.receiver for rule in team}
    rules = {
        "a gate of nightly waits": automations.Rule(NEEDS_PERSON, block),
        "a run of nightly has failed or crashed": automations.Rule(FAILURE, block),
        "a run of nightly has lost its worker": automations.Rule(LOST, seconds=90),
        "resume a crashed run of nightly": automations.Rule(LOST, seconds=90),
    }
    for deployment in ours, other:
        for title, rule in rules.items():
            earlier = rule.automation([str(deployment)])
            earlier.name = f"squadron: {title}"
            client.create_automation(earlier)
    door.room, untouched = 0, covering(prefect, other)

    assert count_new(client, {ours: program}, None) == -1
    assert set_up(client, {ours: program}, None) == []
    names = sorted(covering(prefect, ours).values())
    assert names == sorted([NEEDS_PERSON, FAILURE, LOST])
    assert covering(prefect, other) == untouched and len(untouched) == 4


def test_two_deploys_at_once_leave_one_automation_with_both(prefect, client, program):
    rule = watch_for_lost_workers(program)
    both = uuid.uuid4(), uuid.uuid4()
    for each in both:
        client.create_automation(rule.automation([str(each)]))
    set_up(client, {both[0]: program}, None)
    assert len(covering(prefect, both[0])) == 1
    assert covering(prefect, both[0]) == covering(prefect, both[1])


@pytest.mark.parametrize("gives_way", [True, False])
def test_a_deploy_that_another_overwrites_is_mended_or_fails(
    prefect, client, program, monkeypatch, gives_way
):
    ours, other = uuid.uuid4(), uuid.uuid4()
    set_up(client, {other: program}, None)
    rule, update = watch_for_lost_workers(program), shared_automations._update

    def overwritten(client, id, automation):
        update(client, id, automation)
        update(client, id, rule.automation([str(other)]))
        if gives_way:
            monkeypatch.setattr(shared_automations, "_update", update)

    monkeypatch.setattr(shared_automations, "_update", overwritten)
    if gives_way:
        set_up(client, {ours: program}, None)
        assert covering(prefect, ours) == covering(prefect, other) != {}
    else:
        with pytest.raises(UserError, match=f'"{LOST}" could not be set'):
            set_up(client, {ours: program}, None)


def test_a_slow_deploy_does_not_undo_a_quick_one(
    prefect, door, client, program, monkeypatch
):
    earlier, slow, quick = (uuid.uuid4() for _ in range(3))
    set_up(client, {earlier: program}, None)
    update, has_read, may_write = shared_automations._update, *(
        threading.Event() for _ in range(2)
    )

    def held_back(client, id, automation):
        if not has_read.is_set():
            has_read.set()
            may_write.wait(60)
        update(client, id, automation)

    def looks_at_lock():
        return sum(each.path.endswith("/input/filter") for each in door.requests)

    monkeypatch.setattr(shared_automations, "_update", held_back)
    monkeypatch.setattr(automation_lock, "_LOOK_SECONDS", 0.05)
    with ThreadPoolExecutor(2) as pool:
        first = pool.submit(set_up, client, {slow: program}, None)
        assert has_read.wait(60)
        door.requests.clear()
        second = pool.submit(set_up, client, {quick: program}, None)
        until(lambda: second.done() or looks_at_lock() > 4, "the second deploy")
        may_write.set()
        assert first.result() == second.result() == []
    assert covering(prefect, quick) == covering(prefect, slow) != {}


def test_the_lock_of_a_killed_deploy_lapses(monkeypatch):
    monkeypatch.setattr(automation_lock, "_LAPSE_SECONDS", 0.1)
    monkeypatch.setattr(automation_lock, "_LOOK_SECONDS", 0.02)
    store = MemoryStore()
    assert [automation_lock._take_turn(store) for _ in range(2)] == [1, 2]


def test_each_deploy_brings_the_alerts_into_line(prefect, client, team, program, name):
    deployment, block = uuid.uuid4(), f"webhook/{name}"
    for alerts, names in (
        (Alerts(block, block, 600), [NEEDS_PERSON, FAILURE, LATE]),
        (Alerts(None, block, 60), [WITHOUT_GATES, FAILURE, LATE]),
        (Alerts(block), [NEEDS_PERSON]),
    ):
        set_up(client, {deployment: program}, alerts.rules(client))
        assert sorted(covering(prefect, deployment).values()) == sorted([*names, LOST])
        assert count_new(client, {deployment: program}, alerts.rules(client)) == 0


def test_each_deployment_alerts_its_own_block_only(
    prefect, client, team, program, name
):
    prefect.block("webhook", f"{name}-2", url=f"{prefect.url}/never", method="POST")
    others = alerts_to(client, f"webhook/{name}-2")
    stays, moves = uuid.uuid4(), uuid.uuid4()
    set_up(client, {stays: program, moves: program}, team)
    set_up(client, {moves: program}, others)
    set_up(client, {stays: program, moves: program}, None)
    for deployment, rules in (stays, team), (moves, others):
        (block,) = {rule.receiver for rule in rules}
        alerts = [id for id, n in covering(prefect, deployment).items() if n != LOST]
        actions = [prefect.get(f"/automations/{id}")["actions"] for id in alerts]
        assert [a["block_document_id"] for (a,) in actions] == [str(block.id)] * 2


def test_joining_an_automation_that_is_turned_off_is_told_of(prefect, client, program):
    set_up(client, {(first := uuid.uuid4()): program}, None)
    client.pause_automation(*covering(prefect, first))
    (warning,) = set_up(client, {uuid.uuid4(): program}, None)
    assert f'"{LOST}" is turned off' in warning


def test_the_automation_that_resumes_is_never_edited(prefect, door, client, program):
    program.deploy["resumeOnCrash"] = 1
    set_up(client, {uuid.uuid4(): program}, None)
    set_up(client, {uuid.uuid4(): program}, None)
    (found,) = [a for a in prefect.post("/automations/filter") if a["name"] == RESUME]
    assert f"PUT /automations/{found['id']}" not in writes(door)


@pytest.mark.long
@pytest.mark.parametrize(
    "shows_limits", [True, pytest.param(False, marks=pytest.mark.slow)]
)
def test_deploy_checks_the_room_before_it_changes_anything(
    site, prefect, door, team, name, shows_limits
):
    site.go_through(door)
    site.pipeline("""
        deploy:
          schedules: [{cron: 0 3 * * *}]
          triggers: [{expect: [never.sent]}]
          jobVariables: {env: {PREFECT_FLOWS_HEARTBEAT_FREQUENCY: 999}}
        steps: [{id: a, run: "true"}]
    """)
    door.room, door.shows_limits = 3, shows_limits
    refused = site.deploy("--directory", "/app", "--notify", f"webhook/{name}", code=1)
    assert "needs 5 more automations" in refused.stderr
    assert "has room for 3" in refused.stderr
    assert door.room == 3 and not (site / "prefect.yaml").exists()
    assert bool(writes(door)) != shows_limits
    assert not prefect.http.get(f"/deployments/name/{site.name}/{site.name}").is_success


def test_a_worker_stores_a_large_record_and_withdraws_one(prefect, door, name):
    flow = prefect.post("/flows/", name=name)["id"]
    run = prefect.post("/flow_runs/", flow_id=flow)["id"]
    text = json.dumps(['"a"'] * 70_000)
    with SyncPrefectClient(
        door.env()["PREFECT_API_URL"], api_key=door.WORKER
    ) as client:
        journal = Journal(store := InputStore(client, run))
        journal.put(Records.CHOICE, "large", value=text)
        journal.put(Records.DECISION, "ok")
        journal.forget(Records.DECISION, "ok")
        (record,) = Journal(store).refresh().records.values()
    is_whole = record["value"] == text
    assert is_whole and len(text) > cloud_rules.VALUE_BYTES and door.faults == []


def test_a_local_run_and_its_audit_send_no_null(project, door, client):
    project.write("name: main\nsteps: [{id: a, run: 'true'}]")
    project.sq("run", "main.yaml", env=door.env(), fresh=True)
    assert runs_under(client, "audit-none", 1) == []
    assert door.faults == []
    assert {"/flow_runs/", "/artifacts/filter"} <= {each.path for each in door.requests}


def test_costs_says_how_far_back_it_sees(door, client):
    def note(days):
        since = days and datetime.now(UTC) - timedelta(days=days)
        return deleted_runs_note(Account(client), since)

    horizon = f"{datetime.now(UTC) - timedelta(days=7):%Y-%m-%d}"
    assert f"for 7 days, so runs that ended before {horizon} are missing" in note(30)
    assert note(None) == note(30) and note(7) is None
    door.shows_limits = False
    assert "7 to 30 days" in note(30) and note(7) is None
    open_server = SimpleNamespace(api_url="http://127.0.0.1:4200/api/")
    assert deleted_runs_note(Account(open_server), None) is None


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("--cloud", "prefect cloud login"),
        ("--notify team", "goes with --cloud"),
        ("--cloud main.yaml", "takes no pipeline"),
    ],
)
def test_doctor_refuses_what_it_cannot_try(here, words, cause):
    assert cause in here.sq("doctor", *words.split(), code=1).stderr
