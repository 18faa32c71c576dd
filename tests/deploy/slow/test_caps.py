"""Caps and alerts, with real schedules, workers and automations."""

import json
import shlex
import uuid
from collections import Counter
from datetime import UTC, datetime, timedelta

import pytest
from prefect.client.orchestration import SyncPrefectClient

from squadron_gen.deploy import automations
from squadron_gen.runtime.hosting.worker.spending import SpendingCounter
from tests.support.doubles import Inbox
from tests.support.hosts import until
from tests.support.model_server import ModelServer, Say, call

pytestmark = pytest.mark.slow

# At $3 for a million tokens in.
DOLLARS_A_CALL = 0.3
REPLY = Say("Done.", input_tokens=100_000, output_tokens=0)
AGENT = """
agent: anthropic
steps:
  - {id: think, spawn: {model: claude-sonnet-4-6, task: Think}}
"""


@pytest.fixture
def hooks(site, prefect):
    """Two webhooks: the blocks NAME-leads and NAME-oncall."""
    with Inbox() as leads, Inbox() as oncall:
        for name, inbox in ("leads", leads), ("oncall", oncall):
            prefect.block(
                "webhook", f"{site.name}-{name}", url=inbox.url, method="POST"
            )
        yield leads, oncall


def notify(site, more=""):
    block = f"webhook/{site.name}"
    return f"notify: {{gates: {block}-leads, failures: {block}-oncall, {more}}}"


def alert(inbox, number):
    return json.loads(until(lambda: inbox.bodies[number:], "the alert", 180)[0])


def runs_of(site):
    every = site.prefect.runs(site.name)
    return [run for run in every if not run["name"].startswith("deadline-of-")]


def states(site):
    return Counter(run["state_name"] for run in runs_of(site))


def as_printed(site, command, **options):
    program, *words = shlex.split(command)
    assert program == "squadron"
    return site.sq(*words, **options)


def test_twenty_scheduled_runs_on_two_workers_keep_to_the_cost_of_three(
    site, prefect, hooks
):
    leads, oncall = hooks
    first = datetime.now(UTC) + timedelta(seconds=60)
    rule = f"DTSTART:{first:%Y%m%dT%H%M%SZ}\\nRRULE:FREQ=SECONDLY;COUNT=20"
    site.pipeline(f"""
deploy:
  schedules: [{{rrule: "{rule}"}}]
  budget: {{usd: 0.9, per: month}}
  {notify(site, "late: none")}
{AGENT}""")
    assert "$0.9 a month and 25 waiting runs (the default)" in site.deploy().stderr
    deployment = prefect.deployment(site.name)["id"]
    # Prefect's scheduler would come round to it only within the next minute.
    prefect.http.post(f"/deployments/{deployment}/schedule", json={"min_runs": 20})
    with ModelServer(respond=lambda seen: REPLY) as model:
        workers = [site.worker("--limit=1", env=model.env()) for _ in range(2)]

        def are_at_rest():
            now = states(site)
            return now["Completed"] + now["Suspended"] == 20

        until(are_at_rest, "all twenty runs", 1500)
    # Each worker's run may begin its one call while the other's is under way.
    calls = len(model.requests)
    assert calls in (3, 4) and states(site) == {
        "Completed": calls,
        "Suspended": 20 - calls,
    }
    assert all("Beginning flow run" in each.log.read_text() for each in workers)
    told = alert(leads, 0)
    assert (len(leads.bodies), oncall.bodies) == (1, [])
    assert "budget of $0.9 a month is spent" in told["message"]
    spent = as_printed(site, told["command"] + " --json").json["costUsd"]
    assert spent == pytest.approx(calls * DOLLARS_A_CALL)

    for run in runs_of(site):
        if run["state_name"] == "Completed":
            prefect.http.delete(f"/flow_runs/{run['id']}")
    with SyncPrefectClient(f"{prefect.url}/api") as client:
        totals = SpendingCounter(client, uuid.UUID(deployment), site.name).add(0)
    assert totals.usd("month") == pytest.approx(spent)


def test_an_agent_stops_at_the_budget_and_goes_on_when_a_deploy_raises_it(
    site, prefect, door, hooks
):
    def deploy(usd):
        limits = f"budget: {{usd: {usd}, per: month}}, maxWaiting: 1"
        site.pipeline(f"deploy: {{{limits}, {notify(site)}}}{AGENT}")
        site.push()
        return site.deploy()

    leads, _ = hooks
    site.worker_reach = door.env(door.WORKER)
    writes = Say(
        calls=call("write", path="a.txt", content="a").calls, input_tokens=100_000
    )
    deploy(0.2)
    with ModelServer(writes, REPLY) as model:
        site.worker(env=model.env())
        followed = site.sq("run", "main.yaml", "--deployment", code=2)
        held = followed.json
        for said in followed.stderr, prefect.state(held["runId"])["message"]:
            assert "budget is spent" in said
        assert (
            held["wakesAt"].endswith("-01T00:00:00+00:00") and len(model.requests) == 1
        )
        told = alert(leads, 0)
        assert told["changes"] == "1 file changed since the run began: a.txt"
        assert told["costUsd"] == held["usage"]["costUsd"]

        skipped = site.sq("run", "main.yaml", "--deployment", code=1).json
        assert "another run waits" in skipped["error"] and not skipped["steps"]
        (listed,) = as_printed(site, alert(leads, 1)["command"] + " --json").json
        assert listed["runId"] == held["runId"]

        assert "and now go on: 1" in deploy(5).stdout
        prefect.reach_state(held["runId"], "Completed")
    # It has gone on in the same conversation.
    assert [len(seen.messages) for seen in model.requests] == [1, 3]
    assert len(leads.bodies) == 2 and door.faults == []


def test_a_night_with_no_worker_a_lost_wake_up_and_a_failure(
    site, prefect, hooks, monkeypatch
):
    leads, oncall = hooks
    steps = """
steps:
  - {id: edit, run: echo a > a.txt}
  - {id: ask, gate: {prompt: Go?, remind: 40s}}
  - {id: ship, run: exit 3}
"""
    site.pipeline(
        f"deploy: {{environments: {{live: {{{notify(site, 'late: 10s')}}}}}}}{steps}"
    )
    site.push()
    site.deploy("--env=live")
    deployment = prefect.deployment(site.name, "live")["id"]
    run = prefect.post(f"/deployments/{deployment}/create_flow_run")["id"]
    late = alert(oncall, 0)
    assert (late["status"], late["environment"], late["runId"]) == ("late", "live", run)
    assert shlex.split(late["command"])[-2:] == ["--pool", site.name]

    worker = site.worker()
    asked = alert(leads, 0)
    assert (asked["environment"], asked["costUsd"]) == ("live", 0)
    prefect.form(run)
    worker.kill()
    # The same automation as a deploy makes, with less patience.
    monkeypatch.setattr(automations, "_WAKE_UP_TIME", timedelta(seconds=10))
    impatient = automations.Rule(automations.REWAKE).automation([])
    impatient.name = site.name
    made = prefect.post("/automations/", **impatient.model_dump(mode="json"))["id"]
    try:
        (wakeup,) = (r["id"] for r in prefect.runs(site.name) if r["id"] != run)
        # All that a worker has done, if it dies as it takes a run.
        prefect.set_state(wakeup, "PENDING")
        prefect.reach_state(wakeup, "AwaitingRetry", 120)
    finally:
        prefect.http.delete(f"/automations/{made}")
    site.worker()
    again = alert(leads, 1)
    assert again["reminder"] >= 1 and again["command"] == asked["command"]

    as_printed(site, again["command"], code=1)

    def failures():
        every = map(json.loads, oncall.bodies)
        return [each for each in every if each["status"] == "failed"]

    (failed,) = until(failures, "the alert")
    assert (failed["environment"], failed["step"]) == ("live", "ship")
    assert failed["changes"] == "1 file changed since the run began: a.txt"

    site.pipeline(f"deploy: {{environments: {{live: {{}}}}}}{steps}")
    site.push()
    assert "alert   nobody" in site.deploy("--env=live").stderr
    every = prefect.post("/automations/filter")
    assert [a["name"] for a in every if deployment in str(a)] == [automations.LOST]
