"""A deployment's `budget` and `maxWaiting`, from the file to the count in Prefect."""

import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from types import SimpleNamespace

import pytest
from prefect.client.orchestration import SyncPrefectClient
from prefect.exceptions import Abort

from squadron_gen.agents.protocol import Usage
from squadron_gen.common.caps import DEFAULT_CAPS, Caps, caps_in, span_of
from squadron_gen.deploy.caps import describe_caps, wake_if_affordable
from squadron_gen.deploy.entries import describe
from squadron_gen.deploy.inventory import DeploymentInfo
from squadron_gen.forge.values import Trigger, User
from squadron_gen.project.programs import Invalid, Program
from squadron_gen.runtime.hosting.worker import caps as worker_caps
from squadron_gen.runtime.hosting.worker import spending
from squadron_gen.runtime.hosting.worker.caps import (
    WAITS_FOR_BUDGET,
    CapWatch,
    skip_if_many_wait,
)
from squadron_gen.runtime.hosting.worker.spending import SpendingCounter
from squadron_gen.runtime.hosting.worker.triggered import STARTED_BY_FORGE, Cause
from squadron_gen.runtime.journal.journal import Journal
from squadron_gen.runtime.journal.launch import Launch
from squadron_gen.runtime.session.changes import Changes
from squadron_gen.runtime.task.context import RunChannel
from tests.support.diffs import risks_of
from tests.support.hosts import until

NIGHTLY = "schedules: [{cron: 0 3 * * *}]"
STEP = "{id: s, run: 'true'}"


@pytest.fixture
def compiled(tmp_path):
    def program(deploy, more=""):
        text = f"name: main\n{more}\ndeploy: {{{deploy}}}\nsteps: [{STEP}]"
        (tmp_path / "main.yaml").write_text(text)
        return Program(tmp_path / "main.yaml")

    return program


def at(text):
    return datetime.fromisoformat(text).replace(tzinfo=UTC).timestamp()


@pytest.mark.parametrize(
    ("deploy", "caps"),
    [
        ("", None),
        (NIGHTLY, DEFAULT_CAPS),
        ("triggers: [{expect: [x.y]}]", DEFAULT_CAPS),
        ("budget: {usd: 0.5, per: week}", Caps(usd=0.5, per="week")),
        ("maxWaiting: 3", Caps(max_waiting=3)),
        (f"{NIGHTLY}, budget: none", Caps(max_waiting=25)),
        (f"{NIGHTLY}, maxWaiting: none", Caps(usd=250)),
    ],
)
def test_the_deployment_has_its_caps_in_a_tag(compiled, deploy, caps):
    assert caps_in(describe(compiled(deploy)).get("tags", ())) == caps


def test_the_default_has_room_for_runs_with_a_large_budget(compiled):
    program = compiled(NIGHTLY, "budget: {usd: 400}")
    assert caps_in(describe(program)["tags"]).usd == 4000


def test_each_environment_has_its_own_in_the_module(compiled):
    others = "environments: {live: {budget: {usd: 900, per: month}}}"
    program = compiled(f"budget: {{usd: 5, per: day}}, maxWaiting: 2, {others}")
    hosting = program.namespace["HOSTING"]
    assert hosting.caps == Caps(usd=5, max_waiting=2)
    assert hosting.environments["live"].caps == Caps(
        usd=900, per="month", max_waiting=2
    )


@pytest.mark.parametrize(
    ("deploy", "message"),
    [
        ("budget: {usd: 5}", '"per"'),
        ("budget: {usd: 5, per: days}", 'did you mean "day"'),
        ("budget: {usd: 0, per: day}", "must be 0.0001 or more"),
        ("budget: 50", "{usd: 50, per: day}"),
        ("budget: off", "or none"),
        ("maxWaiting: 0", "must be 1 or more"),
        ("maxWaiting: '3'", "number"),
    ],
)
def test_mistakes(compiled, deploy, message):
    with pytest.raises(Invalid) as raised:
        compiled(deploy)
    assert message in str(raised.value)


def test_the_plan_shows_defaults_and_changes(compiled):
    usual = compiled(NIGHTLY)
    assert list(describe_caps(usual, None)) == [
        "cap     main: $250 a day (the default) and 25 waiting runs (the default)"
    ]
    before = DeploymentInfo(describe(usual))
    assert list(describe_caps(compiled("budget: {usd: 1500, per: week}"), before)) == [
        (
            "cap     main: $1,500 a week (it was $250 a day) and"
            " any number of waiting runs (it was 25 waiting runs)"
        )
    ]
    assert not list(describe_caps(compiled(""), None))


@pytest.mark.parametrize(
    ("old", "new", "risk"),
    [
        ("budget: {usd: 5, per: week}", "budget: {usd: 5, per: day}", "to $5 a day"),
        ("budget: {usd: 5, per: day}", "budget: {usd: 5, per: week}", None),
        (NIGHTLY, f"{NIGHTLY}, budget: none", "from $250 a day to no limit"),
        ("maxWaiting: 2", "maxWaiting: 3", "from 2 to 3"),
        (
            "notify: {gates: leads}",
            "notify: {failures: leads}",
            "from `leads` to `none`",
        ),
    ],
)
def test_diff_tells_of_a_looser_cap_or_a_lost_alert(here, old, new, risk):
    found = risks_of(here, *([f"deploy: {{{each}}}", STEP] for each in (old, new)))
    assert [risk in each for each in found] == ([True] if risk else [])


@pytest.mark.parametrize(
    ("period", "start", "end"),
    [
        ("day", "2026-12-31", "2027-01-01"),
        ("week", "2026-12-28", "2027-01-04"),
        ("month", "2026-12-01", "2027-01-01"),
    ],
)
def test_periods(period, start, end):
    span = span_of(period, at("2026-12-31T23:59:59"))
    assert [each.timestamp() for each in span] == [at(start), at(end)]


@pytest.fixture
def client(door):
    """With a worker's key."""
    url = door.env()["PREFECT_API_URL"]
    with SyncPrefectClient(url, api_key=door.WORKER) as client:
        yield client
    assert door.faults == []


def test_racing_writers_lose_nothing_and_one_sends_the_alert(client, monkeypatch):
    monkeypatch.setattr(spending, "_BLOCK_SIZE", 4)
    deployment = uuid.uuid4()

    def spend(_):
        counter = SpendingCounter(client, deployment, "main")
        for _ in range(3):
            counter.add(0.1)
        return counter.claim_alert("spent", "today")

    with ThreadPoolExecutor(3) as pool:
        assert sorted(pool.map(spend, range(3))) == [False, False, True]
    assert SpendingCounter(client, deployment, "main").add(0).usd("month") == 0.9


def test_a_check_reads_only_the_last_records(client, door, monkeypatch):
    monkeypatch.setattr(spending, "_BLOCK_SIZE", 2)
    deployment, requests = uuid.uuid4(), []
    writer = SpendingCounter(client, deployment, "main")
    for _ in range(2):
        for _ in range(6):
            writer.add(1)
        door.requests.clear()
        total = SpendingCounter(client, deployment, "main").add(0).usd("month")
        requests.append(len(door.requests))
    assert total == 12 and requests == [3, 3]


def test_a_week_goes_on_into_the_next_month(prefect, client, name):
    now = [at("2026-12-30")]
    counter = SpendingCounter(client, uuid.uuid4(), name, lambda: now[0])
    counter.add(1)
    assert counter.claim_alert("spent", "this week")
    now[0] = at("2027-01-01")
    totals = counter.add(2)
    assert [totals.usd(each, now[0]) for each in ("day", "week", "month")] == [2, 3, 2]
    assert not counter.claim_alert("spent", "this week")
    assert totals.usd("week", at("2027-01-04")) == 0
    # Prefect Cloud deletes only the one that has ended.
    counts = prefect.post("/flow_runs/filter", flow_runs={"name": {"like_": name}})
    assert {run["name"][-7:]: run["state_type"] for run in counts} == {
        "2026-12": "COMPLETED",
        "2027-01": "PAUSED",
    }


class Deployed:
    """A deployment with no worker, whose runs the test moves by hand."""

    def __init__(self, prefect, client, name):
        self.prefect, self.client = prefect, client
        flow = prefect.post("/flows/", name=name)["id"]
        self.id = uuid.UUID(
            prefect.post("/deployments/", name=name, flow_id=flow)["id"]
        )

    def set_caps(self, **limits):
        tags = {"tags": [Caps(**limits).tag]}
        assert self.prefect.http.patch(f"/deployments/{self.id}", json=tags).is_success

    def run(self, **fields):
        made = self.prefect.post(f"/deployments/{self.id}/create_flow_run", **fields)
        return self.client.read_flow_run(made["id"])

    def a_pass(self, journal=None, spent=0):
        session = SimpleNamespace(
            journal=journal or launched(), link=RunChannel(), changes=Changes()
        )
        session.warnings = []
        session.warn_once = session.warnings.append
        session.link.ledger.settle("earlier", Usage(cost_usd=spent))
        deployment = self.client.read_deployment(self.id)
        return CapWatch(self.client, self.run(), deployment, None, session), session


def launched():
    Launch("main").record(journal := Journal())
    return journal


def events_sent(door):
    return [each.body for each in door.requests if each.path == "/events"]


@pytest.fixture
def deployed(prefect, client, name):
    return Deployed(prefect, client, name)


def test_an_agent_at_work_is_stopped_by_what_another_run_spends(
    deployed, door, monkeypatch
):
    monkeypatch.setattr(worker_caps, "CHECK_SECONDS", 0.2)
    deployed.set_caps(usd=1, per="month")
    (first, one), (second, other) = deployed.a_pass(), deployed.a_pass()
    try:
        assert not first.check() and not second.check()
        one.link.ledger.update("agent", Usage(cost_usd=0.75))
        until(lambda: other.link.ledger.allowance(()).usd == 0.25, "the count", 30)
        other.link.ledger.update("agent", Usage(cost_usd=0.25))
        until(lambda: one.link.ledger.allowance(()).spent, "the count", 30)
        assert "$1 a month is spent: $1.0000" in first.check().why
        assert (
            second.check().until
            == span_of("month", datetime.now(UTC).timestamp()).end.timestamp()
        )
        (alert,) = events_sent(door)
        assert b"squadron.budget.spent" in alert and not first.has_been_changed()
        deployed.set_caps(usd=2, per="month")
        assert first.has_been_changed()
        until(lambda: not first.check(), "the higher budget", 30)
    finally:
        first.close(), second.close()


def test_what_a_killed_pass_left_out_is_counted_once(deployed, client):
    deployed.set_caps(usd=10, per="month")
    killed, session = deployed.a_pass()
    killed.check()
    session.link.ledger.settle("agent", Usage(cost_usd=1))
    killed.close()
    for _ in range(2):
        deployed.a_pass(session.journal, spent=1.5)[0].close()
    assert SpendingCounter(client, deployed.id, "main").add(0).usd("month") == 1.5


def test_only_runs_that_wait_for_a_person_or_the_budget_fill_the_places(
    deployed, prefect, client, door
):
    def start():
        run, deployment = deployed.run(), client.read_deployment(deployed.id)
        try:
            skip_if_many_wait(client, run, launched(), deployment, None)
        except Abort:
            return prefect.state(run.id)["name"]

    deployed.set_caps(max_waiting=2)
    at_gate = {"state_details": {"run_input_keyset": {"schema": "gate"}}}
    deployed.run(state={"type": "PAUSED", **at_gate})
    deployed.run(state={"type": "PAUSED", "message": "In a wait step"})
    assert start() is None
    deployed.run(state={"type": "PAUSED"}, tags=[WAITS_FOR_BUDGET])
    assert [start(), start()] == ["Skipped", "Skipped"]
    (alert,) = events_sent(door)
    assert b"2 other runs wait" in alert


def test_a_request_from_the_forge_is_put_off_until_there_is_room(deployed, client):
    deployed.set_caps(max_waiting=1)
    waiting = deployed.run(state={"type": "PAUSED"}, tags=[WAITS_FOR_BUDGET])
    cause = Cause("key", Trigger("issue.labeled", 1, time.time(), User(1, "a"), ""))
    run = deployed.run(
        state={"type": "RUNNING"},
        labels=cause.labels,
        idempotency_key=f"{STARTED_BY_FORGE}{deployed.id}",
    )
    deployment, journal = client.read_deployment(deployed.id), launched()
    with pytest.raises(Abort, match="put off"):
        skip_if_many_wait(client, run, journal, deployment, None)
    run = client.read_flow_run(run.id)
    assert run.state_name == "Scheduled"
    due = run.next_scheduled_start_time.timestamp()
    assert due == pytest.approx(time.time() + 300, abs=120)
    deployed.prefect.set_state(waiting.id, "CANCELLED")
    assert skip_if_many_wait(client, run, journal, deployment, None) is None


def test_a_model_with_no_price_counts_too(deployed):
    deployed.set_caps(usd=1, per="month")
    watch, session = deployed.a_pass()
    try:
        assert not watch.check()
        session.link.ledger.update("agent", Usage(800_000, unpriced=("new",)))
        assert session.link.ledger.allowance(()).spent
        assert "$1.0000 so far (a model with no price" in watch.check().why
    finally:
        watch.close()
    assert "new: towards the deployment's budget" in session.warnings[0]


def test_a_held_run_goes_on_when_the_period_ends(deployed, monkeypatch):
    deployed.set_caps(usd=1, per="day")
    watch, session = deployed.a_pass()
    now, ahead = time.time, 0
    monkeypatch.setattr(time, "time", lambda: now() + ahead)
    watch._counter._clock = time.time
    try:
        session.link.ledger.settle("agent", Usage(cost_usd=1.5))
        ahead = watch.check().until - now() + 1
        assert not watch.check() and session.link.ledger.allowance(()).usd == 1
    finally:
        watch.close()
    # As after a suspension.
    later, session = deployed.a_pass(session.journal, spent=1.5)
    later._counter._clock = time.time
    try:
        assert not later.check() and session.link.ledger.allowance(()).usd == 1
    finally:
        later.close()


def test_a_deploy_wakes_runs_only_if_there_is_money_left(deployed, client, compiled):
    held = deployed.run(state={"type": "PAUSED"}, tags=[WAITS_FOR_BUDGET])
    deployed.run(state={"type": "PAUSED"})
    SpendingCounter(client, deployed.id, "main").add(5)
    woken = [
        wake_if_affordable(
            client, deployed.id, compiled(f"budget: {{usd: {usd}, per: month}}")
        )
        for usd in (5, 6)
    ]
    assert woken == [0, 1] and client.read_flow_run(held.id).state_name == "Resuming"
