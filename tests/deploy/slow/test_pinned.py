"""A deployed run that has asked a gate, when something else is deployed meanwhile."""

import pytest

from tests.support.hosts import gate_field, git, until

pytestmark = pytest.mark.slow

UPLOAD = """
args: {child: late}
steps:
  - {id: edit, run: echo edited > notes.txt}
  - {id: approve, gate: Upload to the test bucket?}
  - {id: upload, when: $approve.approved, run: 'echo test-bucket >> "$STEPS"'}
  - {id: more, when: $approve.approved, pipeline: "${args.child}.yaml"}
"""
LATE = "name: late\nsteps: [{id: a, run: 'echo test-child >> \"$STEPS\"'}]\n"


def publish(site, text, child, *options):
    site.write(child, "late.yaml")
    site.pipeline(text)
    site.push()
    return site.deploy(*options)


def live(text):
    return text.replace("test-", "live-")


def test_it_goes_on_with_the_commit_that_asked(site, prefect):
    publish(site, UPLOAD, LATE)
    asked = git(site.folder, "rev-parse", "HEAD")
    site.worker()
    by_form, by_command, moved = (prefect.start_run(site.name) for _ in range(3))
    fields = [gate_field(prefect, run) for run in (by_form, by_command, moved)]
    assert "3 runs wait on older code" in publish(site, live(UPLOAD), live(LATE)).stdout

    assert prefect.send_form(by_form, decision="approve", **fields[0]) == "ACCEPT"
    prefect.await_state(by_form, "Completed")
    done = site.resume(by_command, "--approve", "yes")
    assert f"stays on commit {asked[:12]}" in done.stderr
    assert site.steps() == ["test-bucket", "test-child"] * 2
    assert site.sq("runs", "show", by_form, "--json").json["commit"] == asked
    assert asked in site.sq("runs", "show", by_command).stdout

    site.resume(moved, "--accept-changes", code=2)
    assert prefect.send_form(moved, decision="approve", **fields[2]) == "ACCEPT"
    prefect.await_state(moved, "Completed")
    assert site.steps()[4:] == ["live-bucket", "live-child"]
    now = git(site.folder, "rev-parse", "HEAD")
    assert site.sq("runs", "show", moved, "--json").json["commit"] == now


def test_a_deadline_wakes_it_though_the_module_and_its_arguments_are_new(site, prefect):
    text = """
        steps:
          - {id: hold, gate: Begin?}
          - {id: soon, gate: {prompt: Quick?, onReject: continue}, timeout: 15}
          - {id: after, run: 'echo test-bucket >> "$STEPS"'}
        """
    publish(site, text, LATE)
    site.worker()
    prefect.form(run := prefect.start_run(site.name))
    site.pipeline(live(text) + "args: {needed: {required: true}}\n")
    site.sq("compile", "main.yaml", "-o", "flows")
    site.push()
    site.deploy("-o", "flows")
    site.resume(run, "--approve", "yes", code=None)
    until(site.steps, "the step after the deadline")
    assert site.steps() == ["test-bucket"]


def test_with_a_directory_a_change_behind_the_gate_asks_again(site, prefect):
    fixed = "--directory", site.folder
    publish(site, UPLOAD, LATE, *fixed)
    site.worker()
    prefect.form(run := prefect.start_run(site.name))
    assert "will ask again" in publish(site, live(UPLOAD), LATE, *fixed).stdout
    assert "asks again" in site.resume(run, "--approve", "yes", code=2).stderr
    # Not deployed at all, but the worker would read it.
    site.write(live(LATE), "late.yaml")
    site.resume(run, "--approve", "yes", code=2)
    assert site.steps() == []
    site.resume(run, "--approve", "yes")
    assert site.steps() == ["live-bucket", "live-child"]


def test_rejected_work_stays_on_the_remote(site, prefect):
    publish(site, UPLOAD, LATE)
    site.worker()
    rejected, approved = (prefect.start_run(site.name) for _ in range(2))
    for run in (rejected, approved):
        prefect.form(run)
    ref = f"refs/squadron/{rejected}"
    done = site.resume(rejected, "--approve", "no", code=3)
    assert done.json["savedWork"] == ref and ref in done.stderr
    state = prefect.await_state(rejected, "Completed")
    assert "rejected" in state["message"]
    assert ref in prefect.artifacts(rejected)[f"summary-{site.name}"]
    # Each run that ends clears away the refs of those that are over.
    site.resume(approved, "--approve", "yes")
    assert site.saved_refs() == ref
    assert git(site.remote, "show", f"{ref}:notes.txt") == "edited"
