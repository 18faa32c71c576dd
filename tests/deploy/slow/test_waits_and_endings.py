"""Waits, cancellations and flagged items, on real workers."""

import pytest

from tests.support.hosts import until

pytestmark = pytest.mark.slow

FINALLY = """
finally:
  - id: tidy
    run: echo "${run.status}-$(cat made)" >> "$STEPS"
"""
START = """
steps:
  - id: start
    run: echo start >> "$STEPS"; echo kept > made
"""


def deployed(site, steps):
    site.pipeline(START + steps + FINALLY)
    site.push({".squadron.toml": '[wait]\nsuspend_after = "5s"\n'})
    worker = site.worker()
    site.deploy()
    return worker


def test_a_wait_frees_its_worker_and_ends_by_itself_on_another(site, prefect):
    first = deployed(
        site,
        """
  - {id: short, wait: 1s}
  - {id: long, wait: 45s}
  - id: poll
    wait:
      until: echo poll >> "$STEPS"; test $(grep -c poll "$STEPS") = 2
      every: 6s
""",
    )
    waiting = site.sq("run", "main.yaml", "--deployment", code=2)
    run = waiting.json["runId"]
    assert waiting.json["wakesAt"] and "goes on by itself" in waiting.stderr
    assert prefect.state(run)["name"] == "Suspended"
    assert waiting.json["steps"]["short"]["status"] == "completed"
    first.destroy()
    site.worker()
    prefect.reach_state(run, "Completed")
    assert site.steps() == ["start", "poll", "poll", "completed-kept"]
    assert site.saved_refs() == ""


def test_a_paused_run_is_cleaned_up_on_a_worker(site, prefect):
    first = deployed(site, "  - {id: ask, gate: {prompt: Go?, onReject: fail}}")
    run = site.sq("run", "main.yaml", "--deployment", code=2).json["runId"]
    first.destroy()
    assert "A worker will run" in site.sq("runs", "cancel", run).stderr
    assert "cancelled" in site.resume(run, "--approve", "yes", code=1).stderr
    site.worker()
    prefect.reach_state(run, "Cancelled")
    assert site.steps() == ["start", "cancelled-kept"] and site.saved_refs() == ""


@pytest.mark.parametrize("how", ["command", "Prefect"])
def test_a_running_one_is_cleaned_up_too(site, prefect, how):
    deployed(site, """  - {id: work, run: 'echo work >> "$STEPS"; sleep 250'}""")
    run = prefect.start_run(site.name)
    until(lambda: "work" in site.steps(), "the step")
    if how == "command":
        site.sq("runs", "cancel", run)
    else:
        prefect.set_state(run, "CANCELLING")
    until(lambda: site.steps()[2:], "finally", 150)
    prefect.reach_state(run, "Cancelled")
    assert site.steps() == ["start", "work", "cancelled-kept"]


def test_until_then_flagged_then_a_comment_from_the_form(site, prefect):
    deployed(
        site,
        """
  - each:
      source: [a, b]
      as: it
      max_flagged: 2
      steps:
        - id: try
          run: echo ${it} >> "$STEPS"; test ${it} = b || test $(grep -cx a "$STEPS") = 2
  - {id: ask, gate: {prompt: Go?, onReject: fail}}
  - {id: said, run: 'echo ${ask.comment} >> "$STEPS"'}
""",
    )
    stopped = site.sq("run", "main.yaml", "--deployment", "--until", "start", code=2)
    run = stopped.json["runId"]
    assert "no flagged item" in site.resume(run, "--flagged", code=1).stderr
    site.resume(run, code=2)
    site.resume(run, "--flagged", code=2)
    schema, _ = prefect.form(run)
    gate = schema["properties"]["gate"]["default"]
    prefect.send_form(run, decision="approve", comment="fine", gate=gate)
    prefect.reach_state(run, "Completed")
    assert site.steps() == ["start", "a", "b", "a", "fine", "completed-kept"]
