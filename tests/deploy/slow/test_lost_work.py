"""A run never goes on in a tree that lacks what its finished steps made."""

import psutil
import pytest

from tests.support.hosts import git, until

pytestmark = pytest.mark.slow

EDIT = """
  - id: edit
    run: echo edit >> "$STEPS"; echo made > made.txt
"""


def test_a_worker_killed_with_work_that_may_not_be_saved(site, prefect):
    site.pipeline("deploy: {repository: {saveWork: false}}\nsteps:" + EDIT + """
  - id: use
    run: echo use >> "$STEPS"; test -z "$STALL" || sleep 600; cat made.txt
""")
    site.push()
    first = site.worker(env={"STALL": "1"})
    site.deploy()
    run = prefect.start_run(site.name)
    until(lambda: "use" in site.steps(), "the second step")
    first.destroy()
    site.worker()

    stopped = site.resume(run, code=1).json
    assert stopped["error"].startswith('the work of "edit" was never saved')
    assert site.steps() == ["edit", "use"]
    assert site.resume(run, "--accept-changes", "--rerun").json["output"] == "made"
    assert site.steps() == ["edit", "use", "edit", "use"]


def test_a_refused_push_stops_the_run_and_loses_nothing(site, prefect):
    site.pipeline("steps:" + EDIT + """
  - {id: approve, gate: Go on?}
  - {id: use, run: cat made.txt}
""")
    site.push()
    hook = site.remote / "hooks" / "pre-receive"
    hook.write_text("#!/bin/sh\necho read-only today >&2; exit 1\n")
    hook.chmod(0o755)
    site.worker()
    site.deploy()
    failed = site.sq("run", "main.yaml", "--deployment", code=1).json
    assert "cannot be saved" in failed["error"]
    assert "read-only today" in failed["error"]

    hook.unlink()
    run = failed["runId"]
    site.resume(run, code=2)
    git(site.remote, "update-ref", "-d", f"refs/squadron/{run}")
    stopped = site.resume(run, "--approve", "yes", code=1).json
    assert "the saved work is out of reach" in stopped["error"]
    assert site.steps() == ["edit"]


def test_cancelled_runs_leave_nothing_behind(site, prefect):
    site.pipeline("args: {nap: 0}\nsteps:" + EDIT + """
  - {id: approve, gate: Go on?}
  - id: nap
    run: echo "nap:$$" >> "$STEPS"; exec sleep ${args.nap}
""")
    site.push()
    worker = site.worker()
    site.deploy()
    waiting, running = (prefect.start_run(site.name, nap=600) for _ in range(2))
    for run in waiting, running:
        prefect.form(run)
    assert len(site.saved_refs().split()) == 2
    site.sq("runs", "cancel", waiting)
    following = site.start("resume", running, "--approve", "yes")
    nap = until(lambda: [s for s in site.steps() if s != "edit"], "the last step")[0]

    site.sq("runs", "cancel", running)
    assert following.wait().json["status"] == "cancelled"
    until(lambda: not psutil.pid_exists(int(nap.removeprefix("nap:"))), "its end", 60)
    until(lambda: not site.saved_refs(), "the refs to go", 60)
    until(lambda: not list(worker.folder.rglob("made.txt")), "the clone to go", 60)


def test_a_completed_run_keeps_the_commits_that_it_never_pushed(site):
    site.pipeline("""
        deploy: {git: {name: Night Shift, email: night@example.invalid}}
        steps: [{id: edit, run: echo new > new.txt}, {id: save, commit: Add a file}]
        """)
    site.push()
    site.worker()
    site.deploy()
    run = site.sq("run", "main.yaml", "--deployment").json["runId"]
    assert not site.saved_refs()
    ref = git(
        site.remote, "for-each-ref", "--format=%(refname)", "refs/squadron-unmerged"
    )
    assert run in ref and git(site.remote, "show", f"{ref}:new.txt") == "new"
