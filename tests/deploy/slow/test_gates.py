"""Gates of deployed runs, under what Prefect's UI and API let people do to them."""

import json
import textwrap

import pytest

from squadron_gen.runtime.journal.journal import Journal
from tests.support.doubles import Inbox
from tests.support.hosts import BIN, gate_field, until

pytestmark = pytest.mark.slow

TWO_GATES = """
steps:
  - {id: before, run: 'echo before >> "$STEPS"'}
  - id: first
    gate:
      prompt: First?
      input: [{name: size, type: number}]
  - id: flaky
    run: echo flaky >> "$STEPS"; test -e mended
  - {id: second, gate: {prompt: Second?, onReject: continue}}
  - id: report
    transform: {size: $first.json.input.size, second: $second.approved}
"""


def test_forms_forcing_and_retrying(site, prefect):
    site.pipeline(TWO_GATES)
    site.worker()
    site.deploy()
    run = prefect.start_run(site.name)
    first = gate_field(prefect, run)

    prefect.set_state(run, "SCHEDULED", force=True)
    assert gate_field(prefect, run) == first
    assert site.steps() == ["before"]

    assert prefect.send_form(run, decision="approve", **first) == "ACCEPT"
    assert '"size" is required' in prefect.form(run)[1]
    answer = {"decision": "approve", "size": 3, "approver": "someone"}
    assert prefect.send_form(run, **answer, **first) == "ACCEPT"
    prefect.await_state(run, "Failed")

    (site / "mended").touch()
    prefect.set_state(run, "SCHEDULED")
    assert "Second?" in prefect.form(run)[1]
    assert prefect.send_form(run, decision="approve", **first) == "REJECT"
    assert prefect.send_form(run, decision="approve") == "REJECT"

    done = site.resume(run, "--approve", "no")
    assert done.json["output"] == {"size": 3, "second": False}
    assert site.steps() == ["before", "flaky", "flaky"]
    assert "by someone (name not verified)" in site.sq("runs", "show", run).stdout


def test_a_deadline_rejects_and_the_run_goes_on_unattended(site, prefect):
    site.pipeline("""
        steps:
          - {id: soon, gate: {prompt: Quick?, onReject: continue}, timeout: 25}
          - {id: after, run: 'echo ${soon.json.reason} >> "$STEPS"'}
          - {id: later, gate: Slow?, timeout: 86400}
        """)
    site.worker()
    site.deploy()
    run = prefect.start_run(site.name)
    until(site.steps, "the step after the gate")
    assert site.steps() == ["timeout"]
    assert "Slow?" in prefect.form(run)[1]

    def states():
        return sorted(each["state_name"] for each in prefect.runs(site.name))

    assert states() == ["Rang", "Scheduled", "Suspended"]
    site.resume(run, "--approve", "yes")
    assert states() == ["Completed", "Rang", "Unneeded"]


def test_forged_replayed_and_self_signed_approvals_leave_the_gate_waiting(
    site, prefect, keys
):
    site.write((keys / "signers").read_text(), "signers")
    site.pipeline("""
        signers: signers
        steps:
          - id: approve
            gate:
              prompt: Ship?
              requiredApprovers: [author, alias, reviewer]
              allowSelfApproval: false
          - {id: ship, when: $approve.approved, run: 'echo shipped >> "$STEPS"'}
        """)
    site.worker()
    site.deploy()

    def signed(name, key=None):
        return "--as", name, "--key", keys / (key or name)

    start = "run", "main.yaml", "--deployment"
    assert "proof of who started" in site.sq(*start, code=1).stderr
    runs = [site.start(*start, *signed("author")) for _ in range(2)]
    other, run = (each.wait().json["runId"] for each in runs)

    for who, why in [
        (("--as", "reviewer"), "needs a signed approval"),
        (signed("reviewer", "stranger"), 'not from a key of "reviewer"'),
        (signed("author"), "started this run"),
        (signed("alias", "author"), "started this run"),
    ]:
        assert why in site.resume(run, "--approve", "yes", *who, code=1).stderr
    assert (
        prefect.send_form(run, decision="approve", **gate_field(prefect, run))
        == "REJECT"
    )

    site.resume(other, "--approve", "yes", *signed("reviewer"))
    key = Journal().key("decision", "approve")
    genuine = json.loads(prefect.inputs(other)[key])
    # Straight into the journal, as any holder of an API key could.
    for free_key, record, why in [
        (key, genuine, "made for another answer"),
        (f"{key}-r2", genuine | {"signature": None}, "needs a signed approval"),
    ]:
        body = {"key": free_key, "value": json.dumps(record)}
        prefect.http.post(f"/flow_runs/{run}/input", json=body).raise_for_status()
        prefect.set_state(run, "SCHEDULED")
        assert why in prefect.form(run)[1]
    assert site.steps() == ["shipped"]

    site.resume(run, "--approve", "yes", *signed("reviewer"))
    assert site.steps() == ["shipped", "shipped"]
    assert "by reviewer (signed)" in site.sq("runs", "show", run).stdout


def test_serve_needs_no_pool_and_tells_a_webhook(site, prefect):
    site.write("name: child\nsteps: [{id: inner, run: ls}]", "child.yaml")
    site.write(f"name: {site.name}" + textwrap.dedent("""
        args: {file: child.yaml}
        deploy:
          schedules: [{cron: "0 3 1 1 *", timezone: Europe/Paris}, {interval: 31536000}]
          triggers: [{expect: [nothing.happens]}]
        steps:
          - {id: make, run: touch made}
          - {id: approve, gate: 'Say "yes"?'}
          - {id: child, pipeline: {file: "${args.file}"}}
        """))
    with Inbox() as inbox:
        prefect.block("webhook", site.name, url=inbox.url)
        argv = [BIN / "squadron", "serve", "main.yaml", f"--notify=webhook/{site.name}"]
        served = site.service(argv, {"PREFECT_RUNNER_POLL_FREQUENCY": "2"}, site.folder)
        until(lambda: "Serving" in served.log.read_text(), "serve")
        waiting = site.sq("run", "main.yaml", "--deployment", code=2)
        told = json.loads(until(lambda: inbox.bodies, "the webhook")[0])
    assert told["prompt"] == 'Say "yes"?'
    assert told["url"] == f"{prefect.url}/runs/flow-run/{waiting.json['runId']}"
    done = site.resume("--token", told["shortId"], "--approve", "yes")
    assert done.json["output"].split() == ["child.yaml", "made", "main.yaml"]
    assert len(prefect.deployment(site.name)["schedules"]) == 2
