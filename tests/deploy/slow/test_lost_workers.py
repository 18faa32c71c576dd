"""A worker is stopped or killed in the middle of a run, and people are told."""

import json
import shutil
import signal
import threading
import time

import psutil
import pytest

from tests.support.doubles import Inbox
from tests.support.hosts import until
from tests.support.model_server import ModelServer, call

pytestmark = pytest.mark.slow

AGENTS = """
agent: anthropic
steps:
  - {id: first, spawn: {model: sonnet, task: Write one}}
  - {id: second, spawn: {model: sonnet, task: Write two}}
  - {id: both, run: cat one two}
"""


class Writer:
    """Writes the file that it is asked for, and hangs at the first request for `two`."""

    def __init__(self):
        self.asked, self.is_hanging, self.release = [], False, threading.Event()

    def __call__(self, seen):
        name = seen.prompt.split()[-1] if len(seen.messages) == 1 else None
        self.asked += [name] if name else []
        if name == "two" and not self.is_hanging:
            self.is_hanging = True
            self.release.wait(400)
        return call("write", path=name, content=name) if name else "Done."


def stop(worker, how):
    family = worker.process.children(recursive=True)
    (flow,) = worker.process.children()
    if how == "SIGTERM":
        worker.process.terminate()
    elif how == "SIGTERM to all":
        for process in (*family, worker.process):
            process.send_signal(signal.SIGTERM)
    elif how == "kill -9":
        worker.process.kill(), flow.kill()
    else:
        worker.kill()
    worker.process.wait(60)
    psutil.wait_procs(family, 20)
    shutil.rmtree(worker.folder)


@pytest.mark.parametrize(
    ("how", "deploy", "state"),
    [
        ("SIGTERM", "concurrency: 1", "HandedBack"),
        ("SIGTERM to all", "", "HandedBack"),
        ("kill -9", "concurrency: 1", "Crashed"),
        ("the machine is lost", "resumeOnCrash: 1", "AwaitingRetry"),
    ],
)
def test_another_worker_finishes_the_run(site, prefect, how, deploy, state):
    site.pipeline(f"deploy: {{{deploy}}}" + AGENTS)
    site.push()
    with ModelServer(respond=(writer := Writer())) as model, Inbox() as inbox:
        prefect.block("webhook", site.name, url=inbox.url, method="POST")
        site.deploy("--notify", f"webhook/{site.name}")
        worker = site.worker(env=model.env())
        run = prefect.start_run(site.name)
        until(lambda: writer.is_hanging, "the second step")
        time.sleep(3)
        stop(worker, how)
        writer.release.set()
        prefect.reach_state(run, state, 150)
        site.worker(env=model.env())
        if state != "Crashed":
            prefect.reach_state(run, "Completed")
        done = site.resume(run).json

    assert done["output"] == "onetwo" and writer.asked == ["one", "two", "two"]
    assert site.saved_refs() == ""
    costs = site.sq("costs", "--pipeline", site.name, "--json").json
    assert costs["costUsd"] == done["usage"]["costUsd"] > 0
    told = [json.loads(body) for body in inbox.bodies]
    assert len(told) == (state != "HandedBack")
    for alert in told:
        assert (alert["status"], alert["step"]) == ("crashed", "second")
        assert "worker" in alert["error"] and 0 < alert["costUsd"] < costs["costUsd"]
        assert alert["command"] == f"squadron resume {run}" and run in alert["url"]


def test_a_run_that_keeps_crashing_is_resumed_only_so_often(site, prefect):
    site.pipeline("""
deploy: {resumeOnCrash: 1}
rerun: always
steps:
  - {id: die, run: 'echo die >> "$STEPS"; sleep 600'}
""")
    site.deploy()
    run = prefect.start_run(site.name)
    for count in 1, 2:
        worker = site.worker()
        until(lambda n=count: len(site.steps()) == n, "the step")
        stop(worker, "kill -9")
    until(lambda: prefect.state(run)["name"] != "Running", "the second crash")
    time.sleep(15)
    states = [
        each["name"] for each in prefect.get(f"/flow_run_states/?flow_run_id={run}")
    ]
    ends = [
        name for name in states if name in ("Crashed", "AwaitingRetry", "HandedBack")
    ]
    assert ends == ["Crashed", "AwaitingRetry", "Crashed"], states


def test_a_command_that_was_cut_off_asks_and_a_no_is_an_alert(site, prefect):
    site.pipeline("""
steps:
  - {id: pay, run: 'echo paid >> "$STEPS"; sleep 600'}
  - {id: note, run: echo noted > note.txt}
""")
    site.push()
    with Inbox() as inbox:
        prefect.block("webhook", site.name, url=inbox.url, method="POST")
        site.deploy("--notify", f"webhook/{site.name}")
        worker = site.worker()
        run = prefect.start_run(site.name)
        until(site.steps, "the step")
        stop(worker, "SIGTERM")
        site.worker()
        assert "was cut off" in prefect.form(run)[1]
        done = site.resume(run, "--approve", "no", code=3).json
        until(lambda: inbox.bodies[1:], "the alert")
    assert site.steps() == ["paid"]
    assert "Open problem" in prefect.await_state(run, "Completed")["message"]
    assert done["problems"][0]["message"] in json.loads(inbox.bodies[1])["message"]
    assert site.saved_refs() == done["savedWork"]


def test_one_message_for_a_failure_and_one_for_a_gate_however_long_it_waits(
    site, prefect
):
    site.pipeline("""
agent: anthropic
steps:
  - {id: think, spawn: {model: sonnet, task: Think}}
  - {id: ask, gate: {prompt: Go?, onReject: fail}}
  - {id: all, loop: {over: 1, steps: [{id: ship, run: "echo '```@here' >&2; exit 3"}]}}
""")
    with ModelServer("Done.") as model, Inbox() as slack:
        prefect.block("slack-webhook", site.name, url=f"json://{slack.address}")
        for _ in range(2):
            site.deploy("--notify", site.name)
        site.worker(env=model.env())
        run = site.sq("run", "main.yaml", "--deployment", code=2).json["runId"]
        # Longer than three heartbeats.
        time.sleep(110)
        assert prefect.state(run)["name"] == "Suspended"
        failed = site.resume(run, "--approve", "yes", code=1).json
        until(lambda: slack.bodies[1:], "the alert")
        time.sleep(10)
    gate, failure = (json.loads(body) for body in slack.bodies)
    assert "Go?" in gate["message"] and failure["title"] == f"{site.name} has failed"
    assert failure["message"].split("\n") == [
        "```",
        "At all/0/ship: Command failed (exit 3): '''@here",
        "```",
        f"It has cost ${failed['usage']['costUsd']:.4f} so far. See {prefect.url}/runs/flow-run/{run}",
        f"Continue it with: squadron resume {run}",
    ]
